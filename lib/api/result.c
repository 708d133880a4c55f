#include "vision/result.h"

G_DEFINE_BOXED_TYPE(TidlInferResult, tidlinfer_result, tidlinfer_result_ref, tidlinfer_result_unref)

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

gboolean tidlinfer_result_is_truncated(const TidlInferResult *result) {
  return result->findings.is_truncated;
}

const TidlInferObject *tidlinfer_result_get_segment(const TidlInferResult *result, guint index) {
  return item_at(result->findings.segments, index);
}

const TidlInferObject *tidlinfer_result_get_whole(const TidlInferResult *result) {
  return result->findings.whole.attributes ? &result->findings.whole : NULL;
}

GPtrArray *tidlinfer_result_list_tensors(const TidlInferResult *result) {
  GPtrArray *list = g_ptr_array_new();
  for (TidlInferTensor *tensor; (tensor = tidlinfer_result_get_tensor(result, list->len)) != NULL;)
    g_ptr_array_add(list, tensor);
  return list;
}

static GPtrArray *list_items(GArray *items) {
  GPtrArray *list = g_ptr_array_new();
  for (gconstpointer item; (item = item_at(items, list->len)) != NULL;)
    g_ptr_array_add(list, (gpointer)item);
  return list;
}

GPtrArray *tidlinfer_result_list_classes(const TidlInferResult *result) {
  return list_items(result->findings.classes);
}

GPtrArray *tidlinfer_result_list_objects(const TidlInferResult *result) {
  return list_items(result->findings.objects);
}

GPtrArray *tidlinfer_result_list_segments(const TidlInferResult *result) {
  return list_items(result->findings.segments);
}
