#include "camera.h"

#include "causes.h"
#include "connection.h"
#include "descriptors.h"
#include "elements.h"
#include "shortfall.h"

#define TICK (100 * G_TIME_SPAN_MILLISECOND)
#define FIRST_PAUSE (250 * G_TIME_SPAN_MILLISECOND)
#define LONGEST_PAUSE (4 * G_TIME_SPAN_SECOND)
#define CLOSE_TIMEOUT (2 * G_TIME_SPAN_SECOND)
/* Seconds without a frame after which a decoder that is being drained is taken for stuck. */
#define DRAIN_TIMEOUT 2.0
/* Seconds of silence after which held frames no longer wait for a key frame. */
#define HOLDING_SILENCE 1.5
/* A damaged stream would warn at every frame, and a slow machine drops frames all day. */
#define WARNING_PAUSE G_TIME_SPAN_MINUTE

enum {
  END_TOLERANCE_SECONDS = 2,
  /* Video that cannot be decoded gets this many timeouts, since key frames can be far apart. */
  UNDECODED_TIMEOUTS = 3,
  DESCRIPTORS_WITH_UDP = 20,
};

struct TdlCamera {
  GstElement *element;
  TdlSourceSettings *settings;
  TdlFrameQueue *frames;
  GAsyncQueue *messages, *closed;
  GThread *thread;
  int stopping, aborting; /* Atomic. */

  /* The rest is the thread's. Times are those of g_get_monotonic_time(). */
  TdlConnection *connection; /* NULL between connections. */
  TdlTransport transport;
  gboolean is_up;    /* The connection has given a frame. */
  GError *complaint; /* Its last warning about the network. */
  int reserved;      /* Descriptors, until its first frame. */
  guint n_closing;

  gboolean has_bad_hardware;
  gboolean has_worked; /* Some connection gave a frame. */
  char *told_reason;   /* Not NULL while the bus knows the camera to be down. */
  gint64 up_since, down_since, next_attempt, pause;
  gint64 next_warning, next_drop_warning;
  TdlDrops told_drops;
};

static double seconds_since(gint64 time) {
  return (double)(g_get_monotonic_time() - time) / G_USEC_PER_SEC;
}

/* Telling */

static void G_GNUC_PRINTF(3, 4)
    tell(TdlCamera *self, GstMessageType type, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autoptr(GError) news =
      g_error_new_valist(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ, format, arguments);
  va_end(arguments);
  tdl_cause_post(self->element, type, news, NULL);
}

/* `reason` is NULL if it is up. Returns whether that is news. */
static gboolean tell_status(TdlCamera *self, const char *reason) {
  if (reason && g_strcmp0(reason, self->told_reason) == 0)
    return FALSE;
  g_free(self->told_reason);
  self->told_reason = g_strdup(reason);
  GstStructure *status = gst_structure_new(TDL_CAMERA_STATUS, "up", G_TYPE_BOOLEAN, !reason, NULL);
  if (reason)
    gst_structure_set(status, "reason", G_TYPE_STRING, reason, NULL);
  GST_INFO_OBJECT(self->element, "%" GST_PTR_FORMAT, status);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(self->element, "src");
  gst_pad_push_event(
      pad, gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM_OOB, gst_structure_copy(status)));
  gst_element_post_message(self->element,
                           gst_message_new_element(GST_OBJECT(self->element), status));
  return TRUE;
}

static void tell_drops(TdlCamera *self) {
  const TdlDrops drops = tdl_frame_queue_get_drops(self->frames);
  const gboolean by_decoder = drops.undecoded > self->told_drops.undecoded;
  if ((!by_decoder && drops.decoded == self->told_drops.decoded) ||
      g_get_monotonic_time() < self->next_drop_warning)
    return;
  self->told_drops = drops;
  self->next_drop_warning = g_get_monotonic_time() + WARNING_PAUSE;
  tell(self, GST_MESSAGE_WARNING,
       "%s cannot keep up with the camera, so the oldest frames are dropped: %" G_GUINT64_FORMAT
       " so far",
       by_decoder ? "decoding" : "the model or an output", drops.undecoded + drops.decoded);
}

/* Losing a connection */

static void release_descriptors(TdlCamera *self) {
  tdl_descriptors_release(self->reserved);
  self->reserved = 0;
}

/* Passes on what has come but is still queued, held by `skip-still` or inside the decoder. What a
 * download has read ahead is not wanted. */
static void drain(TdlCamera *self) {
  TdlConnection *connection = self->connection;
  if (!connection || g_atomic_int_get(&self->aborting) || tdl_connection_is_download(connection) ||
      !tdl_connection_drain(connection))
    return;
  const gint64 start = g_get_monotonic_time();
  while (!tdl_connection_has_ended(connection) && !g_atomic_int_get(&self->aborting) &&
         MIN(tdl_connection_get_decoder_silence(connection), seconds_since(start)) <
             DRAIN_TIMEOUT) {
    G_GNUC_UNUSED g_autoptr(GstMessage) unread = g_async_queue_timeout_pop(self->messages, TICK);
  }
}

