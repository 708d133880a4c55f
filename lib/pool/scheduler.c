#include "pool/scheduler.h"

#include "base/lock.h"
#include "pool/dispatch.h"

/* Whether this thread is an EOP's and inside the caller's code. */
static _Thread_local gboolean in_callback;

static void free_entry(Entry *entry) {
  tdl_request_clear(&entry->request);
  g_clear_pointer(&entry->result, tidlinfer_result_unref);
  g_free(entry);
}

static void free_slot(gpointer data) {
  TdlWorkerSlot *slot = data;
  g_cond_clear(&slot->woken);
  g_free(slot->entries);
  g_free(slot);
}

TdlScheduler *tdl_scheduler_new(guint batch_size, guint timeout_ms, gint64 (*now)(void)) {
  TdlScheduler *self = g_new0(TdlScheduler, 1);
  self->now = now;
  self->batch_size = batch_size;
  self->timeout = timeout_ms * G_TIME_SPAN_MILLISECOND;
  g_mutex_init(&self->lock);
  self->slots = g_ptr_array_new_with_free_func(free_slot);
  self->stats = g_array_new(FALSE, TRUE, sizeof(TdlDeviceStats));
  self->rates = g_array_new(FALSE, TRUE, sizeof(TdlRateEstimate));
  self->batch_sizes = g_array_new(FALSE, TRUE, sizeof(guint64));
  self->late = g_array_new(FALSE, FALSE, sizeof(TdlLateInstance));
  return self;
}

void tdl_scheduler_free(TdlScheduler *self) {
  g_ptr_array_unref(self->slots);
  g_array_unref(self->stats);
  g_array_unref(self->rates);
  g_array_unref(self->batch_sizes);
  g_array_unref(self->late);
  g_mutex_clear(&self->lock);
  g_free(self);
}

void tdl_scheduler_add_instance(TdlScheduler *self, double seconds, gboolean is_host) {
  TDL_LOCK_SCOPE(&self->lock);
  const TdlRateEstimate rate = {.interval = seconds * G_TIME_SPAN_SECOND, .is_host = is_host};
  g_array_append_val(self->rates, rate);
  g_array_set_size(self->stats, self->rates->len);
}

void tdl_scheduler_add_late_instance(TdlScheduler *self, gboolean optional) {
  TDL_LOCK_SCOPE(&self->lock);
  const TdlLateInstance late = {self->rates->len, optional};
  const TdlRateEstimate rate = {.is_late = TRUE};
  g_array_append_val(self->late, late);
  g_array_append_val(self->rates, rate);
  g_array_set_size(self->stats, self->rates->len);
}

guint tdl_scheduler_late_capacity(TdlScheduler *self) {
  return (guint)g_atomic_int_get(&self->late_capacity);
}

TdlWorkerSlot *tdl_scheduler_add_slot(TdlScheduler *self, guint instance, guint capacity) {
  TDL_LOCK_SCOPE(&self->lock);
  TdlWorkerSlot *slot = g_new(TdlWorkerSlot, 1);
  *slot = (TdlWorkerSlot){self, instance, capacity, .entries = g_new(Entry *, capacity)};
  g_cond_init(&slot->woken);
  g_ptr_array_add(self->slots, slot);
  return slot;
}

TdlWorkerSlot *tdl_scheduler_add_backup(TdlScheduler *self, guint instance, guint capacity) {
  TdlWorkerSlot *slot = tdl_scheduler_add_slot(self, instance, capacity);
  TDL_LOCK_SCOPE(&self->lock);
  slot->is_backup = TRUE;
  return slot;
}

void tdl_scheduler_enable(TdlScheduler *self, const gboolean *enabled) {
  TDL_LOCK_SCOPE(&self->lock);
  for (guint i = 0, late = 0; i < self->rates->len; i++) {
    TdlRateEstimate *rate = &g_array_index(self->rates, TdlRateEstimate, i);
    if (rate->is_late)
      g_array_index(self->late, TdlLateInstance, late++).is_ready = enabled[i];
    else
      rate->enabled = enabled[i];
  }
  tdl_review_instances(self);
  self->timer_slot = NULL;
  tdl_dispatch(self);
}

void tdl_scheduler_stop(TdlScheduler *self) {
  TDL_LOCK_SCOPE(&self->lock);
  self->stopped = TRUE;
  for (guint i = 0; i < self->slots->len; i++)
    g_cond_signal(&((TdlWorkerSlot *)self->slots->pdata[i])->woken);
}

