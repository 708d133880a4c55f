/* Each connection is a pipeline of its own, on the clock of the one that it feeds. Its errors, its
 * end and its changes of state thus never reach the counts, the broker or the file downstream. */
#include "camera.h"

#include "console.h"
#include "elements.h"
#include "source.h"

enum { TICK_MS = 100, FIRST_PAUSE_MS = 250, LONGEST_PAUSE_MS = 4000 };

typedef struct {
  gboolean is_live;
  GstClockTime min, max;
} Latency;

struct Camera {
  const Input *input;
  GstElement *pipeline;
  GstPad *target;
  CameraEnded *ended;
  gpointer user_data;
  guint timer;

  GstElement *connection, *source; /* NULL between connections. */
  GstPad *pad;
  guint bus_watch;
  char *complaint; /* The connection's last warning about the network. */

  gboolean has_worked; /* Some connection gave a frame. */
  char *told_cause;    /* Not NULL while the user knows the camera to be down. */
  gint64 down_since, next_attempt;
  int pause_ms;

  GMutex lock;
  Latency latency;     /* Under lock. */
  gint64 quiet_since;  /* Under lock; 0 while a frame is being handed on. */
  gboolean has_frames; /* Under lock; of this connection. */
  GstFlowReturn flow;  /* Under lock; what the target said to the last frame. */
};

static double seconds_since(gint64 time) {
  return (double)(g_get_monotonic_time() - time) / G_USEC_PER_SEC;
}

/* The streaming threads */

static void post(GstPad *pad, const char *name) {
  GstElement *source = GST_PAD_PARENT(pad);
  gst_element_post_message(
      source, gst_message_new_application(GST_OBJECT(source), gst_structure_new_empty(name)));
}

/* Asks the connection, if `pad` is not NULL and it can answer, and else gives the last answer. */
static Latency get_latency(Camera *camera, GstPad *pad) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean answered = pad && gst_pad_query(pad, query);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&camera->lock);
  Latency *latency = &camera->latency;
  if (answered)
    gst_query_parse_latency(query, &latency->is_live, &latency->min, &latency->max);
  return *latency;
}

/* Frames in flight still come from a live source when their connection has gone. */
static GstPadProbeReturn on_query(GstPad *target, GstPadProbeInfo *info, gpointer camera) {
  if (GST_QUERY_TYPE(info->data) != GST_QUERY_LATENCY)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstPad) pad = gst_pad_get_peer(target);
  Latency latency = get_latency(camera, pad);
  gst_query_set_latency(info->data, latency.is_live, latency.min, latency.max);
  return GST_PAD_PROBE_HANDLED;
}

static GstPadProbeReturn on_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Camera *camera = data;
  g_mutex_lock(&camera->lock);
  gboolean is_first = !camera->has_frames;
  camera->has_frames = TRUE;
  camera->quiet_since = 0;
  g_mutex_unlock(&camera->lock);
  if (is_first)
    post(pad, "first-frame");

  GstFlowReturn flow = gst_pad_chain(camera->target, info->data);
  g_mutex_lock(&camera->lock);
  camera->quiet_since = g_get_monotonic_time();
  camera->flow = flow;
  g_mutex_unlock(&camera->lock);
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) = flow;
  return GST_PAD_PROBE_HANDLED;
}

static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Camera *camera = data;
  GstEventType type = GST_EVENT_TYPE(info->data);
  /* Only a live source stamps its frames by the clock; the others start at 0 each time. */
  if (type == GST_EVENT_STREAM_START && !get_latency(camera, pad).is_live &&
      gst_pad_get_offset(pad) == 0)
    gst_pad_set_offset(pad, (gint64)gst_element_get_current_running_time(camera->connection));
  if (type == GST_EVENT_EOS)
    post(pad, "end");
  if (type != GST_EVENT_EOS && type != GST_EVENT_FLUSH_START && type != GST_EVENT_FLUSH_STOP)
    return GST_PAD_PROBE_OK;
  gst_event_unref(info->data);
  return GST_PAD_PROBE_HANDLED;
}

/* Losing a connection */

