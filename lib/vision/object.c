#include "vision/object.h"

TidlInferObject tdl_object_new(char *label, int class_id, float score, TidlInferBox box) {
  return (TidlInferObject){label,
                           class_id,
                           score,
                           box,
                           .parent_id = TDL_NO_OBJECT,
                           .first_seen = TDL_NO_TIME,
                           .last_seen = TDL_NO_TIME,
                           .analytics_id = TDL_NO_OBJECT};
}

TidlInferObject tdl_object_copy(const TidlInferObject *object) {
  TidlInferObject copy = *object;
  copy.label = g_strdup(object->label);
  copy.element = g_strdup(object->element);
  copy.attributes = tdl_attributes_ref(object->attributes);
  copy.classes = NULL;
  tdl_classes_merge(&copy.classes, object->classes);
  copy.analytics_id = TDL_NO_OBJECT;
  if (copy.region_params)
    g_ptr_array_ref(copy.region_params);
  return copy;
}

void tdl_object_clear(TidlInferObject *object) {
  g_free((char *)object->label);
  g_free(object->element);
  tdl_attributes_clear(&object->attributes);
  g_clear_pointer(&object->classes, g_array_unref);
  g_clear_pointer(&object->region_params, g_ptr_array_unref);
  *object = (TidlInferObject){0};
}

static void update_public_fields(TidlInferObject *object) {
  const TdlAttribute *points = tdl_object_find(object, TDL_KEYPOINTS);
  const TdlAttribute *mask = tdl_object_find(object, TDL_MASK);
  gsize size = 0;
  object->keypoints =
      points && points->kind == TDL_KIND_KEYPOINTS ? g_bytes_get_data(points->data, &size) : NULL;
  object->n_keypoints = size / sizeof *object->keypoints;
  object->mask = mask && mask->kind == TDL_KIND_MASK ? &mask->mask : NULL;
}

void tdl_object_take(TidlInferObject *object, TdlAttribute *attribute) {
  tdl_attributes_take(&object->attributes, attribute);
  update_public_fields(object);
}

void tdl_object_add(TidlInferObject *object, const GPtrArray *attributes) {
  tdl_attributes_add(&object->attributes, attributes);
  update_public_fields(object);
}

void tdl_object_move(TidlInferObject *object, const TidlInferMapping *move) {
  object->box = tdl_box_moved(&object->box, move);
  tdl_attributes_move(&object->attributes, move);
  update_public_fields(object);
}

GArray *tdl_objects_new(void) {
  GArray *objects = g_array_new(FALSE, TRUE, sizeof(TidlInferObject));
  g_array_set_clear_func(objects, (GDestroyNotify)tdl_object_clear);
  return objects;
}

TidlInferObject *tdl_objects_append(GArray *objects, TidlInferObject object) {
  g_array_append_val(objects, object);
  return &g_array_index(objects, TidlInferObject, objects->len - 1);
}

static void class_clear(gpointer class) {
  g_free((char *)((TidlInferClass *)class)->label);
}

GArray *tdl_classes_new(void) {
  GArray *classes = g_array_new(FALSE, TRUE, sizeof(TidlInferClass));
  g_array_set_clear_func(classes, class_clear);
  return classes;
}

static int best_class_first(gconstpointer a, gconstpointer b) {
  const float first = ((const TidlInferClass *)a)->score;
  const float second = ((const TidlInferClass *)b)->score;
  return (first < second) - (first > second);
}

void tdl_classes_merge(GArray **classes, const GArray *from) {
  if (!from || from->len == 0)
    return;
  if (!*classes)
    *classes = tdl_classes_new();
  for (guint i = 0; i < from->len; i++) {
    TidlInferClass class = g_array_index(from, TidlInferClass, i);
    class.label = g_strdup(class.label);
    g_array_append_val(*classes, class);
  }
  g_array_sort(*classes, best_class_first);
}