TdlDeviceStats tdl_scheduler_stats(TdlScheduler *self, guint index) {
  TDL_LOCK_SCOPE(&self->lock);
  return g_array_index(self->stats, TdlDeviceStats, index);
}

GVariant *tdl_scheduler_batch_sizes(TdlScheduler *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, self->batch_sizes->data,
                                   self->batch_sizes->len, sizeof(guint64));
}

/* The side of the streams. */

TdlRequestQueue *tdl_request_queue_new(TdlScheduler *scheduler, TdlResultCallback callback) {
  TdlRequestQueue *queue = g_new(TdlRequestQueue, 1);
  *queue = (TdlRequestQueue){scheduler, 1, callback, .in_round_robin.data = queue};
  g_cond_init(&queue->changed);
  queue->next_id.stream = (guint)g_atomic_int_add(&scheduler->n_queues, 1);
  return queue;
}

static void unref_queue(TdlRequestQueue *queue) {
  if (!g_atomic_int_dec_and_test(&queue->references))
    return;
  if (queue->callback.destroy != NULL)
    queue->callback.destroy(queue->callback.user_data);
  g_cond_clear(&queue->changed);
  g_free(queue);
}

void tdl_request_queue_free(TdlRequestQueue *queue) {
  tdl_request_queue_cancel(queue);
  unref_queue(queue);
}

/* The lock is held. */
static void enqueue(TdlRequestQueue *queue, Entry *entry) {
  TdlScheduler *self = queue->scheduler;
  entry->state = WAITING;
  if (entry->request.state != NULL)
    queue->with_state = entry;
  if (queue->waiting.length == 0)
    g_queue_push_tail_link(&self->round_robin, &queue->in_round_robin);
  g_queue_push_tail_link(&queue->waiting, &entry->in_waiting);
  self->n_waiting++;
}

/* What waits now will go in a short batch. The lock is held. */
static void make_due(TdlRequestQueue *queue) {
  for (GList *link = queue->waiting.tail; link && ((Entry *)link->data)->due > 0; link = link->prev)
    ((Entry *)link->data)->due = 0;
}

gboolean tdl_request_queue_push(TdlRequestQueue *queue, TdlRequest *request) {
  TdlScheduler *self = queue->scheduler;
  Entry *entry = g_new(Entry, 1);
  *entry = (Entry){*request, HELD, queue, .in_queue.data = entry, .in_waiting.data = entry};

  g_mutex_lock(&self->lock);
  const gboolean accepted = !queue->cancelled;
  if (accepted) {
    entry->request.id = queue->next_id;
    queue->next_id.number++;
    entry->due = g_get_monotonic_time() + self->timeout;
    g_queue_push_tail_link(&queue->entries, &entry->in_queue);
    if (entry->request.state != NULL && queue->with_state != NULL) {
      g_queue_push_tail_link(&queue->held, &entry->in_waiting);
      make_due(queue); /* It cannot fill the batch that the one before it waits for. */
    } else {
      enqueue(queue, entry);
    }
    tdl_dispatch(self);
  }
  g_mutex_unlock(&self->lock);
  if (!accepted)
    free_entry(entry);
  return accepted;
}

void tdl_request_queue_drain(TdlRequestQueue *queue) {
  TDL_LOCK_SCOPE(&queue->scheduler->lock);
  make_due(queue);
  tdl_dispatch(queue->scheduler);
}

TidlInferResult *tdl_request_queue_pop(TdlRequestQueue *queue) {
  g_return_val_if_fail(queue->callback.function == NULL, NULL);
  GMutex *lock = &queue->scheduler->lock;
  g_mutex_lock(lock);
  Entry *entry;
  while ((entry = queue->cancelled ? NULL : g_queue_peek_head(&queue->entries)) != NULL &&
         entry->state != DONE)
    g_cond_wait(&queue->changed, lock);
  if (entry != NULL)
    g_queue_unlink(&queue->entries, &entry->in_queue);
  g_mutex_unlock(lock);

  if (entry == NULL)
    return NULL;
  TidlInferResult *result = g_steal_pointer(&entry->result);
  free_entry(entry);
  return result;
}

/* A callback that cancels does not wait for callbacks: it is one, and two could wait for each
 * other. */
static gboolean is_in_use(const TdlRequestQueue *queue) {
  if (queue->delivering && !in_callback)
    return TRUE;
  for (const GList *link = queue->entries.head; link != NULL; link = link->next) {
    const State state = ((Entry *)link->data)->state;
    if (state == READING || (state == RELEASING && !in_callback))
      return TRUE;
  }
  return FALSE;
}

