/* A real Mosquitto on loopback, a subscriber to all its topics, and a pipeline that ends in the
 * sink. Each wait is ended only by the test case's time limit. */
#pragma once

#include <gst/check/check.h>

typedef struct {
  char *folder; /* The working folder, where the broker's files are. */
  int port;     /* The sink's. */
  int subscriber_port;
  GPid broker;
  struct mosquitto *subscriber;
  GPtrArray *received; /* "topic payload" */
  GstHarness *harness;
  GstElement *sink;
  GstBus *bus;
} Rig;

Rig *rig_new(void);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* A socket that is bound to a free port of loopback. */
int rig_bind(int *port);
/* Runs a program to its successful end. */
void rig_run(const char *command);

/* `options` are for the sink's listener, which takes anyone unless they say otherwise. */
void rig_start_broker(Rig *rig, const char *options);
void rig_stop_broker(Rig *rig, int signal);
/* The subscription lasts through restarts of the broker, once one was orderly. */
void rig_subscribe(Rig *rig);
/* Receives until there are `count` messages, and gives the last of those. */
const char *rig_receive(Rig *rig, guint count);

/* Plays "tidljson ! tidlmqttsink". `uri_start` goes before the broker's host and port. */
void rig_play(Rig *rig, const char *uri_start, const char *properties);
void rig_stop(Rig *rig);
void rig_push_frames(Rig *rig, guint count);
void rig_end_stream(Rig *rig);
/* Also checks that the counts add up. */
guint64 rig_get_stat(Rig *rig, const char *field);
void rig_await_stat(Rig *rig, const char *field, guint64 value);
/* Waits for a warning that has this text. None before it may have "secret". */
void rig_await_warning(Rig *rig, const char *part);
