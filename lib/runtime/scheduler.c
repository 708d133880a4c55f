#include "runtime/scheduler.h"

#include "runtime/lock.h"

typedef enum {
  WAITING,   /* In its line's queue. */
  BATCHED,   /* In the scheduler's batch. */
  SEATED,    /* With an EOP, which is not using its inputs. */
  READING,   /* The EOP reads its inputs. */
  RELEASING, /* The EOP is dropping its inputs, which runs the caller's code. */
  DONE,
} State;

/* A request on its way. It belongs to its line; once that is cancelled, to its seat. */
typedef struct {
  TdlRequest request;
  State state;
  TdlLine *line; /* NULL once cancelled. */
  TdlSeat *seat;
  gint64 due; /* The monotonic time at which it goes even in a short batch. */
  TidlInferResult *result;
  GList in_line, in_queue;
} Ticket;

struct _TdlLine {
  TdlScheduler *scheduler;
  GQueue tickets; /* All that were pushed and not popped. */
  GQueue waiting;
  GList turn;    /* In the scheduler's turns while any ticket waits. */
  GCond changed; /* The first ticket is done; or the line is cancelled, or an EOP let go since. */
  gboolean cancelled;
};

typedef struct {
  TdlTally tally;
  guint busy_seats;
  gint64 busy_since, busy_time;
} Station;

struct _TdlSeat {
  TdlScheduler *scheduler;
  guint station, slots;
  double seconds;
  GCond woken; /* Each has its own, so work wakes just the thread that gets it. */
  Ticket **tickets;
  guint n_tickets, n_wanted; /* It is idle while it has none. */
  gint cancelled;
};

struct _TdlScheduler {
  guint batch_size;
  gint64 timeout, start_time;

  GMutex lock;
  GPtrArray *seats;
  GArray *stations;
  GQueue turns; /* Lines, the next to be served first. */
  guint n_waiting;
  GQueue batch;        /* What is left of the last batch, when EOPs take less than all of it. */
  TdlSeat *timekeeper; /* The one idle seat that watches the deadline. */
  GArray *batch_sizes;
  gboolean stopped;
};

/* Whether this thread is an EOP's and inside the caller's code. */
static _Thread_local gboolean releasing;

static void free_ticket(Ticket *ticket) {
  tdl_request_clear(&ticket->request);
  g_clear_pointer(&ticket->result, tidlinfer_result_unref);
  g_free(ticket);
}

static Station *station_of(const TdlSeat *seat) {
  return &g_array_index(seat->scheduler->stations, Station, seat->station);
}

static void free_seat(gpointer data) {
  TdlSeat *seat = data;
  g_cond_clear(&seat->woken);
  g_free(seat->tickets);
  g_free(seat);
}

TdlScheduler *tdl_scheduler_new(guint batch_size, guint timeout_ms) {
  TdlScheduler *self = g_new0(TdlScheduler, 1);
  self->batch_size = batch_size;
  self->timeout = timeout_ms * G_TIME_SPAN_MILLISECOND;
  self->start_time = g_get_monotonic_time();
  g_mutex_init(&self->lock);
  self->seats = g_ptr_array_new_with_free_func(free_seat);
  self->stations = g_array_new(FALSE, TRUE, sizeof(Station));
  self->batch_sizes = g_array_new(FALSE, TRUE, sizeof(guint64));
  return self;
}

void tdl_scheduler_free(TdlScheduler *self) {
  g_ptr_array_unref(self->seats);
  g_array_unref(self->stations);
  g_array_unref(self->batch_sizes);
  g_mutex_clear(&self->lock);
  g_free(self);
}

TdlSeat *tdl_scheduler_add_seat(TdlScheduler *self, guint station, guint slots, double seconds) {
  TDL_LOCK_SCOPE(&self->lock);
  TdlSeat *seat = g_new(TdlSeat, 1);
  *seat = (TdlSeat){self, station, slots, seconds, .tickets = g_new(Ticket *, slots)};
  g_cond_init(&seat->woken);
  g_ptr_array_add(self->seats, seat);
  g_array_set_size(self->stations, MAX(self->stations->len, station + 1));
  return seat;
}