/* Returns what the caller must free once it has unlocked. */
static Entry *withdraw(TdlScheduler *self, Entry *entry) {
  if (entry->state == BATCHED)
    g_queue_unlink(&self->batch, &entry->in_waiting);
  if (entry->state != ASSIGNED && entry->state != RELEASING)
    return entry;

  entry->queue = NULL;
  if (--entry->slot->n_wanted == 0)
    g_atomic_int_set(&entry->slot->cancelled, TRUE);
  Entry *inputs = g_new0(Entry, 1);
  inputs->request.image = g_steal_pointer(&entry->request.image);
  inputs->request.tensors = g_steal_pointer(&entry->request.tensors);
  return inputs;
}

void tdl_request_queue_cancel(TdlRequestQueue *queue) {
  TdlScheduler *self = queue->scheduler;
  g_mutex_lock(&self->lock);
  queue->cancelled = TRUE;
  g_cond_broadcast(&queue->changed);
  if (queue->waiting.length > 0)
    g_queue_unlink(&self->round_robin, &queue->in_round_robin);
  self->n_waiting -= queue->waiting.length;
  g_queue_init(&queue->waiting);
  g_queue_init(&queue->held);
  queue->with_state = NULL;
  while (is_in_use(queue))
    g_cond_wait(&queue->changed, &self->lock);

  g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func((GDestroyNotify)free_entry);
  while (queue->entries.length > 0)
    g_ptr_array_add(dropped, withdraw(self, g_queue_pop_head_link(&queue->entries)->data));
  g_cond_broadcast(&queue->changed);
  tdl_note_work(self);
  /* Freeing `dropped` comes last, since a release callback may free the queue and the scheduler. */
  g_mutex_unlock(&self->lock);
}

/* The side of the EOPs. */

guint tdl_slot_wait(TdlWorkerSlot *slot) {
  TdlScheduler *self = slot->scheduler;
  TDL_LOCK_SCOPE(&self->lock);
  if (slot->away) {
    slot->away = slot->stuck = FALSE;
    self->timer_slot = NULL; /* It may be a backup, which now gets nothing. */
    tdl_dispatch(self);
  }
  while (slot->n_entries == 0 && !self->stopped) {
    if (self->timer_slot == slot && self->n_waiting == 0 && self->batch.length == 0)
      self->timer_slot = NULL;
    if (self->timer_slot != slot)
      g_cond_wait(&slot->woken, &self->lock);
    else if (!g_cond_wait_until(&slot->woken, &self->lock, tdl_next_dispatch(slot)))
      tdl_dispatch(self);
  }
  return slot->n_entries;
}

guint tdl_slot_count(TdlWorkerSlot *slot) {
  TDL_LOCK_SCOPE(&slot->scheduler->lock);
  return slot->n_entries;
}

static gboolean is_wanted(const Entry *entry) {
  return entry->queue != NULL && !entry->queue->cancelled;
}

const TdlRequest *tdl_slot_begin_reading(TdlWorkerSlot *slot, guint index) {
  TDL_LOCK_SCOPE(&slot->scheduler->lock);
  Entry *entry = slot->entries[index];
  if (!is_wanted(entry))
    return NULL;
  entry->state = READING;
  return &entry->request;
}

/* The lock is held. */
static void move_on(Entry *entry, State state) {
  entry->state = state;
  if (entry->queue != NULL && entry->queue->cancelled)
    g_cond_broadcast(&entry->queue->changed);
}

void tdl_slot_end_reading(TdlWorkerSlot *slot, guint index) {
  TDL_LOCK_SCOPE(&slot->scheduler->lock);
  move_on(slot->entries[index], ASSIGNED);
}

void tdl_slot_drop_inputs(TdlWorkerSlot *slot, guint index) {
  GMutex *lock = &slot->scheduler->lock;
  g_mutex_lock(lock);
  Entry *entry = slot->entries[index];
  TdlRequest inputs = {.image = g_steal_pointer(&entry->request.image),
                       .tensors = g_steal_pointer(&entry->request.tensors)};
  move_on(entry, RELEASING);
  g_mutex_unlock(lock);

  in_callback = TRUE;
  tdl_request_drop_inputs(&inputs);
  in_callback = FALSE;

  g_mutex_lock(lock);
  move_on(entry, ASSIGNED);
  g_mutex_unlock(lock);
}

const gint *tdl_slot_cancelled(TdlWorkerSlot *slot) {
  return &slot->cancelled;
}

