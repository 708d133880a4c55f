/* tidlsqlitesink: keeps the events in tidljson's lines, and their totals, in an SQLite file. The
 * streaming thread queues them, and waits only a moment for the disk. */
#include "elements.h"
#include "store.h"
#include "totals.h"
#include "json/reader.h"

#include <gst/base/base.h>

G_DECLARE_FINAL_TYPE(GstTidlSqliteSink, tdl_sqlite_sink, TDL, SQLITE_SINK, GstBaseSink)

struct _GstTidlSqliteSink {
  GstBaseSink parent;
  /* Under the object lock. */
  char *location;
  TdlStore *store; /* From a start to a stop. */
};

G_DEFINE_TYPE(GstTidlSqliteSink, tdl_sqlite_sink, GST_TYPE_BASE_SINK)

enum { PROP_LOCATION = 1 };

static GstStaticPadTemplate sink_template = GST_STATIC_PAD_TEMPLATE(
    "sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS("application/x-ndjson"));

static gboolean start(GstBaseSink *base) {
  GstTidlSqliteSink *self = TDL_SQLITE_SINK(base);
  g_autofree char *location = NULL;
  g_object_get(self, "location", &location, NULL);
  if (!location || !*location) {
    GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS, ("Cannot keep counts: set location"), (NULL));
    return FALSE;
  }
  g_autoptr(GError) error = NULL;
  TdlStore *store = tdl_store_acquire(location, GST_ELEMENT(self), &error);
  if (!store) {
    g_autofree char *shown = g_filename_display_name(location);
    gst_element_message_full(
        GST_ELEMENT(self), GST_MESSAGE_ERROR, error->domain, error->code,
        g_strdup_printf("Cannot use the database %s: %s", shown, error->message), NULL, __FILE__,
        GST_FUNCTION, __LINE__);
    return FALSE;
  }
  GST_OBJECT_LOCK(self);
  self->store = store;
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static gboolean stop(GstBaseSink *base) {
  GstTidlSqliteSink *self = TDL_SQLITE_SINK(base);
  GST_OBJECT_LOCK(self);
  TdlStore *store = g_steal_pointer(&self->store);
  GST_OBJECT_UNLOCK(self);
  const guint64 lost = store ? tdl_store_release(store, GST_ELEMENT(self)) : 0;
  if (lost > 0)
    GST_ELEMENT_WARNING(self, RESOURCE, CLOSE,
                        ("The database did not get %" G_GUINT64_FORMAT " events", lost), (NULL));
  return TRUE;
}

/* Lines */

static gint64 get_time(JsonObject *object, gint64 otherwise) {
  g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(tdl_line_get_text(object, "time"), NULL);
  return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time)
              : otherwise;
}

static void add_event(TdlStore *store, JsonObject *line, JsonObject *event) {
  const TdlTotal kind = {tdl_line_get_text(line, "source"), tdl_line_get_text(event, "name"),
                         tdl_line_get_text(event, "type"), tdl_line_get_text(event, "label")};
  const char *snapshot = tdl_line_get_text(event, "snapshot"),
             *clip = tdl_line_get_text(event, "clip");
  tdl_store_add(store,
                &(TdlStoredEvent){
                    .kind = &kind,
                    .time = get_time(event, get_time(line, g_get_real_time())),
                    .stream_time = tdl_line_get_integer(
                        json_object_has_member(event, "stream_time") ? event : line, "stream_time"),
                    .track_id = tdl_line_get_integer(event, "track_id"),
                    .count = tdl_line_get_integer(event, "count"),
                    .dwell = tdl_line_get_real(event, "dwell"),
                    .speed = tdl_line_get_real(event, "speed"),
                    .snapshot = *snapshot ? snapshot : NULL,
                    .clip = *clip ? clip : NULL,
                    .score = tdl_line_get_real(event, "score"),
                    .clip_offset = tdl_line_get_real(event, "clip_offset")});
}

static void add_deletions(TdlStore *store, JsonArray *paths) {
  for (guint i = 0; i < json_array_get_length(paths); i++)
    if (json_node_get_value_type(json_array_get_element(paths, i)) == G_TYPE_STRING)
      tdl_store_add(store, &(TdlStoredEvent){.deleted = json_array_get_string_element(paths, i)});
}

