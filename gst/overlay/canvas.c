#include "canvas.h"

#include "samples.h"

#include <math.h>

gboolean tdl_canvas_open(TdlCanvas *canvas, GstVideoInfo *info, GstBuffer *buffer) {
  canvas->format = tdl_pixel_format_find(GST_VIDEO_INFO_NAME(info), NULL);
  if (!canvas->format || !gst_video_frame_map(&canvas->picture, info, buffer,
                                              GST_MAP_READWRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF))
    return FALSE;
  const int width = canvas->picture.info.width, height = canvas->picture.info.height;
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(buffer);
  const int x = crop ? (int)MIN(crop->x, (guint)width) : 0;
  const int y = crop ? (int)MIN(crop->y, (guint)height) : 0;
  canvas->frame = (TdlRect){x, y, MIN(info->width, width - x), MIN(info->height, height - y)};
  return TRUE;
}

void tdl_canvas_close(TdlCanvas *canvas) {
  gst_video_frame_unmap(&canvas->picture);
}

TdlInk tdl_canvas_mix(const TdlCanvas *canvas, guint32 rgb, int opacity) {
  const GstVideoInfo *info = &canvas->picture.info;
  const double red = (rgb >> 16 & 255) / 255.0, green = (rgb >> 8 & 255) / 255.0;
  const double blue = (rgb & 255) / 255.0;
  double values[] = {red, green, blue};
  if (!GST_VIDEO_INFO_IS_RGB(info)) {
    double kr, kb;
    if (!gst_video_color_matrix_get_Kr_Kb(info->colorimetry.matrix, &kr, &kb))
      gst_video_color_matrix_get_Kr_Kb(GST_VIDEO_COLOR_MATRIX_BT601, &kr, &kb);
    values[0] = kr * red + (1 - kr - kb) * green + kb * blue;
    values[1] = (blue - values[0]) / (2 * (1 - kb));
    values[2] = (red - values[0]) / (2 * (1 - kr));
  }

  int offsets[GST_VIDEO_MAX_COMPONENTS], scales[GST_VIDEO_MAX_COMPONENTS];
  gst_video_color_range_offsets(info->colorimetry.range, info->finfo, offsets, scales);
  const int most = (1 << GST_VIDEO_INFO_COMP_DEPTH(info, 0)) - 1;
  TdlInk ink = {.components[GST_VIDEO_COMP_A] = (guint16)most, .opacity = opacity};
  for (guint i = 0; i < MIN(GST_VIDEO_INFO_N_COMPONENTS(info), G_N_ELEMENTS(values)); i++)
    ink.components[i] = (guint16)lrint(fmin(offsets[i] + scales[i] * values[i], most));
  return ink;
}

/* Moves a rectangle from the frame's pixels to the picture's, and clips it to the frame. */
static gboolean to_picture(const TdlCanvas *canvas, TdlRect *rect) {
  const TdlRect *frame = &canvas->frame;
  const int left = MAX(rect->x, 0), right = MIN(rect->x + rect->width, frame->width);
  const int top = MAX(rect->y, 0), bottom = MIN(rect->y + rect->height, frame->height);
  *rect = (TdlRect){frame->x + left, frame->y + top, right - left, bottom - top};
  return right > left && bottom > top;
}

/* GStreamer's offsets are wrong for formats such as P010, whose words it counts as bytes. */
static guint8 *first_sample(const TdlCanvas *canvas, guint component) {
  if (component == GST_VIDEO_COMP_A)
    return GST_VIDEO_FRAME_COMP_DATA(&canvas->picture, component);
  const TdlSampleGrid *grid = canvas->format->grids;
  for (; (int)component >= grid->count; grid++)
    component -= grid->count;
  return (guint8 *)canvas->picture.data[grid->plane] + grid->offsets[component];
}

TdlSamples tdl_canvas_samples_under(TdlCanvas *canvas, guint component, TdlRect rect) {
  GstVideoFrame *picture = &canvas->picture;
  const TdlSampleType *type = &canvas->format->type; /* GStreamer's is wrong for Y210. */
  const int shift_x = (int)picture->info.finfo->w_sub[component];
  const int shift_y = (int)picture->info.finfo->h_sub[component];
  return (TdlSamples){
      .data = first_sample(canvas, component),
      .stride = GST_VIDEO_FRAME_COMP_STRIDE(picture, component),
      .step = GST_VIDEO_FRAME_COMP_PSTRIDE(picture, component),
      .shift_x = shift_x,
      .shift_y = shift_y,
      .first_x = rect.x >> shift_x,
      .last_x = (rect.x + rect.width - 1) >> shift_x,
      .first_y = rect.y >> shift_y,
      .last_y = (rect.y + rect.height - 1) >> shift_y,
      .spare_bits = type->bits > 8 ? 16 - type->bits - type->spare_bits : -1,
      .big_endian = type->big_endian,
  };
}

static TdlSamples samples_under(TdlCanvas *canvas, guint component, TdlRect rect,
                                const TdlInk *ink) {
  TdlSamples samples = tdl_canvas_samples_under(canvas, component, rect);
  samples.value = ink->components[component];
  return samples;
}

