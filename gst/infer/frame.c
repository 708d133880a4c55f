/* Chooses a frame's regions and tiles, and takes them through a stream. */
#include "frame.h"

#include <math.h>
#include <string.h>

#include "analytics/text_line.h"
#include "base/limits.h"
#include "classes.h"
#include "image.h"
#include "vision/geometry.h"

static void request_clear(gpointer request) {
  g_clear_pointer(&((TdlFrameRequest *)request)->result, tidlinfer_result_unref);
}

static TdlMeta *read_meta(GstBuffer *buffer, const GstVideoInfo *info) {
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(buffer);
  if (crop && (int)crop->width > 0 && (int)crop->height > 0)
    return tdl_meta_read(buffer, (int)crop->width, (int)crop->height);
  return tdl_meta_read(buffer, info->width, info->height);
}

static TdlFrame *frame_new(GstBuffer *buffer, TdlMeta *meta, TdlSetup *setup) {
  TdlFrame *frame = g_new(TdlFrame, 1);
  *frame = (TdlFrame){
      .buffer = buffer,
      .setup = tdl_setup_ref(setup),
      .meta = meta,
      .requests = g_array_new(FALSE, FALSE, sizeof(TdlFrameRequest)),
      .arrived = GST_CLOCK_TIME_NONE,
  };
  g_array_set_clear_func(frame->requests, request_clear);
  return frame;
}

TdlFrame *tdl_frame_new(GstBuffer *buffer, const GstVideoInfo *info, TdlSetup *setup) {
  return frame_new(buffer, read_meta(buffer, info), setup);
}

TdlFrame *tdl_frame_abandon(TdlFrame *frame) {
  TdlFrame *bare =
      frame_new(g_steal_pointer(&frame->buffer), g_steal_pointer(&frame->meta), frame->setup);
  bare->timestamp = frame->timestamp;
  bare->stream_time = frame->stream_time;
  bare->answered = frame->abandoned = TRUE;
  return bare;
}

void tdl_frame_free(TdlFrame *frame) {
  gst_clear_buffer(&frame->buffer);
  g_clear_pointer(&frame->meta, tdl_meta_free);
  g_array_unref(frame->requests);
  g_clear_error(&frame->error);
  g_free(frame->lost_class);
  g_clear_object(&frame->stream);
  tdl_setup_unref(frame->setup);
  g_free(frame);
}

/* The whole pixels of the frame that a box touches. Returns FALSE if there is none. */
static gboolean covered_pixels(const TidlInferBox *box, const TdlMeta *meta, TidlInferBox *pixels) {
  if (!(box->width > 0 && box->height > 0 && isfinite(box->x + box->y + box->width + box->height)))
    return FALSE;
  const float left = fmaxf(floorf(box->x), 0), top = fmaxf(floorf(box->y), 0);
  *pixels = (TidlInferBox){left, top, fminf(ceilf(box->x + box->width), meta->width) - left,
                           fminf(ceilf(box->y + box->height), meta->height) - top};
  return pixels->width > 0 && pixels->height > 0;
}

/* The corners of an object, or else those of its region as it is shown. */
static void find_line(const TdlFrame *frame, TdlFrameRequest *request) {
  const TdlAttribute *attribute =
      request->object_id == TDL_NO_OBJECT
          ? NULL
          : tdl_object_find(TDL_META_OBJECT(frame->meta, request->object_id), TDL_CORNERS);
  gsize count;
  const float *corners = tdl_attribute_get_floats(attribute, &count);
  if (count == G_N_ELEMENTS(request->line)) {
    memcpy(request->line, corners, sizeof request->line);
    return;
  }
  const TidlInferBox *box = &request->region;
  const TdlOrientation stored = frame->display.orientation;
  float *point = request->line;
  for (int i = 0; i < 4; i++) {
    const gboolean is_right = i == 1 || i == 2, is_low = i >= 2;
    *point++ = box->x + ((stored.transposes ? is_low : is_right) != stored.flips_x) * box->width;
    *point++ = box->y + ((stored.transposes ? is_right : is_low) != stored.flips_y) * box->height;
  }
}

/* Adds a request for each part of a line that is too long for the model, if it is one. */
static gboolean add_line_parts(TdlFrame *frame, TdlFrameRequest request) {
  find_line(frame, &request);
  request.n_parts = tdl_line_count_parts(request.line, frame->setup->line_aspect,
                                         (float)frame->display.pixel_aspect);
  const guint first = frame->requests->len;
  for (; request.n_parts > 1 && request.part < request.n_parts; request.part++) {
    TidlInferObject part = tdl_line_part(request.line, request.n_parts, request.part);
    if (covered_pixels(&part.box, frame->meta, &request.region))
      g_array_append_val(frame->requests, request);
    tdl_object_clear(&part);
  }
  return frame->requests->len > first;
}

