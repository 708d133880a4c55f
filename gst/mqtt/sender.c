#include "sender.h"

#include "session.h"

#include <mosquitto.h>
#include <poll.h>
#include <signal.h>

#define FIRST_PAUSE (100 * G_TIME_SPAN_MILLISECOND)
#define LONGEST_PAUSE (2 * G_TIME_SPAN_SECOND)
/* A connection that lasted this long was a success, so the next attempt comes soon. */
#define STEADY (30 * G_TIME_SPAN_SECOND)
#define STOP_TIMEOUT (500 * G_TIME_SPAN_MILLISECOND)

struct _TdlMqttSender {
  GThread *thread;
  /* The thread's. */
  TdlMqttLink link;
  char *last_warning;
  /* Held while posting, so that the element outlives that. */
  GMutex lock;
  GCond ended;
  GstElement *element; /* NULL once stopped. */
  gboolean has_ended;
};

static void clear(TdlMqttSender *sender) {
  tdl_mqtt_settings_free(sender->link.settings);
  tdl_outbox_unref(sender->link.outbox);
  g_free(sender->last_warning);
  g_mutex_clear(&sender->lock);
  g_cond_clear(&sender->ended);
}

static void post(TdlMqttSender *sender, GstMessageType type, const char *text) {
  g_mutex_lock(&sender->lock);
  if (sender->element)
    gst_element_message_full(sender->element, type, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_WRITE,
                             g_strdup(text), NULL, __FILE__, GST_FUNCTION, __LINE__);
  g_mutex_unlock(&sender->lock);
}

/* An outage of days gives one warning, not one for each attempt. */
static void warn(TdlMqttSender *sender, const char *what, const char *cause) {
  g_autofree char *text =
      g_strdup_printf("%s %s: %s", what, sender->link.settings->shown_uri, cause);
  if (g_strcmp0(text, sender->last_warning) == 0)
    return;
  post(sender, GST_MESSAGE_WARNING, text);
  g_free(sender->last_warning);
  sender->last_warning = g_steal_pointer(&text);
}

static void on_connected(gpointer data) {
  TdlMqttSender *sender = data;
  g_autofree char *text = g_strconcat("Connected to ", sender->link.settings->shown_uri, NULL);
  if (sender->last_warning)
    post(sender, GST_MESSAGE_INFO, text);
  g_clear_pointer(&sender->last_warning, g_free);
}

static void on_refused(gpointer sender, const char *cause) {
  warn(sender, "Dropping messages that are refused by", cause);
}

/* Returns whether the outbox is still open. */
static gboolean wait_to_retry(TdlOutbox *outbox, GTimeSpan pause) {
  const gint64 end = g_get_monotonic_time() + pause;
  for (; tdl_outbox_is_open(outbox); pause = end - g_get_monotonic_time()) {
    if (pause <= 0)
      return TRUE;
    poll(&(struct pollfd){tdl_outbox_get_fd(outbox), POLLIN}, 1,
         (int)(pause / G_TIME_SPAN_MILLISECOND) + 1);
  }
  return FALSE;
}

/* OpenSSL writes to a socket that the broker may have closed, and the process is not ours to set
 * handlers for. The signal stays pending on this thread, and ends with it. */
static void block_sigpipe(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static gpointer run(gpointer data) {
  TdlMqttSender *sender = data;
  block_sigpipe();
  for (GTimeSpan pause = 0; wait_to_retry(sender->link.outbox, pause);) {
    const gint64 start = g_get_monotonic_time();
    g_autofree char *cause = tdl_mqtt_run_session(&sender->link);
    if (cause)
      warn(sender, "Trying again to connect to", cause);
    pause = g_get_monotonic_time() - start > STEADY ? FIRST_PAUSE
                                                    : CLAMP(2 * pause, FIRST_PAUSE, LONGEST_PAUSE);
    if (cause)
      GST_INFO("%s: %s; next attempt in %d ms", sender->link.settings->client_id, cause,
               (int)(pause / G_TIME_SPAN_MILLISECOND));
  }
  g_mutex_lock(&sender->lock);
  sender->has_ended = TRUE;
  g_cond_signal(&sender->ended);
  g_mutex_unlock(&sender->lock);
  g_atomic_rc_box_release_full(sender, (GDestroyNotify)clear);
  return NULL;
}

static gpointer init_library(gpointer unused) {
  return GINT_TO_POINTER(mosquitto_lib_init());
}

TdlMqttSender *tdl_mqtt_sender_start(GstElement *element, TdlMqttSettings *settings,
                                     TdlOutbox *outbox) {
  static GOnce once = G_ONCE_INIT;
  g_once(&once, init_library, NULL);
  TdlMqttSender *sender = g_atomic_rc_box_new0(TdlMqttSender);
  sender->link =
      (TdlMqttLink){settings, tdl_outbox_ref(outbox), FALSE, on_connected, on_refused, sender};
  sender->element = element;
  g_mutex_init(&sender->lock);
  g_cond_init(&sender->ended);
  sender->thread = g_thread_new("tidlmqttsink", run, g_atomic_rc_box_acquire(sender));
  return sender;
}

void tdl_mqtt_sender_stop(TdlMqttSender *sender) {
  const gint64 deadline = g_get_monotonic_time() + STOP_TIMEOUT;
  g_mutex_lock(&sender->lock);
  sender->element = NULL;
  tdl_outbox_close(sender->link.outbox);
  while (!sender->has_ended && g_cond_wait_until(&sender->ended, &sender->lock, deadline))
    continue;
  const gboolean has_ended = sender->has_ended;
  g_mutex_unlock(&sender->lock);
  if (has_ended)
    g_thread_join(sender->thread);
  else
    g_thread_unref(sender->thread);
  g_atomic_rc_box_release_full(sender, (GDestroyNotify)clear);
}
