#include "stillness.h"

#include "elements.h"

#include <string.h>

/* Seconds of inference after a change, in which a tracker sees what has stopped and what has gone.
 */
#define SETTLING_TIME 1.0
/* Seconds after which a frame is inferred regardless. */
#define REFRESH_TIME 5.0

void tdl_stillness_reset(TdlStillness *self) {
  g_clear_pointer(&self->setup, tdl_setup_unref);
  g_clear_pointer(&self->motion, tdl_motion_free);
  g_clear_pointer(&self->boxes, g_array_unref);
  gst_clear_buffer(&self->held);
  self->has_results = FALSE;
  tdl_frame_timer_reset(&self->timer);
}

/* Nobody can write to memory that `last` still has. */
static gboolean is_copy(GstBuffer *buffer, GstBuffer *last) {
  const guint count = gst_buffer_n_memory(buffer);
  gboolean is_same = count == gst_buffer_n_memory(last) && !gst_buffer_get_video_crop_meta(buffer);
  for (guint i = 0; is_same && i < count; i++)
    is_same = gst_buffer_peek_memory(buffer, i) == gst_buffer_peek_memory(last, i);
  return is_same;
}

/* A frame that cannot be read is left to inference, which reports it. */
static gboolean picture_changed(TdlStillness *self, const TdlFrame *frame,
                                const GstVideoInfo *info) {
  g_autoptr(GstBuffer) last = self->held;
  self->held = frame->held > 0 ? gst_buffer_ref(frame->buffer) : NULL;
  if (last && is_copy(frame->buffer, last))
    return FALSE;
  g_autoptr(TidlInferImage) image = tdl_image_from_buffer(frame->buffer, info, 1, NULL);
  return !image || tdl_motion_detect(self->motion, image);
}

static gboolean objects_changed(TdlStillness *self, const TdlFrame *frame) {
  g_autoptr(GArray) before = self->boxes;
  GArray *boxes = self->boxes = g_array_new(FALSE, FALSE, sizeof(TidlInferBox));
  for (guint id = 0; id < frame->meta->objects->len; id++)
    g_array_append_val(boxes, TDL_META_OBJECT(frame->meta, id)->box);
  return !before || before->len != boxes->len ||
         (boxes->len > 0 &&
          memcmp(before->data, boxes->data, boxes->len * sizeof(TidlInferBox)) != 0);
}

/* Someone who walks into an ignored area must still be found, to be blurred. */
static TdlMotion *new_motion(const TdlSetup *setup, GstPad *source) {
  g_autoptr(GArray) none = g_array_new(FALSE, FALSE, g_array_get_element_size(setup->ignored));
  return tdl_motion_new(tdl_pad_ask(source, TDL_BLUR_QUERY) ? none : setup->ignored);
}

gboolean tdl_stillness_judge(TdlStillness *self, const TdlFrame *frame, const GstVideoInfo *info,
                             GstPad *source) {
  TdlSetup *setup = frame->setup;
  if (setup != self->setup) {
    tdl_stillness_reset(self);
    self->setup = tdl_setup_ref(setup);
    self->motion = setup->skips_still ? new_motion(setup, source) : NULL;
  }
  gboolean is_still = setup->on_objects && tdl_meta_is_still(frame->meta);
  if (self->motion) {
    const double step = tdl_frame_timer_step(&self->timer, GST_BUFFER_PTS(frame->buffer)).seconds;
    const gboolean changed = picture_changed(self, frame, info);
    is_still = !changed && self->since_change >= SETTLING_TIME &&
               self->since_inferred + step < REFRESH_TIME;
    self->since_change = changed ? 0 : self->since_change + step;
    self->since_inferred += step;
  }
  if (setup->on_objects && objects_changed(self, frame))
    return FALSE;
  return is_still && self->has_results;
}

void tdl_stillness_note_inference(TdlStillness *self, gboolean has_results) {
  self->has_results = has_results;
  if (has_results)
    self->since_inferred = 0;
}
