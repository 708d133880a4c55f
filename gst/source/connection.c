#include "connection.h"

#include "backlog.h"
#include "base/lock.h"
#include "decoder.h"
#include "elements.h"
#include "idle.h"
#include "parts.h"
#include "shortfall.h"

struct TdlConnection {
  GstElement *pipeline, *reader, *decoder;
  GstPad *end;   /* Where the decoded frames come out. */
  TdlIdle *idle; /* Or NULL. */
  TdlBacklog *backlog;
  TdlTap *tap; /* Or NULL. */
  TdlShortfall *shortfall;
  TdlFrameQueue *frames;
  guint number;
  gint64 max_delay;
  GThread *starter;
  GAsyncQueue *closed;

  GMutex lock;
  GAsyncQueue *messages; /* Under lock; NULL once closed. */
  gint64 last_frame;     /* Under lock; at first when it was opened, and 0 while a frame waits. */
  gboolean has_frames;   /* Under lock. */
  int has_ended;         /* Atomic. */
};

/* The streaming threads */

/* Takes the message. */
static void deliver(TdlConnection *self, GstMessage *message) {
  TDL_LOCK_SCOPE(&self->lock);
  if (self->messages)
    g_async_queue_push(self->messages, message);
  else
    gst_message_unref(message);
}

static void announce(TdlConnection *self, const char *name) {
  deliver(self, gst_message_new_application(NULL, gst_structure_new_empty(name)));
}

static GstBusSyncReply on_message(GstBus *bus, GstMessage *message, gpointer data) {
  TdlConnection *self = data;
  if ((message->type == GST_MESSAGE_ERROR || message->type == GST_MESSAGE_WARNING) &&
      !(tdl_connection_is_download(self) && tdl_shortfall_take_message(self->shortfall, message)))
    deliver(self, message);
  else
    gst_message_unref(message);
  return GST_BUS_DROP;
}

/* Returns whether it is the first. */
static gboolean note_frame(TdlConnection *self, gint64 time) {
  TDL_LOCK_SCOPE(&self->lock);
  const gboolean is_first = !self->has_frames;
  self->has_frames = TRUE;
  self->last_frame = time;
  return is_first;
}

static GstBuffer *with_stream_time(GstPad *pad, GstBuffer *buffer) {
  g_autoptr(GstEvent) event = gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0);
  const GstSegment *segment = NULL;
  if (event)
    gst_event_parse_segment(event, &segment);
  buffer = gst_buffer_make_writable(buffer);
  if (segment && segment->format == GST_FORMAT_TIME && GST_BUFFER_PTS(buffer) >= segment->start)
    GST_BUFFER_PTS(buffer) =
        gst_segment_to_stream_time(segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer));
  return buffer;
}

/* Dropping a decoded frame costs no other, so that begins before the backlog drops any. */
static gboolean pass_on(GstBuffer *buffer, gpointer data) {
  TdlConnection *self = data;
  const TdlBacklogState state = tdl_backlog_get_state(self->backlog);
  TdlSourceFrame frame = {.buffer =
                              state.is_download ? with_stream_time(self->end, buffer) : buffer,
                          .caps = gst_pad_get_current_caps(self->end),
                          .connection = self->number,
                          .is_download = state.is_download};
  if (!state.is_download && GST_BUFFER_PTS_IS_VALID(frame.buffer))
    frame.latency = MAX(tdl_source_now() - state.wait - (gint64)GST_BUFFER_PTS(frame.buffer), 0);
  if (state.is_download && self->tap)
    tdl_tap_disable(self->tap);
  const GstClockTime time = GST_BUFFER_PTS(frame.buffer);
  frame.held = tdl_backlog_get_allowance(self->backlog, time);
  const gint64 due = frame.held > 0 ? MAX(state.due, (gint64)(time + frame.held)) : state.due;
  if (note_frame(self, 0))
    announce(self, TDL_CONNECTION_FIRST_FRAME);
  const gboolean is_wanted = tdl_frame_queue_push(
      self->frames, frame, state.is_download ? G_MAXINT64 : due + self->max_delay / 2);
  note_frame(self, tdl_source_now());
  return is_wanted;
}

static GstPadProbeReturn on_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlConnection *self = data;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  if (self->idle && !tdl_idle_look(self->idle, info->data, caps))
    return GST_PAD_PROBE_DROP;
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) =
      pass_on(info->data, self) ? GST_FLOW_OK : GST_FLOW_FLUSHING;
  return GST_PAD_PROBE_HANDLED;
}

static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlConnection *self = data;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_EOS)
    return GST_PAD_PROBE_OK;
  g_atomic_int_set(&self->has_ended, TRUE);
  announce(self, TDL_CONNECTION_END);
  return GST_PAD_PROBE_OK;
}

/* Opening and closing */

