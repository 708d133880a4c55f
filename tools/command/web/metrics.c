#include "web/metrics.h"

#include <string.h>

#define PREFIX "tidlinfer_"

/* One kind of sample that each camera, or each item of one of its lists, may have. A row without
 * help continues the metric before it. */
typedef struct {
  const char *name, *help;
  const char *group, *list; /* The members that lead to the field; each may be NULL. */
  const char *field;
  const char *item_label; /* For the name of the list's item. */
  const char *label;      /* A further one, as it is written. */
  double divisor;
} Row;

static const Row camera_rows[] = {
    {"camera_up", "Whether the input gives frames.", .field = "state"},
    {"last_frame_timestamp_seconds", "When its last frame came.", .field = "frame-time"},
    {"frames_total", "Frames that reached the model's element.", "stats", .field = "frames-in"},
    {"inferred_frames_total", "Frames that the model ran on.", "stats", .field = "frames-inferred"},
    {"still_frames_total", "Frames that skip-still left out.", "stats", .field = "frames-still"},
    {"late_frames_total", "Frames that came too late to infer.", "stats", .field = "frames-late"},
    {"failed_frames_total", "Frames whose inference failed.", "stats", .field = "frames-failed"},
    {"dropped_frames_total", "Frames dropped to keep up with the camera.", .field = "dropped"},
    {"latency_seconds", "The time that recent frames spent on inference.", "stats",
     .field = "latency-p50-ms", .label = "percentile=\"50\"", .divisor = 1000},
    {"latency_seconds", NULL, "stats", .field = "latency-p99-ms", .label = "percentile=\"99\"",
     .divisor = 1000},
    {"zone_objects", "Objects in the zone now.", "counts", "zones", "count", "zone"},
    {"line_crossings_total", "Crossings of the line.", "counts", "lines", "in", "line",
     "direction=\"in\""},
    {"line_crossings_total", NULL, "counts", "lines", "out", "line", "direction=\"out\""},
    {"mqtt_connected", "Whether the broker is connected.", "mqtt-stats", .field = "connected"},
    {"mqtt_messages_total", "Lines for the broker.", "mqtt-stats", .field = "delivered",
     .label = "result=\"delivered\""},
    {"mqtt_messages_total", NULL, "mqtt-stats", .field = "dropped", .label = "result=\"dropped\""},
    {"recording_failures_total", "Errors of the recording.", "record-stats", .field = "failures"},
};

/* All cameras share the devices. */
static const Row device_rows[] = {
    {"device_requests_total", "Inferences on the device.", "stats", "devices", "requests",
     "device"},
    {"device_failures_total", "Failures of the device.", "stats", "devices", "failures", "device"},
};

static void add_label(GString *labels, const char *name, const char *value) {
  g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
  for (const char *at = value; *at; at++) {
    if (strchr("\\\"\n", *at))
      g_string_append_c(labels, '\\');
    g_string_append_c(labels, *at == '\n' ? 'n' : *at);
  }
  g_string_append_c(labels, '"');
}

static void add_heading(GString *text, const char *name, const char *help) {
  g_string_append_printf(text, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
                         g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static double get_number(JsonNode *node) {
  const char *word = json_node_get_string(node);
  return word ? strcmp(word, "up") == 0 : json_node_get_double(node);
}

/* `source` may be NULL. */
static void add_sample(GString *text, const Row *row, const char *source, JsonObject *holder) {
  JsonNode *value = json_object_get_member(holder, row->field);
  if (!value)
    return;
  g_autoptr(GString) labels = g_string_new(NULL);
  if (source)
    add_label(labels, "source", source);
  if (row->item_label)
    add_label(labels, row->item_label, json_object_get_string_member(holder, "name"));
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  g_ascii_formatd(number, sizeof number, "%.15g", get_number(value) / MAX(row->divisor, 1));
  g_string_append_printf(text, PREFIX "%s{%s%s%s} %s\n", row->name, labels->str,
                         row->label ? "," : "", row->label ? row->label : "", number);
}

/* Returns whether there were any. */
static gboolean add_samples(GString *text, const Row *row, const char *source, JsonObject *camera) {
  const gsize before = text->len;
  if (row->group && !json_object_has_member(camera, row->group))
    return FALSE;
  JsonObject *group = row->group ? json_object_get_object_member(camera, row->group) : camera;
  if (!row->list) {
    add_sample(text, row, source, group);
  } else if (json_object_has_member(group, row->list)) {
    JsonArray *items = json_object_get_array_member(group, row->list);
    for (guint i = 0; i < json_array_get_length(items); i++)
      add_sample(text, row, source, json_array_get_object_element(items, i));
  }
  return text->len > before;
}

static void add_rows(GString *text, const Row *rows, gsize n_rows, JsonArray *cameras,
                     gboolean are_shared) {
  for (const Row *row = rows; row < rows + n_rows; row++) {
    if (row->help)
      add_heading(text, row->name, row->help);
    for (guint i = 0; i < json_array_get_length(cameras); i++) {
      JsonObject *camera = json_array_get_object_element(cameras, i);
      const char *source = are_shared ? NULL : json_object_get_string_member(camera, "name");
      if (add_samples(text, row, source, camera) && are_shared)
        break;
    }
  }
}

char *metrics_write(JsonObject *state) {
  GString *text = g_string_new(NULL);
  add_heading(text, "start_time_seconds", "When the run started.");
  g_string_append_printf(text, PREFIX "start_time_seconds{version=\"%s\"} %" G_GINT64_FORMAT "\n",
                         json_object_get_string_member(state, "version"),
                         json_object_get_int_member(state, "started"));
  JsonArray *cameras = json_object_get_array_member(state, "cameras");
  add_rows(text, camera_rows, G_N_ELEMENTS(camera_rows), cameras, FALSE);
  add_rows(text, device_rows, G_N_ELEMENTS(device_rows), cameras, TRUE);
  return g_string_free(text, FALSE);
}