static void add_line(GstTidlSqliteSink *self, const char *text, gsize length) {
  /* Few lines have events. */
  if ((!tdl_line_has(text, length, "\"events\"") || tdl_line_has(text, length, "\"events\":[]")) &&
      !tdl_line_is_of_captures(text, length))
    return;
  g_autoptr(JsonObject) line = tdl_line_parse(text, length);
  JsonObject *capture = line ? tdl_line_get_object(line, "capture") : NULL;
  JsonArray *deleted = line ? tdl_line_get_array(line, "deleted") : NULL;
  if (!line || !(capture || deleted || tdl_line_get_array(line, "events"))) {
    GST_ELEMENT_WARNING(self, STREAM, DECODE, ("A line is not as tidljson writes them"), (NULL));
    return;
  }
  g_autoptr(GList) events = tdl_line_list_objects(line, "events");
  GST_LOG_OBJECT(self, "%u events", g_list_length(events));
  for (const GList *link = events; link; link = link->next)
    add_event(self->store, line, link->data);
  if (capture)
    add_event(self->store, line, capture);
  if (deleted)
    add_deletions(self->store, deleted);
  /* So a kill takes back no count that the later branches of a tee have shown. */
  tdl_store_await_commit(self->store);
}

static GstFlowReturn render(GstBaseSink *base, GstBuffer *buffer) {
  GstMapInfo map;
  if (!gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    GST_ELEMENT_ERROR(base, RESOURCE, READ, ("Cannot read a buffer's memory"), (NULL));
    return GST_FLOW_ERROR;
  }
  const char *line;
  for (gsize offset = 0, length; tdl_line_next(&map, &offset, &line, &length);)
    add_line(TDL_SQLITE_SINK(base), line, length);
  gst_buffer_unmap(buffer, &map);
  return GST_FLOW_OK;
}

static GstFlowReturn wait_event(GstBaseSink *base, GstEvent *event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS)
    tdl_store_flush(TDL_SQLITE_SINK(base)->store);
  return GST_BASE_SINK_CLASS(tdl_sqlite_sink_parent_class)->wait_event(base, event);
}

static gboolean query(GstBaseSink *base, GstQuery *query) {
  GstTidlSqliteSink *self = TDL_SQLITE_SINK(base);
  GstStructure *question = tdl_totals_query_open(query);
  const char *source = question ? gst_structure_get_string(question, "source") : NULL;
  if (!source)
    return GST_BASE_SINK_CLASS(tdl_sqlite_sink_parent_class)->query(base, query);
  GST_OBJECT_LOCK(self);
  GVariant *totals = self->store ? tdl_store_get_totals(self->store, source) : NULL;
  GST_OBJECT_UNLOCK(self);
  if (!totals)
    return FALSE;
  GST_INFO_OBJECT(self, "%s has %" G_GSIZE_FORMAT " totals", source, g_variant_n_children(totals));
  gst_structure_set(question, "totals", G_TYPE_VARIANT, totals, NULL);
  return TRUE;
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  g_free(TDL_SQLITE_SINK(object)->location);
  TDL_SQLITE_SINK(object)->location = g_value_dup_string(value);
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  g_value_set_string(value, TDL_SQLITE_SINK(object)->location);
  GST_OBJECT_UNLOCK(object);
}

static void finalize(GObject *object) {
  g_free(TDL_SQLITE_SINK(object)->location);
  G_OBJECT_CLASS(tdl_sqlite_sink_parent_class)->finalize(object);
}

static void tdl_sqlite_sink_class_init(GstTidlSqliteSinkClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  g_object_class_install_property(
      object, PROP_LOCATION,
      g_param_spec_string("location", "Location", "The database, which is made if it is missing",
                          NULL, G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS));

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Store of events and totals", "Sink/File",
      "Keeps the events in tidljson's lines in SQLite, so that line totals outlive a restart",
      TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &sink_template);

  GstBaseSinkClass *base = GST_BASE_SINK_CLASS(class);
  base->start = start;
  base->stop = stop;
  base->render = render;
  base->wait_event = wait_event;
  base->query = query;
}

static void tdl_sqlite_sink_init(GstTidlSqliteSink *self) {
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
}

gboolean tdl_sqlite_sink_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_store_debug, "tidlsqlitesink", 0, "Commits and restored totals");
  return gst_element_register(plugin, "tidlsqlitesink", GST_RANK_NONE, tdl_sqlite_sink_get_type());
}
