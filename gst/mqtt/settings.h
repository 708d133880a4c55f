/* tidlmqttsink's properties. */
#pragma once

#include <gst/gst.h>

typedef enum {
  TDL_MQTT_URI = 1,
  TDL_MQTT_TOPIC,
  TDL_MQTT_QOS,
  TDL_MQTT_RETAIN,
  TDL_MQTT_CLIENT_ID,
  TDL_MQTT_WILL_TOPIC,
  TDL_MQTT_WILL_MESSAGE,
  TDL_MQTT_BIRTH_MESSAGE,
  TDL_MQTT_STATUS,
  TDL_MQTT_USER,
  TDL_MQTT_PASSWORD,
  TDL_MQTT_PASSWORD_FILE,
  TDL_MQTT_CA_FILE,
  TDL_MQTT_CERT_FILE,
  TDL_MQTT_KEY_FILE,
  TDL_MQTT_KEEP_ALIVE,
  TDL_MQTT_MAX_QUEUED,
  TDL_MQTT_FLUSH_TIMEOUT,
  TDL_MQTT_HOME_ASSISTANT,
  TDL_MQTT_DISCOVERY_PREFIX,
  TDL_MQTT_STATS,
  TDL_MQTT_N_PROPERTIES,
} TdlMqttProperty;

GST_DEBUG_CATEGORY_EXTERN(tdl_mqtt_debug);
#define GST_CAT_DEFAULT tdl_mqtt_debug

void tdl_mqtt_install_properties(GObjectClass *class);

/* The `uri` property without its password, or NULL if it is no broker's address: any part may be
 * the password then. */
char *tdl_mqtt_show_uri(const char *uri);

/* The properties of one run, checked. An unset text is NULL. */
typedef struct {
  char *shown_uri, *host;
  int port;
  gboolean tls;
  char *topic, *client_id, *user, *password;
  char *will_topic, *will_message, *birth_message;
  char *ca_file, *cert_file, *key_file;
  char *discovery_prefix; /* NULL without `home-assistant`. */
  int qos, keep_alive;
  gboolean retain;
  guint max_queued;
  GTimeSpan flush_timeout;
} TdlMqttSettings;

/* `values` is indexed by TdlMqttProperty. */
TdlMqttSettings *tdl_mqtt_settings_new(const GValue *values, GError **error);
void tdl_mqtt_settings_free(TdlMqttSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlMqttSettings, tdl_mqtt_settings_free)
