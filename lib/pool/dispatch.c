/* Forms batches and chooses their slots. */
#include "pool/dispatch.h"

/* A slot that has left work to faster ones looks again no sooner, in case they have stalled. */
#define LEAST_SECOND_LOOK (5 * G_TIME_SPAN_MILLISECOND)

static gint64 earliest_due(const TdlScheduler *self) {
  gint64 due = G_MAXINT64;
  for (const GList *link = self->round_robin.head; link != NULL; link = link->next) {
    const Entry *first = ((TdlRequestQueue *)link->data)->waiting.head->data;
    due = MIN(due, first->due);
  }
  return due;
}

static gboolean has_work(const TdlScheduler *self) {
  return self->batch.length > 0 ||
         (self->n_waiting > 0 &&
          (self->n_waiting >= self->batch_size || earliest_due(self) <= g_get_monotonic_time()));
}

gint64 tdl_next_dispatch(const TdlWorkerSlot *timer_slot) {
  const TdlScheduler *self = timer_slot->scheduler;
  if (!has_work(self))
    return earliest_due(self);
  if (!timer_slot->declined)
    return 0;
  return g_get_monotonic_time() +
         (gint64)CLAMP(rate_of(timer_slot)->interval, LEAST_SECOND_LOOK, G_MAXINT);
}

/* A batch is formed only when an EOP is free, so a stream with a long queue cannot get ahead. */
static void form_batch(TdlScheduler *self, guint size, gboolean from_end) {
  for (guint i = 0; i < size; i++) {
    TdlRequestQueue *queue = g_queue_pop_head_link(&self->round_robin)->data;
    Entry *entry =
        (from_end ? g_queue_pop_tail_link : g_queue_pop_head_link)(&queue->waiting)->data;
    if (queue->waiting.length > 0)
      g_queue_push_tail_link(&self->round_robin, &queue->in_round_robin);
    entry->state = BATCHED;
    g_queue_push_tail_link(&self->batch, &entry->in_waiting);
  }
  self->n_waiting -= size;
  g_array_set_size(self->batch_sizes, MAX(self->batch_sizes->len, size));
  g_array_index(self->batch_sizes, guint64, size - 1)++;
}

static gboolean all_others_are_stuck(const TdlWorkerSlot *slot) {
  const GPtrArray *slots = slot->scheduler->slots;
  for (guint i = 0; i < slots->len; i++) {
    const TdlWorkerSlot *other = slots->pdata[i];
    if (other != slot && other->instance == slot->instance && !other->stuck)
      return FALSE;
  }
  return TRUE;
}

static gboolean is_idle(const TdlWorkerSlot *slot) {
  return slot->n_entries == 0 && !slot->away && rate_of(slot)->enabled &&
         (!slot->is_backup || all_others_are_stuck(slot));
}

/* The idle slot that should finish first. */
static TdlWorkerSlot *best_slot(const TdlScheduler *self, gboolean even_if_declined) {
  TdlWorkerSlot *best = NULL;
  double best_latency = 0;
  for (guint i = 0; i < self->slots->len; i++) {
    TdlWorkerSlot *slot = self->slots->pdata[i];
    if (!is_idle(slot) || (slot->declined && !even_if_declined))
      continue;
    /* Of equals the first, whose buffers are likeliest to be in a cache. */
    const double latency = self->has_accelerators ? tdl_rate_latency(rate_of(slot), 1) : 0;
    if (best == NULL || latency < best_latency) {
      best = slot;
      best_latency = latency;
    }
  }
  return best;
}