/* The lock is held. */
static void release_slot(TdlWorkerSlot *slot, gboolean measure) {
  tdl_rate_finish(rate_of(slot), slot->n_entries, measure, slot->scheduler->now());
  tdl_device_stats_end(stats_of(slot), g_get_monotonic_time());
  if (measure && slot->scheduler->late->len > 0) {
    slot->scheduler->meter.work.finished += slot->n_entries;
    tdl_review_instances(slot->scheduler);
  }
  slot->n_entries = 0;
  tdl_dispatch(slot->scheduler);
}

static gboolean has_result(const TdlRequestQueue *queue) {
  return !queue->cancelled && queue->entries.head != NULL &&
         ((Entry *)queue->entries.head->data)->state == DONE;
}

/* Gives the callback all that is ready, unless another worker is doing so. Drops a reference. */
static void deliver(gpointer data) {
  TdlRequestQueue *queue = data;
  GMutex *lock = &queue->scheduler->lock;
  in_callback = TRUE;
  g_mutex_lock(lock);
  while (!queue->delivering && has_result(queue)) {
    Entry *entry = g_queue_pop_head_link(&queue->entries)->data;
    queue->delivering = TRUE;
    g_mutex_unlock(lock);
    queue->callback.function(entry->result, queue->callback.user_data);
    free_entry(entry);
    g_mutex_lock(lock);
    queue->delivering = FALSE;
    if (queue->cancelled)
      g_cond_broadcast(&queue->changed);
  }
  g_mutex_unlock(lock);
  unref_queue(queue);
  in_callback = FALSE;
}

/* The state is ready for the next request. The lock is held. */
static void pass_state_on(TdlRequestQueue *queue) {
  queue->with_state = NULL;
  if (queue->held.length == 0)
    return;
  enqueue(queue, g_queue_pop_head_link(&queue->held)->data);
  make_due(queue);
}

void tdl_slot_finish(TdlWorkerSlot *slot, TidlInferResult *const *results) {
  GSList *unwanted = NULL, *to_deliver = NULL;
  g_mutex_lock(&slot->scheduler->lock);
  TdlDeviceStats *stats = stats_of(slot);
  for (guint i = 0; i < slot->n_entries; i++) {
    Entry *entry = slot->entries[i];
    TdlRequestQueue *queue = entry->queue;
    entry->result = results[i];
    entry->state = DONE;
    stats->requests += results[i] != NULL;
    stats->failures += results[i] != NULL && tidlinfer_result_get_error(results[i]) != NULL;
    if (queue != NULL && queue->with_state == entry)
      pass_state_on(queue);
    if (queue == NULL) {
      unwanted = g_slist_prepend(unwanted, entry);
    } else if (queue->entries.head == &entry->in_queue && queue->callback.function == NULL) {
      g_cond_broadcast(&queue->changed);
    } else if (queue->entries.head == &entry->in_queue) {
      g_atomic_int_inc(&queue->references);
      to_deliver = g_slist_prepend(to_deliver, queue);
    }
  }
  /* A request given to this worker now would wait for the callbacks. */
  slot->away = to_deliver != NULL;
  release_slot(slot, unwanted == NULL);
  g_mutex_unlock(&slot->scheduler->lock);
  g_slist_free_full(unwanted, (GDestroyNotify)free_entry);
  g_slist_free_full(to_deliver, deliver);
}

/* It goes first, and does not wait for a batch to fill. The lock is held. */
static void requeue(TdlScheduler *self, Entry *entry) {
  TdlRequestQueue *queue = entry->queue;
  entry->state = WAITING;
  entry->due = 0;
  if (queue->cancelled)
    return;
  if (queue->waiting.length == 0)
    g_queue_push_head_link(&self->round_robin, &queue->in_round_robin);
  g_queue_push_head_link(&queue->waiting, &entry->in_waiting);
  self->n_waiting++;
}

void tdl_slot_give_back(TdlWorkerSlot *slot, gboolean stuck) {
  TDL_LOCK_SCOPE(&slot->scheduler->lock);
  if (slot->n_entries == 0)
    return;
  stats_of(slot)->failures += slot->n_entries;
  for (guint i = slot->n_entries; i-- > 0;) {
    /* A cancelled one has no inputs, so this runs none of the caller's code. */
    if (slot->entries[i]->queue == NULL)
      free_entry(slot->entries[i]);
    else
      requeue(slot->scheduler, slot->entries[i]);
  }
  g_atomic_int_set(&slot->cancelled, TRUE);
  slot->away = TRUE;
  slot->stuck = stuck;
  release_slot(slot, FALSE);
}
