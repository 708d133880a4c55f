/* Each connection has a new libmosquitto client, so the outbox is the only queue. The loop is ours
 * because the library's cannot be woken, and waits for ever for a broker that never answers. */
#include "session.h"

#include <errno.h>
#include <mosquitto.h>
#include <poll.h>
#include <string.h>

/* From 2.1 on, mosquitto.h has these names, and this header gives a warning. */
#if LIBMOSQUITTO_VERSION_NUMBER < 2001000
#include <mqtt_protocol.h>
#endif

/* Unconfirmed messages; it is what Mosquitto takes by default. */
#define WINDOW 20
#define ANSWER_SECONDS 10
#define TICK_MS 1000
/* A broker gives a silent client up within this many of its keep-alive intervals. */
#define REMINDERS 2
/* The library takes no client certificate without an authority beside it. */
#define SYSTEM_AUTHORITIES "/etc/ssl/certs"

typedef struct {
  TdlMqttLink *link;
  struct mosquitto *client;
  GHashTable *unconfirmed; /* GBytes, by message id. */
  gboolean accepted;
  TdlCameraStatus announced;
  gint64 connect_time;
  int n_reminders;
  char *cause; /* The first thing that went wrong. */
} Session;

static void fail(Session *session, const char *cause) {
  if (session->cause)
    return;
  session->cause = g_utf8_make_valid(cause, -1);
  const gsize length = strlen(session->cause);
  if (length > 0 && session->cause[length - 1] == '.')
    session->cause[length - 1] = '\0';
}

static gboolean check(Session *session, int status) {
  if (status == MOSQ_ERR_KEEPALIVE)
    fail(session, "it stopped answering");
  else if (status != MOSQ_ERR_SUCCESS)
    fail(session, status == MOSQ_ERR_ERRNO ? g_strerror(errno) : mosquitto_strerror(status));
  return status == MOSQ_ERR_SUCCESS;
}

/* Only the log tells why TLS failed. */
static void on_log(struct mosquitto *client, void *session, int level, const char *text) {
  if (level != MOSQ_LOG_ERR)
    return;
  if (g_str_has_prefix(text, "OpenSSL Error") && strchr(text, ':')) {
    g_autofree char *cause = g_strconcat("TLS: ", strrchr(text, ':') + 1, NULL);
    fail(session, cause);
  } else {
    fail(session, g_str_has_prefix(text, "Error: ") ? text + strlen("Error: ") : text);
  }
}

static void on_connect(struct mosquitto *client, void *data, int reason) {
  Session *session = data;
  if (reason != MQTT_RC_SUCCESS) {
    fail(session, reason < MQTT_RC_UNSPECIFIED ? mosquitto_connack_string(reason)
                                               : mosquitto_reason_string(reason));
    if (reason == MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION ||
        reason == CONNACK_REFUSED_PROTOCOL_VERSION)
      session->link->old_protocol ^= TRUE;
    return;
  }
  session->accepted = TRUE;
  session->connect_time = g_get_monotonic_time();
  tdl_outbox_connected(session->link->outbox);
  session->link->connected(session->link->data);
  GST_INFO("%s: connected with MQTT %s", session->link->settings->client_id,
           session->link->old_protocol ? "3.1.1" : "5");
}

static void on_disconnect(struct mosquitto *client, void *session, int reason) {
  if (reason >= MQTT_RC_UNSPECIFIED)
    fail(session, mosquitto_reason_string(reason));
  else if (reason == MOSQ_ERR_KEEPALIVE)
    check(session, reason);
}

static void settle(Session *session, GBytes *message, const char *refusal) {
  GST_LOG("%s: a message was %s", session->link->settings->client_id,
          refusal ? refusal : "delivered");
  if (refusal)
    session->link->refused(session->link->data, refusal);
  tdl_outbox_settle(session->link->outbox, message, !refusal);
}

