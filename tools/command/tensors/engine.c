#include "tensors/engine.h"

#include "console.h"

#include <string.h>

#define LOAD_POLL (20 * G_TIME_SPAN_MILLISECOND)

const char *const engine_settings[] = {
    "device",    "device-options", "layer-map",     "trace-file", "performance-hint",
    "precision", "batch-size",     "batch-timeout", "input-size", NULL};

static gboolean is_loading(TidlInferPool *pool) {
  g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(pool);
  g_autoptr(GVariant) devices = g_variant_lookup_value(stats, "devices", NULL);
  for (gsize i = 0; i < g_variant_n_children(devices); i++) {
    g_autoptr(GVariant) device = g_variant_get_child_value(devices, i);
    const char *state;
    if (g_variant_lookup(device, "state", "&s", &state) && strcmp(state, "loading") == 0)
      return TRUE;
  }
  return FALSE;
}

static gboolean tell_warnings(TidlInferPool *pool, GError **error) {
  for (GError *warning; (warning = tidlinfer_pool_pop_warning(pool)) != NULL;
       g_error_free(warning)) {
    if (g_error_matches(warning, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE)) {
      g_propagate_error(error, warning);
      return FALSE;
    }
    console_tell("%s", warning->message);
  }
  return TRUE;
}

static gboolean wait_for_loads(TidlInferPool *pool, GError **error) {
  while (is_loading(pool))
    g_usleep(LOAD_POLL);
  return tell_warnings(pool, error);
}

gboolean engine_wait_for_devices(TidlInferPool *pool, GError **error) {
  /* This makes it look for GPUs. */
  g_variant_unref(tidlinfer_pool_inspect(pool));
  return wait_for_loads(pool, error);
}

Engine *engine_open(const char *model, const TidlInferOptions *options, GError **error) {
  g_autoptr(TidlInferModel) loaded = tidlinfer_model_load(model, options, error);
  g_autoptr(TidlInferPool) pool = loaded ? tidlinfer_pool_new(loaded, options, error) : NULL;
  if (!pool || !wait_for_loads(pool, error))
    return NULL;
  Engine *engine = g_new(Engine, 1);
  *engine = (Engine){g_object_ref(loaded), g_object_ref(pool), tidlinfer_stream_new(pool)};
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
  if (!tell_warnings(engine->pool, error))
    return NULL;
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