static void disconnect(TdlCamera *self) {
  release_descriptors(self);
  if (self->connection) {
    tdl_connection_close(g_steal_pointer(&self->connection), self->closed);
    self->n_closing++;
  }
  for (GstMessage *stale; (stale = g_async_queue_try_pop(self->messages));)
    gst_message_unref(stale);
  g_clear_error(&self->complaint);
  self->is_up = FALSE;
}

/* `cause` is NULL if it was a recording, and has been read to its end. */
static void finish(TdlCamera *self, const GError *cause) {
  drain(self);
  disconnect(self);
  tell_status(self, cause ? cause->message : "the recording has ended");
  tdl_frame_queue_end(self->frames, cause ? g_error_copy(cause) : NULL);
  g_atomic_int_set(&self->stopping, TRUE);
}

static void lose(TdlCamera *self, const GError *cause) {
  if (!self->told_reason)
    self->down_since = g_get_monotonic_time();
  const double limit = self->settings->reconnect_limit;
  if (limit >= 0 && seconds_since(self->down_since) >= limit) {
    finish(self, cause);
    return;
  }
  drain(self);
  if (tell_status(self, cause->message))
    tell(self, GST_MESSAGE_WARNING, "%s; trying again", cause->message);
  disconnect(self);
  self->transport = TDL_TRANSPORT_TCP;
  self->next_attempt = g_get_monotonic_time() + self->pause;
  self->pause = MIN(2 * self->pause, LONGEST_PAUSE);
}

/* Returns FALSE if the other transports have been tried too. */
static gboolean try_other_transports(TdlCamera *self) {
  if (self->is_up || self->transport == TDL_TRANSPORT_ANY ||
      !tdl_connection_has_offer(self->connection))
    return FALSE;
  GST_INFO_OBJECT(self->element, "no video over TCP; asking for UDP");
  disconnect(self);
  self->transport = TDL_TRANSPORT_ANY;
  return TRUE;
}

/* `error` is NULL if nothing could be decoded. A download cannot start again half way. */
static gboolean try_software(TdlCamera *self, GstMessage *error, const GError *cause) {
  if ((self->is_up && tdl_connection_is_download(self->connection)) ||
      !tdl_connection_may_blame_hardware(self->connection, error))
    return FALSE;
  tell(self, GST_MESSAGE_WARNING, "the hardware decoder failed, so software is used: %s",
       cause->message);
  self->has_bad_hardware = TRUE;
  disconnect(self);
  return TRUE;
}

/* Messages */

static void on_error(TdlCamera *self, GstMessage *message) {
  g_autoptr(GError) cause = tdl_cause_explain(message, self->settings);
  GST_DEBUG_OBJECT(self->element, "%s failed: %s", GST_MESSAGE_SRC_NAME(message), cause->message);
  if (try_software(self, message, cause))
    return;
  const gboolean is_mistake =
      self->settings->kind != TDL_LOCATION_NETWORK || tdl_cause_is_mistake(message);
  if (tdl_connection_is_download(self->connection) || (!self->has_worked && is_mistake))
    finish(self, cause);
  /* Some cameras answer a transport that they lack with any error, or hang up. */
  else if (!try_other_transports(self))
    lose(self, cause);
}

static void on_warning(TdlCamera *self, GstMessage *message) {
  g_autoptr(GError) cause = tdl_cause_explain(message, self->settings);
  GST_DEBUG_OBJECT(self->element, "%s warns: %s", GST_MESSAGE_SRC_NAME(message), cause->message);
  if (cause->domain == GST_RESOURCE_ERROR) {
    g_clear_error(&self->complaint);
    self->complaint = g_steal_pointer(&cause);
  } else if (g_get_monotonic_time() >= self->next_warning) {
    self->next_warning = g_get_monotonic_time() + WARNING_PAUSE;
    tdl_cause_post(self->element, GST_MESSAGE_WARNING, cause, NULL);
  }
}

static void on_end(TdlCamera *self) {
  const gboolean is_download = tdl_connection_is_download(self->connection);
  g_autoptr(GError) shortfall =
      is_download ? tdl_connection_explain_shortfall(self->connection) : NULL;
  if (shortfall)
    tdl_shortfall_post(self->element, shortfall);
  if (is_download || (!self->complaint && tdl_connection_get_length(self->connection) > 0)) {
    finish(self, NULL);
    return;
  }
  g_autoptr(GError) cause =
      self->complaint
          ? g_steal_pointer(&self->complaint)
          : g_error_new_literal(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ, "the stream ended");
  lose(self, cause);
}

static void on_first_frame(TdlCamera *self) {
  release_descriptors(self);
  if (self->told_reason)
    tell(self, GST_MESSAGE_INFO, "connected after %.0f s", seconds_since(self->down_since));
  tell_status(self, NULL);
  g_clear_error(&self->complaint);
  self->is_up = self->has_worked = TRUE;
  self->up_since = g_get_monotonic_time();
  self->pause = FIRST_PAUSE;
}

