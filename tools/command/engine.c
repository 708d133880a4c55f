#include "engine.h"

const char *const engine_settings[] = {"device",        "performance-hint", "batch-size",
                                       "batch-timeout", "input-size",       NULL};

Engine *engine_open(const char *model, const TidlInferOptions *options, GError **error) {
  g_autoptr(TidlInferModel) loaded = tidlinfer_model_load(model, options, error);
  TidlInferPool *pool = loaded ? tidlinfer_pool_new(loaded, options, error) : NULL;
  if (!pool)
    return NULL;
  Engine *engine = g_new(Engine, 1);
  *engine = (Engine){g_object_ref(loaded), pool, tidlinfer_stream_new(pool)};
  return engine;
}

void engine_free(Engine *engine) {
  g_clear_object(&engine->stream);
  g_clear_object(&engine->pool);
  g_clear_object(&engine->model);
  g_free(engine);
}

gboolean engine_push(Engine *engine, GPtrArray *inputs, GError **error) {
  return tidlinfer_stream_push_tensors(engine->stream, (TidlInferTensor *const *)inputs->pdata,
                                       inputs->len, error);
}

TidlInferResult *engine_pop(Engine *engine, GError **error) {
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(engine->stream);
  const GError *failure = tidlinfer_result_get_error(result);
  if (failure) {
    g_propagate_error(error, g_error_copy(failure));
    return NULL;
  }
  return g_steal_pointer(&result);
}

TidlInferResult *engine_infer(Engine *engine, GPtrArray *inputs, GError **error) {
  if (!engine_push(engine, inputs, error))
    return NULL;
  tidlinfer_stream_drain(engine->stream);
  return engine_pop(engine, error);
}
