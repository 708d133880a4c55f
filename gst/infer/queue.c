#include "queue.h"

#include "base/lock.h"
#include "inflight.h"
#include "messages.h"
#include "timing.h"

/* Bounds the queue when events come without frames, as in a run of gaps. */
#define MAX_EVENTS 64
/* How often a wait for a frame's deadline looks at the clock, which may pause or drift. */
#define CLOCK_PERIOD (20 * GST_MSECOND)

struct _TdlInferQueue {
  GstElement *element;
  GstPad *srcpad;
  TdlPushFunc push;
  gint playing; /* Atomic. */

  /* Under `lock`. `cond` is broadcast after every change that a thread may wait for. */
  GMutex lock;
  GCond cond;
  TdlSetup *setup;
  GQueue items;          /* What has yet to be pushed. */
  TdlInFlight in_flight; /* Abandoned frames too. */
  GQueue spent;          /* Abandoned frames whose results have come. */
  guint frames_held;     /* Counts the one that is being pushed. */
  guint promised;        /* How many upstream was last told that may be; 0 if it has not asked. */
  gboolean pushing;
  gboolean active; /* The source pad is. */
  gboolean flushing;
  gboolean eos;
  GstFlowReturn flow; /* What upstream is told. */
  gboolean flow_told;
  guint relinks;
  TdlTiming timing;
  GstClockTime announced_latency;
  TdlStats stats;
  gboolean lost_results;
  /* The answered requests of the last frame, if a still one may follow. */
  GArray *last_requests;
};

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

