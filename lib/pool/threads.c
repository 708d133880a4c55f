#include "pool/threads.h"

#include <fenv.h>

#include "base/clock.h"
#include "base/lock.h"
#include "device/exit_wait.h"
#include "model/model.h"
#include "pool/joining.h"
#include "pool/worker.h"

#define LOAD_TIMEOUT (5 * G_TIME_SPAN_SECOND)
/* How long stopping waits for a device to give up a cancelled job and unload; and for the other
 * threads, if a device is known not to answer. */
#define STOP_TIMEOUT (2 * G_TIME_SPAN_SECOND)
#define HUNG_STOP_TIMEOUT (200 * G_TIME_SPAN_MILLISECOND)
/* Results that may come back at once, beyond a batch, without their memory being freed. */
#define SPARE_OUTPUTS 8

typedef void (*Task)(gpointer data);

typedef struct {
  TdlPoolThreads *owner;
  Task task;
  gpointer data;
  GThread *handle;
  gboolean ended; /* Under tdl_instances_lock. */
} Thread;

struct _TdlPoolThreads {
  gint references; /* The pool's, and one for each thread. */
  TdlDeployment *deployment;
  TdlScheduler *scheduler;
  GPtrArray *workers;
  guint batch_size, slots;

  /* Under tdl_instances_lock. No thread is added once it is stopping. */
  GPtrArray *threads;
  guint n_eops;
  gboolean has_watchdog, started, stopping;
};

static void unref_threads(TdlPoolThreads *self) {
  if (!g_atomic_int_dec_and_test(&self->references))
    return;
  g_ptr_array_unref(self->threads);
  g_ptr_array_unref(self->workers);
  tdl_scheduler_free(self->scheduler);
  tdl_deployment_free(self->deployment);
  g_free(self);
}

static guint count_instances(const TdlPoolThreads *self) {
  return self->deployment->instances->len;
}

static TdlInstance *instance_at(const TdlPoolThreads *self, guint index) {
  return self->deployment->instances->pdata[index];
}

/* EOPs belong to the instances that lead a plan, and borrow those that follow. */
static gboolean leads(const TdlInstance *instance) {
  return instance->backend == instance->plan->backend;
}

static gboolean is_in_reserve(const TdlPoolThreads *self, const TdlInstance *instance) {
  return instance->backend->is_host && self->deployment->planning->host_role != TDL_HOST_BESIDE;
}

/* Who may have work. tdl_instances_lock is held. */

/* Whether none of a chain's leads can work, and not only because other pools have them. */
static gboolean leads_have_failed(const TdlPoolThreads *self, const TdlPlan *chain) {
  guint count[TDL_INSTANCE_FAILED + 1] = {0};
  for (guint i = 0; i < count_instances(self); i++)
    if (instance_at(self, i)->plan == chain && leads(instance_at(self, i)))
      count[instance_at(self, i)->state]++;
  return count[TDL_INSTANCE_FAILED] > 0 &&
         count[TDL_INSTANCE_READY] + count[TDL_INSTANCE_LOADING] == 0;
}

static void choose_plans(TdlPoolThreads *self) {
  for (guint i = 0; i < count_instances(self); i++) {
    TdlInstance *instance = instance_at(self, i);
    if (instance->takeover_plan != NULL)
      instance->wanted_plan =
          leads_have_failed(self, instance->plan) ? instance->takeover_plan : instance->plan;
  }
  g_cond_broadcast(&tdl_instances_changed);
}

static gboolean leads_now(const TdlInstance *instance) {
  return instance->backend == instance->wanted_plan->backend;
}

static TdlInstanceState state_with_followers(const TdlPoolThreads *self, TdlInstance *lead) {
  const TdlInstanceState state = tdl_instance_state_for(lead, lead->wanted_plan);
  const gboolean is_held_up = state == TDL_INSTANCE_READY &&
                              tdl_find_route(self->deployment, lead, NULL) == TDL_ROUTE_COMING;
  return is_held_up ? TDL_INSTANCE_LOADING : state;
}

