/* The ordered queue, and the two threads that empty it. */
#include "element.h"

/* Bounds the queue when events come without frames, as in a run of gaps. */
#define MAX_EVENTS 64
/* How often a wait for a frame's deadline looks at the clock, which may pause or drift. */
#define CLOCK_PERIOD (20 * GST_MSECOND)

typedef struct {
  TdlFrame *frame;
  GstEvent *event;
  GstMessage *message; /* To post before the frame goes. */
  gboolean unwanted;   /* Downstream has refused frames. */
} Item;

static void item_free(Item *item) {
  g_clear_pointer(&item->frame, tdl_frame_free);
  gst_clear_event(&item->event);
  gst_clear_message(&item->message);
  g_free(item);
}

static Item *append(TdlInfer *self, TdlFrame *frame, GstEvent *event) {
  Item *item = g_new(Item, 1);
  *item = (Item){frame, event};
  g_queue_push_tail(&self->items, item);
  g_cond_broadcast(&self->cond);
  return item;
}

/* An unlinked pad may be linked at any moment. */
static gboolean is_worth_pushing(GstFlowReturn flow) {
  return flow == GST_FLOW_OK || flow == GST_FLOW_NOT_LINKED;
}

/* With `lock` held. */
static void close_batch(TdlInfer *self) {
  if (self->stream && self->unanswered_requests > 0)
    tidlinfer_stream_drain(self->stream);
}

/* With `lock` held. */
static gboolean head_is_unanswered(TdlInfer *self) {
  const Item *head = g_queue_peek_head(&self->items);
  return head && head->frame && !head->frame->answered;
}

/* With `lock` held. */
static GstFlowReturn tell_flow(TdlInfer *self) {
  if (self->flushing)
    return GST_FLOW_FLUSHING;
  if (self->eos)
    return GST_FLOW_EOS;
  self->flow_told = self->flow != GST_FLOW_OK;
  return self->flow;
}

GstFlowReturn tdl_queue_wait_for_room(TdlInfer *self) {
  GstFlowReturn flow;
  g_mutex_lock(&self->lock);
  while ((flow = tell_flow(self)) == GST_FLOW_OK &&
         self->frames_held >= tdl_timing_depth(&self->timing, self->setup)) {
    /* Skipped frames take room too, and then nothing can come to fill the batch. */
    if (self->unanswered_requests < self->setup->engine->batch_size && head_is_unanswered(self))
      close_batch(self);
    g_cond_wait(&self->cond, &self->lock);
  }
  g_mutex_unlock(&self->lock);
  return flow;
}

GstFlowReturn tdl_queue_add_frame(TdlInfer *self, TdlFrame *frame) {
  /* Even during a flush, which then frees it: results must be popped in their order. */
  g_mutex_lock(&self->lock);
  frame->answered = frame->requests->len == 0;
  if (!frame->answered) {
    g_queue_push_tail(&self->unanswered, frame);
    self->unanswered_requests += frame->requests->len;
  }
  self->frames_held++;
  const GstFlowReturn flow = tell_flow(self);
  append(self, frame, NULL)->unwanted = !is_worth_pushing(flow);
  g_mutex_unlock(&self->lock);
  return flow;
}

static gboolean starts_anew(GstEvent *event) {
  return GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START ||
         GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT;
}

/* No frame may follow these for a while. */
static gboolean closes_batch(GstEvent *event) {
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_EOS:
  case GST_EVENT_GAP:
  case GST_EVENT_CAPS:
  case GST_EVENT_SEGMENT_DONE:
  case GST_EVENT_STREAM_GROUP_DONE:
    return TRUE;
  default:
    return starts_anew(event);
  }
}

gboolean tdl_queue_add_event(TdlInfer *self, GstEvent *event) {
  g_mutex_lock(&self->lock);
  while (!self->flushing && self->items.length >= self->frames_held + MAX_EVENTS) {
    close_batch(self);
    g_cond_wait(&self->cond, &self->lock);
  }
  if (starts_anew(event)) {
    self->eos = FALSE;
    if (self->flow == GST_FLOW_EOS)
      self->flow = GST_FLOW_OK;
  }
  /* Also during a flush, which keeps those that it must. */
  const gboolean accepted = !self->eos;
  if (accepted) {
    self->eos = GST_EVENT_TYPE(event) == GST_EVENT_EOS;
    if (closes_batch(event))
      close_batch(self);
    append(self, NULL, g_steal_pointer(&event));
  }
  g_mutex_unlock(&self->lock);
  gst_clear_event(&event);
  return accepted;
}

gboolean tdl_queue_wait_until_empty(TdlInfer *self) {
  g_mutex_lock(&self->lock);
  close_batch(self);
  while (!self->flushing && (self->items.length > 0 || self->pushing))
    g_cond_wait(&self->cond, &self->lock);
  const gboolean empty = !self->flushing;
  g_mutex_unlock(&self->lock);
  return empty;
}

