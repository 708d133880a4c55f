/* Shows a TdlMeta through the library's public types. */
#include <tidlinfer/gst.h>

#include "meta/meta.h"

/* What was said about the whole frame, or about one object. The items point into `meta`. */
typedef struct {
  GPtrArray *classes, *segments, *tensors;
} Subject;

struct _TidlInferGstFrame {
  GObject parent;
  TdlMeta *meta;
  GPtrArray *objects;
  TidlInferObject whole;
  Subject *subjects;    /* The whole frame, then each object. */
  GHashTable *mappings; /* From tensor, which it owns, to mapping. */
};

G_DEFINE_TYPE(TidlInferGstFrame, tidlinfer_gst_frame, G_TYPE_OBJECT)

static void add_items(GPtrArray *list, GArray *items) {
  for (gsize i = 0; items && i < items->len; i++)
    g_ptr_array_add(list, items->data + i * g_array_get_element_size(items));
}

static void unmap(gpointer data) {
  GstMapInfo *map = data;
  GstMemory *memory = map->memory;
  gst_memory_unmap(memory, map);
  gst_memory_unref(memory);
  g_free(map);
}

/* Shares the memory. */
static GBytes *view_data(GstBuffer *buffer) {
  g_autoptr(GstMemory) memory =
      gst_buffer_n_memory(buffer) > 0 ? gst_buffer_get_all_memory(buffer) : NULL;
  g_autofree GstMapInfo *map = g_new(GstMapInfo, 1);
  if (!memory || !gst_memory_map(memory, map, GST_MAP_READ))
    return g_bytes_new(NULL, 0);
  gst_memory_ref(memory);
  GstMapInfo *kept = g_steal_pointer(&map);
  return g_bytes_new_with_free_func(kept->data, kept->size, unmap, kept);
}

static void add_entry(TidlInferGstFrame *self, TdlMetaEntry *entry) {
  Subject *subject = &self->subjects[entry->object_id + 1];
  /* An object has its own list, which a tracker carries over to frames without an entry. */
  if (entry->object_id == TDL_NO_OBJECT)
    add_items(subject->classes, entry->classes);
  add_items(subject->segments, entry->segments);
  for (guint i = 0; i < entry->tensors->len; i++) {
    const TdlMetaTensor *from = &g_array_index(entry->tensors, TdlMetaTensor, i);
    g_autoptr(GBytes) data = view_data(from->data);
    TidlInferTensor *tensor = tidlinfer_tensor_new(from->name, from->type, (int *)from->dims->data,
                                                   from->dims->len, data, NULL);
    if (tensor) {
      g_ptr_array_add(subject->tensors, tensor);
      g_hash_table_insert(self->mappings, tensor, &entry->mapping);
    }
  }
}

static void fill(TidlInferGstFrame *self) {
  const TdlMeta *meta = self->meta;
  self->subjects = g_new0(Subject, meta->objects->len + 1);
  for (guint i = 0; i <= meta->objects->len; i++)
    self->subjects[i] = (Subject){g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
  add_items(self->objects, meta->objects);
  for (guint id = 0; id < meta->objects->len; id++)
    add_items(self->subjects[id + 1].classes, TDL_META_OBJECT(meta, id)->classes);
  for (guint i = 0; i < meta->entries->len; i++)
    add_entry(self, TDL_META_ENTRY(meta, i));

  g_autoptr(GPtrArray) attributes = tdl_meta_dup_attributes(meta);
  self->whole =
      tdl_object_new(g_strdup(""), -1, 1, (TidlInferBox){0, 0, meta->width, meta->height});
  tdl_object_add(&self->whole, attributes);
}

static void finalize(GObject *object) {
  TidlInferGstFrame *self = TIDLINFER_GST_FRAME(object);
  for (guint i = 0; self->subjects && i <= self->objects->len; i++) {
    g_ptr_array_unref(self->subjects[i].classes);
    g_ptr_array_unref(self->subjects[i].segments);
    g_ptr_array_unref(self->subjects[i].tensors);
  }
  g_free(self->subjects);
  g_ptr_array_unref(self->objects);
  tdl_object_clear(&self->whole);
  g_hash_table_unref(self->mappings);
  g_clear_pointer(&self->meta, tdl_meta_free);
  G_OBJECT_CLASS(tidlinfer_gst_frame_parent_class)->finalize(object);
}

static void tidlinfer_gst_frame_class_init(TidlInferGstFrameClass *class) {
  G_OBJECT_CLASS(class)->finalize = finalize;
}

static void tidlinfer_gst_frame_init(TidlInferGstFrame *self) {
  self->objects = g_ptr_array_new();
  self->mappings = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)tidlinfer_tensor_unref, NULL);
}