typedef struct {
  guint in_state[TDL_INSTANCE_FAILED + 1]; /* Of the leading instances that are not in reserve. */
  guint in_reserve;
} StateCounts;

static StateCounts count_states(const TdlPoolThreads *self) {
  StateCounts counts = {0};
  for (guint i = 0; i < count_instances(self); i++) {
    if (is_in_reserve(self, instance_at(self, i)))
      counts.in_reserve++;
    else if (leads_now(instance_at(self, i)))
      counts.in_state[state_with_followers(self, instance_at(self, i))]++;
  }
  return counts;
}

static gboolean reserve_is_needed(const TdlPoolThreads *self, const StateCounts *counts) {
  const guint *count = counts->in_state;
  if (counts->in_reserve == 0 || count[TDL_INSTANCE_READY] > 0)
    return FALSE;
  if (self->deployment->planning->host_role == TDL_HOST_SPARE)
    return count[TDL_INSTANCE_LOADING] == 0;
  return count[TDL_INSTANCE_WAITING] + count[TDL_INSTANCE_LOADING] > 0;
}

static gboolean none_is_left(const TdlPoolThreads *self, const StateCounts *counts) {
  return counts->in_state[TDL_INSTANCE_READY] + counts->in_state[TDL_INSTANCE_LOADING] == 0 &&
         !reserve_is_needed(self, counts);
}

/* If it can run out of devices, the scheduler has one instance more, which refuses requests. */
static void enable_instances(TdlPoolThreads *self) {
  choose_plans(self);
  const StateCounts counts = count_states(self);
  g_autofree gboolean *enabled = g_new(gboolean, count_instances(self) + 1);
  for (guint i = 0; i < count_instances(self); i++) {
    TdlInstance *instance = instance_at(self, i);
    enabled[i] =
        is_in_reserve(self, instance)
            ? reserve_is_needed(self, &counts)
            : leads_now(instance) && state_with_followers(self, instance) == TDL_INSTANCE_READY;
  }
  enabled[count_instances(self)] = none_is_left(self, &counts);
  tdl_scheduler_enable(self->scheduler, enabled);
}

static void on_instance_changed(TdlInstance *instance, gpointer user_data) {
  TdlPoolThreads *self = user_data;
  if (instance->state == TDL_INSTANCE_FAILED && !self->stopping) {
    g_autoptr(GError) warning = g_error_new(
        TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "%s is left out%s: %s", instance->name,
        instance->is_given_up ? "" : ", and will be tried again", instance->failure->message);
    tdl_deployment_warn(self->deployment, warning);
  }
  if (self->started && !self->stopping)
    enable_instances(self);
}

static void run_watchdog(gpointer data) {
  TdlPoolThreads *self = data;
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  while (!self->stopping) {
    gint64 next = G_MAXINT64;
    for (guint i = 0; i < count_instances(self); i++) {
      const gint64 due =
          instance_at(self, i)->backend->is_host ? next : tdl_instance_watch(instance_at(self, i));
      next = MIN(next, due);
    }
    tdl_clock_wait_until(&tdl_instances_changed, &tdl_instances_lock, next);
  }
}

/* Threads. */

static gpointer run_thread(gpointer data) {
  Thread *thread = data;
  TdlPoolThreads *self = thread->owner;
  /* A thread inherits its maker's rounding mode, traps and flush-to-zero. */
  fesetenv(FE_DFL_ENV);
  thread->task(thread->data);

  g_mutex_lock(&tdl_instances_lock);
  thread->ended = TRUE;
  g_cond_broadcast(&tdl_instances_changed);
  g_mutex_unlock(&tdl_instances_lock);
  unref_threads(self);
  return NULL;
}

/* The lock is held. */
static gboolean add_thread(TdlPoolThreads *self, const char *role, Task task, gpointer data,
                           GError **error) {
  if (self->stopping)
    return TRUE;
  g_autofree Thread *thread = g_new(Thread, 1);
  *thread = (Thread){self, task, data};
  g_autofree char *name = g_strdup_printf("tdl:%.11s", role);
  g_autoptr(GError) failure = NULL;
  g_atomic_int_inc(&self->references);
  thread->handle = g_thread_try_new(name, run_thread, thread, &failure);
  if (thread->handle != NULL) {
    g_ptr_array_add(self->threads, g_steal_pointer(&thread));
    return TRUE;
  }
  g_atomic_int_add(&self->references, -1);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
              "cannot start a thread for %s (%s); use fewer devices", role, failure->message);
  return FALSE;
}

