/* A frame's way in: whether it is inferred, and its submission to the pool. */
#include "element.h"

#include "classes.h"
#include "held.h"

/* A sink that ignores the clock never asks for the latency, so changes are looked for this often.
 */
#define LATENCY_QUERY_PERIOD GST_SECOND

gboolean tdl_query_upstream_latency(TdlInfer *self, GstQuery *query) {
  if (!gst_pad_peer_query(self->sinkpad, query))
    return FALSE;
  tdl_queue_note_latency(self->queue, query);
  return TRUE;
}

void tdl_refresh_upstream_latency(TdlInfer *self) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  const gboolean answered = tdl_query_upstream_latency(self, query);
  self->next_latency_query = answered ? gst_util_get_timestamp() + LATENCY_QUERY_PERIOD : 0;
}

static void note_times(TdlInfer *self, TdlFrame *frame) {
  const GstClockTime pts = GST_BUFFER_PTS(frame->buffer);
  frame->timestamp = frame->stream_time = GST_CLOCK_TIME_NONE;
  if (self->segment.format == GST_FORMAT_TIME) {
    frame->timestamp = gst_segment_to_running_time(&self->segment, GST_FORMAT_TIME, pts);
    frame->stream_time = gst_segment_to_stream_time(&self->segment, GST_FORMAT_TIME, pts);
  }
  if (GST_CLOCK_TIME_IS_VALID(frame->timestamp)) {
    frame->held = tdl_held_get_delay(frame->buffer);
    frame->timestamp += frame->held;
  }
}

static void admit(TdlInfer *self, TdlFrame *frame) {
  note_times(self, frame);
  tdl_frame_orient_tiles(frame, self->orientation);
  self->frames_since_inferred += self->frames_since_inferred < G_MAXUINT;
  if (tdl_queue_lost_results(self->queue))
    tdl_stillness_note_inference(&self->stillness, FALSE);
  frame->is_still = tdl_stillness_judge(&self->stillness, frame, &self->info, self->srcpad);
  const gboolean is_due = !frame->is_still && self->frames_since_inferred >= frame->setup->interval;
  if (frame->is_still)
    GST_LOG_OBJECT(self, "frame %" GST_TIME_FORMAT " is still", GST_TIME_ARGS(frame->timestamp));
  else if (!is_due)
    GST_DEBUG_OBJECT(self, "frame %" GST_TIME_FORMAT " is skipped: inference-interval is %u",
                     GST_TIME_ARGS(frame->timestamp), frame->setup->interval);
  tdl_queue_admit(self->queue, frame, is_due);
  if (frame->stream) {
    self->frames_since_inferred = 0;
    if (self->has_jumped)
      tidlinfer_stream_reset_state(frame->stream);
    self->has_jumped = FALSE;
    tdl_frame_submit(frame, &self->info, self->orientation);
    if (frame->requests->len == 0)
      GST_DEBUG_OBJECT(self, "frame %" GST_TIME_FORMAT " is skipped: %s",
                       GST_TIME_ARGS(frame->timestamp),
                       frame->error ? frame->error->message : "it has no object to look at");
  }
  if (!frame->is_still)
    tdl_stillness_note_inference(&self->stillness, frame->requests->len > 0);
  if (tdl_queue_outgrew_promise(self->queue)) {
    GST_DEBUG_OBJECT(self, "asking upstream for more buffers");
    gst_pad_push_event(self->sinkpad, gst_event_new_reconfigure());
  }
}

/* Elements check their classes as they start, but a live change may take one away. */
static char *find_lost_class(TdlInfer *self, const TdlSetup *setup) {
  g_autoptr(GObject) complete = g_weak_ref_get(&self->complete_description);
  if (complete == G_OBJECT(setup->description))
    return NULL;
  char *lost = tdl_classes_find_lost(self->srcpad);
  g_weak_ref_set(&self->complete_description, lost ? NULL : setup->description);
  return lost;
}

GstFlowReturn tdl_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  TdlInfer *self = TDL_INFER(parent);
  GstFlowReturn flow = tdl_queue_wait_for_room(self->queue);
  if (flow == GST_FLOW_OK && GST_VIDEO_INFO_FORMAT(&self->info) == GST_VIDEO_FORMAT_UNKNOWN)
    flow = GST_FLOW_NOT_NEGOTIATED;
  if (flow != GST_FLOW_OK) {
    gst_buffer_unref(buffer);
    return flow;
  }
  if (gst_util_get_timestamp() >= self->next_latency_query)
    tdl_refresh_upstream_latency(self);

  g_autoptr(TdlSetup) setup = tdl_queue_ref_setup(self->queue);
  if (!self->has_checked_classes && setup->on_objects &&
      !tdl_classes_check_upstream(pad, setup->object_classes)) {
    gst_buffer_unref(buffer);
    return GST_FLOW_ERROR;
  }
  self->has_checked_classes = TRUE;
  tdl_caps_follow_setup(self, setup);
  TdlFrame *frame = tdl_frame_new(buffer, &self->info, setup);
  frame->lost_class = find_lost_class(self, setup);
  admit(self, frame);
  return tdl_queue_add_frame(self->queue, frame);
}