static void add_region(TdlFrame *frame, int object_id, const TidlInferBox *region) {
  if (frame->setup->line_aspect > 0 && add_line_parts(frame, (TdlFrameRequest){object_id, *region}))
    return;
  for (guint view = 0; view < frame->setup->views; view++) {
    const TdlFrameRequest request = {
        object_id, view == 0 ? *region : tdl_tile(region, &frame->tiling, (int)view - 1)};
    g_array_append_val(frame->requests, request);
  }
}

static void add_objects(TdlFrame *frame) {
  for (guint id = 0; id < frame->meta->objects->len; id++) {
    const TidlInferObject *object = TDL_META_OBJECT(frame->meta, id);
    const TidlInferBox crop = tdl_box_with_margin(&object->box, frame->setup->crop_margin);
    TidlInferBox region;
    if (!tdl_object_has_class(object, frame->setup->object_classes) ||
        !covered_pixels(&crop, frame->meta, &region))
      continue;
    if (frame->requests->len + frame->setup->views > TDL_MAX_REGIONS_A_FRAME) {
      g_set_error(&frame->error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                  "a frame has more objects and tiles than the limit of %d, so the rest were left "
                  "out; choose fewer with object-class",
                  TDL_MAX_REGIONS_A_FRAME);
      return;
    }
    add_region(frame, (int)id, &region);
  }
}

/* Tiles lie along the frame's axes, so an object that is tiled is not turned. */
static gboolean push_request(TdlFrame *frame, TidlInferImage *image, const TdlFrameRequest *request,
                             GError **error) {
  TidlInferDescription *description = frame->setup->description;
  if (request->n_parts > 0) {
    TidlInferObject part = tdl_line_part(request->line, request->n_parts, request->part);
    const gboolean pushed =
        tidlinfer_stream_push_object(frame->stream, description, image, &part, error);
    tdl_object_clear(&part);
    return pushed;
  }
  /* An object's tile must not get the state of another that was in the same place. */
  if (request->object_id != TDL_NO_OBJECT && frame->setup->is_recurrent)
    tidlinfer_stream_reset_state(frame->stream);
  if (request->object_id == TDL_NO_OBJECT || frame->setup->views > 1)
    return tidlinfer_stream_push_image(frame->stream, description, image, &request->region, error);
  return tidlinfer_stream_push_object(frame->stream, description, image,
                                      TDL_META_OBJECT(frame->meta, request->object_id), error);
}

/* Returns how many requests the stream took. */
static guint push_requests(TdlFrame *frame, const GstVideoInfo *info, int orientation,
                           GError **error) {
  g_autoptr(TidlInferImage) image = tdl_image_from_buffer(frame->buffer, info, orientation, error);
  guint pushed = 0;
  while (image && pushed < frame->requests->len &&
         push_request(frame, image, TDL_FRAME_REQUEST(frame, pushed), error))
    pushed++;
  return pushed;
}

/* GStreamer's decoders take boxes as frame pixels, so their users scale frames to the model's size.
 * The scaler then marks the pixels as not square, and borders for that would move the boxes. */
static gboolean was_scaled_for_other_decoder(const TdlFrame *frame, const GstVideoInfo *info) {
  const TdlSetup *setup = frame->setup;
  return g_strcmp0(setup->decoder, "none") == 0 && !setup->on_objects &&
         info->width == setup->input_size.width && info->height == setup->input_size.height;
}

void tdl_frame_orient_tiles(TdlFrame *frame, int orientation) {
  const TdlTiling shown = frame->setup->tiling;
  frame->tiling = tdl_orientation_from_exif(orientation).transposes
                      ? (TdlTiling){shown.rows, shown.columns, shown.overlap}
                      : shown;
}

void tdl_frame_submit(TdlFrame *frame, const GstVideoInfo *info, int orientation) {
  GstVideoInfo squared = *info;
  squared.par_n = squared.par_d = 1;
  if (was_scaled_for_other_decoder(frame, info))
    info = &squared;
  frame->display =
      (TdlDisplay){(double)info->par_n / info->par_d, tdl_orientation_from_exif(orientation)};
  if (frame->setup->on_objects)
    add_objects(frame);
  else
    add_region(frame, TDL_NO_OBJECT,
               &(TidlInferBox){0, 0, frame->meta->width, frame->meta->height});
  if (frame->requests->len == 0)
    return;

  frame->submitted = gst_util_get_timestamp();
  g_array_set_size(frame->requests,
                   push_requests(frame, info, orientation, frame->error ? NULL : &frame->error));
}

GstClockTime tdl_frame_get_run_time(const TdlFrame *frame) {
  gint64 longest = 0;
  for (guint i = 0; i < frame->requests->len; i++)
    longest = MAX(longest, tidlinfer_result_get_run_time(TDL_FRAME_REQUEST(frame, i)->result));
  return longest;
}

const GError *tdl_frame_get_error(const TdlFrame *frame) {
  const GError *error = frame->error;
  for (guint i = 0; !error && i < frame->requests->len; i++) {
    error = tidlinfer_result_get_error(TDL_FRAME_REQUEST(frame, i)->result);
  }
  return error;
}