void tdl_scheduler_stop(TdlScheduler *self) {
  TDL_LOCK_SCOPE(&self->lock);
  self->stopped = TRUE;
  for (guint i = 0; i < self->seats->len; i++)
    g_cond_signal(&((TdlSeat *)self->seats->pdata[i])->woken);
}

/* Every slot is running, as many results wait to be popped in order, and a batch is nearly full. */
guint tdl_scheduler_capacity(TdlScheduler *self) {
  guint slots = 0;
  for (guint i = 0; i < self->seats->len; i++)
    slots += ((TdlSeat *)self->seats->pdata[i])->slots;
  return 2 * slots + MAX(self->batch_size, 1) - 1;
}

TdlTally tdl_scheduler_tally(TdlScheduler *self, guint index) {
  TDL_LOCK_SCOPE(&self->lock);
  const Station *station = &g_array_index(self->stations, Station, index);
  const gint64 now = g_get_monotonic_time();
  const gint64 busy = station->busy_time + (station->busy_seats ? now - station->busy_since : 0);
  TdlTally tally = station->tally;
  tally.load = (double)busy / (double)MAX(now - self->start_time, 1);
  return tally;
}

GVariant *tdl_scheduler_batch_sizes(TdlScheduler *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, self->batch_sizes->data,
                                   self->batch_sizes->len, sizeof(guint64));
}

/* Batching. The lock is held. */

static gint64 earliest_due(const TdlScheduler *self) {
  gint64 due = G_MAXINT64;
  for (const GList *turn = self->turns.head; turn != NULL; turn = turn->next) {
    const Ticket *first = ((TdlLine *)turn->data)->waiting.head->data;
    due = MIN(due, first->due);
  }
  return due;
}

static gboolean has_work(const TdlScheduler *self) {
  return self->batch.length > 0 ||
         (self->n_waiting > 0 &&
          (self->n_waiting >= self->batch_size || earliest_due(self) <= g_get_monotonic_time()));
}

/* A batch is formed only when an EOP is free, so a stream with a long queue cannot get ahead. */
static void form_batch(TdlScheduler *self, guint size) {
  for (guint i = 0; i < size; i++) {
    TdlLine *line = g_queue_pop_head_link(&self->turns)->data;
    Ticket *ticket = g_queue_pop_head_link(&line->waiting)->data;
    if (line->waiting.length > 0)
      g_queue_push_tail_link(&self->turns, &line->turn);
    ticket->state = BATCHED;
    g_queue_push_tail_link(&self->batch, &ticket->in_queue);
  }
  self->n_waiting -= size;
  g_array_set_size(self->batch_sizes, MAX(self->batch_sizes->len, size));
  g_array_index(self->batch_sizes, guint64, size - 1)++;
}

/* The idle seat that should finish first. */
static TdlSeat *best_seat(const TdlScheduler *self) {
  TdlSeat *best = NULL;
  double best_seconds = 0;
  for (guint i = 0; i < self->seats->len; i++) {
    TdlSeat *seat = self->seats->pdata[i];
    const double seconds = seat->seconds * (1 + station_of(seat)->busy_seats);
    if (seat->n_tickets == 0 && (best == NULL || seconds < best_seconds)) {
      best = seat;
      best_seconds = seconds;
    }
  }
  return best;
}

static void fill_seat(TdlScheduler *self, TdlSeat *seat) {
  if (self->batch.length == 0)
    form_batch(self, MIN(self->n_waiting, self->batch_size ? self->batch_size : seat->slots));
  while (seat->n_tickets < seat->slots && self->batch.length > 0) {
    Ticket *ticket = g_queue_pop_head_link(&self->batch)->data;
    ticket->state = SEATED;
    ticket->seat = seat;
    seat->tickets[seat->n_tickets++] = ticket;
  }
  seat->n_wanted = seat->n_tickets;
  g_atomic_int_set(&seat->cancelled, FALSE);
  if (station_of(seat)->busy_seats++ == 0)
    station_of(seat)->busy_since = g_get_monotonic_time();
  if (self->timekeeper == seat)
    self->timekeeper = NULL;
  g_cond_signal(&seat->woken);
}