static gboolean add_worker(TdlPoolThreads *self, guint index, guint slots, gboolean is_backup,
                           GError **error) {
  TdlInstance *instance = index < count_instances(self) ? instance_at(self, index) : NULL;
  TdlWorkerSlot *worker_slot = is_backup ? tdl_scheduler_add_backup(self->scheduler, index, slots)
                                         : tdl_scheduler_add_slot(self->scheduler, index, slots);
  const TdlWorkerSetup setup = {.deployment = self->deployment,
                                .instance = instance,
                                .worker_slot = worker_slot,
                                .number = self->workers->len,
                                .slots = slots,
                                .spare_outputs = MAX(slots, self->batch_size) + SPARE_OUTPUTS,
                                .without_followers = is_backup};
  TdlWorker *worker = tdl_worker_new(&setup, error);
  if (worker == NULL)
    return FALSE;
  g_ptr_array_add(self->workers, worker);
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  self->n_eops += instance != NULL && leads(instance) && !is_backup;
  return add_thread(self, instance ? instance->name : "refuse", (Task)tdl_worker_work, worker,
                    error);
}

/* An accelerator has at least two, so that one fills while the other runs. */
static guint eops_on(const TdlInstance *instance) {
  if (tdl_instance_led_plan(instance) == NULL)
    return 0;
  return instance->backend->is_host ? 1 : MAX(instance->backend->contexts, 2);
}

static guint slots_for(const TdlPoolThreads *self, const TdlPlan *plan) {
  return MIN(tdl_plan_max_batch(plan), self->batch_size ? self->batch_size : G_MAXUINT);
}

static gboolean add_workers(TdlPoolThreads *self, GError **error) {
  guint slots[2] = {0}; /* In regular use, and in reserve. */
  gboolean can_run_out = TRUE;
  for (guint i = 0; i < count_instances(self); i++) {
    const TdlInstance *instance = instance_at(self, i);
    const TdlPlan *plan = instance->takeover_plan ? instance->takeover_plan : instance->plan;
    const guint own = slots_for(self, plan);
    tdl_scheduler_add_instance(self->scheduler, tdl_plan_seconds(plan) / instance->gang,
                               instance->backend->is_host);
    for (guint n = eops_on(instance); n > 0; n--)
      if (!add_worker(self, i, own, FALSE, error))
        return FALSE;
    /* Followers that hang keep the threads that called them, and may keep all of an instance's. */
    if (leads(instance) && instance->plan->without_followers != NULL &&
        !add_worker(self, i, own, TRUE, error))
      return FALSE;
    slots[is_in_reserve(self, instance)] += leads(instance) ? eops_on(instance) * own : 0;
    can_run_out &=
        !instance->backend->is_host || self->deployment->planning->host_role == TDL_HOST_FALLBACK;
  }
  self->slots = MAX(slots[0], slots[1]);
  if (!can_run_out)
    return TRUE;
  tdl_scheduler_add_instance(self->scheduler, 0, FALSE);
  return add_worker(self, count_instances(self), 1, FALSE, error);
}

/* Accelerators. */

/* Returns whether an instance that leads has its device. */
static gboolean request_leases(TdlPoolThreads *self, const TdlDeployment *replaced) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  for (guint i = 0; i < count_instances(self); i++)
    tdl_lease_request(&instance_at(self, i)->lease);
  tdl_leases_share_out();
  g_cond_broadcast(&tdl_instances_changed);
  gboolean has_lead = FALSE;
  for (guint i = 0; i < count_instances(self); i++) {
    TdlInstance *instance = instance_at(self, i);
    instance->changed = on_instance_changed;
    instance->user_data = self;
    tdl_instance_take_device(instance);
    has_lead |= leads(instance) && instance->lease.held;
  }
  for (guint i = 0; i < count_instances(self); i++) {
    const TdlInstance *instance = instance_at(self, i);
    const TdlLease *obstacle = tdl_lease_obstacle(&instance->lease);
    if (obstacle == NULL || obstacle->pool == replaced || obstacle->withdrawn ||
        instance->lease.granted || (has_lead && !instance->lease.named))
      continue;
    g_autoptr(GError) warning = g_error_new(TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                                            "%s is in use by %s, and will be taken when it is free",
                                            instance->name, obstacle->model_name);
    tdl_deployment_warn(self->deployment, warning);
  }
  return has_lead;
}

