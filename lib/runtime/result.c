#include "runtime/result.h"

G_DEFINE_BOXED_TYPE(TidlInferResult, tidlinfer_result, tidlinfer_result_ref, tidlinfer_result_unref)

TidlInferResult *tdl_result_new(void) {
  TidlInferResult *result = g_new(TidlInferResult, 1);
  *result = (TidlInferResult){.references = 1, .mapping = {.scale_x = 1, .scale_y = 1}};
  return result;
}

TidlInferResult *tidlinfer_result_ref(TidlInferResult *result) {
  g_atomic_int_inc(&result->references);
  return result;
}

void tidlinfer_result_unref(TidlInferResult *result) {
  if (!g_atomic_int_dec_and_test(&result->references))
    return;
  g_clear_error(&result->error);
  g_clear_pointer(&result->tensors, g_ptr_array_unref);
  tdl_findings_clear(&result->findings);
  g_free(result);
}

const GError *tidlinfer_result_get_error(const TidlInferResult *result) {
  return result->error;
}

gint64 tidlinfer_result_get_run_time(const TidlInferResult *result) {
  return result->run_time;
}

const TidlInferMapping *tidlinfer_result_get_mapping(const TidlInferResult *result) {
  return &result->mapping;
}

TidlInferTensor *tidlinfer_result_get_tensor(const TidlInferResult *result, guint index) {
  const GPtrArray *tensors = result->tensors;
  return tensors != NULL && index < tensors->len ? tensors->pdata[index] : NULL;
}

static const void *item_at(GArray *items, guint index) {
  if (items == NULL || index >= items->len)
    return NULL;
  return items->data + (gsize)index * g_array_get_element_size(items);
}

const TidlInferClass *tidlinfer_result_get_class(const TidlInferResult *result, guint index) {
  return item_at(result->findings.classes, index);
}

const TidlInferObject *tidlinfer_result_get_object(const TidlInferResult *result, guint index) {
  return item_at(result->findings.objects, index);
}

const TidlInferObject *tidlinfer_result_get_weak_object(const TidlInferResult *result,
                                                        guint index) {
  return item_at(result->findings.weak_objects, index);
}

const TidlInferObject *tidlinfer_result_get_segment(const TidlInferResult *result, guint index) {
  return item_at(result->findings.segments, index);
}
