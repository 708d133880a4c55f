#include "image.h"

#include "dmabuf.h"

static void unmap_frame(gpointer frame) {
  gst_video_frame_unmap(frame);
  g_free(frame);
}

static gboolean meta_fits_caps(GstBuffer *buffer, const GstVideoInfo *info) {
  const GstVideoMeta *meta = gst_buffer_get_video_meta(buffer);
  if (!meta)
    return gst_buffer_get_size(buffer) >= GST_VIDEO_INFO_SIZE(info);
  return (meta->format == GST_VIDEO_INFO_FORMAT(info) || tdl_format_is_opaque(meta->format)) &&
         meta->n_planes == GST_VIDEO_INFO_N_PLANES(info) && meta->width >= (guint)info->width &&
         meta->height >= (guint)info->height;
}

/* gst_video_frame_map(), which would refuse a video meta whose format is DMA_DRM. */
static gboolean map_frame(GstVideoFrame *frame, const GstVideoInfo *info, GstBuffer *buffer) {
  GstVideoMeta *meta = gst_buffer_get_video_meta(buffer);
  if (!meta || !tdl_format_is_opaque(meta->format))
    return gst_video_frame_map(frame, info, buffer, GST_MAP_READ);
  *frame = (GstVideoFrame){.info = *info, .buffer = buffer, .meta = meta};
  frame->info.width = (int)meta->width;
  frame->info.height = (int)meta->height;
  for (guint plane = 0; plane < meta->n_planes; plane++) {
    if (gst_video_meta_map(meta, plane, &frame->map[plane], &frame->data[plane],
                           &frame->info.stride[plane], GST_MAP_READ))
      continue;
    while (plane-- > 0)
      gst_video_meta_unmap(meta, plane, &frame->map[plane]);
    return FALSE;
  }
  gst_buffer_ref(buffer);
  return TRUE;
}

/* Mapping trusts a video meta's strides, however small the memory is. */
static gboolean rows_fit_memory(const GstVideoFrame *frame, int width, int height) {
  const GstVideoFormatInfo *format = frame->info.finfo;
  for (guint c = 0; c < GST_VIDEO_FRAME_N_COMPONENTS(frame); c++) {
    const GstMapInfo *map = &frame->map[frame->meta ? GST_VIDEO_FRAME_COMP_PLANE(frame, c) : 0];
    const gint64 first = GST_VIDEO_FRAME_COMP_DATA(frame, c) - map->data;
    const gint64 last_row = first + (gint64)GST_VIDEO_FRAME_COMP_STRIDE(frame, c) *
                                        (GST_VIDEO_FORMAT_INFO_SCALE_HEIGHT(format, c, height) - 1);
    const gint64 last_column = (gint64)GST_VIDEO_FRAME_COMP_PSTRIDE(frame, c) *
                                   (GST_VIDEO_FORMAT_INFO_SCALE_WIDTH(format, c, width) - 1) +
                               (format->bits > 8);
    if (last_row < 0 || MAX(first, last_row) + last_column >= (gint64)map->size)
      return FALSE;
  }
  return TRUE;
}

static void set_colour(TidlInferImage *image, const GstVideoInfo *info) {
  const GstVideoColorimetry *colour = &info->colorimetry;
  double kr, kb;
  if (!gst_video_color_matrix_get_Kr_Kb(colour->matrix, &kr, &kb))
    gst_video_color_matrix_get_Kr_Kb(GST_VIDEO_COLOR_MATRIX_BT601, &kr, &kb);
  const gboolean full_range = colour->range == GST_VIDEO_COLOR_RANGE_UNKNOWN
                                  ? !GST_VIDEO_INFO_IS_YUV(info)
                                  : colour->range == GST_VIDEO_COLOR_RANGE_0_255;
  tidlinfer_image_set_colorimetry(image, kr, kb, full_range);
  tidlinfer_image_set_chroma_site(image, (info->chroma_site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0,
                                  (info->chroma_site & GST_VIDEO_CHROMA_SITE_V_COSITED) != 0);
}

static TidlInferImage *refuse(GstBuffer *buffer, const GstVideoInfo *info, GError **error) {
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INPUT,
              "a buffer of %" G_GSIZE_FORMAT " bytes cannot be read as the %dx%d %s frame that its "
              "caps promise: it is too small, or its memory cannot be mapped",
              gst_buffer_get_size(buffer), info->width, info->height, GST_VIDEO_INFO_NAME(info));
  return NULL;
}

TidlInferImage *tdl_image_from_buffer(GstBuffer *buffer, const GstVideoInfo *info, int orientation,
                                      GError **error) {
  GstVideoFrame *frame = g_new(GstVideoFrame, 1);
  if (!meta_fits_caps(buffer, info) || !map_frame(frame, info, buffer)) {
    g_free(frame);
    return refuse(buffer, info, error);
  }

  /* Without a crop meta, whatever a video meta adds to the size in the caps is padding. */
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(buffer);
  const int width = crop ? frame->info.width : info->width;
  const int height = crop ? frame->info.height : info->height;
  g_autoptr(TidlInferImage) image =
      rows_fit_memory(frame, width, height)
          ? tidlinfer_image_new(GST_VIDEO_INFO_NAME(info), width, height,
                                (const guint8 *const *)frame->data, frame->info.stride, unmap_frame,
                                frame, error)
          : refuse(buffer, info, error);
  if (!image) {
    unmap_frame(frame);
    return NULL;
  }

  set_colour(image, info);
  tidlinfer_image_set_pixel_aspect_ratio(image, info->par_n, info->par_d);
  tidlinfer_image_set_orientation(image, orientation);
  if (crop && !tidlinfer_image_set_crop(image, (int)crop->x, (int)crop->y, (int)crop->width,
                                        (int)crop->height, error))
    return NULL;
  return g_steal_pointer(&image);
}
