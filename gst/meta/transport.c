/* How the meta rides on buffers, and follows them through copies, scalers and crops. */
#include "analytics/analytics.h"
#include "internal.h"

static GstStructure *find_structure(GstBuffer *buffer) {
  GstCustomMeta *custom = gst_buffer_get_custom_meta(buffer, TDL_META_NAME);
  return custom ? gst_custom_meta_get_structure(custom) : NULL;
}

static GstStructure *ensure_structure(GstBuffer *buffer) {
  GstStructure *structure = find_structure(buffer);
  return structure
             ? structure
             : gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, TDL_META_NAME));
}

/* Catches up with elements that changed the frame and left the meta as it was: videocrop when it
 * only adds a crop meta, and scalers that copy metas unread. */
static void fit_to_frame(TdlMeta *meta, GstBuffer *buffer, int width, int height) {
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(buffer);
  const int crop_x = crop ? (int)crop->x : 0, crop_y = crop ? (int)crop->y : 0;
  if (crop && (meta->width != width || meta->height != height))
    tdl_meta_move(meta, &(TidlInferMapping){1, 1, meta->crop_x - crop_x, meta->crop_y - crop_y},
                  &(TidlInferBox){0, 0, width, height}, width, height);
  tdl_meta_resize(meta, width, height);
  meta->crop_x = crop_x;
  meta->crop_y = crop_y;
}

TdlMeta *tdl_meta_read(GstBuffer *buffer, int width, int height) {
  const GstStructure *structure = find_structure(buffer);
  TdlMeta *meta = structure ? tdl_meta_from_structure(structure) : tdl_meta_new(width, height);
  tdl_meta_adopt_regions(meta, buffer);
  tdl_analytics_adopt(meta, buffer);
  fit_to_frame(meta, buffer, width, height);
  return meta;
}

void tdl_meta_write(TdlMeta *meta, GstBuffer *buffer) {
  g_return_if_fail(gst_buffer_is_writable(buffer));
  tdl_analytics_mirror(meta, buffer);
  tdl_meta_to_structure(meta, ensure_structure(buffer));
  tdl_meta_mirror_regions(meta, buffer);
}

static void copy_fields(const GstStructure *from, GstStructure *to) {
  for (int i = 0; i < gst_structure_n_fields(from); i++) {
    const char *field = gst_structure_nth_field_name(from, i);
    gst_structure_set_value(to, field, gst_structure_get_value(from, field));
  }
}

/* No object is dropped, since GStreamer moves the region metas and they keep their ids. */
static void copy_moved(const GstStructure *from, GstBuffer *source, GstBuffer *destination,
                       const GstVideoInfo *in, const GstVideoInfo *out,
                       const TidlInferMapping *move) {
  g_autoptr(TdlMeta) meta = tdl_meta_from_structure(from);
  fit_to_frame(meta, source, in->width, in->height);
  tdl_meta_move(meta, move, NULL, out->width, out->height);
  meta->crop_x = meta->crop_y = 0;
  tdl_meta_to_structure(meta, ensure_structure(destination));
}

static TidlInferMapping scaling_to_move(const GstVideoMetaTransform *scaling) {
  const TidlInferBox frame = {0, 0, scaling->in_info->width, scaling->in_info->height};
  const TidlInferBox picture = tdl_meta_scaled_picture(scaling);
  return tdl_mapping_between(&frame, &picture);
}

#if GST_CHECK_VERSION(1, 28, 0)
/* FALSE for a flip, a turn or a crop, which the meta does not follow on any version. */
static gboolean matrix_to_move(const GstVideoMetaTransformMatrix *placing, TidlInferMapping *move) {
  const float(*m)[3] = placing->matrix;
  *move = (TidlInferMapping){m[0][0], m[1][1], placing->out_rectangle.x, placing->out_rectangle.y};
  return m[0][0] > 0 && m[0][1] == 0 && m[0][2] == 0 && m[1][0] == 0 && m[1][1] > 0 &&
         m[1][2] == 0 && m[2][0] == 0 && m[2][1] == 0 && m[2][2] == 1 &&
         placing->in_rectangle.x == 0 && placing->in_rectangle.y == 0 &&
         placing->in_rectangle.w == placing->in_info->width &&
         placing->in_rectangle.h == placing->in_info->height;
}
#endif

static gboolean transform(GstBuffer *destination, GstCustomMeta *custom, GstBuffer *source,
                          GQuark type, gpointer data, gpointer unused) {
  const GstStructure *from = gst_custom_meta_get_structure(custom);
  TidlInferMapping move;
  if (GST_META_TRANSFORM_IS_COPY(type)) {
    copy_fields(from, ensure_structure(destination));
    return TRUE;
  }
  if (GST_VIDEO_META_TRANSFORM_IS_SCALE(type)) {
    const GstVideoMetaTransform *scaling = data;
    move = scaling_to_move(scaling);
    copy_moved(from, source, destination, scaling->in_info, scaling->out_info, &move);
    return TRUE;
  }
#if GST_CHECK_VERSION(1, 28, 0)
  /* A compositor keeps the meta of its first input, and only the region metas of the others. */
  if (GST_VIDEO_META_TRANSFORM_IS_MATRIX(type) && !find_structure(destination) &&
      matrix_to_move(data, &move)) {
    const GstVideoMetaTransformMatrix *placing = data;
    copy_moved(from, source, destination, placing->in_info, placing->out_info, &move);
    return TRUE;
  }
#endif
  return FALSE;
}

void tdl_meta_register(void) {
  /* These tags make an element that moves pixels transform the meta or drop it. */
  static const char *tags[] = {GST_META_TAG_VIDEO_STR, GST_META_TAG_VIDEO_SIZE_STR,
                               GST_META_TAG_VIDEO_ORIENTATION_STR, NULL};
  if (!gst_meta_get_info(TDL_META_NAME))
    gst_meta_register_custom(TDL_META_NAME, tags, transform, NULL, NULL);
}