/* The lock is held. */
static gboolean add_loader(TdlPoolThreads *self, TdlInstance *instance, GError **error) {
  if (!self->has_watchdog)
    self->has_watchdog = add_thread(self, "watchdog", run_watchdog, self, error);
  return self->has_watchdog &&
         add_thread(self, "loader", (Task)tdl_instance_run_loader, instance, error);
}

static gboolean add_loaders(TdlPoolThreads *self, GError **error) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  for (guint i = 0; i < count_instances(self); i++)
    if (!instance_at(self, i)->backend->is_host && !add_loader(self, instance_at(self, i), error))
      return FALSE;
  return TRUE;
}

static gboolean is_loading(const TdlPoolThreads *self) {
  for (guint i = 0; i < count_instances(self); i++)
    if (instance_at(self, i)->state == TDL_INSTANCE_LOADING)
      return TRUE;
  return FALSE;
}

static gboolean wait_for_loads(TdlPoolThreads *self, GError **error) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  const gint64 end = tdl_clock_now() + LOAD_TIMEOUT;
  for (gboolean in_time = TRUE; in_time && is_loading(self);)
    in_time = tdl_clock_wait_until(&tdl_instances_changed, &tdl_instances_lock, end);
  tdl_exit_wait_renew();
  self->started = TRUE;
  enable_instances(self);
  const StateCounts counts = count_states(self);
  for (guint i = 0; none_is_left(self, &counts) && i < count_instances(self); i++) {
    if (instance_at(self, i)->failure != NULL) {
      g_propagate_error(error, g_error_copy(instance_at(self, i)->failure));
      return FALSE;
    }
  }
  return TRUE;
}

/* Kinds that join late. */

static void add_late_instances(TdlPoolThreads *self, TdlPlanning *planning) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  const guint first = count_instances(self);
  tdl_deployment_add_late(self->deployment, planning);
  for (guint i = first; i < count_instances(self); i++) {
    const char *kind = instance_at(self, i)->backend->kind;
    tdl_scheduler_add_late_instance(self->scheduler,
                                    tdl_devices_find(planning->choices, kind)->automatic);
  }
}

static gboolean start_late_instance(TdlPoolThreads *self, guint index, GError **error) {
  TdlInstance *instance = instance_at(self, index);
  for (guint n = eops_on(instance); n > 0; n--)
    if (!add_worker(self, index, slots_for(self, instance->plan), FALSE, error))
      return FALSE;
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  if (self->stopping || !add_loader(self, instance, error))
    return self->stopping;
  instance->changed = on_instance_changed;
  instance->user_data = self;
  tdl_lease_request(&instance->lease);
  tdl_leases_share_out();
  tdl_instance_take_device(instance);
  return TRUE;
}

static void run_joiner(gpointer data) {
  TdlDeployment *deployment = ((TdlPoolThreads *)data)->deployment;
  TdlPoolThreads *self = data;
  if (!tdl_joining_wait_until_due(deployment, self->scheduler))
    return;
  const guint first = count_instances(self);
  TdlPlanning *planning = tdl_deployment_plan_late(deployment);
  if (planning != NULL)
    add_late_instances(self, planning);
  for (guint i = first; i < count_instances(self); i++) {
    g_autoptr(GError) error = NULL;
    if (start_late_instance(self, i, &error))
      continue;
    g_prefix_error(&error, "%s is left out: ", instance_at(self, i)->name);
    tdl_deployment_warn(deployment, error);
  }
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  deployment->join = TDL_JOIN_OVER;
  g_cond_broadcast(&tdl_instances_changed);
}