static void fill_slot(TdlScheduler *self, TdlWorkerSlot *slot, TdlWorkShare share) {
  if (self->batch.length == 0) {
    const guint size = MIN(self->n_waiting, self->batch_size ? self->batch_size : share.requests);
    form_batch(self, size, share.from_end && size == share.requests);
  }
  while (slot->n_entries < share.requests && self->batch.length > 0) {
    Entry *entry =
        (share.from_end ? g_queue_pop_tail_link : g_queue_pop_head_link)(&self->batch)->data;
    entry->state = ASSIGNED;
    entry->slot = slot;
    slot->entries[slot->n_entries++] = entry;
  }
  slot->n_wanted = slot->n_entries;
  g_atomic_int_set(&slot->cancelled, FALSE);
  tdl_rate_start(rate_of(slot), slot->n_entries, self->now());
  tdl_device_stats_begin(stats_of(slot), g_get_monotonic_time());
  if (self->timer_slot == slot)
    self->timer_slot = NULL;
  g_cond_signal(&slot->woken);
}

void tdl_note_work(TdlScheduler *self) {
  if (self->late->len == 0)
    return;
  guint unfinished = self->n_waiting + self->batch.length;
  for (guint i = 0; i < self->rates->len; i++)
    unfinished += g_array_index(self->rates, TdlRateEstimate, i).in_flight;
  tdl_work_meter_note(&self->meter, unfinished, self->now());
}

static gboolean one_is_on_trial(const TdlScheduler *self) {
  for (guint i = 0; i < self->late->len; i++)
    if (tdl_gain_is_on_trial(&g_array_index(self->late, TdlLateInstance, i).gain))
      return TRUE;
  return FALSE;
}

static void review(TdlScheduler *self, TdlLateInstance *late) {
  TdlRateEstimate *rate = &g_array_index(self->rates, TdlRateEstimate, late->instance);
  if (!late->is_ready)
    late->gain = (TdlGain){0};
  else if (late->is_optional)
    tdl_gain_update(&late->gain, &self->meter.work, rate->in_flight > 0, !one_is_on_trial(self));
  const gboolean enabled =
      late->is_ready && (!late->is_optional || tdl_gain_takes_work(&late->gain));
  if (enabled == rate->enabled)
    return;
  rate->enabled = enabled;
  self->timer_slot = NULL;
  /* It is taken for the fastest until it has had a request, or a light load would give it none. */
  if (enabled && late->gain.rounds == 0) {
    rate->measured = FALSE;
    rate->interval = 0;
    rate->probes = 0;
  }
}

void tdl_review_instances(TdlScheduler *self) {
  tdl_note_work(self);
  for (guint i = 0; i < self->late->len; i++)
    review(self, &g_array_index(self->late, TdlLateInstance, i));
  guint late_capacity = 0;
  self->has_accelerators = FALSE;
  for (guint i = 0; i < self->slots->len; i++) {
    const TdlWorkerSlot *slot = self->slots->pdata[i];
    const TdlRateEstimate *rate = rate_of(slot);
    self->has_accelerators |= rate->enabled && !rate->is_host;
    late_capacity += rate->enabled && rate->is_late ? slot->capacity : 0;
  }
  g_atomic_int_set(&self->late_capacity, (gint)late_capacity);
}

void tdl_dispatch(TdlScheduler *self) {
  tdl_note_work(self);
  for (guint i = 0; self->has_accelerators && i < self->slots->len; i++)
    ((TdlWorkerSlot *)self->slots->pdata[i])->declined = FALSE;
  for (TdlWorkerSlot *slot;
       has_work(self) && (slot = best_slot(self, !self->has_accelerators)) != NULL;) {
    TdlWorkShare share = {slot->capacity};
    if (self->has_accelerators)
      share = tdl_rate_share(rate_of(slot), self->rates, self->n_waiting + self->batch.length,
                             slot->capacity, self->now());
    slot->declined = share.requests == 0;
    if (!slot->declined)
      fill_slot(self, slot, share);
  }
  if (self->n_waiting + self->batch.length > 0 && self->timer_slot == NULL &&
      (self->timer_slot = best_slot(self, TRUE)) != NULL)
    g_cond_signal(&self->timer_slot->woken);
}