static void on_publish(struct mosquitto *client, void *data, int id, int reason,
                       const mosquitto_property *properties) {
  Session *session = data;
  GBytes *message = g_hash_table_lookup(session->unconfirmed, GINT_TO_POINTER(id));
  if (!message)
    return;
  settle(session, message, reason < MQTT_RC_UNSPECIFIED ? NULL : mosquitto_reason_string(reason));
  g_hash_table_remove(session->unconfirmed, GINT_TO_POINTER(id));
}

/* Without this OpenSSL would ask on the terminal. */
static int give_no_passphrase(char *passphrase, int size, int writing, void *data) {
  return 0;
}

static gboolean set_tls(Session *session, const TdlMqttSettings *settings) {
  if (!settings->ca_file)
    mosquitto_int_option(session->client, MOSQ_OPT_TLS_USE_OS_CERTS, TRUE);
  const char *key_file = settings->key_file ? settings->key_file : settings->cert_file;
  return check(session, mosquitto_tls_set(session->client, settings->ca_file,
                                          settings->ca_file ? NULL : SYSTEM_AUTHORITIES,
                                          settings->cert_file, key_file, give_no_passphrase));
}

static gboolean retains_status(const TdlMqttSettings *settings) {
  return settings->retain || settings->birth_message;
}

static gboolean set_will(Session *session, const TdlMqttSettings *settings) {
  return check(session,
               mosquitto_will_set(session->client, settings->will_topic,
                                  (int)strlen(settings->will_message), settings->will_message,
                                  settings->qos, retains_status(settings)));
}

/* The library's non-blocking connect tries only the first of a host's addresses. */
static gboolean connect_to_broker(Session *session, const TdlMqttSettings *settings) {
  struct mosquitto *client = session->client;
  /* This keeps it from writing, and so confirming, inside mosquitto_publish(). */
  mosquitto_threaded_set(client, TRUE);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, TRUE);
  mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION,
                       session->link->old_protocol ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5);
  mosquitto_log_callback_set(client, on_log);
  mosquitto_connect_callback_set(client, on_connect);
  mosquitto_disconnect_callback_set(client, on_disconnect);
  mosquitto_publish_v5_callback_set(client, on_publish);
  return check(session, mosquitto_username_pw_set(client, settings->user, settings->password)) &&
         (!settings->will_topic || set_will(session, settings)) &&
         (!settings->tls || set_tls(session, settings)) &&
         check(session,
               mosquitto_connect(client, settings->host, settings->port, settings->keep_alive));
}

/* After a power cut the broker may still hold the last run's connection, whose will would then
 * replace our birth message for good. */
static void remind_of_birth(Session *session, const TdlMqttSettings *settings) {
  const GTimeSpan due = (session->n_reminders + 1) * (settings->keep_alive * G_TIME_SPAN_SECOND);
  if (session->n_reminders == REMINDERS || g_get_monotonic_time() - session->connect_time < due)
    return;
  session->n_reminders++;
  if (settings->birth_message && session->announced == TDL_CAMERA_ONLINE)
    session->announced = TDL_CAMERA_UNKNOWN;
}

/* Without a birth message, only a return is announced, and not each connection. */
static void announce_status(Session *session, const TdlMqttSettings *settings) {
  const TdlCameraStatus status = tdl_outbox_get_status(session->link->outbox);
  if (!settings->will_topic || status == TDL_CAMERA_UNKNOWN || status == session->announced)
    return;
  const char *text = status == TDL_CAMERA_OFFLINE ? settings->will_message
                     : settings->birth_message    ? settings->birth_message
                     : session->link->was_offline ? "online"
                                                  : NULL;
  session->announced = status;
  session->link->was_offline |= status == TDL_CAMERA_OFFLINE;
  if (!text)
    return;
  GST_INFO("%s: announcing \"%s\" on %s", settings->client_id, text, settings->will_topic);
  mosquitto_publish(session->client, NULL, settings->will_topic, (int)strlen(text), text,
                    settings->qos, retains_status(settings));
}

/* Without a confirmation, so that the library queues none behind the lines; a connection that
 * breaks has them all sent again. While the socket is full they wait, and newer ones replace them.
 */
