/* Lists in `stats` are GValueArrays. */
#define GLIB_DISABLE_DEPRECATION_WARNINGS

#include "web/camera.h"

#include <string.h>

#define CAMERA_STATUS "tidlsrc"

typedef struct {
  GstElement *source, *inference, *publisher, *recorder; /* Each may be NULL. */
} Elements;

/* All is under the lock, and no other is taken inside it. */
struct CameraStatus {
  GMutex lock;
  Elements elements;
  const char *state; /* waiting, connecting, up, down or ended. */
  char *reason, *warning;
  gint64 warning_time, frame_time; /* By the wall clock, or 0. */
  GstBuffer *line;                 /* The last of JSON, which has the counts. */
};

Camera *camera_new(const RunConfig *config, const Input *input) {
  Camera *self = g_new(Camera, 1);
  *self = (Camera){.input = input,
                   .name = g_utf8_make_valid(input_get_source(input), -1),
                   .picture = picture_new(),
                   .shapes = shapes_new(config, input),
                   .status = g_new0(CameraStatus, 1)};
  g_mutex_init(&self->status->lock);
  self->status->state = "waiting";
  return self;
}

void camera_free(Camera *self) {
  CameraStatus *status = self->status;
  g_clear_object(&status->elements.source);
  g_clear_object(&status->elements.inference);
  g_clear_object(&status->elements.publisher);
  g_clear_object(&status->elements.recorder);
  gst_clear_buffer(&status->line);
  g_free(status->reason);
  g_free(status->warning);
  g_mutex_clear(&status->lock);
  g_free(status);
  shapes_free(self->shapes);
  picture_free(self->picture);
  g_free(self->last_old_time);
  g_free(self->name);
  g_free(self);
}

/* Following the pipeline */

static void set_state(CameraStatus *status, const char *state, const char *reason) {
  char *text = without_passwords(reason ? reason : "");
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&status->lock);
  status->state = state;
  g_free(status->reason);
  status->reason = text;
}

static void on_status(GstBus *bus, GstMessage *message, CameraStatus *status) {
  if (!gst_message_has_name(message, CAMERA_STATUS))
    return;
  const char *reason = gst_structure_get_string(gst_message_get_structure(message), "reason");
  set_state(status, reason ? "down" : "up", reason);
}

static void on_warning(GstBus *bus, GstMessage *message, CameraStatus *status) {
  g_autoptr(GError) warning = NULL;
  gst_message_parse_warning(message, &warning, NULL);
  char *text = without_passwords(warning->message);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&status->lock);
  g_free(status->warning);
  status->warning = text;
  status->warning_time = g_get_real_time();
}

static GstPadProbeReturn on_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Camera *self = data;
  picture_offer(self->picture, pad, info->data);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->status->lock);
  self->status->frame_time = g_get_real_time();
  if (strcmp(self->status->state, "connecting") == 0)
    self->status->state = "up";
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn on_line(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  CameraStatus *status = ((Camera *)data)->status;
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&status->lock);
  gst_buffer_replace(&status->line, info->data);
  return GST_PAD_PROBE_OK;
}

static void add_probe(Camera *self, GstElement *element, GstPadProbeCallback callback) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, callback, self, NULL);
}

void camera_attach(Camera *self, GstElement *source, const Chain *chain) {
  CameraStatus *status = self->status;
  set_state(status, "connecting", NULL);
  shapes_attach(self->shapes, chain->inference, chain->zones);
  add_probe(self, chain->last, on_frame);
  add_probe(self, chain->json, on_line);
  g_autoptr(GstBus) bus = gst_element_get_bus(GST_ELEMENT_PARENT(source));
  gst_bus_enable_sync_message_emission(bus);
  g_signal_connect(bus, "sync-message::element", G_CALLBACK(on_status), status);
  g_signal_connect(bus, "sync-message::warning", G_CALLBACK(on_warning), status);

  const Elements elements = {
      self->input->is_camera ? gst_object_ref(source) : NULL, gst_object_ref(chain->inference),
      chain->publisher ? gst_object_ref(chain->publisher) : NULL,
      chain->writer ? gst_bin_get_by_name(GST_BIN(chain->writer), "recorder") : NULL};
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&status->lock);
  status->elements = elements;
}

void camera_detach(Camera *self, const GError *error) {
  set_state(self->status, "ended", error ? error->message : NULL);
}

