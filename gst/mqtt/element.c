/* tidlmqttsink: publishes each line of JSON as an MQTT message. The streaming thread only puts
 * lines in the outbox, so nothing that the broker does can hold up the video. */
#include "elements.h"
#include "home_assistant.h"
#include "packets.h"
#include "sender.h"
#include "values.h"
#include "json/reader.h"

#include <errno.h>
#include <gst/base/base.h>

G_DECLARE_FINAL_TYPE(GstTidlMqttSink, tdl_mqtt_sink, TDL, MQTT_SINK, GstBaseSink)

struct _GstTidlMqttSink {
  GstBaseSink parent;
  /* Under the object lock, but the outbox changes only at a start. It is kept for its counts. */
  GValue values[TDL_MQTT_N_PROPERTIES];
  TdlOutbox *outbox;
  /* From a start to a stop. */
  TdlMqttSender *sender;
  GTimeSpan flush_timeout;
  char *snapshot_topic;
  TdlHomeAssistant *home_assistant; /* May be NULL. */
};

G_DEFINE_TYPE(GstTidlMqttSink, tdl_mqtt_sink, GST_TYPE_BASE_SINK)

static GstStaticPadTemplate sink_template = GST_STATIC_PAD_TEMPLATE(
    "sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS("application/x-ndjson"));

static gboolean start(GstBaseSink *base) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(base);
  g_autoptr(GError) error = NULL;
  const gboolean will_be_told = tdl_pad_ask(base->sinkpad, TDL_CAMERA_STATUS);
  GST_OBJECT_LOCK(self);
  if (will_be_told)
    g_value_set_enum(&self->values[TDL_MQTT_STATUS], TDL_CAMERA_UNKNOWN);
  g_autoptr(TdlMqttSettings) settings = tdl_mqtt_settings_new(self->values, &error);
  g_clear_pointer(&self->outbox, tdl_outbox_unref);
  self->outbox = settings ? tdl_outbox_new(settings->max_queued) : NULL;
  const char *cause = error ? error->message : g_strerror(errno);
  if (self->outbox)
    tdl_outbox_set_status(self->outbox, g_value_get_enum(&self->values[TDL_MQTT_STATUS]));
  GST_OBJECT_UNLOCK(self);
  if (!settings || !self->outbox) {
    GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS, ("Cannot publish: %s", cause), (NULL));
    return FALSE;
  }
  GST_INFO_OBJECT(self, "publishing to %s as %s, on %s with QoS %d", settings->shown_uri,
                  settings->client_id, settings->topic, settings->qos);
  self->flush_timeout = settings->flush_timeout;
  self->snapshot_topic = g_strconcat(settings->topic, "/snapshot", NULL);
  if (settings->discovery_prefix)
    self->home_assistant = tdl_home_assistant_new(settings, self->outbox,
                                                  tdl_pad_ask(base->sinkpad, TDL_CAPTURES_QUERY));
  self->sender = tdl_mqtt_sender_start(GST_ELEMENT(self), g_steal_pointer(&settings), self->outbox);
  return TRUE;
}

static gboolean stop(GstBaseSink *base) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(base);
  g_clear_pointer(&self->sender, tdl_mqtt_sender_stop);
  g_clear_pointer(&self->home_assistant, tdl_home_assistant_free);
  g_clear_pointer(&self->snapshot_topic, g_free);
  return TRUE;
}

/* tidlevents hangs the JPEG on its line. */
static void publish_snapshot(GstTidlMqttSink *self, GstBuffer *line) {
  const GstParentBufferMeta *meta = gst_buffer_get_parent_buffer_meta(line);
  if (!meta)
    return;
  gpointer jpeg;
  gsize size;
  gst_buffer_extract_dup(meta->buffer, 0, gst_buffer_get_size(meta->buffer), &jpeg, &size);
  tdl_outbox_set_state(self->outbox, self->snapshot_topic, g_bytes_new_take(jpeg, size));
}

/* Returns whether the outbox began to overflow. */
static gboolean publish(GstTidlMqttSink *self, GstBuffer *buffer, const char *line, gsize length) {
  const gboolean is_capture = tdl_line_is_of_captures(line, length);
  if (is_capture)
    publish_snapshot(self, buffer);
  else if (self->home_assistant)
    tdl_home_assistant_update(self->home_assistant, line, length);
  return tdl_outbox_add(self->outbox, g_bytes_new(line, length), is_capture ? "/events" : "");
}

static GstFlowReturn render(GstBaseSink *base, GstBuffer *buffer) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(base);
  GstMapInfo map;
  if (!gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    GST_ELEMENT_ERROR(self, RESOURCE, READ, ("Cannot read a buffer's memory"), (NULL));
    return GST_FLOW_ERROR;
  }
  gboolean overflows = FALSE;
  const char *line;
  for (gsize offset = 0, length; tdl_line_next(&map, &offset, &line, &length);)
    if (length > 0)
      overflows |= publish(self, buffer, line, length);
  gst_buffer_unmap(buffer, &map);
  if (overflows)
    GST_ELEMENT_WARNING(self, RESOURCE, NO_SPACE_LEFT,
                        ("Dropping the oldest messages: more wait for the broker than max-queued, "
                         "or over %d MiB",
                         TDL_OUTBOX_MAX_BYTES >> 20),
                        (NULL));
  return GST_FLOW_OK;
}

