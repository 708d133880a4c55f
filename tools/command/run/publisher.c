#include "run/publisher.h"

#include "elements.h"
#include "properties.h"

#include <string.h>

#define SINK "tidlmqttsink"

static gboolean is_special(gunichar c) {
  gboolean is_noncharacter = (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;
  return is_noncharacter || g_unichar_iscntrl(c) || (c < 0x80 && strchr("/+#$%", (int)c));
}

/* One level of a topic, with what MQTT would read as more than text escaped as in a URI. */
static char *escape_level(const char *text) {
  GString *level = g_string_new(NULL);
  while (*text) {
    gboolean special = is_special(g_utf8_get_char(text));
    for (const char *next = g_utf8_next_char(text); text < next; text++)
      g_string_append_printf(level, special ? "%%%02X" : "%c", (guchar)*text);
  }
  return g_string_free(level, FALSE);
}

static void put_in_source(GstElement *sink, const char *property, const char *level) {
  g_autofree char *pattern = NULL;
  g_object_get(sink, property, &pattern, NULL);
  g_autoptr(GString) text = g_string_new(pattern);
  if (g_string_replace(text, TOPIC_SOURCE, level, 0) > 0)
    g_object_set(sink, property, text->str, NULL);
}

/* The sink gives its URI back without the password. */
static char *default_topic(GstElement *sink) {
  g_autofree char *uri = NULL;
  g_object_get(sink, "uri", &uri, NULL);
  const char *login_end = uri ? strrchr(uri, '@') : NULL;
  const char *host = login_end ? login_end : uri ? strstr(uri, "://") + strlen("://") : "";
  const char *path = host + strcspn(host, "/");
  g_autofree char *prefix = g_uri_unescape_string(*path ? path + 1 : "", NULL);
  if (prefix && !*prefix)
    return g_strdup(DEFAULT_TOPIC);
  const char *start = prefix ? prefix : path + 1;
  return strstr(start, TOPIC_SOURCE) ? g_strdup(start)
                                     : g_build_path("/", start, TOPIC_SOURCE, NULL);
}

GstElement *publisher_add(GstElement *pipeline, const Options *options, const char *source,
                          GError **error) {
  if (!elements_exist(SINK)) {
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
                "this build has no libmosquitto; build with -Dmqtt=enabled");
    return NULL;
  }
  GstElement *sink = elements_add(pipeline, SINK, error);
  g_object_set(sink, "uri", options->mqtt, NULL);
  g_autofree char *topic = options->topic ? g_strdup(options->topic) : default_topic(sink);
  g_object_set(sink, "topic", topic, "home-assistant", options->home_assistant, NULL);
  if (!properties_apply_all(sink, options->mqtt_properties, MQTT_PREFIX, error))
    return NULL;
  g_autofree char *level = escape_level(source);
  put_in_source(sink, "topic", level);
  put_in_source(sink, "will-topic", level);
  put_in_source(sink, "client-id", level);
  return sink;
}

guint64 publisher_count_lost(GstElement *publisher) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(publisher, "mqtt-stats", &stats, NULL);
  guint64 taken = 0, delivered = 0;
  gst_structure_get(stats, "messages-in", G_TYPE_UINT64, &taken, "delivered", G_TYPE_UINT64,
                    &delivered, NULL);
  return taken - delivered;
}
