/* The inside of the scheduler, for scheduler.c and dispatch.c. The scheduler's lock guards it all.
 */
#pragma once

#include "pool/gain.h"
#include "pool/rate.h"
#include "pool/scheduler.h"

typedef enum {
  HELD,      /* In its queue's `held`. */
  WAITING,   /* In its queue's `waiting`. */
  BATCHED,   /* In the scheduler's batch. */
  ASSIGNED,  /* With an EOP, which is not using its inputs. */
  READING,   /* The EOP reads its inputs. */
  RELEASING, /* The EOP is dropping its inputs, which runs the caller's code. */
  DONE,
} State;

/* A request on its way. It belongs to its queue; once that is cancelled, to its slot. */
typedef struct {
  TdlRequest request;
  State state;
  TdlRequestQueue *queue; /* NULL once cancelled. */
  TdlWorkerSlot *slot;
  gint64 due; /* The monotonic time at which it goes even in a short batch. */
  TidlInferResult *result;
  GList in_queue, in_waiting;
} Entry;

struct _TdlRequestQueue {
  TdlScheduler *scheduler;
  gint references; /* The stream's, and one for each worker that has results for the callback. */
  TdlResultCallback callback;
  gboolean delivering; /* A worker is calling it. */
  GQueue entries;      /* All that were pushed and not popped. */
  GQueue waiting;
  /* Requests with recurrent state go one at a time: the one under way, and those behind it. */
  const Entry *with_state;
  GQueue held;
  GList in_round_robin; /* Linked while any entry waits. */
  GCond changed; /* The first entry is done; or the queue is cancelled, or a worker let go since. */
  gboolean cancelled;
  TdlRequestId next_id;
};

struct _TdlWorkerSlot {
  TdlScheduler *scheduler;
  guint instance, capacity;
  GCond woken; /* Each has its own, so work wakes just the thread that gets it. */
  Entry **entries;
  guint n_entries, n_wanted; /* It is idle while it has none, and is not away. */
  gboolean away;             /* It gave its requests back or runs callbacks, and has yet to wait. */
  gboolean stuck;            /* It is away, in a job that is overdue. */
  gboolean is_backup;
  gboolean declined; /* In the dispatch that is under way. */
  gint cancelled;
};

/* An instance that joined late. */
typedef struct {
  guint instance;
  gboolean is_optional;
  gboolean is_ready; /* As tdl_scheduler_enable() last said. */
  TdlGain gain;
} TdlLateInstance;

struct _TdlScheduler {
  guint batch_size;
  gint64 timeout;
  gint64 (*now)(void);
  gint n_queues;      /* Ever made. Atomic. */
  gint late_capacity; /* Atomic. */

  GMutex lock;
  GPtrArray *slots;
  GArray *rates, *stats;     /* A TdlRateEstimate and a TdlDeviceStats for each instance. */
  gboolean has_accelerators; /* That are enabled. Without them all slots are alike. */
  GQueue round_robin;        /* Queues, the next to be served first. */
  guint n_waiting;
  GQueue batch; /* What is left of the last batch, when EOPs take less than all of it. */
  TdlWorkerSlot *timer_slot; /* The one idle slot that wakes for tdl_next_dispatch(). */
  GArray *batch_sizes;
  GArray *late;       /* TdlLateInstance */
  TdlWorkMeter meter; /* It runs only once there is one of those. */
  gboolean stopped;
};

static inline TdlRateEstimate *rate_of(const TdlWorkerSlot *slot) {
  return &g_array_index(slot->scheduler->rates, TdlRateEstimate, slot->instance);
}

static inline TdlDeviceStats *stats_of(const TdlWorkerSlot *slot) {
  return &g_array_index(slot->scheduler->stats, TdlDeviceStats, slot->instance);
}

/* Brings the meter up to date. */
void tdl_note_work(TdlScheduler *self);
/* Decides which late instances get work. Call it when requests have finished, or the enabled
 * instances have changed. */
void tdl_review_instances(TdlScheduler *self);
/* Hands out what can go now. Call it whenever there may be new work or a newly idle slot. */
void tdl_dispatch(TdlScheduler *self);
/* When it should be called even if nothing has happened. */
gint64 tdl_next_dispatch(const TdlWorkerSlot *timer_slot);