static void disconnect(Camera *camera) {
  g_clear_handle_id(&camera->bus_watch, g_source_remove);
  if (camera->connection)
    gst_element_set_state(camera->connection, GST_STATE_NULL);
  if (camera->pad)
    gst_pad_unlink(camera->pad, camera->target);
  gst_clear_object(&camera->pad);
  gst_clear_object(&camera->connection);
  g_clear_pointer(&camera->complaint, g_free);
}

static void finish(Camera *camera, const char *cause) {
  camera_stop(camera);
  camera->ended(cause, camera->user_data);
}

static gboolean is_out_of_time(const Camera *camera) {
  double limit = camera->input->options->reconnect_limit;
  return limit >= 0 && seconds_since(camera->down_since) >= limit;
}

static void lose(Camera *camera, const char *cause) {
  if (!camera->told_cause)
    camera->down_since = g_get_monotonic_time();
  if (is_out_of_time(camera)) {
    finish(camera, cause);
    return;
  }
  disconnect(camera);
  if (g_strcmp0(camera->told_cause, cause) != 0)
    console_tell("warning: %s: %s; trying again", camera->input->label, cause);
  g_free(camera->told_cause);
  camera->told_cause = g_strdup(cause);
  camera->next_attempt = g_get_monotonic_time() + camera->pause_ms * G_TIME_SPAN_MILLISECOND;
  camera->pause_ms = MIN(2 * camera->pause_ms, LONGEST_PAUSE_MS);
}

/* Messages */

static GstFlowReturn get_flow(Camera *camera) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&camera->lock);
  return camera->flow;
}

/* Whether waiting is unlikely to help. An RTSP server that lacks a path is not among these, since
 * relays say so until their camera is up. */
static gboolean is_mistake(const Camera *camera, GstMessage *message, const GError *error) {
  const GstStructure *details = NULL;
  guint status = 0;
  gst_message_parse_error_details(message, &details);
  if (details)
    gst_structure_get_uint(details, "http-status-code", &status);
  return camera->input->path || status / 100 == 4 || error->domain == GST_CORE_ERROR ||
         g_error_matches(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED) ||
         g_error_matches(error, GST_STREAM_ERROR, GST_STREAM_ERROR_WRONG_TYPE) ||
         g_error_matches(error, GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND);
}

static void on_error(Camera *camera, GstMessage *message) {
  g_autoptr(GError) error = NULL;
  g_autofree char *cause = elements_explain(message, &error);
  if (get_flow(camera) != GST_FLOW_OK || source_is_download(camera->source) ||
      (!camera->has_worked && is_mistake(camera, message, error)))
    finish(camera, cause);
  else
    lose(camera, cause);
}

static void on_warning(Camera *camera, GstMessage *message) {
  g_autoptr(GError) error = NULL;
  g_autofree char *cause = elements_explain(message, &error);
  if (error->domain == GST_RESOURCE_ERROR) {
    g_free(camera->complaint);
    camera->complaint = g_steal_pointer(&cause);
  } else {
    elements_tell_warning(message, camera->input->label);
  }
}

static void on_end(Camera *camera) {
  gint64 duration = 0;
  gboolean was_recording =
      source_is_download(camera->source) ||
      (gst_pad_query_duration(camera->pad, GST_FORMAT_TIME, &duration) && duration > 0);
  g_autofree char *complaint = g_steal_pointer(&camera->complaint);
  if (get_flow(camera) != GST_FLOW_OK || (was_recording && !complaint))
    finish(camera, NULL);
  else
    lose(camera, complaint ? complaint : "the stream ended");
}

static void on_first_frame(Camera *camera) {
  if (camera->told_cause)
    console_tell("%s: connected after %.0f s", camera->input->label,
                 seconds_since(camera->down_since));
  g_clear_pointer(&camera->told_cause, g_free);
  g_clear_pointer(&camera->complaint, g_free);
  camera->has_worked = TRUE;
  camera->pause_ms = FIRST_PAUSE_MS;
  gst_bin_recalculate_latency(GST_BIN(camera->pipeline));
}