/* Call this whenever there may be new work or a newly idle seat. */
static void dispatch(TdlScheduler *self) {
  TdlSeat *seat;
  while ((seat = best_seat(self)) != NULL && has_work(self))
    fill_seat(self, seat);
  if (seat != NULL && self->n_waiting > 0 && self->timekeeper == NULL) {
    self->timekeeper = seat;
    g_cond_signal(&seat->woken);
  }
}

/* The side of the streams. */

TdlLine *tdl_line_new(TdlScheduler *scheduler) {
  TdlLine *line = g_new(TdlLine, 1);
  *line = (TdlLine){.scheduler = scheduler, .turn.data = line};
  g_cond_init(&line->changed);
  return line;
}

void tdl_line_free(TdlLine *line) {
  tdl_line_cancel(line);
  g_cond_clear(&line->changed);
  g_free(line);
}

gboolean tdl_line_push(TdlLine *line, TdlRequest *request) {
  TdlScheduler *self = line->scheduler;
  Ticket *ticket = g_new(Ticket, 1);
  *ticket = (Ticket){*request, WAITING, line, .in_line.data = ticket, .in_queue.data = ticket};

  g_mutex_lock(&self->lock);
  const gboolean accepted = !line->cancelled;
  if (accepted) {
    ticket->due = g_get_monotonic_time() + self->timeout;
    g_queue_push_tail_link(&line->tickets, &ticket->in_line);
    if (line->waiting.length == 0)
      g_queue_push_tail_link(&self->turns, &line->turn);
    g_queue_push_tail_link(&line->waiting, &ticket->in_queue);
    self->n_waiting++;
    dispatch(self);
  }
  g_mutex_unlock(&self->lock);
  if (!accepted)
    free_ticket(ticket);
  return accepted;
}

void tdl_line_drain(TdlLine *line) {
  TDL_LOCK_SCOPE(&line->scheduler->lock);
  for (GList *link = line->waiting.tail; link && ((Ticket *)link->data)->due > 0; link = link->prev)
    ((Ticket *)link->data)->due = 0;
  dispatch(line->scheduler);
}

TidlInferResult *tdl_line_pop(TdlLine *line) {
  GMutex *lock = &line->scheduler->lock;
  g_mutex_lock(lock);
  Ticket *ticket;
  while ((ticket = line->cancelled ? NULL : g_queue_peek_head(&line->tickets)) != NULL &&
         ticket->state != DONE)
    g_cond_wait(&line->changed, lock);
  if (ticket != NULL)
    g_queue_unlink(&line->tickets, &ticket->in_line);
  g_mutex_unlock(lock);

  if (ticket == NULL)
    return NULL;
  TidlInferResult *result = g_steal_pointer(&ticket->result);
  free_ticket(ticket);
  return result;
}

/* A release callback that cancels does not wait for release callbacks: it is one of them. */
static gboolean inputs_are_in_use(const TdlLine *line) {
  for (const GList *link = line->tickets.head; link != NULL; link = link->next) {
    const State state = ((Ticket *)link->data)->state;
    if (state == READING || (state == RELEASING && !releasing))
      return TRUE;
  }
  return FALSE;
}

/* Returns what the caller must free once it has unlocked. */
static Ticket *withdraw(TdlScheduler *self, Ticket *ticket) {
  if (ticket->state == BATCHED)
    g_queue_unlink(&self->batch, &ticket->in_queue);
  if (ticket->state != SEATED && ticket->state != RELEASING)
    return ticket;

  ticket->line = NULL;
  if (--ticket->seat->n_wanted == 0)
    g_atomic_int_set(&ticket->seat->cancelled, TRUE);
  Ticket *inputs = g_new0(Ticket, 1);
  inputs->request.image = g_steal_pointer(&ticket->request.image);
  inputs->request.tensors = g_steal_pointer(&ticket->request.tensors);
  return inputs;
}

