/* Builds, copies and frees the plain form of the meta. */
#include "internal.h"

#include <string.h>

static GArray *array_new(guint item_size, GDestroyNotify clear) {
  GArray *array = g_array_new(FALSE, TRUE, item_size);
  g_array_set_clear_func(array, clear);
  return array;
}

static void class_clear(TdlMetaClass *class) {
  g_free(class->label);
}

static void tensor_clear(TdlMetaTensor *tensor) {
  g_free(tensor->name);
  g_free(tensor->type);
  g_array_unref(tensor->dims);
  gst_clear_buffer(&tensor->data);
}

void tdl_meta_object_clear(TdlMetaObject *object) {
  g_free(object->element);
  g_free(object->label);
  g_bytes_unref(object->keypoints);
  g_bytes_unref(object->mask.counts);
  g_clear_pointer(&object->classes, g_array_unref);
  g_list_free_full(object->region_params, (GDestroyNotify)gst_structure_free);
  *object = (TdlMetaObject){0};
}

static void entry_clear(TdlMetaEntry *entry) {
  g_free(entry->element);
  g_free(entry->model);
  g_free(entry->decoder);
  g_free(entry->error);
  g_array_unref(entry->tensors);
  g_array_unref(entry->classes);
  g_array_unref(entry->segments);
}

GArray *tdl_meta_classes_new(void) {
  return array_new(sizeof(TdlMetaClass), (GDestroyNotify)class_clear);
}

GArray *tdl_meta_objects_new(void) {
  return array_new(sizeof(TdlMetaObject), (GDestroyNotify)tdl_meta_object_clear);
}

TdlMeta *tdl_meta_new(int width, int height) {
  TdlMeta *meta = g_new(TdlMeta, 1);
  *meta = (TdlMeta){
      .width = width,
      .height = height,
      .entries = array_new(sizeof(TdlMetaEntry), (GDestroyNotify)entry_clear),
      .objects = tdl_meta_objects_new(),
      .weak_objects = tdl_meta_objects_new(),
      .zones = tdl_meta_shapes_new(),
      .lines = tdl_meta_shapes_new(),
      .events = tdl_zone_events_new(),
  };
  return meta;
}

void tdl_meta_free(TdlMeta *meta) {
  g_array_unref(meta->entries);
  g_array_unref(meta->objects);
  g_array_unref(meta->weak_objects);
  g_array_unref(meta->zones);
  g_array_unref(meta->lines);
  g_array_unref(meta->events);
  g_free(meta);
}

char *tdl_meta_text_dup(const char *text) {
  return g_utf8_make_valid(text ? text : "", -1);
}

static int compare_classes(gconstpointer a, gconstpointer b) {
  float first = ((const TdlMetaClass *)a)->score, second = ((const TdlMetaClass *)b)->score;
  return (first < second) - (first > second);
}

void tdl_meta_classes_merge(GArray *classes, const GArray *from) {
  for (guint i = 0; i < from->len; i++) {
    TdlMetaClass class = g_array_index(from, TdlMetaClass, i);
    class.label = g_strdup(class.label);
    g_array_append_val(classes, class);
  }
  g_array_sort(classes, compare_classes);
}

TdlMetaObject tdl_meta_object_copy(const TdlMetaObject *object) {
  TdlMetaObject copy = *object;
  copy.analytics_id = TDL_NO_OBJECT;
  copy.element = g_strdup(object->element);
  copy.label = g_strdup(object->label);
  if (object->keypoints)
    g_bytes_ref(object->keypoints);
  if (object->mask.counts)
    g_bytes_ref(object->mask.counts);
  if (object->classes) {
    copy.classes = tdl_meta_classes_new();
    tdl_meta_classes_merge(copy.classes, object->classes);
  }
  copy.region_params = g_list_copy(object->region_params);
  for (GList *param = copy.region_params; param; param = param->next)
    param->data = gst_structure_copy(param->data);
  return copy;
}

static gconstpointer get_items(GBytes *bytes, gsize item_size, gsize *count) {
  gsize size = 0;
  gconstpointer items = bytes ? g_bytes_get_data(bytes, &size) : NULL;
  *count = size / item_size;
  return items;
}

const TidlInferKeypoint *tdl_meta_object_get_keypoints(const TdlMetaObject *object, gsize *count) {
  return get_items(object->keypoints, sizeof(TidlInferKeypoint), count);
}

const guint32 *tdl_meta_mask_get_counts(const TdlMetaMask *mask, gsize *count) {
  return get_items(mask->counts, sizeof(guint32), count);
}

TdlMetaObject *tdl_meta_objects_append(GArray *objects, const char *element, int parent_id,
                                       const TidlInferObject *found) {
  TdlMetaObject object = {
      .parent_id = parent_id,
      .element = tdl_meta_text_dup(element),
      .label = tdl_meta_text_dup(found->label),
      .class_id = found->class_id,
      .score = found->score,
      .box = found->box,
      .analytics_id = TDL_NO_OBJECT,
      .first_seen = GST_CLOCK_TIME_NONE,
      .last_seen = GST_CLOCK_TIME_NONE,
  };
  if (found->n_keypoints > 0)
    object.keypoints = g_bytes_new(found->keypoints, found->n_keypoints * sizeof *found->keypoints);
  const TidlInferMask *mask = found->mask;
  if (mask)
    object.mask = (TdlMetaMask){mask->box, mask->columns, mask->rows,
                                g_bytes_new(mask->counts, mask->n_counts * sizeof *mask->counts)};
  g_array_append_val(objects, object);
  return &g_array_index(objects, TdlMetaObject, objects->len - 1);
}

TdlMetaObject *tdl_meta_add_object(TdlMeta *meta, const char *element, int parent_id,
                                   const TidlInferObject *object) {
  return tdl_meta_objects_append(meta->objects, element, parent_id, object);
}

TdlMetaObject *tdl_meta_add_weak_object(TdlMeta *meta, const char *element, int parent_id,
                                        const TidlInferObject *object) {
  return tdl_meta_objects_append(meta->weak_objects, element, parent_id, object);
}

TdlMetaEntry *tdl_meta_add_entry(TdlMeta *meta, const char *element, const char *model,
                                 TdlStatus status, int object_id, const TidlInferBox *region) {
  TdlMetaEntry entry = {
      .element = tdl_meta_text_dup(element),
      .model = tdl_meta_text_dup(model),
      .status = status,
      .object_id = object_id,
      .region = region ? *region : (TidlInferBox){0, 0, meta->width, meta->height},
      .mapping = {1, 1, 0, 0},
      .tensors = array_new(sizeof(TdlMetaTensor), (GDestroyNotify)tensor_clear),
      .classes = tdl_meta_classes_new(),
      .segments = tdl_meta_objects_new(),
  };
  g_array_append_val(meta->entries, entry);
  return TDL_META_ENTRY(meta, meta->entries->len - 1);
}

static gboolean has_entry(const TdlMeta *meta, const char *element, gboolean inferred) {
  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if ((entry->status == TDL_STATUS_INFERRED) == inferred && strcmp(entry->element, element) == 0)
      return TRUE;
  }
  return FALSE;
}

gboolean tdl_meta_inferred_by(const TdlMeta *meta, const char *element) {
  return has_entry(meta, element, TRUE);
}

gboolean tdl_meta_missed_by(const TdlMeta *meta, const char *element) {
  return !has_entry(meta, element, TRUE) && has_entry(meta, element, FALSE);
}