TidlInferGstFrame *tidlinfer_gst_frame_new(GstBuffer *buffer, const GstCaps *caps, GError **error) {
  g_return_val_if_fail(GST_IS_BUFFER(buffer) && GST_IS_CAPS(caps), NULL);
  const GstStructure *video = gst_caps_is_fixed(caps) ? gst_caps_get_structure(caps, 0) : NULL;
  int width, height;
  if (!video || !gst_structure_get_int(video, "width", &width) ||
      !gst_structure_get_int(video, "height", &height) || width < 1 || height < 1) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INPUT,
                "the caps give no width and height; pass those that the video frame came with");
    return NULL;
  }
  TidlInferGstFrame *self = g_object_new(TIDLINFER_GST_TYPE_FRAME, NULL);
  self->meta = tdl_meta_read(buffer, width, height);
  fill(self);
  return self;
}

/* A binding can make a frame that has read no buffer. */
static gboolean is_frame(TidlInferGstFrame *frame) {
  return TIDLINFER_GST_IS_FRAME(frame) && frame->meta;
}

static gboolean has_object(TidlInferGstFrame *frame, int id) {
  return is_frame(frame) && id >= 0 && (guint)id < frame->objects->len;
}

static gboolean has_subject(TidlInferGstFrame *frame, int id) {
  return id == TDL_NO_OBJECT ? is_frame(frame) : has_object(frame, id);
}

static GPtrArray *borrow(const GPtrArray *items) {
  GPtrArray *list = g_ptr_array_sized_new(items->len);
  for (guint i = 0; i < items->len; i++)
    g_ptr_array_add(list, items->pdata[i]);
  return list;
}

gboolean tidlinfer_gst_frame_is_inferred(TidlInferGstFrame *frame) {
  g_return_val_if_fail(is_frame(frame), FALSE);
  return tdl_meta_is_inferred(frame->meta);
}

GPtrArray *tidlinfer_gst_frame_list_objects(TidlInferGstFrame *frame) {
  g_return_val_if_fail(is_frame(frame), NULL);
  return borrow(frame->objects);
}

const TidlInferObject *tidlinfer_gst_frame_get_whole(TidlInferGstFrame *frame) {
  g_return_val_if_fail(is_frame(frame), NULL);
  return frame->whole.attributes ? &frame->whole : NULL;
}

int tidlinfer_gst_frame_get_parent_id(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_object(frame, object_id), TDL_NO_OBJECT);
  return TDL_META_OBJECT(frame->meta, object_id)->parent_id;
}

guint64 tidlinfer_gst_frame_get_track_id(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_object(frame, object_id), 0);
  return TDL_META_OBJECT(frame->meta, object_id)->track_id;
}

gboolean tidlinfer_gst_frame_is_predicted(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_object(frame, object_id), FALSE);
  return TDL_META_OBJECT(frame->meta, object_id)->predicted;
}

GPtrArray *tidlinfer_gst_frame_list_classes(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_subject(frame, object_id), NULL);
  return borrow(frame->subjects[object_id + 1].classes);
}

GPtrArray *tidlinfer_gst_frame_list_segments(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_subject(frame, object_id), NULL);
  return borrow(frame->subjects[object_id + 1].segments);
}

GPtrArray *tidlinfer_gst_frame_list_tensors(TidlInferGstFrame *frame, int object_id) {
  g_return_val_if_fail(has_subject(frame, object_id), NULL);
  return borrow(frame->subjects[object_id + 1].tensors);
}

const TidlInferMapping *tidlinfer_gst_frame_get_mapping(TidlInferGstFrame *frame,
                                                        const TidlInferTensor *tensor) {
  g_return_val_if_fail(is_frame(frame), NULL);
  return g_hash_table_lookup(frame->mappings, tensor);
}