static gboolean on_message(GstBus *bus, GstMessage *message, gpointer data) {
  Camera *camera = data;
  if (message->type == GST_MESSAGE_ERROR)
    on_error(camera, message);
  else if (message->type == GST_MESSAGE_WARNING)
    on_warning(camera, message);
  else if (message->type == GST_MESSAGE_LATENCY)
    gst_bin_recalculate_latency(GST_BIN(camera->pipeline));
  else if (message->type == GST_MESSAGE_APPLICATION && gst_message_has_name(message, "end"))
    on_end(camera);
  else if (message->type == GST_MESSAGE_APPLICATION && gst_message_has_name(message, "first-frame"))
    on_first_frame(camera);
  return G_SOURCE_CONTINUE;
}

/* Connecting */

static void keep_time(GstElement *pipeline, GstClockTime base_time) {
  g_autoptr(GstClock) clock = gst_system_clock_obtain();
  gst_pipeline_use_clock(GST_PIPELINE(pipeline), clock);
  gst_element_set_clock(pipeline, clock);
  gst_element_set_start_time(pipeline, GST_CLOCK_TIME_NONE);
  gst_element_set_base_time(
      pipeline, GST_CLOCK_TIME_IS_VALID(base_time) ? base_time : gst_clock_get_time(clock));
}

static void connect_again(Camera *camera) {
  camera->connection = gst_object_ref_sink(gst_pipeline_new(NULL));
  keep_time(camera->connection, gst_element_get_base_time(camera->pipeline));
  g_autoptr(GError) error = NULL;
  camera->source = source_add(camera->connection, camera->input, &error);
  if (!camera->source) {
    finish(camera, error->message);
    return;
  }
  camera->quiet_since = g_get_monotonic_time(); /* No other thread runs yet. */
  camera->has_frames = FALSE;
  camera->pad = gst_element_get_static_pad(camera->source, "src");
  gst_pad_link_full(camera->pad, camera->target, GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_add_probe(camera->pad, GST_PAD_PROBE_TYPE_BUFFER, on_frame, camera, NULL);
  gst_pad_add_probe(camera->pad,
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH, on_event,
                    camera, NULL);
  g_autoptr(GstBus) bus = gst_element_get_bus(camera->connection);
  camera->bus_watch = gst_bus_add_watch(bus, on_message, camera);
  /* A failure comes as a message. */
  gst_element_set_state(camera->connection, GST_STATE_PLAYING);
}

static gboolean is_silent(Camera *camera) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&camera->lock);
  return camera->quiet_since &&
         seconds_since(camera->quiet_since) > camera->input->options->camera_timeout;
}

static gboolean on_tick(gpointer data) {
  Camera *camera = data;
  if (camera->connection && is_silent(camera)) {
    g_autofree char *cause =
        g_strdup_printf("no frame came for %g s", camera->input->options->camera_timeout);
    lose(camera, cause);
  } else if (!camera->connection && g_get_monotonic_time() >= camera->next_attempt) {
    connect_again(camera);
  }
  return G_SOURCE_CONTINUE;
}

Camera *camera_start(const Input *input, GstElement *pipeline, GstElement *element,
                     CameraEnded *ended, gpointer user_data) {
  Camera *camera = g_new(Camera, 1);
  *camera = (Camera){.input = input,
                     .pipeline = pipeline,
                     .target = gst_element_get_static_pad(element, "sink"),
                     .ended = ended,
                     .user_data = user_data,
                     .pause_ms = FIRST_PAUSE_MS,
                     .latency = {TRUE, 0, GST_CLOCK_TIME_NONE}};
  g_mutex_init(&camera->lock);
  keep_time(pipeline, GST_CLOCK_TIME_NONE);
  gst_pad_add_probe(camera->target, GST_PAD_PROBE_TYPE_QUERY_UPSTREAM | GST_PAD_PROBE_TYPE_PUSH,
                    on_query, camera, NULL);
  camera->timer = g_timeout_add(TICK_MS, on_tick, camera);
  return camera;
}

void camera_stop(Camera *camera) {
  g_clear_handle_id(&camera->timer, g_source_remove);
  disconnect(camera);
}

void camera_free(Camera *camera) {
  camera_stop(camera);
  gst_object_unref(camera->target);
  g_free(camera->told_cause);
  g_mutex_clear(&camera->lock);
  g_free(camera);
}