void tdl_line_cancel(TdlLine *line) {
  TdlScheduler *self = line->scheduler;
  g_mutex_lock(&self->lock);
  line->cancelled = TRUE;
  g_cond_broadcast(&line->changed);
  if (line->waiting.length > 0)
    g_queue_unlink(&self->turns, &line->turn);
  self->n_waiting -= line->waiting.length;
  g_queue_init(&line->waiting);
  while (inputs_are_in_use(line))
    g_cond_wait(&line->changed, &self->lock);

  g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func((GDestroyNotify)free_ticket);
  while (line->tickets.length > 0)
    g_ptr_array_add(dropped, withdraw(self, g_queue_pop_head_link(&line->tickets)->data));
  g_cond_broadcast(&line->changed);
  /* Freeing `dropped` comes last, since a release callback may free the line and the scheduler. */
  g_mutex_unlock(&self->lock);
}

/* The side of the EOPs. */

guint tdl_seat_wait(TdlSeat *seat) {
  TdlScheduler *self = seat->scheduler;
  TDL_LOCK_SCOPE(&self->lock);
  while (seat->n_tickets == 0 && !self->stopped) {
    if (self->timekeeper == seat && self->n_waiting == 0)
      self->timekeeper = NULL;
    if (self->timekeeper != seat)
      g_cond_wait(&seat->woken, &self->lock);
    else if (!g_cond_wait_until(&seat->woken, &self->lock, earliest_due(self)))
      dispatch(self);
  }
  return seat->n_tickets;
}

static gboolean is_wanted(const Ticket *ticket) {
  return ticket->line != NULL && !ticket->line->cancelled;
}

const TdlRequest *tdl_seat_begin_reading(TdlSeat *seat, guint index) {
  TDL_LOCK_SCOPE(&seat->scheduler->lock);
  Ticket *ticket = seat->tickets[index];
  if (!is_wanted(ticket))
    return NULL;
  ticket->state = READING;
  return &ticket->request;
}

/* The lock is held. */
static void move_on(Ticket *ticket, State state) {
  ticket->state = state;
  if (ticket->line != NULL && ticket->line->cancelled)
    g_cond_broadcast(&ticket->line->changed);
}

void tdl_seat_end_reading(TdlSeat *seat, guint index) {
  GMutex *lock = &seat->scheduler->lock;
  g_mutex_lock(lock);
  Ticket *ticket = seat->tickets[index];
  TdlRequest inputs = {.image = g_steal_pointer(&ticket->request.image),
                       .tensors = g_steal_pointer(&ticket->request.tensors)};
  move_on(ticket, RELEASING);
  g_mutex_unlock(lock);

  releasing = TRUE;
  tdl_request_drop_inputs(&inputs);
  releasing = FALSE;

  g_mutex_lock(lock);
  move_on(ticket, SEATED);
  g_mutex_unlock(lock);
}

const gint *tdl_seat_cancelled(TdlSeat *seat) {
  return &seat->cancelled;
}

void tdl_seat_finish(TdlSeat *seat, TidlInferResult *const *results) {
  TdlScheduler *self = seat->scheduler;
  GSList *orphans = NULL;
  g_mutex_lock(&self->lock);
  Station *station = station_of(seat);
  for (guint i = 0; i < seat->n_tickets; i++) {
    Ticket *ticket = seat->tickets[i];
    ticket->result = results[i];
    ticket->state = DONE;
    station->tally.requests += results[i] != NULL;
    station->tally.failures += results[i] != NULL && tidlinfer_result_get_error(results[i]) != NULL;
    if (ticket->line == NULL)
      orphans = g_slist_prepend(orphans, ticket);
    else if (ticket->line->tickets.head == &ticket->in_line)
      g_cond_broadcast(&ticket->line->changed);
  }
  seat->n_tickets = 0;
  if (--station->busy_seats == 0)
    station->busy_time += g_get_monotonic_time() - station->busy_since;
  dispatch(self);
  g_mutex_unlock(&self->lock);
  g_slist_free_full(orphans, (GDestroyNotify)free_ticket);
}
