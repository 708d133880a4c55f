#include "outbox.h"

#include "base/lock.h"

#include <sys/eventfd.h>
#include <unistd.h>

/* A broker may hang up on a message, such as one that is too large, however often it is sent. */
#define MAX_ATTEMPTS 3

typedef struct {
  GBytes *bytes;
  const char *subtopic;
  guint attempts;
} Message;

typedef struct {
  char *topic;
  GBytes *bytes;
  gboolean is_due;
} State;

struct _TdlOutbox {
  int wake;
  guint max_queued;
  GMutex lock; /* For all below. */
  GCond settled;
  GQueue waiting, taken; /* Message, oldest first. */
  GHashTable *states;    /* By topic. */
  GQueue due_states;
  guint64 n_bytes;
  TdlOutboxStats stats;
  TdlCameraStatus status;
  gboolean overflowing, interrupted, closed;
};

static void state_free(gpointer data) {
  State *state = data;
  g_free(state->topic);
  g_bytes_unref(state->bytes);
  g_free(state);
}

TdlOutbox *tdl_outbox_new(guint max_queued) {
  const int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (wake < 0)
    return NULL;
  TdlOutbox *outbox = g_atomic_rc_box_new0(TdlOutbox);
  outbox->wake = wake;
  outbox->max_queued = max_queued;
  outbox->states = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, state_free);
  g_mutex_init(&outbox->lock);
  g_cond_init(&outbox->settled);
  return outbox;
}

/* The message is in neither queue any more. */
static void retire(TdlOutbox *outbox, Message *message, gboolean delivered) {
  *(delivered ? &outbox->stats.delivered : &outbox->stats.dropped) += 1;
  outbox->n_bytes -= g_bytes_get_size(message->bytes);
  g_bytes_unref(message->bytes);
  g_free(message);
  if (--outbox->stats.queued == 0) {
    outbox->overflowing = FALSE;
    g_cond_broadcast(&outbox->settled);
  }
}

static void drop_all(TdlOutbox *outbox) {
  while (outbox->stats.queued > 0)
    retire(outbox, g_queue_pop_head(outbox->taken.length ? &outbox->taken : &outbox->waiting),
           FALSE);
}

static void clear(TdlOutbox *outbox) {
  drop_all(outbox);
  g_queue_clear(&outbox->due_states);
  g_hash_table_unref(outbox->states);
  close(outbox->wake);
  g_mutex_clear(&outbox->lock);
  g_cond_clear(&outbox->settled);
}

TdlOutbox *tdl_outbox_ref(TdlOutbox *outbox) {
  return g_atomic_rc_box_acquire(outbox);
}

void tdl_outbox_unref(TdlOutbox *outbox) {
  g_atomic_rc_box_release_full(outbox, (GDestroyNotify)clear);
}

TdlOutboxStats tdl_outbox_get_stats(TdlOutbox *outbox) {
  TDL_LOCK_SCOPE(&outbox->lock);
  return outbox->stats;
}

static void make_due(gpointer topic, gpointer data, gpointer outbox) {
  State *state = data;
  if (!state->is_due)
    g_queue_push_tail(&((TdlOutbox *)outbox)->due_states, state);
  state->is_due = TRUE;
}

void tdl_outbox_set_state(TdlOutbox *outbox, const char *topic, GBytes *bytes) {
  g_autoptr(GBytes) owned = bytes;
  TDL_LOCK_SCOPE(&outbox->lock);
  State *state = g_hash_table_lookup(outbox->states, topic);
  if (state && g_bytes_equal(state->bytes, owned))
    return;
  if (!state) {
    state = g_new(State, 1);
    *state = (State){g_strdup(topic)};
    g_hash_table_insert(outbox->states, state->topic, state);
  }
  g_clear_pointer(&state->bytes, g_bytes_unref);
  state->bytes = g_steal_pointer(&owned);
  make_due(state->topic, state, outbox);
  eventfd_write(outbox->wake, 1);
}

GBytes *tdl_outbox_take_state(TdlOutbox *outbox, const char **topic) {
  TDL_LOCK_SCOPE(&outbox->lock);
  State *state = g_queue_pop_head(&outbox->due_states);
  if (!state)
    return NULL;
  state->is_due = FALSE;
  *topic = state->topic;
  return g_bytes_ref(state->bytes);
}

