#include "settings.h"

#include "address.h"
#include "elements.h"
#include "outbox.h"

#include <errno.h>
#include <mosquitto.h>
#include <string.h>
#include <unistd.h>

GST_DEBUG_CATEGORY(tdl_mqtt_debug);

#define PLAIN_PORT 1883
#define TLS_PORT 8883
#define DEFAULT_TOPIC "tidlinfer"
#define DEFAULT_PREFIX "homeassistant"
/* MQTT gives a text's length in two bytes. */
#define MAX_TEXT G_MAXUINT16
#define FLAGS \
  (G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define REFUSE(error, ...) \
  (g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, __VA_ARGS__), FALSE)

static GParamSpec *text_spec(const char *name, const char *nick, const char *blurb) {
  return g_param_spec_string(name, nick, blurb, NULL, FLAGS);
}

static GType register_status(void) {
  static const GEnumValue values[] = {
      {TDL_CAMERA_ONLINE, "The source is up", "online"},
      {TDL_CAMERA_OFFLINE, "The source is down", "offline"},
      {TDL_CAMERA_UNKNOWN, "Publish neither yet", "unknown"},
      {0},
  };
  return g_enum_register_static("GstTidlMqttStatus", values);
}

/* GstBaseSink has "qos" and "stats", which generic code sets and reads on every sink. */
void tdl_mqtt_install_properties(GObjectClass *class) {
  GParamSpec *specs[TDL_MQTT_N_PROPERTIES] = {
      [TDL_MQTT_URI] = text_spec("uri", "URI",
                                 "The broker, as mqtt://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC], or "
                                 "mqtts:// for TLS. It reads back without the password"),
      [TDL_MQTT_TOPIC] = text_spec("topic", "Topic",
                                   "Where to publish (unset: the URI's, or \"" DEFAULT_TOPIC "\")"),
      [TDL_MQTT_QOS] = g_param_spec_int(
          "mqtt-qos", "MQTT QoS",
          "0 sends unconfirmed, 1 until the broker confirms, and 2 never twice", 0, 2, 1, FLAGS),
      [TDL_MQTT_RETAIN] = g_param_spec_boolean(
          "retain", "Retain", "The broker keeps the last message for later subscribers", FALSE,
          FLAGS),
      [TDL_MQTT_CLIENT_ID] =
          text_spec("client-id", "Client id",
                    "A name that no other client of the broker has (unset: random)"),
      [TDL_MQTT_WILL_TOPIC] =
          text_spec("will-topic", "Will topic",
                    "Where the broker publishes will-message if it loses this client"),
      [TDL_MQTT_WILL_MESSAGE] =
          g_param_spec_string("will-message", "Will message", "The last will", "offline", FLAGS),
      [TDL_MQTT_BIRTH_MESSAGE] =
          text_spec("birth-message", "Birth message",
                    "Published on will-topic at each connection, like \"online\". It and the will "
                    "are then retained, and the will is also sent at a stop"),
      [TDL_MQTT_STATUS] =
          g_param_spec_enum("status", "Status",
                            "Whether the camera is up. A change publishes birth-message or "
                            "will-message on will-topic",
                            register_status(), TDL_CAMERA_ONLINE,
                            (FLAGS & ~GST_PARAM_MUTABLE_READY) | GST_PARAM_MUTABLE_PLAYING),
      [TDL_MQTT_USER] = text_spec("user", "User", "The name to log in with (unset: the URI's)"),
      /* gst-launch-1.0 -v and graph dumps print every property that can be read. */
      [TDL_MQTT_PASSWORD] = g_param_spec_string(
          "password", "Password", "The user's password; it cannot be read back (unset: the URI's)",
          NULL, FLAGS & ~G_PARAM_READABLE),
      [TDL_MQTT_PASSWORD_FILE] =
          text_spec("password-file", "Password file",
                    "A file whose first line is the password, to keep it off the command line"),
      [TDL_MQTT_CA_FILE] = text_spec("ca-file", "CA file",
                                     "For mqtts, a PEM file of the authorities that vouch for the "
                                     "broker (unset: the system's)"),
      [TDL_MQTT_CERT_FILE] = text_spec("cert-file", "Certificate file",
                                       "For mqtts, a PEM file with this client's certificate"),
      [TDL_MQTT_KEY_FILE] =
          text_spec("key-file", "Key file",
                    "A PEM file with that certificate's key, unencrypted (unset: cert-file)"),
      [TDL_MQTT_KEEP_ALIVE] = g_param_spec_int(
          "keep-alive", "Keep alive", "Seconds of silence after which the connection is tested", 5,
          G_MAXUINT16, 30, FLAGS),
      [TDL_MQTT_MAX_QUEUED] = g_param_spec_uint(
          "max-queued", "Maximum queued",
          "How many messages may wait for the broker; past that the oldest are dropped", 1,
          G_MAXINT, 10000, FLAGS),
      [TDL_MQTT_FLUSH_TIMEOUT] = g_param_spec_uint(
          "flush-timeout", "Flush timeout",
          "Milliseconds that the end of the stream waits for queued messages to be delivered", 0,
          G_MAXINT, 3000, FLAGS),
      [TDL_MQTT_HOME_ASSISTANT] = g_param_spec_boolean(
          "home-assistant", "Home Assistant",
          "Show the counts, occupancy, snapshot and availability there, by MQTT discovery", FALSE,
          FLAGS),
      [TDL_MQTT_DISCOVERY_PREFIX] =
          text_spec("discovery-prefix", "Discovery prefix",
                    "Where Home Assistant looks for devices (unset: \"" DEFAULT_PREFIX "\")"),
      [TDL_MQTT_STATS] =
          g_param_spec_boxed("mqtt-stats", "MQTT statistics",
                             "How many messages were delivered, dropped and are queued",
                             GST_TYPE_STRUCTURE, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS),
  };
  g_object_class_install_properties(class, G_N_ELEMENTS(specs), specs);
}

