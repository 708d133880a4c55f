/* A frame's way in: whether it is inferred, and its submission to the pool. */
#include "element.h"

/* A sink that ignores the clock never asks for the latency, so changes are looked for this often.
 */
#define LATENCY_QUERY_PERIOD GST_SECOND

gboolean tdl_query_upstream_latency(TdlInfer *self, GstQuery *query) {
  if (!gst_pad_peer_query(self->sinkpad, query))
    return FALSE;
  gboolean live;
  GstClockTime min;
  gst_query_parse_latency(query, &live, &min, NULL);
  g_mutex_lock(&self->lock);
  self->timing.live = live;
  self->timing.upstream_latency = live && GST_CLOCK_TIME_IS_VALID(min) ? min : 0;
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);
  return TRUE;
}

void tdl_refresh_upstream_latency(TdlInfer *self) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  const gboolean answered = tdl_query_upstream_latency(self, query);
  self->next_latency_query = answered ? gst_util_get_timestamp() + LATENCY_QUERY_PERIOD : 0;
}

GstClockTime tdl_running_time_now(TdlInfer *self) {
  GST_OBJECT_LOCK(self);
  const gboolean playing = self->playing;
  GST_OBJECT_UNLOCK(self);
  return playing ? gst_element_get_current_running_time(GST_ELEMENT(self)) : GST_CLOCK_TIME_NONE;
}

static void note_times(TdlInfer *self, TdlFrame *frame) {
  const GstClockTime pts = GST_BUFFER_PTS(frame->buffer);
  frame->timestamp = frame->stream_time = GST_CLOCK_TIME_NONE;
  if (self->segment.format == GST_FORMAT_TIME) {
    frame->timestamp = gst_segment_to_running_time(&self->segment, GST_FORMAT_TIME, pts);
    frame->stream_time = gst_segment_to_stream_time(&self->segment, GST_FORMAT_TIME, pts);
  }
}

GstMessage *tdl_count_late_frame(TdlInfer *self, const TdlFrame *frame, GstClockTimeDiff lateness) {
  self->stats.late++;
  GstMessage *message =
      gst_message_new_qos(GST_OBJECT(self), self->timing.live, frame->timestamp, frame->stream_time,
                          GST_BUFFER_PTS(frame->buffer), GST_BUFFER_DURATION(frame->buffer));
  gst_message_set_qos_values(message, lateness, self->timing.proportion, 0);
  /* Nothing is dropped: the frame only goes without results. */
  gst_message_set_qos_stats(message, GST_FORMAT_BUFFERS, self->stats.frames_in, 0);
  return message;
}

/* With `lock` held. Returns a QoS message if the frame is to be skipped. */
static GstMessage *judge_lateness(TdlInfer *self, TdlFrame *frame, TdlArrival *arrival) {
  const TdlFrame *oldest = g_queue_peek_head(&self->unanswered);
  arrival->requests_ahead = self->unanswered_requests;
  arrival->oldest_ahead = oldest ? oldest->arrived : GST_CLOCK_TIME_NONE;
  frame->arrived = tdl_timing_arrived(&self->timing, arrival);
  frame->entered = tdl_timing_entered(&self->timing, arrival);

  GstClockTimeDiff lateness;
  if (!tdl_timing_should_skip(&self->timing, frame->setup, arrival, &lateness))
    return NULL;
  return tdl_count_late_frame(self, frame, lateness);
}

/* With `lock` held. Returns the stream that `pool` replaces, for the caller to unref. */
static TidlInferStream *retire_stream(TdlInfer *self, TidlInferPool *pool) {
  if (!self->stream || self->stream_pool == pool)
    return NULL;
  tidlinfer_stream_drain(self->stream);
  return g_steal_pointer(&self->stream);
}

/* With `lock` held. Returns NULL during a flush, which must be able to cancel every stream. */
static TidlInferStream *ref_stream(TdlInfer *self, TidlInferPool *pool) {
  if (self->flushing)
    return NULL;
  if (!self->stream) {
    self->stream = tidlinfer_stream_new(pool);
    self->stream_pool = pool;
  }
  return g_object_ref(self->stream);
}

/* With `lock` held. */
static gboolean outgrew_promise(TdlInfer *self) {
  const guint depth = tdl_timing_depth(&self->timing, self->setup);
  if (self->promised == 0 || depth <= self->promised)
    return FALSE;
  self->promised = depth;
  return TRUE;
}

static void admit(TdlInfer *self, TdlFrame *frame) {
  TidlInferPool *pool = frame->setup->engine->pool;
  note_times(self, frame);
  TdlArrival arrival = {frame->timestamp, tdl_running_time_now(self)};
  self->frames_since_inferred += self->frames_since_inferred < G_MAXUINT;
  const gboolean is_due = self->frames_since_inferred >= frame->setup->interval;

  g_mutex_lock(&self->lock);
  self->stats.frames_in++;
  TidlInferStream *retired = retire_stream(self, pool);
  GstMessage *late = is_due ? judge_lateness(self, frame, &arrival) : NULL;
  g_autoptr(TidlInferStream) stream = is_due && !late ? ref_stream(self, pool) : NULL;
  const gboolean needs_buffers = outgrew_promise(self);
  g_mutex_unlock(&self->lock);
  g_clear_object(&retired);

  if (stream) {
    self->frames_since_inferred = 0;
    tdl_frame_submit(frame, &self->info, stream);
  }
  if (late)
    gst_element_post_message(GST_ELEMENT(self), late);
  if (needs_buffers)
    gst_pad_push_event(self->sinkpad, gst_event_new_reconfigure());
}

GstFlowReturn tdl_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  TdlInfer *self = TDL_INFER(parent);
  GstFlowReturn flow = tdl_queue_wait_for_room(self);
  if (flow == GST_FLOW_OK && GST_VIDEO_INFO_FORMAT(&self->info) == GST_VIDEO_FORMAT_UNKNOWN)
    flow = GST_FLOW_NOT_NEGOTIATED;
  if (flow != GST_FLOW_OK) {
    gst_buffer_unref(buffer);
    return flow;
  }
  if (gst_util_get_timestamp() >= self->next_latency_query)
    tdl_refresh_upstream_latency(self);

  g_mutex_lock(&self->lock);
  g_autoptr(TdlSetup) setup = tdl_setup_ref(self->setup);
  g_mutex_unlock(&self->lock);
  tdl_caps_follow_setup(self, setup);
  TdlFrame *frame = tdl_frame_new(buffer, &self->info, setup);
  admit(self, frame);
  return tdl_queue_add_frame(self, frame);
}
