#include "runtime/crew.h"

#include <fenv.h>

#include "runtime/devices.h"
#include "runtime/eop.h"
#include "runtime/lock.h"
#include "runtime/model.h"
#include "runtime/result.h"

/* How long a dismissal waits for a device to give up a cancelled job. */
#define PATIENCE (2 * G_TIME_SPAN_SECOND)
/* Results that may come back at once, beyond a batch, without their memory being freed. */
#define SPARE_OUTPUTS 8

typedef struct {
  TdlCrew *crew;
  TdlEop *eop;
  TdlSeat *seat;
  guint slots;
  GThread *thread;
  gboolean ended;
} Worker;

struct _TdlCrew {
  gint references; /* The pool's, and one for each thread. */
  TdlDeployment *deployment;
  TdlScheduler *scheduler;
  GPtrArray *workers;
  GMutex lock; /* Guards each worker's `ended`. */
  GCond worker_ended;
};

static void free_worker(gpointer data) {
  Worker *worker = data;
  tdl_eop_free(worker->eop);
  g_free(worker);
}

static void unref_crew(TdlCrew *crew) {
  if (!g_atomic_int_dec_and_test(&crew->references))
    return;
  g_ptr_array_unref(crew->workers);
  tdl_scheduler_free(crew->scheduler);
  tdl_deployment_free(crew->deployment);
  g_cond_clear(&crew->worker_ended);
  g_mutex_clear(&crew->lock);
  g_free(crew);
}

/* A request in a slot of the EOP. */
typedef struct {
  const TdlRequest *request;
  TidlInferResult *result;
} Slot;

/* Gives a result to each request that is not cancelled. Returns how many slots were filled. */
static guint fill_slots(Worker *worker, guint count, Slot *slots, TidlInferResult **results) {
  guint filled = 0;
  for (guint i = 0; i < count; i++) {
    const TdlRequest *request = tdl_seat_begin_reading(worker->seat, i);
    results[i] = request ? tdl_result_new() : NULL;
    if (request == NULL)
      continue;
    if (request->description != NULL)
      results[i]->mapping = request->placement.mapping;
    if (tdl_eop_fill(worker->eop, filled, request, &results[i]->error))
      slots[filled++] = (Slot){request, results[i]};
    tdl_seat_end_reading(worker->seat, i);
  }
  return filled;
}

static void serve(Worker *worker, guint count, Slot *slots, TidlInferResult **results) {
  const gint64 start = tdl_now_ns();
  const gint *cancelled = tdl_seat_cancelled(worker->seat);
  const guint filled = fill_slots(worker, count, slots, results);
  g_autoptr(GError) error = NULL;
  const gboolean ran = tdl_eop_run(worker->eop, filled, cancelled, &error);
  for (guint i = 0; i < filled && !g_atomic_int_get(cancelled); i++) {
    if (ran)
      tdl_eop_collect(worker->eop, i, slots[i].request, slots[i].result);
    else
      slots[i].result->error = g_error_copy(error);
  }
  const gint64 run_time = tdl_now_ns() - start;
  for (guint i = 0; i < count; i++)
    if (results[i] != NULL)
      results[i]->run_time = run_time;
  tdl_seat_finish(worker->seat, results);
}

static gpointer work(gpointer data) {
  Worker *worker = data;
  TdlCrew *crew = worker->crew;
  /* A thread inherits its maker's rounding mode, traps and flush-to-zero. */
  fesetenv(FE_DFL_ENV);
  g_autofree Slot *slots = g_new(Slot, worker->slots);
  g_autofree TidlInferResult **results = g_new(TidlInferResult *, worker->slots);
  for (guint count; (count = tdl_seat_wait(worker->seat)) > 0;)
    serve(worker, count, slots, results);

  g_mutex_lock(&crew->lock);
  worker->ended = TRUE;
  g_cond_signal(&crew->worker_ended);
  g_mutex_unlock(&crew->lock);
  unref_crew(crew);
  return NULL;
}

static gboolean add_worker(TdlCrew *crew, guint station_index, guint batch_size, GError **error) {
  TdlStation *station = crew->deployment->stations->pdata[station_index];
  const guint slots = MIN(tdl_plan_max_batch(station->plan), batch_size ? batch_size : G_MAXUINT);
  const TdlEopSetup setup = {.model = tdl_model_graph(crew->deployment->model),
                             .station = station,
                             .number = crew->workers->len,
                             .slots = slots,
                             .spare_outputs = MAX(slots, batch_size) + SPARE_OUTPUTS};
  TdlEop *eop = tdl_eop_new(&setup, error);
  if (eop == NULL)
    return FALSE;
  const double seconds = tdl_plan_seconds(station->plan) / station->plan->gang;
  Worker *worker = g_new(Worker, 1);
  *worker = (Worker){crew, eop,
                     tdl_scheduler_add_seat(crew->scheduler, station_index, slots, seconds), slots};
  g_ptr_array_add(crew->workers, worker);

  g_autofree char *device = tdl_device_name(station->devices[0]);
  g_autofree char *name = g_strdup_printf("tdl:%.11s", device);
  g_autoptr(GError) failure = NULL;
  g_atomic_int_inc(&crew->references);
  worker->thread = g_thread_try_new(name, work, worker, &failure);
  if (worker->thread != NULL)
    return TRUE;
  g_atomic_int_add(&crew->references, -1);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
              "cannot start a thread for %s (%s); use fewer devices", device, failure->message);
  return FALSE;
}

/* An accelerator has two, so that one fills while the other runs. */
static guint eops_on(const TdlStation *station) {
  return station->plan->backend->is_host || station->plan->gang > 1 ? 1 : 2;
}

TdlCrew *tdl_crew_start(TdlDeployment *deployment, TdlScheduler *scheduler, guint batch_size,
                        GError **error) {
  TdlCrew *crew = g_new(TdlCrew, 1);
  *crew = (TdlCrew){1, deployment, scheduler, g_ptr_array_new_with_free_func(free_worker)};
  g_mutex_init(&crew->lock);
  g_cond_init(&crew->worker_ended);
  for (guint i = 0; i < deployment->stations->len; i++) {
    for (guint n = eops_on(deployment->stations->pdata[i]); n > 0; n--) {
      if (!add_worker(crew, i, batch_size, error)) {
        g_prefix_error(error, "%s: ", tdl_model_name(deployment->model));
        tdl_crew_dismiss(crew);
        return NULL;
      }
    }
  }
  return crew;
}

static gboolean wait_for_end(Worker *worker, gint64 deadline) {
  TdlCrew *crew = worker->crew;
  TDL_LOCK_SCOPE(&crew->lock);
  gboolean in_time = TRUE;
  while (!worker->ended && in_time)
    in_time = g_cond_wait_until(&crew->worker_ended, &crew->lock, deadline);
  return worker->ended;
}

void tdl_crew_dismiss(TdlCrew *crew) {
  tdl_scheduler_stop(crew->scheduler);
  const gint64 deadline = g_get_monotonic_time() + PATIENCE;
  for (guint i = 0; i < crew->workers->len; i++) {
    Worker *worker = crew->workers->pdata[i];
    if (worker->thread == NULL)
      continue;
    if (worker->thread != g_thread_self() && wait_for_end(worker, deadline))
      g_thread_join(worker->thread);
    else
      g_thread_unref(worker->thread);
  }
  unref_crew(crew);
}

guint tdl_crew_size(const TdlCrew *crew) {
  return crew->workers->len;
}