static gboolean has_tls(const TdlAddress *address) {
  return g_ascii_strcasecmp(gst_uri_get_scheme(address->parts), "mqtts") == 0;
}

static TdlAddress *parse_broker(const char *uri) {
  g_autoptr(TdlAddress) address = uri ? tdl_address_parse(uri) : NULL;
  const GstUri *parts = address ? address->parts : NULL;
  if (!parts || !gst_uri_get_host(parts) || gst_uri_get_port(parts) > G_MAXUINT16)
    return NULL;
  /* GstUri would drop a level of the topic that is badly escaped. */
  g_autofree char *unescaped = g_uri_unescape_string(address->uri, NULL);
  gboolean is_mqtt = has_tls(address) || g_ascii_strcasecmp(gst_uri_get_scheme(parts), "mqtt") == 0;
  return is_mqtt && unescaped && !strpbrk(address->uri, "?#") &&
                 g_utf8_validate(address->shown, -1, NULL) && g_utf8_validate(unescaped, -1, NULL)
             ? g_steal_pointer(&address)
             : NULL;
}

/* An `=` in a topic is no secret. */
static char *show(const TdlAddress *address) {
  return g_strconcat(address->shown, address->parameters, NULL);
}

char *tdl_mqtt_show_uri(const char *uri) {
  g_autoptr(TdlAddress) address = parse_broker(uri);
  return address ? show(address) : NULL;
}

static char *dup_text(const GValue *value, const char *fallback) {
  const char *text = g_value_get_string(value);
  return g_strdup(text && *text ? text : fallback);
}

static gboolean check_text(const char *name, const char *text, GError **error) {
  return !text ||
         (strlen(text) <= MAX_TEXT &&
          mosquitto_validate_utf8(text, (int)strlen(text)) == MOSQ_ERR_SUCCESS) ||
         REFUSE(error, "%s must be UTF-8 without control characters, and under 64 KiB", name);
}

static gboolean check_topic(const char *name, const char *topic, GError **error) {
  return check_text(name, topic, error) &&
         (!topic || mosquitto_pub_topic_check(topic) == MOSQ_ERR_SUCCESS ||
          REFUSE(error, "%s \"%s\" has + or #, which are for subscribers, or too many levels", name,
                 topic));
}

static gboolean check_file(const TdlMqttSettings *settings, const char *name, const char *path,
                           GError **error) {
  if (!path)
    return TRUE;
  if (!settings->tls)
    return REFUSE(error, "%s is for TLS, so the uri must start with mqtts://", name);
  g_autofree char *shown = g_filename_display_name(path);
  return access(path, R_OK) == 0 ||
         REFUSE(error, "cannot read %s \"%s\": %s", name, shown, g_strerror(errno));
}