gboolean tdl_outbox_add(TdlOutbox *outbox, GBytes *bytes, const char *subtopic) {
  Message *message = g_new(Message, 1);
  *message = (Message){bytes, subtopic};
  TDL_LOCK_SCOPE(&outbox->lock);
  outbox->stats.in++;
  outbox->stats.queued++;
  outbox->n_bytes += g_bytes_get_size(bytes);
  if (g_bytes_get_size(bytes) > TDL_OUTBOX_MAX_BYTES) {
    retire(outbox, message, FALSE);
    return TRUE;
  }
  g_queue_push_tail(&outbox->waiting, message);
  eventfd_write(outbox->wake, 1);

  const gboolean was_overflowing = outbox->overflowing;
  while (outbox->waiting.length > outbox->max_queued ||
         (outbox->waiting.length > 0 && outbox->n_bytes > TDL_OUTBOX_MAX_BYTES)) {
    retire(outbox, g_queue_pop_head(&outbox->waiting), FALSE);
    outbox->overflowing = TRUE;
  }
  return outbox->overflowing && !was_overflowing;
}

gboolean tdl_outbox_drain(TdlOutbox *outbox, gint64 deadline) {
  TDL_LOCK_SCOPE(&outbox->lock);
  while (outbox->stats.queued > 0 && !outbox->interrupted)
    if (!g_cond_wait_until(&outbox->settled, &outbox->lock, deadline))
      drop_all(outbox);
  return outbox->stats.queued == 0;
}

void tdl_outbox_set_interrupted(TdlOutbox *outbox, gboolean interrupted) {
  TDL_LOCK_SCOPE(&outbox->lock);
  outbox->interrupted = interrupted;
  g_cond_broadcast(&outbox->settled);
}

void tdl_outbox_set_status(TdlOutbox *outbox, TdlCameraStatus status) {
  TDL_LOCK_SCOPE(&outbox->lock);
  outbox->status = status;
  eventfd_write(outbox->wake, 1);
}

TdlCameraStatus tdl_outbox_get_status(TdlOutbox *outbox) {
  TDL_LOCK_SCOPE(&outbox->lock);
  return outbox->status;
}

void tdl_outbox_close(TdlOutbox *outbox) {
  TDL_LOCK_SCOPE(&outbox->lock);
  drop_all(outbox);
  outbox->closed = TRUE;
  outbox->stats.connected = FALSE;
  eventfd_write(outbox->wake, 1);
}

int tdl_outbox_get_fd(const TdlOutbox *outbox) {
  return outbox->wake;
}

gboolean tdl_outbox_is_open(TdlOutbox *outbox) {
  TDL_LOCK_SCOPE(&outbox->lock);
  eventfd_t n_wakes;
  eventfd_read(outbox->wake, &n_wakes);
  return !outbox->closed;
}

GBytes *tdl_outbox_take(TdlOutbox *outbox, const char **subtopic) {
  TDL_LOCK_SCOPE(&outbox->lock);
  /* One that may be the cause of a hang-up goes alone, so that no other shares its fate. */
  const Message *last = g_queue_peek_tail(&outbox->taken);
  if (outbox->waiting.length == 0 || (last && last->attempts > 1))
    return NULL;
  Message *message = g_queue_pop_head(&outbox->waiting);
  message->attempts++;
  *subtopic = message->subtopic;
  g_queue_push_tail(&outbox->taken, message);
  return g_bytes_ref(message->bytes);
}

void tdl_outbox_settle(TdlOutbox *outbox, GBytes *bytes, gboolean delivered) {
  TDL_LOCK_SCOPE(&outbox->lock);
  for (GList *link = outbox->taken.head; link; link = link->next) {
    Message *message = link->data;
    if (message->bytes == bytes) {
      g_queue_delete_link(&outbox->taken, link);
      retire(outbox, message, delivered);
      return;
    }
  }
}

void tdl_outbox_connected(TdlOutbox *outbox) {
  TDL_LOCK_SCOPE(&outbox->lock);
  outbox->stats.connections++;
  g_hash_table_foreach(outbox->states, make_due, outbox);
  outbox->stats.connected = !outbox->closed;
}

void tdl_outbox_disconnected(TdlOutbox *outbox, gboolean send_again) {
  TDL_LOCK_SCOPE(&outbox->lock);
  outbox->stats.connected = FALSE;
  for (Message *message; (message = g_queue_pop_tail(&outbox->taken));)
    if (send_again && message->attempts < MAX_ATTEMPTS)
      g_queue_push_head(&outbox->waiting, message);
    else
      retire(outbox, message, FALSE);
}