static inline int mix(int old, int value, int opacity) {
  return (old * (TDL_OPAQUE - opacity) + value * opacity + TDL_OPAQUE / 2) >> 8;
}

static inline void blend_sample(const TdlSamples *samples, guint8 *sample, int opacity) {
  tdl_sample_write(samples, sample, mix(tdl_sample_read(samples, sample), samples->value, opacity));
}

/* A chroma sample that the rectangle only touches is filled too, or thin lines would be pale. */
void tdl_canvas_fill(TdlCanvas *canvas, TdlRect rect, const TdlInk *ink) {
  if (!to_picture(canvas, &rect))
    return;
  const int opacity = ink->opacity;
  for (guint component = 0; component < GST_VIDEO_FRAME_N_COMPONENTS(&canvas->picture);
       component++) {
    const TdlSamples samples = samples_under(canvas, component, rect, ink);
    for (int y = samples.first_y; y <= samples.last_y; y++) {
      guint8 *row = samples.data + y * samples.stride;
      if (opacity == TDL_OPAQUE && samples.spare_bits < 0)
        for (int x = samples.first_x; x <= samples.last_x; x++)
          row[x * samples.step] = (guint8)samples.value;
      else
        for (int x = samples.first_x; x <= samples.last_x; x++)
          blend_sample(&samples, &row[x * samples.step], opacity);
    }
  }
}

/* 257 / 65536 is near enough to 1 / 255. */
static inline int opacity_of(int coverage, int opacity) {
  return (coverage * opacity * 257 + 32768) >> 16;
}

static void blend_whole(TdlSamples samples, TdlRect rect, const guint8 *coverage, gssize stride,
                        int opacity) {
  for (int y = 0; y < rect.height; y++, coverage += stride) {
    guint8 *row = samples.data + (rect.y + y) * samples.stride + rect.x * samples.step;
    for (int x = 0; x < rect.width; x++)
      if (coverage[x] != 0)
        blend_sample(&samples, &row[x * samples.step], opacity_of(coverage[x], opacity));
  }
}

/* A sample takes the mean coverage of those of its pixels that are in the rectangle. */
static void blend_subsampled(TdlSamples samples, TdlRect rect, const guint8 *coverage,
                             gssize stride, int opacity) {
  for (int y = samples.first_y; y <= samples.last_y; y++) {
    const int top = (y << samples.shift_y) - rect.y;
    const guint8 *upper = coverage + MAX(top, 0) * stride;
    const guint8 *lower = coverage + MIN(top + samples.shift_y, rect.height - 1) * stride;
    guint8 *row = samples.data + y * samples.stride;
    for (int x = samples.first_x; x <= samples.last_x; x++) {
      const int start = (x << samples.shift_x) - rect.x;
      const int left = MAX(start, 0),
                right = MIN(start + (1 << samples.shift_x) - 1, rect.width - 1);
      const int mean = (upper[left] + upper[right] + lower[left] + lower[right]) / 4;
      if (mean != 0)
        blend_sample(&samples, &row[x * samples.step], opacity_of(mean, opacity));
    }
  }
}

void tdl_canvas_blend(TdlCanvas *canvas, TdlRect rect, const guint8 *coverage, int stride,
                      const TdlInk *ink) {
  const int cut_x = MAX(-rect.x, 0), cut_y = MAX(-rect.y, 0);
  if (!to_picture(canvas, &rect))
    return;
  coverage += (gssize)cut_y * stride + cut_x;
  for (guint component = 0; component < GST_VIDEO_FRAME_N_COMPONENTS(&canvas->picture);
       component++) {
    const TdlSamples samples = samples_under(canvas, component, rect, ink);
    if (samples.shift_x == 0 && samples.shift_y == 0)
      blend_whole(samples, rect, coverage, stride, ink->opacity);
    else
      blend_subsampled(samples, rect, coverage, stride, ink->opacity);
  }
}

/* A chroma sample takes the ink of its first pixel. */
void tdl_canvas_blend_inks(TdlCanvas *canvas, TdlRect rect, const guint8 *choices,
                           const TdlInk *inks) {
  if (!to_picture(canvas, &rect))
    return;
  for (guint component = 0; component < GST_VIDEO_FRAME_N_COMPONENTS(&canvas->picture);
       component++) {
    TdlSamples samples = samples_under(canvas, component, rect, inks);
    for (int y = samples.first_y; y <= samples.last_y; y++) {
      const guint8 *chosen = choices + (gsize)MAX((y << samples.shift_y) - rect.y, 0) * rect.width;
      guint8 *row = samples.data + y * samples.stride;
      for (int x = samples.first_x; x <= samples.last_x; x++) {
        const TdlInk *ink = &inks[chosen[MAX((x << samples.shift_x) - rect.x, 0)]];
        samples.value = ink->components[component];
        blend_sample(&samples, &row[x * samples.step], ink->opacity);
      }
    }
  }
}