static gboolean check(const TdlMqttSettings *settings, GError **error) {
  if (settings->password && !settings->user)
    return REFUSE(error, "a password needs a user");
  if (settings->password && strlen(settings->password) > MAX_TEXT)
    return REFUSE(error, "the password must be under 64 KiB");
  if (strlen(settings->will_message) > MAX_TEXT)
    return REFUSE(error, "will-message must be under 64 KiB");
  if (settings->birth_message && !settings->will_topic)
    return REFUSE(error, "birth-message needs will-topic");
  if (settings->key_file && !settings->cert_file)
    return REFUSE(error, "key-file needs cert-file");
  return check_topic("topic", settings->topic, error) &&
         check_topic("will-topic", settings->will_topic, error) &&
         check_topic("discovery-prefix", settings->discovery_prefix, error) &&
         check_text("client-id", settings->client_id, error) &&
         check_text("user", settings->user, error) &&
         check_file(settings, "ca-file", settings->ca_file, error) &&
         check_file(settings, "cert-file", settings->cert_file, error) &&
         check_file(settings, "key-file", settings->key_file, error);
}

/* Home Assistant learns from the will's topic whether the camera is there. */
static void add_discovery(TdlMqttSettings *settings, const GValue *values) {
  settings->discovery_prefix = dup_text(&values[TDL_MQTT_DISCOVERY_PREFIX], DEFAULT_PREFIX);
  if (!settings->will_topic)
    settings->will_topic = g_strconcat(settings->topic, "/status", NULL);
  if (!settings->birth_message)
    settings->birth_message = g_strdup("online");
}

TdlMqttSettings *tdl_mqtt_settings_new(const GValue *values, GError **error) {
  g_autoptr(TdlAddress) address = parse_broker(g_value_get_string(&values[TDL_MQTT_URI]));
  if (!address) {
    g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
                        "the uri must be mqtt://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC], or the "
                        "same with mqtts://; write a % in the topic as %25");
    return NULL;
  }
  /* Brokers need only take 23 letters and digits. */
  g_autofree char *random_id =
      g_strdup_printf("tidlinfer%08x%06x", g_random_int(), (guint)g_random_int_range(0, 1 << 24));
  g_autofree char *path = gst_uri_get_path(address->parts);
  const int port = (int)gst_uri_get_port(address->parts);
  const int usual_port = has_tls(address) ? TLS_PORT : PLAIN_PORT;
  g_autoptr(TdlMqttSettings) settings = g_new(TdlMqttSettings, 1);
  *settings = (TdlMqttSettings){
      .shown_uri = show(address),
      .host = g_strdup(gst_uri_get_host(address->parts)),
      .port = port == GST_URI_NO_PORT ? usual_port : port,
      .tls = has_tls(address),
      .topic =
          dup_text(&values[TDL_MQTT_TOPIC], path && strlen(path) > 1 ? path + 1 : DEFAULT_TOPIC),
      .client_id = dup_text(&values[TDL_MQTT_CLIENT_ID], random_id),
      .user = dup_text(&values[TDL_MQTT_USER], address->user),
      .password = dup_text(&values[TDL_MQTT_PASSWORD], address->password),
      .will_topic = dup_text(&values[TDL_MQTT_WILL_TOPIC], NULL),
      .will_message = dup_text(&values[TDL_MQTT_WILL_MESSAGE], ""),
      .birth_message = dup_text(&values[TDL_MQTT_BIRTH_MESSAGE], NULL),
      .ca_file = dup_text(&values[TDL_MQTT_CA_FILE], NULL),
      .cert_file = dup_text(&values[TDL_MQTT_CERT_FILE], NULL),
      .key_file = dup_text(&values[TDL_MQTT_KEY_FILE], NULL),
      .qos = g_value_get_int(&values[TDL_MQTT_QOS]),
      .keep_alive = g_value_get_int(&values[TDL_MQTT_KEEP_ALIVE]),
      .retain = g_value_get_boolean(&values[TDL_MQTT_RETAIN]),
      .max_queued = g_value_get_uint(&values[TDL_MQTT_MAX_QUEUED]),
      .flush_timeout = g_value_get_uint(&values[TDL_MQTT_FLUSH_TIMEOUT]) * G_TIME_SPAN_MILLISECOND,
  };
  if (g_value_get_boolean(&values[TDL_MQTT_HOME_ASSISTANT]))
    add_discovery(settings, values);
  const char *password_file = g_value_get_string(&values[TDL_MQTT_PASSWORD_FILE]);
  return tdl_read_password(password_file, &settings->password, error) && check(settings, error)
             ? g_steal_pointer(&settings)
             : NULL;
}

void tdl_mqtt_settings_free(TdlMqttSettings *settings) {
  char *texts[] = {settings->topic,           settings->client_id,  settings->user,
                   settings->password,        settings->will_topic, settings->will_message,
                   settings->birth_message,   settings->ca_file,    settings->cert_file,
                   settings->key_file,        settings->shown_uri,  settings->host,
                   settings->discovery_prefix};
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
    g_free(texts[i]);
  g_free(settings);
}