static gpointer collect(gpointer data) {
  TdlInfer *self = data;
  g_mutex_lock(&self->lock);
  while (!self->stopping) {
    TdlFrame *frame = self->flushing ? NULL : g_queue_peek_head(&self->unanswered);
    if (!frame) {
      g_cond_wait(&self->cond, &self->lock);
      continue;
    }
    self->collecting = TRUE;
    g_mutex_unlock(&self->lock);
    const guint requests = frame->requests->len;
    const GstClockTime run_time = tdl_frame_collect(frame);
    const GstClockTime service = gst_util_get_timestamp() - frame->submitted;
    g_mutex_lock(&self->lock);
    self->collecting = FALSE;
    const gboolean is_ours = frame->abandoned && !self->flushing;
    if (!self->flushing) {
      g_queue_pop_head(&self->unanswered);
      self->unanswered_requests -= requests;
      frame->answered = TRUE;
      tdl_timing_measure(&self->timing, frame->setup, requests, service, run_time);
      tdl_stats_add_latency(&self->stats, service);
    }
    g_cond_broadcast(&self->cond);
    if (is_ours) {
      g_mutex_unlock(&self->lock);
      tdl_frame_free(frame);
      g_mutex_lock(&self->lock);
    }
  }
  g_mutex_unlock(&self->lock);
  return NULL;
}

/* With `lock` held. */
static void note_flow(TdlInfer *self, GstFlowReturn flow) {
  if (!is_worth_pushing(flow)) {
    for (GList *link = self->items.head; link; link = link->next) {
      Item *item = link->data;
      if (flow == GST_FLOW_EOS && item->event && starts_anew(item->event))
        return;
      item->unwanted = TRUE;
    }
  }
  if (flow != self->flow)
    self->flow_told = FALSE;
  self->flow = flow;
}

/* Upstream reports a failed push, unless it had finished before it could hear of it. */
static void report_untold_failure(TdlInfer *self) {
  g_mutex_lock(&self->lock);
  const GstFlowReturn flow = self->flow_told ? GST_FLOW_OK : self->flow;
  self->flow_told = TRUE;
  g_mutex_unlock(&self->lock);
  if (flow == GST_FLOW_NOT_LINKED || flow < GST_FLOW_EOS)
    GST_ELEMENT_FLOW_ERROR(self, flow);
}

/* With `lock` held. A file's first frame starts the clock, but a sink sends no QoS event before it
 * has had two. So the first waits for the second, unless that could mean waiting for a batch. */
static gboolean head_waits_for_second(TdlInfer *self) {
  const Item *head = g_queue_peek_head(&self->items), *second = g_queue_peek_nth(&self->items, 1);
  if (self->timing.live || GST_CLOCK_TIME_IS_VALID(self->timing.last_result) || !head->frame ||
      !GST_CLOCK_TIME_IS_VALID(head->frame->timestamp) || !second || !second->frame)
    return FALSE;
  const TdlSetup *setup = second->frame->setup;
  return !second->frame->answered && setup->qos && setup->engine->batch_size <= 1;
}

/* With `lock` held. A flush ends the wait too. */
static gboolean head_can_go(TdlInfer *self) {
  return self->flushing ||
         (self->items.length > 0 && !head_is_unanswered(self) && !head_waits_for_second(self));
}

/* With `lock` held. Returns the time to wait for the head's results, or none for no limit. */
static GstClockTime patience_with_head(TdlInfer *self, GstClockTime now) {
  if (!head_is_unanswered(self))
    return GST_CLOCK_TIME_NONE;
  const TdlFrame *frame = ((Item *)g_queue_peek_head(&self->items))->frame;
  const GstClockTime deadline =
      tdl_timing_deadline(&self->timing, frame->setup, frame->timestamp, frame->entered);
  if (!GST_CLOCK_TIME_IS_VALID(deadline))
    return GST_CLOCK_TIME_NONE;
  if (!GST_CLOCK_TIME_IS_VALID(now))
    return CLOCK_PERIOD;
  return MIN(deadline - MIN(now, deadline), CLOCK_PERIOD);
}

/* With `lock` held, which it drops. It may return early. */
static void wait_for_head(TdlInfer *self) {
  g_mutex_unlock(&self->lock);
  const GstClockTime now = tdl_running_time_now(self);
  g_mutex_lock(&self->lock);
  if (head_can_go(self))
    return;
  const GstClockTime patience = patience_with_head(self, now);
  if (!GST_CLOCK_TIME_IS_VALID(patience)) {
    g_cond_wait(&self->cond, &self->lock);
  } else if (patience > 0) {
    g_cond_wait_until(&self->cond, &self->lock,
                      g_get_monotonic_time() + (gint64)GST_TIME_AS_USECONDS(patience) + 1);
  } else {
    Item *head = g_queue_peek_head(&self->items);
    head->frame = tdl_frame_abandon(head->frame);
    head->message = tdl_count_late_frame(self, head->frame, 0);
  }
}

/* Returns NULL when flushing. */
static Item *wait_for_item(TdlInfer *self, guint *relinks) {
  g_mutex_lock(&self->lock);
  while (!head_can_go(self))
    wait_for_head(self);
  Item *item = self->flushing ? NULL : g_queue_pop_head(&self->items);
  self->pushing = item != NULL;
  *relinks = self->relinks;
  g_mutex_unlock(&self->lock);
  return item;
}