static gboolean take_event(GstBaseSink *base, GstEvent *event) {
  gboolean up;
  if (gst_event_has_name(event, TDL_CAMERA_STATUS) &&
      gst_structure_get_boolean(gst_event_get_structure(event), "up", &up))
    g_object_set(base, "status", up ? TDL_CAMERA_ONLINE : TDL_CAMERA_OFFLINE, NULL);
  return GST_BASE_SINK_CLASS(tdl_mqtt_sink_parent_class)->event(base, event);
}

static GstFlowReturn wait_event(GstBaseSink *base, GstEvent *event) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(base);
  GstFlowReturn flow = GST_BASE_SINK_CLASS(tdl_mqtt_sink_parent_class)->wait_event(base, event);
  if (GST_EVENT_TYPE(event) != GST_EVENT_EOS)
    return flow;
  while (flow == GST_FLOW_OK &&
         !tdl_outbox_drain(self->outbox, g_get_monotonic_time() + self->flush_timeout))
    flow = gst_base_sink_wait_preroll(base);
  const TdlOutboxStats stats = tdl_outbox_get_stats(self->outbox);
  GST_INFO_OBJECT(
      self, "the stream ended: %" G_GUINT64_FORMAT " delivered, %" G_GUINT64_FORMAT " dropped",
      stats.delivered, stats.dropped);
  if (flow == GST_FLOW_OK && stats.dropped > 0)
    GST_ELEMENT_WARNING(self, RESOURCE, WRITE,
                        ("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT
                         " messages were not delivered to the broker",
                         stats.dropped, stats.in),
                        (NULL));
  return flow;
}

static gboolean set_interrupted(GstTidlMqttSink *self, gboolean interrupted) {
  GST_OBJECT_LOCK(self);
  if (self->outbox)
    tdl_outbox_set_interrupted(self->outbox, interrupted);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static gboolean unlock(GstBaseSink *base) {
  return set_interrupted(TDL_MQTT_SINK(base), TRUE);
}

static gboolean unlock_stop(GstBaseSink *base) {
  return set_interrupted(TDL_MQTT_SINK(base), FALSE);
}

static GstStructure *stats_new(TdlOutbox *outbox) {
  const TdlOutboxStats stats = outbox ? tdl_outbox_get_stats(outbox) : (TdlOutboxStats){0};
  return gst_structure_new("tidlmqttsink-stats", "messages-in", G_TYPE_UINT64, stats.in,
                           "delivered", G_TYPE_UINT64, stats.delivered, "dropped", G_TYPE_UINT64,
                           stats.dropped, "queued", G_TYPE_UINT64, stats.queued, "connections",
                           G_TYPE_UINT64, stats.connections, "connected", G_TYPE_BOOLEAN,
                           stats.connected, NULL);
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  tdl_values_set(TDL_MQTT_SINK(object)->values, id, value);
  if (id == TDL_MQTT_STATUS && TDL_MQTT_SINK(object)->outbox)
    tdl_outbox_set_status(TDL_MQTT_SINK(object)->outbox, g_value_get_enum(value));
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(object);
  GST_OBJECT_LOCK(self);
  if (id == TDL_MQTT_STATS)
    g_value_take_boxed(value, stats_new(self->outbox));
  else if (id == TDL_MQTT_URI)
    g_value_take_string(value, tdl_mqtt_show_uri(g_value_get_string(&self->values[id])));
  else
    g_value_copy(&self->values[id], value);
  GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object) {
  GstTidlMqttSink *self = TDL_MQTT_SINK(object);
  tdl_values_clear(self->values, G_N_ELEMENTS(self->values));
  g_clear_pointer(&self->outbox, tdl_outbox_unref);
  G_OBJECT_CLASS(tdl_mqtt_sink_parent_class)->finalize(object);
}

static void tdl_mqtt_sink_class_init(GstTidlMqttSinkClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  tdl_mqtt_install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "MQTT publisher", "Sink/Network",
      "Publishes each line from tidljson to an MQTT broker, and never holds up the video",
      TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &sink_template);

  GstBaseSinkClass *base = GST_BASE_SINK_CLASS(class);
  base->start = start;
  base->stop = stop;
  base->render = render;
  base->event = take_event;
  base->wait_event = wait_event;
  base->unlock = unlock;
  base->unlock_stop = unlock_stop;
}

static void tdl_mqtt_sink_init(GstTidlMqttSink *self) {
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
}

gboolean tdl_mqtt_sink_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_mqtt_debug, "tidlmqttsink", 0, "Connections and deliveries");
  return gst_element_register(plugin, "tidlmqttsink", GST_RANK_NONE, tdl_mqtt_sink_get_type());
}