static gboolean build(TdlConnection *self, TdlSourceSettings *settings, TdlTransport transport,
                      GError **error) {
  GstElement *pipeline = self->pipeline;
  GstElement *sink = tdl_part_add(pipeline, "fakesink", error);
  GstElement *filter = sink ? tdl_part_add(pipeline, "capsfilter", error) : NULL;
  GstElement *decoder = self->decoder =
      filter ? tdl_decoder_add(pipeline, "decodebin", TDL_OUTPUT_UPRIGHT, NULL, error) : NULL;
  self->reader = decoder ? tdl_reader_add_camera(pipeline, settings, transport, error) : NULL;
  self->backlog = self->reader ? tdl_backlog_add(pipeline, self->reader, decoder,
                                                 settings->max_delay, self->frames, error)
                               : NULL;
  if (!self->backlog)
    return FALSE;
  if (settings->tap) {
    g_autoptr(GstPad) read = gst_element_get_static_pad(self->reader, "src");
    g_autoptr(GstPad) stamped = gst_pad_get_peer(read);
    tdl_tap_watch(self->tap = settings->tap, stamped);
  }
  g_autoptr(GstCaps) raw = gst_caps_new_empty_simple("video/x-raw");
  g_object_set(filter, "caps", raw, NULL);
  g_object_set(sink, "async", FALSE, NULL);
  tdl_part_link(decoder, filter);
  tdl_part_link(filter, sink);
  g_autoptr(GstPad) decoded = gst_element_get_static_pad(decoder, "src");
  self->shortfall = tdl_shortfall_watch(pipeline, decoded, settings);
  if (settings->skips_still)
    self->idle = tdl_idle_add(decoder, self->backlog, settings, pass_on, self);
  g_autoptr(GstPad) end = self->end = gst_element_get_static_pad(filter, "src");
  gst_pad_add_probe(end, GST_PAD_PROBE_TYPE_BUFFER, on_frame, self, NULL);
  gst_pad_add_probe(end, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, self, NULL);
  return TRUE;
}

static void connection_free(TdlConnection *self) {
  gst_object_unref(self->pipeline);
  tdl_frame_queue_unref(self->frames);
  g_mutex_clear(&self->lock);
  g_free(self);
}

/* Some sources connect in their change of state. */
static gpointer start(gpointer data) {
  TdlConnection *self = data;
  gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
  return NULL;
}

TdlConnection *tdl_connection_open(TdlSourceSettings *settings, TdlTransport transport,
                                   gboolean wants_hardware, TdlFrameQueue *frames,
                                   GAsyncQueue *messages, GError **error) {
  TdlConnection *self = g_new(TdlConnection, 1);
  *self = (TdlConnection){.pipeline = gst_object_ref_sink(gst_pipeline_new(NULL)),
                          .frames = tdl_frame_queue_ref(frames),
                          .number = tdl_frame_queue_cut_off(frames),
                          .max_delay = (gint64)settings->max_delay,
                          .messages = messages,
                          .last_frame = tdl_source_now()};
  g_mutex_init(&self->lock);
  /* The usual bus would take two descriptors. */
  g_autoptr(GstBus) bus =
      gst_object_ref_sink(g_object_new(GST_TYPE_BUS, "enable-async", FALSE, NULL));
  gst_bus_set_flushing(bus, TRUE);
  gst_element_set_bus(self->pipeline, bus);
  if (!build(self, settings, transport, error)) {
    connection_free(self);
    return NULL;
  }
  tdl_decoder_choose_hardware(self->decoder, wants_hardware);
  gst_bus_set_sync_handler(bus, on_message, self, NULL);
  gst_bus_set_flushing(bus, FALSE);
  self->starter = g_thread_new("connect", start, self);
  return self;
}

static gpointer take_apart(gpointer data) {
  TdlConnection *self = data;
  g_autoptr(GAsyncQueue) closed = self->closed;
  g_thread_join(self->starter);
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  connection_free(self);
  tdl_release_free_memory();
  g_async_queue_push(closed, closed);
  return NULL;
}

void tdl_connection_close(TdlConnection *self, GAsyncQueue *closed) {
  g_mutex_lock(&self->lock);
  self->messages = NULL;
  g_mutex_unlock(&self->lock);
  tdl_frame_queue_cut_off(self->frames);
  self->closed = g_async_queue_ref(closed);
  g_thread_unref(g_thread_new("disconnect", take_apart, self));
}

void tdl_connection_release_held(TdlConnection *self) {
  if (self->idle)
    tdl_idle_interrupt(self->idle);
}

gboolean tdl_connection_drain(TdlConnection *self) {
  g_mutex_lock(&self->lock);
  const gboolean has_frames = self->has_frames;
  g_mutex_unlock(&self->lock);
  if (has_frames)
    tdl_backlog_add_event(self->backlog, gst_event_new_eos());
  return has_frames;
}

/* Questions */

gboolean tdl_connection_has_ended(TdlConnection *self) {
  return g_atomic_int_get(&self->has_ended);
}

/* A decoder that only refuses its data leaves it to the reader to say that the stream has failed.
 */
gboolean tdl_connection_may_blame_hardware(TdlConnection *self, GstMessage *error) {
  g_autoptr(GError) cause = NULL;
  if (error)
    gst_message_parse_error(error, &cause, NULL);
  return tdl_decoder_is_hardware(self->decoder) &&
         (!error || !gst_object_has_as_ancestor(error->src, GST_OBJECT(self->reader)) ||
          g_error_matches(cause, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED));
}

double tdl_connection_get_decoder_silence(TdlConnection *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->last_frame ? (double)(tdl_source_now() - self->last_frame) / GST_SECOND : 0;
}

double tdl_connection_get_silence(TdlConnection *self) {
  const gint64 arrival = tdl_backlog_get_state(self->backlog).last_arrival;
  const double undecoded = tdl_connection_get_decoder_silence(self);
  return MIN((double)(tdl_source_now() - arrival) / GST_SECOND, undecoded);
}

gboolean tdl_connection_has_offer(TdlConnection *self) {
  return tdl_reader_has_offer(self->reader);
}

gboolean tdl_connection_is_download(TdlConnection *self) {
  return tdl_backlog_get_state(self->backlog).is_download;
}

GError *tdl_connection_explain_shortfall(TdlConnection *self) {
  return tdl_shortfall_explain(self->shortfall);
}

double tdl_connection_get_length(TdlConnection *self) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(self->reader, "src");
  gint64 duration = 0;
  const gboolean known = gst_pad_query_duration(pad, GST_FORMAT_TIME, &duration);
  return known && duration > 0 ? (double)duration / GST_SECOND : 0;
}
