/* The messages on their way to the broker, and the count of what became of each. Any thread may
 * call any function; its one lock is never held over a call out. */
#pragma once

#include <glib.h>

/* For all the queued messages together. */
#define TDL_OUTBOX_MAX_BYTES (64 << 20)

/* in = delivered + dropped + queued, at every moment. */
typedef struct {
  guint64 in, delivered, dropped, queued;
  guint64 connections;
  gboolean connected;
} TdlOutboxStats;

/* Of the source whose lines these are. */
typedef enum { TDL_CAMERA_ONLINE, TDL_CAMERA_OFFLINE, TDL_CAMERA_UNKNOWN } TdlCameraStatus;

typedef struct _TdlOutbox TdlOutbox;

/* NULL, with errno set, if the process is out of descriptors. */
TdlOutbox *tdl_outbox_new(guint max_queued);
TdlOutbox *tdl_outbox_ref(TdlOutbox *outbox);
void tdl_outbox_unref(TdlOutbox *outbox);
TdlOutboxStats tdl_outbox_get_stats(TdlOutbox *outbox);

/* For the element. */

/* Takes the message, and never waits. `subtopic` is static, and ends its topic. Returns whether it
 * began to overflow with this one. */
gboolean tdl_outbox_add(TdlOutbox *outbox, GBytes *bytes, const char *subtopic);
/* Takes a message that is retained, and sent before the others: when it differs from the last of
 * its topic, and again at each connection. It is not counted. */
void tdl_outbox_set_state(TdlOutbox *outbox, const char *topic, GBytes *bytes);
/* Waits until nothing is queued, and at the deadline drops the rest. FALSE if it was interrupted.
 */
gboolean tdl_outbox_drain(TdlOutbox *outbox, gint64 deadline);
void tdl_outbox_set_interrupted(TdlOutbox *outbox, gboolean interrupted);
void tdl_outbox_set_status(TdlOutbox *outbox, TdlCameraStatus status);
/* Drops all that is queued, for good. */
void tdl_outbox_close(TdlOutbox *outbox);

/* For the sender. */

/* Readable when a message was added, the status set or the outbox closed, since the last is_open().
 */
int tdl_outbox_get_fd(const TdlOutbox *outbox);
gboolean tdl_outbox_is_open(TdlOutbox *outbox);
TdlCameraStatus tdl_outbox_get_status(TdlOutbox *outbox);
/* Gives a reference to the next message to send, or NULL. It stays queued until it is settled. */
GBytes *tdl_outbox_take(TdlOutbox *outbox, const char **subtopic);
/* Likewise a state that is yet to be sent. Its topic lasts as long as the outbox. */
GBytes *tdl_outbox_take_state(TdlOutbox *outbox, const char **topic);
void tdl_outbox_settle(TdlOutbox *outbox, GBytes *bytes, gboolean delivered);
void tdl_outbox_connected(TdlOutbox *outbox);
/* The messages that were taken but not settled are sent again, or else dropped. */
void tdl_outbox_disconnected(TdlOutbox *outbox, gboolean send_again);
