/* Builds, copies and frees the plain form of the meta. */
#include "internal.h"

#include <string.h>

GstDebugCategory *tdl_meta_debug_category(void) {
  static GstDebugCategory *category;
  if (g_once_init_enter(&category)) {
    GstDebugCategory *made = NULL;
    GST_DEBUG_CATEGORY_INIT(made, "tidlmeta", 0, "TidlInferMeta and the metas that mirror it");
    g_once_init_leave(&category, made);
  }
  return category;
}

static GArray *array_new(guint item_size, GDestroyNotify clear) {
  GArray *array = g_array_new(FALSE, TRUE, item_size);
  g_array_set_clear_func(array, clear);
  return array;
}

static void tensor_clear(TdlMetaTensor *tensor) {
  g_free(tensor->name);
  g_free(tensor->type);
  g_array_unref(tensor->dims);
  gst_clear_buffer(&tensor->data);
}

static void entry_clear(TdlMetaEntry *entry) {
  g_free(entry->element);
  g_free(entry->model);
  g_free(entry->decoder);
  g_free(entry->error);
  g_free(entry->incomplete);
  g_array_unref(entry->tensors);
  g_array_unref(entry->classes);
  g_array_unref(entry->segments);
  tdl_attributes_clear(&entry->attributes);
}

TdlMeta *tdl_meta_new(int width, int height) {
  TdlMeta *meta = g_new(TdlMeta, 1);
  *meta = (TdlMeta){
      .width = width,
      .height = height,
      .entries = array_new(sizeof(TdlMetaEntry), (GDestroyNotify)entry_clear),
      .objects = tdl_objects_new(),
      .weak_objects = tdl_objects_new(),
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

TidlInferObject *tdl_meta_objects_append(GArray *objects, const char *element, int parent_id,
                                         const TidlInferObject *found) {
  TidlInferObject object =
      tdl_object_new(tdl_meta_text_dup(found->label), found->class_id, found->score, found->box);
  object.element = tdl_meta_text_dup(element);
  object.parent_id = parent_id;
  tdl_object_add(&object, found->attributes);
  return tdl_objects_append(objects, object);
}

TidlInferObject *tdl_meta_add_object(TdlMeta *meta, const char *element, int parent_id,
                                     const TidlInferObject *object) {
  return tdl_meta_objects_append(meta->objects, element, parent_id, object);
}

TidlInferObject *tdl_meta_add_weak_object(TdlMeta *meta, const char *element, int parent_id,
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
      .classes = tdl_classes_new(),
      .segments = tdl_objects_new(),
  };
  g_array_append_val(meta->entries, entry);
  return TDL_META_ENTRY(meta, meta->entries->len - 1);
}

static void copy_objects(const GArray *from, GArray *to) {
  g_array_set_size(to, from->len);
  for (guint i = 0; i < from->len; i++) {
    const TidlInferObject *object = &g_array_index(from, TidlInferObject, i);
    TidlInferObject *copy = &g_array_index(to, TidlInferObject, i);
    *copy = tdl_object_copy(object);
    copy->analytics_id = object->analytics_id;
    g_clear_pointer(&copy->region_params, g_ptr_array_unref);
  }
}

static void copy_entry(const TdlMetaEntry *from, TdlMeta *meta) {
  TdlMetaEntry *entry = tdl_meta_add_entry(meta, from->element, from->model, from->status,
                                           from->object_id, &from->region);
  entry->decoder = g_strdup(from->decoder);
  entry->error = g_strdup(from->error);
  entry->incomplete = g_strdup(from->incomplete);
  entry->mapping = from->mapping;
  entry->attributes = tdl_attributes_ref(from->attributes);
  for (guint i = 0; i < from->tensors->len; i++) {
    const TdlMetaTensor *tensor = &g_array_index(from->tensors, TdlMetaTensor, i);
    const TdlMetaTensor copy = {g_strdup(tensor->name), g_strdup(tensor->type),
                                g_array_ref(tensor->dims), gst_buffer_ref(tensor->data)};
    g_array_append_val(entry->tensors, copy);
  }
  tdl_classes_merge(&entry->classes, from->classes);
  copy_objects(from->segments, entry->segments);
}

TdlMeta *tdl_meta_copy(const TdlMeta *meta) {
  TdlMeta *copy = tdl_meta_new(meta->width, meta->height);
  copy->analytics_count = meta->analytics_count;
  copy->crop_x = meta->crop_x;
  copy->crop_y = meta->crop_y;
  for (guint i = 0; i < meta->entries->len; i++)
    copy_entry(TDL_META_ENTRY(meta, i), copy);
  copy_objects(meta->objects, copy->objects);
  copy_objects(meta->weak_objects, copy->weak_objects);
  tdl_meta_shapes_copy(meta->zones, copy->zones);
  tdl_meta_shapes_copy(meta->lines, copy->lines);
  tdl_meta_events_copy(meta->events, copy->events);
  return copy;
}

GPtrArray *tdl_meta_dup_attributes(const TdlMeta *meta) {
  GPtrArray *attributes = NULL;
  for (guint i = 0; i < meta->entries->len; i++)
    if (TDL_META_ENTRY(meta, i)->object_id == TDL_NO_OBJECT)
      tdl_attributes_add(&attributes, TDL_META_ENTRY(meta, i)->attributes);
  return attributes;
}

static gboolean has_entry(const TdlMeta *meta, const char *element, TdlStatus status) {
  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if (entry->status == status && strcmp(entry->element, element) == 0)
      return TRUE;
  }
  return FALSE;
}

gboolean tdl_meta_inferred_by(const TdlMeta *meta, const char *element) {
  return has_entry(meta, element, TDL_STATUS_INFERRED);
}

gboolean tdl_meta_missed_by(const TdlMeta *meta, const char *element) {
  return !tdl_meta_inferred_by(meta, element) && !tdl_meta_repeated_by(meta, element) &&
         (has_entry(meta, element, TDL_STATUS_SKIPPED) ||
          has_entry(meta, element, TDL_STATUS_FAILED));
}

gboolean tdl_meta_repeated_by(const TdlMeta *meta, const char *element) {
  return has_entry(meta, element, TDL_STATUS_STILL);
}

gboolean tdl_meta_is_inferred(const TdlMeta *meta) {
  return meta->entries->len > 0 && tdl_meta_inferred_by(meta, TDL_META_ENTRY(meta, 0)->element);
}

gboolean tdl_meta_is_still(const TdlMeta *meta) {
  return meta->entries->len > 0 && TDL_META_ENTRY(meta, 0)->status == TDL_STATUS_STILL;
}