static gboolean add_joiner(TdlPoolThreads *self, GError **error) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  return self->deployment->join == TDL_JOIN_OVER ||
         add_thread(self, "joiner", run_joiner, self, error);
}

TdlPoolThreads *tdl_threads_start(TdlDeployment *deployment, const TdlDeployment *replaced,
                                  TdlScheduler *scheduler, guint batch_size, GError **error) {
  TdlPoolThreads *self = g_new(TdlPoolThreads, 1);
  *self =
      (TdlPoolThreads){1,          deployment,
                       scheduler,  g_ptr_array_new_with_free_func((GDestroyNotify)tdl_worker_free),
                       batch_size, .threads = g_ptr_array_new_with_free_func(g_free)};
  if ((request_leases(self, replaced) || tdl_deployment_add_fallback(deployment, error)) &&
      add_loaders(self, error) && add_workers(self, error) && wait_for_loads(self, error) &&
      add_joiner(self, error))
    return self;
  g_prefix_error(error, "%s: ", tdl_model_name(deployment->model));
  tdl_threads_stop(self);
  return NULL;
}

static gboolean has_loader(const TdlPoolThreads *self, const TdlInstance *instance) {
  for (guint i = 0; i < self->threads->len; i++)
    if (((Thread *)self->threads->pdata[i])->data == instance)
      return TRUE;
  return FALSE;
}

/* Returns when to stop waiting for the threads. */
static gint64 give_devices_back(TdlPoolThreads *self) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  gint64 timeout = STOP_TIMEOUT;
  self->stopping = TRUE;
  if (self->deployment->join == TDL_JOIN_WAITING)
    self->deployment->join = TDL_JOIN_OVER;
  for (guint i = 0; i < count_instances(self); i++) {
    TdlInstance *instance = instance_at(self, i);
    tdl_lease_withdraw(&instance->lease);
    g_atomic_int_set(&instance->is_stopping, TRUE);
    if (!has_loader(self, instance))
      tdl_lease_forget(&instance->lease);
    if (tdl_instance_is_hung(instance))
      timeout = HUNG_STOP_TIMEOUT;
  }
  tdl_leases_share_out();
  g_cond_broadcast(&tdl_instances_changed);
  return tdl_clock_now() + timeout;
}

/* Whether it is finding or loading a device that no request has waited for. The lock is held. */
static gboolean is_joining(const Thread *thread) {
  if (thread->task == run_joiner)
    return thread->owner->deployment->join == TDL_JOIN_PLANNING;
  const TdlInstance *instance = thread->task == (Task)tdl_instance_run_loader ? thread->data : NULL;
  return instance != NULL && instance->is_late && instance->ready_since == 0 &&
         instance->lease.held;
}

static gboolean wait_for_end(const Thread *thread, gint64 deadline) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  for (gboolean in_time = !is_joining(thread); !thread->ended && in_time;)
    in_time = tdl_clock_wait_until(&tdl_instances_changed, &tdl_instances_lock, deadline);
  if (!thread->ended)
    tdl_exit_wait_renew();
  return thread->ended;
}

void tdl_threads_stop(TdlPoolThreads *self) {
  tdl_scheduler_stop(self->scheduler);
  const gint64 deadline = give_devices_back(self);
  for (guint i = 0; i < self->threads->len; i++) {
    const Thread *thread = self->threads->pdata[i];
    if (thread->handle != g_thread_self() && wait_for_end(thread, deadline))
      g_thread_join(thread->handle);
    else
      g_thread_unref(thread->handle);
  }
  if (self->deployment->trace != NULL)
    tdl_trace_close(self->deployment->trace);
  unref_threads(self);
}

guint tdl_threads_count_eops(const TdlPoolThreads *self) {
  return self->n_eops;
}

/* Every slot is running, as many results wait to be popped in order, and a batch is nearly full. */
guint tdl_threads_capacity(const TdlPoolThreads *self) {
  return 2 * (self->slots + tdl_scheduler_late_capacity(self->scheduler)) +
         MAX(self->batch_size, 1) - 1;
}