static void publish_states(Session *session) {
  if (mosquitto_want_write(session->client))
    return;
  const char *topic;
  for (GBytes *state; (state = tdl_outbox_take_state(session->link->outbox, &topic));) {
    mosquitto_publish(session->client, NULL, topic, (int)g_bytes_get_size(state),
                      g_bytes_get_data(state, NULL), 0, TRUE);
    g_bytes_unref(state);
  }
}

static void publish_waiting(Session *session, const TdlMqttSettings *settings) {
  publish_states(session);
  remind_of_birth(session, settings);
  announce_status(session, settings);
  GBytes *message;
  const char *subtopic;
  while (g_hash_table_size(session->unconfirmed) < WINDOW &&
         (message = tdl_outbox_take(session->link->outbox, &subtopic))) {
    g_autofree char *topic = g_strconcat(settings->topic, subtopic, NULL);
    int id;
    const int status =
        mosquitto_publish(session->client, &id, topic, (int)g_bytes_get_size(message),
                          g_bytes_get_data(message, NULL), settings->qos, settings->retain);
    if (status == MOSQ_ERR_SUCCESS) {
      g_hash_table_insert(session->unconfirmed, GINT_TO_POINTER(id), message);
    } else {
      settle(session, message, mosquitto_strerror(status));
      g_bytes_unref(message);
    }
  }
}

static void exchange(Session *session) {
  struct mosquitto *client = session->client;
  struct pollfd files[] = {
      {mosquitto_socket(client), POLLIN | (mosquitto_want_write(client) ? POLLOUT : 0)},
      {tdl_outbox_get_fd(session->link->outbox), POLLIN},
  };
  poll(files, G_N_ELEMENTS(files), TICK_MS);
  const int events = files[0].revents;
  /* A TLS handshake goes on in the read, whichever way it waits. */
  int status = events ? mosquitto_loop_read(client, 1) : MOSQ_ERR_SUCCESS;
  if (status == MOSQ_ERR_SUCCESS && mosquitto_want_write(client))
    status = mosquitto_loop_write(client, 1);
  if (status == MOSQ_ERR_SUCCESS)
    status = mosquitto_loop_misc(client);
  if (status == MOSQ_ERR_SUCCESS && events & (POLLERR | POLLHUP) && !session->accepted)
    status = MOSQ_ERR_CONN_LOST;
  /* Some older brokers hang up on a protocol that they do not know. */
  if (status == MOSQ_ERR_CONN_LOST && !session->accepted && !session->cause)
    session->link->old_protocol ^= TRUE;
  check(session, status);
}

static void run_connection(Session *session, const TdlMqttSettings *settings) {
  const gint64 deadline = g_get_monotonic_time() + ANSWER_SECONDS * G_TIME_SPAN_SECOND;
  while (!session->cause && tdl_outbox_is_open(session->link->outbox)) {
    if (session->accepted)
      publish_waiting(session, settings);
    else if (g_get_monotonic_time() > deadline)
      fail(session, "it does not answer");
    exchange(session);
  }
  /* After a birth message the will must follow, and a DISCONNECT would cancel it. */
  if (!session->cause && session->accepted && !settings->birth_message) {
    mosquitto_disconnect(session->client);
    mosquitto_loop_write(session->client, 1);
  }
}

char *tdl_mqtt_run_session(TdlMqttLink *link) {
  Session session = {link, .announced = TDL_CAMERA_UNKNOWN};
  session.client = mosquitto_new(link->settings->client_id, TRUE, &session);
  if (!session.client)
    return g_strdup(g_strerror(errno));
  session.unconfirmed = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
  if (connect_to_broker(&session, link->settings))
    run_connection(&session, link->settings);
  mosquitto_destroy(session.client);
  g_hash_table_unref(session.unconfirmed);
  /* A new connection cannot tell which of them arrived, and QoS 2 must not repeat any. */
  tdl_outbox_disconnected(link->outbox, link->settings->qos < 2);
  return session.cause;
}
