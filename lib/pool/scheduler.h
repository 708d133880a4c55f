/* Takes requests from the queues of streams, forms batches, hands them to idle EOPs, and gives each
 * queue its results in order. It starts no thread and runs nothing.
 *
 * One lock guards the scheduler, its queues, slots and stats. It is held only for bookkeeping,
 * and never while the caller's code, such as an image's release, runs. */
#pragma once

#include <tidlinfer/stream.h>

#include "device/instance.h"
#include "pool/request.h"

typedef struct _TdlScheduler TdlScheduler;
/* A stream's requests. */
typedef struct _TdlRequestQueue TdlRequestQueue;
/* A worker's place in the scheduler: where it waits, and the requests that it has been given. */
typedef struct _TdlWorkerSlot TdlWorkerSlot;

/* A `batch_size` of 0 gives an EOP whatever waits. `now` is the clock for rate estimates. */
TdlScheduler *tdl_scheduler_new(guint batch_size, guint timeout_ms, gint64 (*now)(void));
/* No queue is left, and no thread is using a slot. */
void tdl_scheduler_free(TdlScheduler *self);
/* Instances are numbered from 0. `seconds` is an estimate for one request. */
void tdl_scheduler_add_instance(TdlScheduler *self, double seconds, gboolean is_host);
/* Adds one to a pool that is at work. If it is `optional`, it gets work only while that is a gain.
 */
void tdl_scheduler_add_late_instance(TdlScheduler *self, gboolean optional);
/* How many requests the late instances that now get work take at once. It does not lock. */
guint tdl_scheduler_late_capacity(TdlScheduler *self);
/* Adds a slot for an EOP that takes `capacity` requests at once. */
TdlWorkerSlot *tdl_scheduler_add_slot(TdlScheduler *self, guint instance, guint capacity);
/* The same for one that gets work only while all the instance's other slots are stuck. */
TdlWorkerSlot *tdl_scheduler_add_backup(TdlScheduler *self, guint instance, guint capacity);
/* Says for each instance whether it gets work. At first none does. */
void tdl_scheduler_enable(TdlScheduler *self, const gboolean *enabled);
/* Makes tdl_slot_wait() return 0. No queue is left. */
void tdl_scheduler_stop(TdlScheduler *self);

TdlDeviceStats tdl_scheduler_stats(TdlScheduler *self, guint index);
/* An `at` of how many batches had 1, 2 and more requests. */
GVariant *tdl_scheduler_batch_sizes(TdlScheduler *self);

typedef struct {
  TidlInferResultFunc function; /* NULL if results are popped. */
  gpointer user_data;
  GDestroyNotify destroy;
} TdlResultCallback;

/* These do what the functions of TidlInferStream promise. */
TdlRequestQueue *tdl_request_queue_new(TdlScheduler *scheduler, TdlResultCallback callback);
void tdl_request_queue_free(TdlRequestQueue *queue);
/* Takes what the request holds, even if it returns FALSE because the queue is cancelled. */
gboolean tdl_request_queue_push(TdlRequestQueue *queue, TdlRequest *request);
void tdl_request_queue_drain(TdlRequestQueue *queue);
TidlInferResult *tdl_request_queue_pop(TdlRequestQueue *queue);
void tdl_request_queue_cancel(TdlRequestQueue *queue);

/* A thread's round: wait for requests; read each; run them; drop their inputs; answer each
 * that was read; finish. */
guint tdl_slot_wait(TdlWorkerSlot *slot);
/* How many requests it has now. */
guint tdl_slot_count(TdlWorkerSlot *slot);
/* Returns NULL if the request is cancelled. Otherwise its inputs may be read until
 * either of the next two is called, and the rest of it until tdl_slot_finish(). */
const TdlRequest *tdl_slot_begin_reading(TdlWorkerSlot *slot, guint index);
void tdl_slot_end_reading(TdlWorkerSlot *slot, guint index);
void tdl_slot_drop_inputs(TdlWorkerSlot *slot, guint index);
/* An atomic flag, which is set once nobody wants any of the slot's requests. */
const gint *tdl_slot_cancelled(TdlWorkerSlot *slot);
/* Takes a result for each request; that of a cancelled one may be NULL. It runs the queues'
 * callbacks. */
void tdl_slot_finish(TdlWorkerSlot *slot, TidlInferResult *const *results);
/* In place of finishing, puts the requests back to be run elsewhere; their inputs must not have
 * been dropped. Another thread may call it for one that is `stuck` in a job, and a second call does
 * nothing. The slot gets no more until its thread waits again. */
void tdl_slot_give_back(TdlWorkerSlot *slot, gboolean stuck);