static Item *append(TdlInferQueue *self, TdlFrame *frame, GstEvent *event) {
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
static void close_batch(TdlInferQueue *self, const char *reason) {
  if (!self->in_flight.stream || self->in_flight.requests == 0)
    return;
  GST_DEBUG_OBJECT(self->element, "not waiting for the batch to fill: %s", reason);
  tidlinfer_stream_drain(self->in_flight.stream);
}

/* With `lock` held, perhaps on a pool's thread. */
static void take_answers(gpointer data) {
  TdlInferQueue *self = data;
  for (TdlFrame *frame;
       !self->flushing && (frame = tdl_in_flight_pop_answered(&self->in_flight));) {
    const GstClockTime run_time = tdl_frame_get_run_time(frame);
    const GstClockTime service = gst_util_get_timestamp() - frame->submitted;
    GST_DEBUG_OBJECT(self->element,
                     "frame %" GST_TIME_FORMAT
                     " is answered after %.1f ms: %u requests, the longest run %.1f ms",
                     GST_TIME_ARGS(frame->timestamp), (double)service / GST_MSECOND,
                     frame->requests->len, (double)run_time / GST_MSECOND);
    frame->answered = TRUE;
    tdl_timing_measure(&self->timing, frame->setup, frame->requests->len, service, run_time);
    tdl_stats_add_latency(&self->stats, service);
    /* Freeing it may end its stream and pool, so that is left to the task. */
    if (frame->abandoned)
      g_queue_push_tail(&self->spent, frame);
    g_cond_broadcast(&self->cond);
  }
}

/* None unless the element is playing. `lock` must not be held. */
static GstClockTime running_time_now(TdlInferQueue *self) {
  return g_atomic_int_get(&self->playing) ? gst_element_get_current_running_time(self->element)
                                          : GST_CLOCK_TIME_NONE;
}

/* With `lock` held. Returns the QoS message to post. */
static GstMessage *count_late_frame(TdlInferQueue *self, const TdlFrame *frame,
                                    GstClockTimeDiff lateness) {
  self->stats.late++;
  GstMessage *message = gst_message_new_qos(
      GST_OBJECT(self->element), self->timing.live, frame->timestamp, frame->stream_time,
      GST_BUFFER_PTS(frame->buffer), GST_BUFFER_DURATION(frame->buffer));
  gst_message_set_qos_values(message, lateness, self->timing.proportion, 0);
  /* Nothing is dropped: the frame only goes without results. */
  gst_message_set_qos_stats(message, GST_FORMAT_BUFFERS, self->stats.frames_in, 0);
  return message;
}

/* With `lock` held. Returns a QoS message if the frame is to be skipped. */
static GstMessage *judge_lateness(TdlInferQueue *self, TdlFrame *frame, TdlArrival *arrival) {
  const TdlFrame *oldest = g_queue_peek_head(&self->in_flight.frames);
  arrival->requests_ahead = self->in_flight.requests;
  arrival->oldest_ahead = oldest ? oldest->arrived : GST_CLOCK_TIME_NONE;
  frame->arrived = tdl_timing_arrived(&self->timing, arrival);
  frame->entered = tdl_timing_entered(&self->timing, arrival);

  GstClockTimeDiff lateness;
  if (!tdl_timing_should_skip(&self->timing, frame->setup, arrival, &lateness))
    return NULL;
  GST_DEBUG_OBJECT(
      self->element,
      "frame %" GST_TIME_FORMAT " is skipped to keep up: lateness %.1f ms, %u requests ahead of it",
      GST_TIME_ARGS(frame->timestamp), (double)lateness / GST_MSECOND, arrival->requests_ahead);
  return count_late_frame(self, frame, lateness);
}

void tdl_queue_admit(TdlInferQueue *self, TdlFrame *frame, gboolean is_due) {
  TdlArrival arrival = {frame->timestamp, running_time_now(self), frame->held > 0};
  g_mutex_lock(&self->lock);
  self->stats.frames_in++;
  g_autoptr(TidlInferStream) retired =
      tdl_in_flight_retire_stream(&self->in_flight, frame->setup->engine->pool);
  GstMessage *late = is_due ? judge_lateness(self, frame, &arrival) : NULL;
  /* A flush must be able to cancel every stream. */
  if (is_due && !late && !self->flushing)
    tdl_in_flight_lend_stream(&self->in_flight, frame);
  g_mutex_unlock(&self->lock);
  if (late)
    gst_element_post_message(self->element, late);
}

/* With `lock` held. */
static gboolean head_is_unanswered(TdlInferQueue *self) {
  const Item *head = g_queue_peek_head(&self->items);
  return head && head->frame && !head->frame->answered;
}

/* With `lock` held. */
static GstFlowReturn tell_flow(TdlInferQueue *self) {
  if (self->flushing)
    return GST_FLOW_FLUSHING;
  if (self->eos)
    return GST_FLOW_EOS;
  self->flow_told = self->flow != GST_FLOW_OK;
  return self->flow;
}

GstFlowReturn tdl_queue_wait_for_room(TdlInferQueue *self) {
  GstFlowReturn flow;
  g_mutex_lock(&self->lock);
  while ((flow = tell_flow(self)) == GST_FLOW_OK &&
         self->frames_held >= tdl_timing_depth(&self->timing, self->setup)) {
    /* Skipped frames take room too, and then nothing can come to fill the batch. */
    if (self->in_flight.requests < self->setup->engine->batch_size && head_is_unanswered(self))
      close_batch(self, "the queue is full");
    g_cond_wait(&self->cond, &self->lock);
  }
  g_mutex_unlock(&self->lock);
  return flow;
}

GstFlowReturn tdl_queue_add_frame(TdlInferQueue *self, TdlFrame *frame) {
  /* Even during a flush, which then frees it. */
  g_mutex_lock(&self->lock);
  frame->answered = frame->requests->len == 0;
  if (!frame->answered) {
    tdl_in_flight_add(&self->in_flight, frame);
    take_answers(self);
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

gboolean tdl_queue_add_event(TdlInferQueue *self, GstEvent *event) {
  g_mutex_lock(&self->lock);
  while (!self->flushing && self->items.length >= self->frames_held + MAX_EVENTS) {
    close_batch(self, "the queue is full of events");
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
      close_batch(self, GST_EVENT_TYPE_NAME(event));
    append(self, NULL, g_steal_pointer(&event));
  }
  g_mutex_unlock(&self->lock);
  gst_clear_event(&event);
  return accepted;
}

gboolean tdl_queue_wait_until_empty(TdlInferQueue *self) {
  g_mutex_lock(&self->lock);
  close_batch(self, "a query waits");
  while (!self->flushing && (self->items.length > 0 || self->pushing))
    g_cond_wait(&self->cond, &self->lock);
  const gboolean empty = !self->flushing;
  g_mutex_unlock(&self->lock);
  return empty;
}

/* With `lock` held. */
static void note_flow(TdlInferQueue *self, GstFlowReturn flow) {
  if (!is_worth_pushing(flow)) {
    for (GList *link = self->items.head; link; link = link->next) {
      Item *item = link->data;
      if (flow == GST_FLOW_EOS && item->event && starts_anew(item->event))
        return;
      item->unwanted = TRUE;
    }
  }
  if (flow != self->flow) {
    GST_DEBUG_OBJECT(self->element, "downstream's flow is now %s", gst_flow_get_name(flow));
    self->flow_told = FALSE;
  }
  self->flow = flow;
}

/* Upstream reports a failed push, unless it had finished before it could hear of it. */
static void report_untold_failure(TdlInferQueue *self) {
  g_mutex_lock(&self->lock);
  const GstFlowReturn flow = self->flow_told ? GST_FLOW_OK : self->flow;
  self->flow_told = TRUE;
  g_mutex_unlock(&self->lock);
  if (flow == GST_FLOW_NOT_LINKED || flow < GST_FLOW_EOS)
    GST_ELEMENT_FLOW_ERROR(self->element, flow);
}

/* With `lock` held. A file's first frame starts the clock, but a sink sends no QoS event before it
 * has had two. So the first waits for the second, unless that could mean waiting for a batch. */
static gboolean head_waits_for_second(TdlInferQueue *self) {
  const Item *head = g_queue_peek_head(&self->items), *second = g_queue_peek_nth(&self->items, 1);
  if (self->timing.live || GST_CLOCK_TIME_IS_VALID(self->timing.last_result) || !head->frame ||
      !GST_CLOCK_TIME_IS_VALID(head->frame->timestamp) || !second || !second->frame)
    return FALSE;
  const TdlSetup *setup = second->frame->setup;
  return !second->frame->answered && setup->qos && setup->engine->batch_size <= 1;
}

/* With `lock` held. A flush ends the wait too. */
static gboolean head_can_go(TdlInferQueue *self) {
  return self->flushing ||
         (self->items.length > 0 && !head_is_unanswered(self) && !head_waits_for_second(self));
}

/* With `lock` held. Returns the time to wait for the head's results, or none for no limit. */
static GstClockTime timeout_for_head(TdlInferQueue *self, GstClockTime now) {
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
static void wait_for_head(TdlInferQueue *self) {
  g_mutex_unlock(&self->lock);
  const GstClockTime now = running_time_now(self);
  g_mutex_lock(&self->lock);
  if (head_can_go(self) || self->spent.length > 0)
    return;
  const GstClockTime timeout = timeout_for_head(self, now);
  if (!GST_CLOCK_TIME_IS_VALID(timeout)) {
    g_cond_wait(&self->cond, &self->lock);
  } else if (timeout > 0) {
    g_cond_wait_until(&self->cond, &self->lock,
                      g_get_monotonic_time() + (gint64)GST_TIME_AS_USECONDS(timeout) + 1);
  } else {
    Item *head = g_queue_peek_head(&self->items);
    GST_DEBUG_OBJECT(self->element,
                     "frame %" GST_TIME_FORMAT " is due, and goes on without its results",
                     GST_TIME_ARGS(head->frame->timestamp));
    head->frame = tdl_frame_abandon(head->frame);
    head->message = count_late_frame(self, head->frame, 0);
  }
}

/* With `lock` held, which it drops. */
static void free_spent_frames(TdlInferQueue *self) {
  for (TdlFrame *frame; (frame = g_queue_pop_head(&self->spent));) {
    g_mutex_unlock(&self->lock);
    tdl_frame_free(frame);
    g_mutex_lock(&self->lock);
  }
}

/* Returns NULL when flushing. */
static Item *wait_for_item(TdlInferQueue *self, guint *relinks) {
  g_mutex_lock(&self->lock);
  for (free_spent_frames(self); !head_can_go(self); free_spent_frames(self))
    wait_for_head(self);
  Item *item = self->flushing ? NULL : g_queue_pop_head(&self->items);
  self->pushing = item != NULL;
  *relinks = self->relinks;
  g_mutex_unlock(&self->lock);
  return item;
}

/* With `lock` held. A frame that failed or left without its results has none to hand on. */
static void hand_on_results(TdlInferQueue *self, TdlFrame *frame, gboolean is_inferred) {
  if (!frame->is_still) {
    g_clear_pointer(&self->last_requests, g_array_unref);
    if (is_inferred && (frame->setup->skips_still || frame->setup->on_objects))
      self->last_requests = g_array_ref(frame->requests);
  } else if (self->last_requests) {
    g_array_unref(frame->requests);
    frame->requests = g_array_ref(self->last_requests);
  } else {
    frame->is_still = FALSE;
    self->lost_results = TRUE;
  }
}

/* Counts the frame out, and tells the pipeline if the latency has changed. */
static GstFlowReturn push_frame(TdlInferQueue *self, TdlFrame *frame) {
  const GError *error = tdl_frame_get_error(frame);
  const gboolean tried = error || frame->requests->len > 0;

  g_mutex_lock(&self->lock);
  self->stats.failed += error != NULL;
  self->stats.inferred += tried && !error;
  hand_on_results(self, frame, tried && !error);
  self->stats.still += frame->is_still;
  self->stats.skipped += !tried && !frame->is_still;
  if (tried || frame->is_still)
    self->timing.last_result = frame->timestamp;
  const GstClockTime latency = tdl_timing_latency(&self->timing, self->setup);
  const gboolean is_news = self->timing.live && latency != self->announced_latency;
  if (is_news)
    self->announced_latency = latency;
  g_mutex_unlock(&self->lock);

  if (is_news) {
    GST_INFO_OBJECT(self->element, "the latency is now %" GST_TIME_FORMAT, GST_TIME_ARGS(latency));
    gst_element_post_message(self->element, gst_message_new_latency(GST_OBJECT(self->element)));
  }
  return self->push(self->element, frame);
}

static void push_next(gpointer data) {
  TdlInferQueue *self = data;
  guint relinks;
  Item *item = wait_for_item(self, &relinks);
  if (!item) {
    gst_pad_pause_task(self->srcpad);
    return;
  }

  if (item->message)
    gst_element_post_message(self->element, g_steal_pointer(&item->message));
  const gboolean is_frame = item->frame != NULL, is_pushed = is_frame && !item->unwanted;
  GstFlowReturn flow = is_pushed ? push_frame(self, item->frame) : GST_FLOW_OK;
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
  else if (is_frame)
    g_clear_pointer(&self->last_requests, g_array_unref);
  self->frames_held -= is_frame;
  self->pushing = FALSE;
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);
}

void tdl_queue_interrupt(TdlInferQueue *self) {
  g_mutex_lock(&self->lock);
  self->flushing = TRUE;
  g_autoptr(GPtrArray) streams = tdl_in_flight_take_streams(&self->in_flight);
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

void tdl_queue_clear(TdlInferQueue *self) {
  g_mutex_lock(&self->lock);
  if (self->items.length > 0)
    GST_DEBUG_OBJECT(self->element, "dropping %u frames, with %u requests unanswered",
                     self->frames_held, self->in_flight.requests);
  free_spent_frames(self);
  for (TdlFrame *frame; (frame = g_queue_pop_head(&self->in_flight.frames));) {
    if (frame->abandoned)
      append(self, frame, NULL);
  }
  GQueue items = self->items;
  g_queue_init(&self->items);
  self->in_flight.requests = self->frames_held = 0;
  g_clear_pointer(&self->last_requests, g_array_unref);
  g_mutex_unlock(&self->lock);

  for (Item *item; (item = g_queue_pop_head(&items));) {
    if (item->event && outlives_flush(item->event))
      gst_pad_store_sticky_event(self->srcpad, item->event);
    item_free(item);
  }
}

/* With `lock` held. */
static void reopen(TdlInferQueue *self) {
  self->flushing = self->eos = FALSE;
  self->flow = GST_FLOW_OK;
  tdl_timing_flush(&self->timing);
}

void tdl_queue_resume(TdlInferQueue *self) {
  /* Under the lock, so that it cannot undo a deactivation. The task exists, so no message is
   * posted. */
  g_mutex_lock(&self->lock);
  if (self->active) {
    reopen(self);
    gst_pad_start_task(self->srcpad, push_next, self, NULL);
  }
  g_mutex_unlock(&self->lock);
}

gboolean tdl_queue_activate(TdlInferQueue *self) {
  tdl_queue_clear(self);
  g_mutex_lock(&self->lock);
  const gboolean started = self->active = self->setup != NULL;
  if (started)
    reopen(self);
  g_mutex_unlock(&self->lock);
  return started && gst_pad_start_task(self->srcpad, push_next, self, NULL);
}

gboolean tdl_queue_deactivate(TdlInferQueue *self) {
  g_mutex_lock(&self->lock);
  self->active = FALSE;
  g_mutex_unlock(&self->lock);
  tdl_queue_interrupt(self);
  return gst_pad_stop_task(self->srcpad);
}

void tdl_queue_reset(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  self->promised = 0;
  self->announced_latency = 0;
  self->stats = (TdlStats){0};
  tdl_timing_init(&self->timing);
}

TdlInferQueue *tdl_queue_new(GstElement *element, GstPad *srcpad, TdlPushFunc push) {
  TdlInferQueue *self = g_new(TdlInferQueue, 1);
  *self = (TdlInferQueue){element, srcpad, push, .in_flight = {&self->lock, take_answers, self},
                          .flushing = TRUE};
  g_mutex_init(&self->lock);
  g_cond_init(&self->cond);
  tdl_timing_init(&self->timing);
  return self;
}

void tdl_queue_free(TdlInferQueue *self) {
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->cond);
  g_free(self);
}

void tdl_queue_set_playing(TdlInferQueue *self, gboolean playing) {
  g_atomic_int_set(&self->playing, playing);
}

void tdl_queue_set_setup(TdlInferQueue *self, TdlSetup *setup) {
  if (setup)
    GST_INFO_OBJECT(self->element,
                    "new frames go to %s, with batch-size %u and room for %u requests",
                    setup->engine->name, setup->engine->batch_size,
                    tidlinfer_pool_get_capacity(setup->engine->pool));
  g_mutex_lock(&self->lock);
  TdlSetup *old = self->setup;
  self->setup = setup;
  g_cond_broadcast(&self->cond);
  g_mutex_unlock(&self->lock);
  g_clear_pointer(&old, tdl_setup_unref);
}

TdlSetup *tdl_queue_ref_setup(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->setup ? tdl_setup_ref(self->setup) : NULL;
}

void tdl_queue_set_frame_time(TdlInferQueue *self, GstClockTime time) {
  TDL_LOCK_SCOPE(&self->lock);
  self->timing.frame_time = time;
}

void tdl_queue_note_latency(TdlInferQueue *self, GstQuery *query) {
  TDL_LOCK_SCOPE(&self->lock);
  tdl_timing_note_latency(&self->timing, query);
  g_cond_broadcast(&self->cond);
}

void tdl_queue_note_upstream_event(TdlInferQueue *self, GstEvent *event) {
  TDL_LOCK_SCOPE(&self->lock);
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_QOS:
    tdl_timing_note_qos(&self->timing, event);
    break;
  case GST_EVENT_LATENCY:
    gst_event_parse_latency(event, &self->timing.pipeline_latency);
    break;
  case GST_EVENT_RECONFIGURE:
    self->relinks++;
    if (self->flow == GST_FLOW_NOT_LINKED)
      self->flow = GST_FLOW_OK;
    break;
  default:
    break;
  }
  g_cond_broadcast(&self->cond);
}

void tdl_queue_add_latency(TdlInferQueue *self, GstQuery *query) {
  TDL_LOCK_SCOPE(&self->lock);
  if (self->setup)
    tdl_timing_add_latency(&self->timing, self->setup, query);
}

guint tdl_queue_promise_depth(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->promised = tdl_timing_depth(&self->timing, self->setup);
}

gboolean tdl_queue_outgrew_promise(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  const guint depth = tdl_timing_depth(&self->timing, self->setup);
  if (self->promised == 0 || depth <= self->promised)
    return FALSE;
  self->promised = depth;
  return TRUE;
}

gboolean tdl_queue_lost_results(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  const gboolean lost = self->lost_results;
  self->lost_results = FALSE;
  return lost;
}

TdlStats tdl_queue_get_stats(TdlInferQueue *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->stats;
}
