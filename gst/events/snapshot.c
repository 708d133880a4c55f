#include "snapshot.h"

#include "vision/geometry.h"

#include <math.h>

/* The object's box is enlarged by this factor, to at least this share of the frame's height. */
#define CONTEXT 1.5
#define LEAST_SHARE 0.4
#define ASPECT (4.0 / 3)
#define MOST_WIDTH 640
#define JPEG_TIMEOUT (10 * GST_SECOND)

/* Even, so that it does not split a chroma sample. */
static void choose_span(double centre, double length, int size, int *start, int *count) {
  *count = MIN(GST_ROUND_UP_2((int)fmin(fmax(length, 2), size)), size);
  *start = GST_ROUND_DOWN_2((int)fmin(fmax(centre - *count / 2.0, 0), size - *count));
}

static TdlRect choose_part(const GstVideoInfo *info, const TidlInferBox *box) {
  const double height =
      fmax(CONTEXT * fmax(box->height, box->width / ASPECT), LEAST_SHARE * info->height);
  TdlRect part;
  choose_span(box->x + box->width / 2.0, height * ASPECT, info->width, &part.x, &part.width);
  choose_span(box->y + box->height / 2.0, height, info->height, &part.y, &part.height);
  return part;
}

GstSample *tdl_snapshot_cut(GstBuffer *frame, const GstVideoInfo *info, const TidlInferBox *box) {
  const TdlRect part = choose_part(info, box);
  const double width = (double)part.width * info->par_n / info->par_d;
  const double scale = fmin(MOST_WIDTH / fmax(width, part.height), 1);
  GstVideoInfo small;
  gst_video_info_set_format(&small, GST_VIDEO_FORMAT_I420, GST_ROUND_UP_2((int)ceil(width * scale)),
                            GST_ROUND_UP_2((int)ceil(part.height * scale)));
  small.fps_n = info->fps_n;
  small.fps_d = info->fps_d;
  small.interlace_mode = info->interlace_mode;
  gst_video_colorimetry_from_string(&small.colorimetry, "1:4:0:0"); /* JPEG's. */

  GstVideoFrame from, to;
  if (!gst_video_frame_map(&from, info, frame, GST_MAP_READ))
    return NULL;
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(frame);
  GstVideoConverter *converter = gst_video_converter_new(
      &from.info, &small,
      gst_structure_new("part", GST_VIDEO_CONVERTER_OPT_SRC_X, G_TYPE_INT,
                        part.x + (crop ? (int)crop->x : 0), GST_VIDEO_CONVERTER_OPT_SRC_Y,
                        G_TYPE_INT, part.y + (crop ? (int)crop->y : 0),
                        GST_VIDEO_CONVERTER_OPT_SRC_WIDTH, G_TYPE_INT, part.width,
                        GST_VIDEO_CONVERTER_OPT_SRC_HEIGHT, G_TYPE_INT, part.height, NULL));
  g_autoptr(GstBuffer) pixels = gst_buffer_new_allocate(NULL, small.size, NULL);
  const gboolean ok = converter && gst_video_frame_map(&to, &small, pixels, GST_MAP_WRITE);
  if (ok) {
    gst_video_converter_frame(converter, &from, &to);
    gst_video_frame_unmap(&to);
  }
  g_clear_pointer(&converter, gst_video_converter_free);
  gst_video_frame_unmap(&from);
  small.interlace_mode = GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
  g_autoptr(GstCaps) caps = gst_video_info_to_caps(&small);
  return ok ? gst_sample_new(pixels, caps, NULL, NULL) : NULL;
}

GstBuffer *tdl_snapshot_to_jpeg(GstSample *picture, GError **error) {
  g_autoptr(GstCaps) caps = gst_caps_new_empty_simple("image/jpeg");
  g_autoptr(GstSample) jpeg = gst_video_convert_sample(picture, caps, JPEG_TIMEOUT, error);
  return jpeg ? gst_buffer_ref(gst_sample_get_buffer(jpeg)) : NULL;
}