static void on_message(TdlCamera *self, GstMessage *message) {
  if (message->type == GST_MESSAGE_ERROR)
    on_error(self, message);
  else if (message->type == GST_MESSAGE_WARNING)
    on_warning(self, message);
  else if (gst_message_has_name(message, TDL_CONNECTION_END))
    on_end(self);
  else if (gst_message_has_name(message, TDL_CONNECTION_FIRST_FRAME))
    on_first_frame(self);
}

/* Connecting */

static void connect_again(TdlCamera *self) {
  g_autoptr(GError) error = NULL;
  const int needed =
      self->transport == TDL_TRANSPORT_ANY ? DESCRIPTORS_WITH_UDP : TDL_DESCRIPTORS_PER_CAMERA;
  if (!tdl_descriptors_reserve(needed, &error)) {
    self->next_attempt = g_get_monotonic_time() + FIRST_PAUSE;
    if (error)
      lose(self, error);
    return;
  }
  self->reserved = needed;
  GST_DEBUG_OBJECT(self->element, "connecting");
  self->connection = tdl_connection_open(self->settings, self->transport, !self->has_bad_hardware,
                                         self->frames, self->messages, &error);
  if (!self->connection)
    finish(self, error);
}

/* An RTSP server does not always say that a recording is over. */
static gboolean has_played_out(TdlCamera *self, double silence) {
  const double length = self->is_up ? tdl_connection_get_length(self->connection) : 0;
  return length > 0 && seconds_since(self->up_since) - silence > length - END_TOLERANCE_SECONDS;
}

static void check_silence(TdlCamera *self) {
  const double timeout = self->settings->camera_timeout;
  const double silence = tdl_connection_get_silence(self->connection);
  const gboolean is_silent = silence > timeout;
  if (silence > MIN(HOLDING_SILENCE, timeout / 2))
    tdl_connection_release_held(self->connection);
  if (!is_silent &&
      tdl_connection_get_decoder_silence(self->connection) <= UNDECODED_TIMEOUTS * timeout)
    return;
  g_autoptr(GError) cause = g_error_new(
      GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ, "no frame %s for %g s",
      is_silent ? "came" : "could be decoded", is_silent ? timeout : UNDECODED_TIMEOUTS * timeout);
  if (!is_silent && try_software(self, NULL, cause))
    return;
  if (tdl_connection_is_download(self->connection))
    finish(self, cause);
  else if (has_played_out(self, silence))
    finish(self, NULL);
  else if (!is_silent || !try_other_transports(self))
    lose(self, cause);
}

static gpointer keep_connected(gpointer data) {
  TdlCamera *self = data;
  while (!g_atomic_int_get(&self->stopping)) {
    if (!self->connection && g_get_monotonic_time() >= self->next_attempt) {
      connect_again(self);
      continue;
    }
    g_autoptr(GstMessage) message = g_async_queue_timeout_pop(self->messages, TICK);
    if (message)
      on_message(self, message);
    if (self->connection && !g_atomic_int_get(&self->stopping))
      check_silence(self);
    tell_drops(self);
    while (g_async_queue_try_pop(self->closed))
      self->n_closing--;
  }
  drain(self);
  tdl_frame_queue_end(self->frames, NULL);
  disconnect(self);
  const gint64 deadline = g_get_monotonic_time() + CLOSE_TIMEOUT;
  while (self->n_closing > 0 &&
         g_async_queue_timeout_pop(self->closed, MAX(deadline - g_get_monotonic_time(), 0)))
    self->n_closing--;
  return NULL;
}

TdlCamera *tdl_camera_new(GstElement *element, TdlSourceSettings *settings, TdlFrameQueue *frames) {
  TdlCamera *self = g_new(TdlCamera, 1);
  *self = (TdlCamera){.element = element,
                      .settings = tdl_source_settings_ref(settings),
                      .frames = tdl_frame_queue_ref(frames),
                      .messages = g_async_queue_new_full((GDestroyNotify)gst_mini_object_unref),
                      .closed = g_async_queue_new(),
                      .pause = FIRST_PAUSE};
  return self;
}

void tdl_camera_start(TdlCamera *self) {
  if (!self->thread)
    self->thread = g_thread_new("camera", keep_connected, self);
}

void tdl_camera_stop(TdlCamera *self) {
  g_atomic_int_set(&self->stopping, TRUE);
  g_async_queue_push(self->messages,
                     gst_message_new_application(NULL, gst_structure_new_empty("stop")));
}

void tdl_camera_abort(TdlCamera *self) {
  g_atomic_int_set(&self->aborting, TRUE);
  tdl_frame_queue_end(self->frames, NULL);
  tdl_camera_stop(self);
}

void tdl_camera_free(TdlCamera *self) {
  tdl_camera_abort(self);
  g_clear_pointer(&self->thread, g_thread_join);
  tdl_source_settings_unref(self->settings);
  tdl_frame_queue_unref(self->frames);
  g_async_queue_unref(self->messages);
  g_async_queue_unref(self->closed);
  g_free(self->told_reason);
  g_free(self);
}