/* Describing */

static JsonObject *describe_structure(const GstStructure *structure);

static JsonNode *describe_value(const GValue *value) {
  JsonNode *node = json_node_alloc();
  if (G_VALUE_HOLDS_UINT64(value))
    return json_node_init_int(node, (gint64)g_value_get_uint64(value));
  if (G_VALUE_HOLDS_DOUBLE(value))
    return json_node_init_double(node, g_value_get_double(value));
  if (G_VALUE_HOLDS_BOOLEAN(value))
    return json_node_init_boolean(node, g_value_get_boolean(value));
  if (G_VALUE_HOLDS_STRING(value))
    return json_node_init_string(node, g_value_get_string(value));
  if (GST_VALUE_HOLDS_STRUCTURE(value)) {
    g_autoptr(JsonObject) object = describe_structure(gst_value_get_structure(value));
    return json_node_init_object(node, object);
  }
  if (!G_VALUE_HOLDS(value, G_TYPE_VALUE_ARRAY))
    return json_node_init_null(node);
  const GValueArray *values = g_value_get_boxed(value);
  g_autoptr(JsonArray) array = json_array_new();
  for (guint i = 0; i < values->n_values; i++)
    json_array_add_element(array, describe_value(&values->values[i]));
  return json_node_init_array(node, array);
}

static JsonObject *describe_structure(const GstStructure *structure) {
  JsonObject *object = json_object_new();
  for (int i = 0; structure && i < gst_structure_n_fields(structure); i++) {
    const char *name = gst_structure_nth_field_name(structure, (guint)i);
    json_object_set_member(object, name, describe_value(gst_structure_get_value(structure, name)));
  }
  return object;
}

static void add_property(JsonObject *object, GstElement *element, const char *property) {
  if (!element)
    return;
  g_auto(GValue) value = G_VALUE_INIT;
  g_object_get_property(G_OBJECT(element), property, &value);
  json_object_set_member(object, property, describe_value(&value));
}

/* Only the end of the line is parsed, since megabytes of masks may come first. A name cannot look
 * like these keys, because its quotes are escaped. */
static JsonNode *read_counts(GstBuffer *line) {
  GstMapInfo map;
  if (!line || !gst_buffer_map(line, &map, GST_MAP_READ))
    return NULL;
  static const char *const keys[] = {"\"zones\":[{\"name\"", "\"lines\":[{\"name\""};
  const guint8 *start = NULL;
  for (gsize i = 0; i < G_N_ELEMENTS(keys) && !start; i++)
    start = memmem(map.data, map.size, keys[i], strlen(keys[i]));
  g_autofree char *text =
      start ? g_strdup_printf("{%.*s", (int)(map.data + map.size - start), start) : NULL;
  gst_buffer_unmap(line, &map);
  return text ? json_from_string(text, NULL) : NULL;
}

JsonObject *camera_describe(Camera *self) {
  CameraStatus *status = self->status;
  JsonObject *object = json_object_new();
  json_object_set_string_member(object, "name", self->name);
  json_object_set_boolean_member(object, "has-history", self->input->database != NULL);

  g_mutex_lock(&status->lock);
  json_object_set_string_member(object, "state", status->state);
  json_object_set_string_member(object, "reason", status->reason);
  json_object_set_string_member(object, "warning", status->warning);
  json_object_set_double_member(object, "warning-time",
                                (double)status->warning_time / G_USEC_PER_SEC);
  json_object_set_double_member(object, "frame-time", (double)status->frame_time / G_USEC_PER_SEC);
  const gboolean is_up = strcmp(status->state, "up") == 0;
  const Elements elements = status->elements;
  g_autoptr(GstBuffer) line = status->line ? gst_buffer_ref(status->line) : NULL;
  g_mutex_unlock(&status->lock);

  add_property(object, elements.source, "dropped");
  add_property(object, elements.inference, "stats");
  add_property(object, elements.publisher, "mqtt-stats");
  add_property(object, elements.recorder, "record-stats");
  JsonNode *counts = read_counts(line);
  /* A line's totals stay true while the camera is down, but who is in a zone is not known. */
  if (counts && !is_up)
    json_object_remove_member(json_node_get_object(counts), "zones");
  if (counts)
    json_object_set_member(object, "counts", counts);
  json_object_set_object_member(object, "shapes", shapes_describe(self->shapes));
  return object;
}