static void push_next(gpointer data) {
  TdlInfer *self = data;
  guint relinks;
  Item *item = wait_for_item(self, &relinks);
  if (!item) {
    gst_pad_pause_task(self->srcpad);
    return;
  }

  if (item->message)
    gst_element_post_message(GST_ELEMENT(self), g_steal_pointer(&item->message));
  const gboolean is_frame = item->frame != NULL, is_pushed = is_frame && !item->unwanted;
  GstFlowReturn flow = is_pushed ? tdl_push_frame(self, item->frame) : GST_FLOW_OK;
  if (item->event) {
    if (GST_EVENT_TYPE(item->event) == GST_EVENT_EOS)
      report_untold_failure(self);
    gst_pad_push_event(self->srcpad, g_steal_pointer(&item->event));
  }
  item_free(item);

  g_mutex_lock(&self->lock);
  if (flow > GST_FLOW_OK || (flow == GST_FLOW_NOT_LINKED && relinks != self->relinks))
    flow = GST_FLOW_OK;
  if (is_pushed)
    note_flow(self, flow);
  self->frames_held -= is_frame;
  self->pushing = FALSE;
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);
}

void tdl_queue_interrupt(TdlInfer *self) {
  g_autoptr(GPtrArray) streams = g_ptr_array_new_with_free_func(g_object_unref);
  g_mutex_lock(&self->lock);
  self->flushing = TRUE;
  if (self->stream)
    g_ptr_array_add(streams, g_steal_pointer(&self->stream));
  /* After a model change, frames are still in the old model's stream. */
  for (GList *link = self->unanswered.head; link; link = link->next) {
    TidlInferStream *stream = ((TdlFrame *)link->data)->stream;
    if (!g_ptr_array_find(streams, stream, NULL))
      g_ptr_array_add(streams, g_object_ref(stream));
  }
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);

  for (guint i = 0; i < streams->len; i++)
    tidlinfer_stream_cancel(streams->pdata[i]);
}

/* Caps and the like are not sent again after a flush, so they must not be lost in one. */
static gboolean outlives_flush(GstEvent *event) {
  return GST_EVENT_IS_STICKY(event) && GST_EVENT_TYPE(event) != GST_EVENT_SEGMENT &&
         GST_EVENT_TYPE(event) != GST_EVENT_EOS &&
         GST_EVENT_TYPE(event) != GST_EVENT_STREAM_GROUP_DONE;
}

void tdl_queue_clear(TdlInfer *self) {
  g_mutex_lock(&self->lock);
  while (self->collecting)
    g_cond_wait(&self->cond, &self->lock);
  for (TdlFrame *frame; (frame = g_queue_pop_head(&self->unanswered));) {
    if (frame->abandoned)
      append(self, frame, NULL);
  }
  GQueue items = self->items;
  g_queue_init(&self->items);
  self->unanswered_requests = self->frames_held = 0;
  g_mutex_unlock(&self->lock);

  for (Item *item; (item = g_queue_pop_head(&items));) {
    if (item->event && outlives_flush(item->event))
      gst_pad_store_sticky_event(self->srcpad, item->event);
    item_free(item);
  }
}

/* With `lock` held. */
static void reopen(TdlInfer *self) {
  self->flushing = self->eos = FALSE;
  self->flow = GST_FLOW_OK;
  tdl_timing_flush(&self->timing);
}

void tdl_queue_resume(TdlInfer *self) {
  /* Under the lock, so that it cannot undo a deactivation. The task exists, so no message is
   * posted. */
  g_mutex_lock(&self->lock);
  if (self->active) {
    reopen(self);
    gst_pad_start_task(self->srcpad, push_next, self, NULL);
  }
  g_mutex_unlock(&self->lock);
}

gboolean tdl_queue_activate(TdlInfer *self) {
  tdl_queue_clear(self);
  g_mutex_lock(&self->lock);
  const gboolean started = self->active = self->setup != NULL;
  if (started)
    reopen(self);
  g_mutex_unlock(&self->lock);
  return started && gst_pad_start_task(self->srcpad, push_next, self, NULL);
}

gboolean tdl_queue_deactivate(TdlInfer *self) {
  g_mutex_lock(&self->lock);
  self->active = FALSE;
  g_mutex_unlock(&self->lock);
  tdl_queue_interrupt(self);
  return gst_pad_stop_task(self->srcpad);
}

gboolean tdl_queue_start(TdlInfer *self, GError **error) {
  g_mutex_lock(&self->lock);
  self->stopping = FALSE;
  self->promised = 0;
  self->announced_latency = 0;
  self->stats = (TdlStats){0};
  tdl_timing_init(&self->timing);
  g_mutex_unlock(&self->lock);
  self->collector = g_thread_try_new("tidl-collect", collect, self, error);
  return self->collector != NULL;
}

void tdl_queue_stop(TdlInfer *self) {
  if (!self->collector)
    return;
  tdl_queue_interrupt(self);
  g_mutex_lock(&self->lock);
  self->stopping = TRUE;
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);
  g_thread_join(g_steal_pointer(&self->collector));
  tdl_queue_clear(self);
}
