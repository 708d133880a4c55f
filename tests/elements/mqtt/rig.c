#include "rig.h"

#include <arpa/inet.h>
#include <glib/gstdio.h>
#include <mosquitto.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LOOPBACK "127.0.0.1"
#define MOMENT (5 * G_TIME_SPAN_MILLISECOND)

int rig_bind(int *port) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  fail_if(bind(fd, (struct sockaddr *)&address, size));
  fail_if(getsockname(fd, (struct sockaddr *)&address, &size));
  *port = ntohs(address.sin_port);
  return fd;
}

void rig_run(const char *command) {
  g_autofree char *errors = NULL;
  int status;
  fail_unless(g_spawn_command_line_sync(command, NULL, &errors, &status, NULL), "%s", command);
  fail_unless(status == 0, "%s: %s", command, errors);
}

static void on_message(struct mosquitto *client, void *rig,
                       const struct mosquitto_message *message) {
  g_ptr_array_add(
      ((Rig *)rig)->received,
      g_strdup_printf("%s %.*s", message->topic, message->payloadlen, (char *)message->payload));
}

Rig *rig_new(void) {
  Rig *rig = g_new0(Rig, 1);
  rig->folder = g_dir_make_tmp("tidlinfer-mqtt-XXXXXX", NULL);
  fail_if(g_chdir(rig->folder));
  const int sockets[] = {rig_bind(&rig->port), rig_bind(&rig->subscriber_port)};
  close(sockets[0]);
  close(sockets[1]);
  mosquitto_lib_init();
  rig->subscriber = mosquitto_new("subscriber", FALSE, rig);
  mosquitto_message_callback_set(rig->subscriber, on_message);
  rig->received = g_ptr_array_new_with_free_func(g_free);
  return rig;
}

void rig_free(Rig *rig) {
  if (rig->harness)
    rig_stop(rig);
  if (rig->broker)
    rig_stop_broker(rig, SIGKILL);
  mosquitto_destroy(rig->subscriber);
  g_ptr_array_unref(rig->received);
  g_autoptr(GDir) files = g_dir_open(".", 0, NULL);
  for (const char *name; (name = g_dir_read_name(files));)
    g_unlink(name);
  fail_if(g_chdir("/") || g_rmdir(rig->folder));
  g_free(rig->folder);
  g_free(rig);
}

static void die_with_the_test(gpointer unused) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void rig_start_broker(Rig *rig, const char *options) {
  /* The subscriber's listener opens last, so it tells when both are open. */
  g_autofree char *config = g_strdup_printf(
      "user %s\nper_listener_settings true\npersistence true\nmax_queued_messages 9999\n"
      "set_tcp_nodelay true\n"
      "listener %d " LOOPBACK "\n%s\n%s\n"
      "listener %d " LOOPBACK "\nallow_anonymous true\n",
      g_get_user_name(), rig->port, strstr(options, "password_file") ? "" : "allow_anonymous true",
      options, rig->subscriber_port);
  fail_unless(g_file_set_contents("broker.conf", config, -1, NULL));
  fail_unless(g_spawn_async(NULL, (char *[]){BROKER, "-c", "broker.conf", NULL}, NULL,
                            G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL,
                            die_with_the_test, NULL, &rig->broker, NULL));
  while (mosquitto_connect(rig->subscriber, LOOPBACK, rig->subscriber_port, 600) != 0) {
    fail_if(waitpid(rig->broker, NULL, WNOHANG), "the broker ended");
    g_usleep(MOMENT);
  }
}

void rig_stop_broker(Rig *rig, int signal) {
  kill(rig->broker, signal);
  waitpid(rig->broker, NULL, 0);
  rig->broker = 0;
}

void rig_subscribe(Rig *rig) {
  fail_if(mosquitto_subscribe(rig->subscriber, NULL, "#", 1));
  fail_if(mosquitto_publish(rig->subscriber, NULL, "echo", 1, "!", 0, FALSE));
  while (strcmp(rig_receive(rig, rig->received->len + 1), "echo !") != 0)
    continue;
  g_ptr_array_set_size(rig->received, (int)rig->received->len - 1);
}

const char *rig_receive(Rig *rig, guint count) {
  while (rig->received->len < count)
    assert_equals_int(mosquitto_loop(rig->subscriber, 100, 1), MOSQ_ERR_SUCCESS);
  return rig->received->pdata[count - 1];
}

void rig_play(Rig *rig, const char *uri_start, const char *properties) {
  g_autofree char *text = g_strdup_printf(
      "tidljson source=cam ! tidlmqttsink name=sink uri=\"%s" LOOPBACK ":%d/shop\" %s", uri_start,
      rig->port, properties);
  g_autoptr(GstElement) bin = gst_parse_bin_from_description(text, TRUE, NULL);
  rig->sink = gst_bin_get_by_name(GST_BIN(bin), "sink");
  rig->bus = gst_bus_new();
  gst_element_set_bus(gst_object_ref_sink(bin), rig->bus);
  rig->harness = gst_harness_new_with_element(bin, "sink", NULL);
  gst_harness_play(rig->harness);
  gst_harness_set_src_caps_str(rig->harness, "video/x-raw,format=GRAY8,width=4,height=4");
}

void rig_stop(Rig *rig) {
  gst_bus_set_flushing(rig->bus, TRUE);
  g_clear_pointer(&rig->harness, gst_harness_teardown);
  assert_equals_uint64(rig_get_stat(rig, "queued"), 0);
  gst_clear_object(&rig->sink);
  gst_clear_object(&rig->bus);
}

void rig_push_frames(Rig *rig, guint count) {
  for (guint i = 0; i < count; i++)
    assert_equals_int(gst_harness_push(rig->harness, gst_harness_create_buffer(rig->harness, 16)),
                      GST_FLOW_OK);
}

void rig_end_stream(Rig *rig) {
  fail_unless(gst_harness_push_event(rig->harness, gst_event_new_eos()));
}

static guint64 get_count(const GstStructure *stats, const char *field) {
  guint64 value = 0;
  fail_unless(gst_structure_get_uint64(stats, field, &value));
  return value;
}

guint64 rig_get_stat(Rig *rig, const char *field) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig->sink, "mqtt-stats", &stats, NULL);
  assert_equals_uint64(get_count(stats, "messages-in"), get_count(stats, "delivered") +
                                                            get_count(stats, "dropped") +
                                                            get_count(stats, "queued"));
  return get_count(stats, field);
}

void rig_await_stat(Rig *rig, const char *field, guint64 value) {
  while (rig_get_stat(rig, field) != value)
    g_usleep(MOMENT);
}

void rig_await_warning(Rig *rig, const char *part) {
  for (gboolean found = FALSE; !found;) {
    g_autoptr(GstMessage) message =
        gst_bus_timed_pop_filtered(rig->bus, GST_CLOCK_TIME_NONE, GST_MESSAGE_WARNING);
    g_autoptr(GError) error = NULL;
    g_autofree char *details = NULL;
    gst_message_parse_warning(message, &error, &details);
    fail_if(strstr(error->message, "secret") || strstr(details, "secret"));
    found = strstr(error->message, part) != NULL;
  }
}
