#include "device/instance.h"

#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "device/helper.h"

/* Without a `deadline`, a job has this long, and so many times what such a job has taken. */
#define LEAST_DEADLINE (5 * G_TIME_SPAN_SECOND)
#define DEADLINE_FACTOR 20
/* A first job may wake the device, and its estimate is rough. */
#define FIRST_JOB_ALLOWANCE (10 * G_TIME_SPAN_SECOND)
#define ESTIMATE_FACTOR 5
/* The longest wait before a retry, and how long a device must work to be forgiven. */
#define LONGEST_RETRY (60 * G_TIME_SPAN_SECOND)
/* Each try may compile, so a device whose programs are verified has only so many first loads. */
#define MOST_FIRST_LOADS 5
/* In place of a time, once the loader's call has been found overdue. */
#define OVERDUE G_MAXINT64

GMutex tdl_instances_lock;
GCond tdl_instances_changed;
/* Under the lock. One runs at a time, and may do the next one's work. */
static gboolean helper_is_running;

TdlExecutable *tdl_group_load(const TdlGroup *group, const TdlDevice *const *devices,
                              GError **error) {
  TdlExecutable *executable = group->backend->load(group->program, devices, error);
  if (executable == NULL) {
    g_autofree char *name = tdl_device_name(devices[0]);
    g_prefix_error(error, "cannot load on %s: ", name);
  }
  return executable;
}

static gboolean load_groups(TdlInstance *instance, GError **error) {
  for (guint i = 0; i < instance->loaded_plan->groups->len; i++) {
    const TdlGroup *group = tdl_plan_group(instance->loaded_plan, i);
    if (group->backend != instance->backend)
      continue;
    instance->executables[i] = tdl_group_load(group, instance->devices, error);
    if (instance->executables[i] == NULL)
      return FALSE;
  }
  return TRUE;
}

static TdlVerdict verify_groups(TdlInstance *instance, GError **error) {
  TdlVerdict verdict = TDL_VERDICT_RIGHT;
  for (guint i = 0; i < instance->loaded_plan->groups->len && verdict == TDL_VERDICT_RIGHT; i++)
    if (instance->executables[i] != NULL)
      verdict = instance->backend->verify(instance->executables[i], &instance->is_stopping, error);
  if (verdict != TDL_VERDICT_RIGHT)
    g_prefix_error(error, "cannot use %s: ", instance->name);
  return verdict;
}

static void unload_groups(TdlInstance *instance) {
  for (guint i = 0; i < instance->loaded_plan->groups->len; i++)
    if (instance->executables[i] != NULL)
      instance->backend->unload(g_steal_pointer(&instance->executables[i]));
}

TdlInstance *tdl_instance_new(const TdlDeviceChoice *choice, const TdlDevice *const *devices,
                              const TdlDeadlines *deadlines, GError **error) {
  const TdlBackend *backend = choice->backend;
  const TdlPlan *plan = choice->plan, *takeover_plan = choice->takeover_plan;
  const guint groups = MAX(plan->groups->len, takeover_plan ? takeover_plan->groups->len : 0);
  g_autoptr(TdlInstance) instance = g_new(TdlInstance, 1);
  *instance = (TdlInstance){.plan = plan,
                            .takeover_plan = takeover_plan,
                            .wanted_plan = plan,
                            .loaded_plan = plan,
                            .backend = backend,
                            .devices = devices,
                            .gang = backend == plan->backend ? plan->gang : 1,
                            .name = tdl_device_name(devices[0]),
                            .deadlines = *deadlines,
                            .executables = g_new0(TdlExecutable *, groups),
                            .state = backend->is_host ? TDL_INSTANCE_READY : TDL_INSTANCE_WAITING,
                            .lease.device = devices[0],
                            .claims = g_new0(TdlContextClaim *, backend->contexts),
                            .frame_times = g_new0(gint64, groups)};
  g_cond_init(&instance->context_released);
  return !backend->is_host || load_groups(instance, error) ? g_steal_pointer(&instance) : NULL;
}

void tdl_instance_free(TdlInstance *instance) {
  unload_groups(instance);
  g_cond_clear(&instance->context_released);
  g_clear_error(&instance->failure);
  g_free(instance->frame_times);
  g_free(instance->claims);
  g_free(instance->executables);
  g_free(instance->name);
  g_strfreev(instance->helper_command);
  g_free(instance);
}

/* States. The lock is held. */

static void set_state(TdlInstance *instance, TdlInstanceState state) {
  instance->state = state;
  instance->lease.failed = state == TDL_INSTANCE_FAILED;
  instance->changed(instance, instance->user_data);
  g_cond_broadcast(&instance->context_released);
  g_cond_broadcast(&tdl_instances_changed);
}

TdlInstanceState tdl_instance_state_for(const TdlInstance *instance, const TdlPlan *plan) {
  if (plan != instance->wanted_plan)
    return TDL_INSTANCE_WAITING;
  const gboolean must_reload =
      instance->state == TDL_INSTANCE_READY && plan != instance->loaded_plan;
  return must_reload ? TDL_INSTANCE_LOADING : instance->state;
}

static void put_off_retry(TdlInstance *instance) {
  const gint64 now = tdl_clock_now(), first = instance->deadlines.retry;
  if (instance->state == TDL_INSTANCE_READY && now - instance->ready_since > LONGEST_RETRY)
    instance->retry_delay = 0;
  instance->retry_delay = CLAMP(2 * instance->retry_delay, first, MAX(first, LONGEST_RETRY));
  instance->retry_at = now + instance->retry_delay;
}

/* Takes the error. What else goes wrong before the device is back follows from the first. */
static void fail(TdlInstance *instance, GError *error) {
  if (instance->state == TDL_INSTANCE_FAILED) {
    g_error_free(error);
    return;
  }
  put_off_retry(instance);
  g_clear_error(&instance->failure);
  instance->failure = error;
  set_state(instance, TDL_INSTANCE_FAILED);
}

static void give_up(TdlInstance *instance, GError *error) {
  instance->is_given_up = TRUE;
  g_clear_error(&instance->failure);
  instance->failure = error;
  set_state(instance, TDL_INSTANCE_FAILED);
}

static GError *timeout_error(const TdlInstance *instance, const char *what, gint64 time,
                             const char *setting) {
  return g_error_new(TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                     "%s did not %s within %" G_GINT64_FORMAT
                     " ms; if it is only slow, raise %s in device-options",
                     instance->name, what, time / G_TIME_SPAN_MILLISECOND, setting);
}

gint64 tdl_instance_watch(TdlInstance *instance) {
  const TdlDeadlines *deadlines = &instance->deadlines;
  const gint64 now = tdl_clock_now();
  /* Nothing that starts from now on is due sooner, so a job need not wake the watchdog. */
  gint64 next = now + MIN(deadlines->job > 0 ? deadlines->job : LEAST_DEADLINE, deadlines->load);
  if (instance->load_due > now) {
    next = MIN(next, instance->load_due);
  } else if (instance->load_due > 0) {
    instance->load_due = OVERDUE;
    fail(instance, timeout_error(instance, "load the model", deadlines->load, "load-deadline"));
  }
  for (guint i = 0; i < instance->backend->contexts; i++) {
    TdlContextClaim *claim = instance->claims[i];
    if (claim == NULL || claim->overdue)
      continue;
    claim->overdue = claim->due <= now;
    if (!claim->overdue) {
      next = MIN(next, claim->due);
      continue;
    }
    fail(instance, timeout_error(instance, "answer", claim->due - claim->start, "deadline"));
    if (claim->give_up != NULL)
      claim->give_up(claim->user_data);
  }
  return next;
}

gboolean tdl_instance_is_hung(const TdlInstance *instance) {
  for (guint i = 0; i < instance->backend->contexts; i++)
    if (instance->claims[i] != NULL && instance->claims[i]->overdue)
      return TRUE;
  return instance->load_due == OVERDUE;
}

/* The loader. The lock is held, but for the calls into the driver. */

void tdl_instance_take_device(TdlInstance *instance) {
  TdlLease *lease = &instance->lease;
  if (lease->held || !lease->granted || tdl_lease_obstacle(lease) != NULL ||
      instance->is_given_up || instance->retry_at > tdl_clock_now())
    return;
  lease->held = TRUE;
  if (instance->state == TDL_INSTANCE_WAITING)
    set_state(instance, TDL_INSTANCE_LOADING);
}

static void enter_driver(TdlInstance *instance, TdlDriverCall *call) {
  instance->load_due = tdl_clock_now() + instance->deadlines.load;
  tdl_exit_wait_add(call, TDL_CALL_LOAD);
  g_mutex_unlock(&tdl_instances_lock);
}

static void leave_driver(TdlInstance *instance, TdlDriverCall *call) {
  g_mutex_lock(&tdl_instances_lock);
  tdl_exit_wait_remove(call);
  instance->load_due = 0;
}

static gboolean needs_preparing(TdlInstance *instance) {
  if (instance->helper_command == NULL || instance->backend->needs_preparing == NULL ||
      instance->lease.withdrawn)
    return FALSE;
  TdlDriverCall call;
  enter_driver(instance, &call);
  gboolean needs = FALSE;
  for (guint i = 0; i < instance->loaded_plan->groups->len && !needs; i++) {
    const TdlGroup *group = tdl_plan_group(instance->loaded_plan, i);
    needs = group->backend == instance->backend &&
            group->backend->needs_preparing(group->program, instance->devices[0]);
  }
  leave_driver(instance, &call);
  return needs;
}

static TdlHelp prepare(TdlInstance *instance, GError **error) {
  gboolean needs;
  while ((needs = needs_preparing(instance)) && helper_is_running)
    while (helper_is_running && !instance->lease.withdrawn)
      g_cond_wait(&tdl_instances_changed, &tdl_instances_lock);
  if (!needs)
    return TDL_HELP_OVER;
  helper_is_running = TRUE;
  g_mutex_unlock(&tdl_instances_lock);
  const TdlHelp help = tdl_helper_run(instance->helper_command, instance->deadlines.load,
                                      &instance->is_stopping, error);
  g_mutex_lock(&tdl_instances_lock);
  helper_is_running = FALSE;
  g_cond_broadcast(&tdl_instances_changed);
  return help;
}

static TdlVerdict load_and_verify(TdlInstance *instance, GError **error) {
  const TdlHelp help = prepare(instance, error);
  if (help != TDL_HELP_OVER)
    return help == TDL_HELP_LOST ? TDL_VERDICT_WRONG : TDL_VERDICT_NONE;
  if (instance->is_late && instance->lease.withdrawn) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "its pool has stopped");
    return TDL_VERDICT_NONE;
  }
  TdlDriverCall call;
  enter_driver(instance, &call);
  const gboolean loaded = load_groups(instance, error);
  leave_driver(instance, &call);
  if (!loaded || instance->backend->verify == NULL)
    return loaded ? TDL_VERDICT_RIGHT : TDL_VERDICT_NONE;
  enter_driver(instance, &call);
  const TdlVerdict verdict = verify_groups(instance, error);
  leave_driver(instance, &call);
  return verdict;
}

static void load(TdlInstance *instance) {
  GError *error = NULL;
  if (instance->loaded_plan != instance->wanted_plan) {
    instance->loaded_plan = instance->wanted_plan;
    memset(instance->frame_times, 0, instance->loaded_plan->groups->len * sizeof(gint64));
  }
  const TdlVerdict verdict = load_and_verify(instance, &error);
  if (verdict == TDL_VERDICT_RIGHT) {
    instance->ready_since = tdl_clock_now();
    set_state(instance, TDL_INSTANCE_READY);
  } else if (verdict == TDL_VERDICT_WRONG ||
             (instance->backend->verify != NULL && instance->ready_since == 0 &&
              ++instance->failed_loads == MOST_FIRST_LOADS)) {
    give_up(instance, error);
  } else {
    if (instance->state == TDL_INSTANCE_FAILED)
      put_off_retry(instance);
    fail(instance, error);
  }
}

/* A job that is overdue may still write to the executable, so this waits even for that. */
static void unload(TdlInstance *instance) {
  /* If it keeps the device, the other plan comes next. Requests wait for that, so it has a
   * deadline. */
  if (instance->state == TDL_INSTANCE_READY)
    set_state(instance, instance->lease.granted ? TDL_INSTANCE_LOADING : TDL_INSTANCE_WAITING);
  if (instance->state == TDL_INSTANCE_LOADING)
    instance->load_due = tdl_clock_now() + instance->deadlines.load;
  while (instance->stats.jobs > 0)
    g_cond_wait(&instance->context_released, &tdl_instances_lock);
  TdlDriverCall call;
  tdl_exit_wait_add(&call, TDL_CALL_UNLOAD);
  g_mutex_unlock(&tdl_instances_lock);
  unload_groups(instance);
  g_mutex_lock(&tdl_instances_lock);
  tdl_exit_wait_remove(&call);
  instance->load_due = 0;
  instance->lease.held = FALSE;
  if (instance->state == TDL_INSTANCE_LOADING && !instance->lease.granted)
    set_state(instance, TDL_INSTANCE_WAITING);
  g_cond_broadcast(&tdl_instances_changed);
}

void tdl_instance_run_loader(TdlInstance *instance) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  while (!instance->lease.withdrawn) {
    const gboolean resting = instance->retry_at > tdl_clock_now();
    tdl_instance_take_device(instance);
    if (instance->lease.held) {
      load(instance);
      while (tdl_instance_state_for(instance, instance->loaded_plan) == TDL_INSTANCE_READY &&
             instance->lease.granted)
        g_cond_wait(&tdl_instances_changed, &tdl_instances_lock);
      unload(instance);
    } else if (resting) {
      tdl_clock_wait_until(&tdl_instances_changed, &tdl_instances_lock, instance->retry_at);
    } else {
      g_cond_wait(&tdl_instances_changed, &tdl_instances_lock);
    }
  }
  tdl_lease_forget(&instance->lease);
  g_cond_broadcast(&tdl_instances_changed);
}

/* Jobs. */

static gint64 time_allowed(const TdlInstance *instance, const TdlContextClaim *claim) {
  if (instance->deadlines.job > 0)
    return instance->deadlines.job;
  const gint64 known = instance->frame_times[claim->group];
  if (known > 0)
    return LEAST_DEADLINE + known * claim->frames * DEADLINE_FACTOR;
  const double estimate = tdl_plan_group(claim->plan, claim->group)->seconds * ESTIMATE_FACTOR;
  return LEAST_DEADLINE + FIRST_JOB_ALLOWANCE +
         (gint64)(MIN(estimate, 3600) * G_TIME_SPAN_SECOND) * claim->frames * DEADLINE_FACTOR;
}

static gboolean find_context(const TdlInstance *instance, guint *context) {
  for (*context = 0; *context < instance->backend->contexts; ++*context)
    if (instance->claims[*context] == NULL)
      return TRUE;
  return FALSE;
}

static gboolean refuse_claim(const TdlInstance *instance, GError **error) {
  if (instance->state == TDL_INSTANCE_FAILED)
    g_propagate_error(error, g_error_copy(instance->failure));
  else
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "%s does not have the model loaded",
                instance->name);
  return FALSE;
}

gboolean tdl_instance_claim_context(TdlInstance *instance, TdlContextClaim *claim, GError **error) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  while (tdl_instance_state_for(instance, claim->plan) == TDL_INSTANCE_READY &&
         !find_context(instance, &claim->context))
    g_cond_wait(&instance->context_released, &tdl_instances_lock);
  if (tdl_instance_state_for(instance, claim->plan) != TDL_INSTANCE_READY)
    return refuse_claim(instance, error);
  claim->start = tdl_clock_now();
  claim->due = claim->start + time_allowed(instance, claim);
  claim->overdue = FALSE;
  instance->claims[claim->context] = claim;
  /* A driver may compile again for a new size of batch. */
  if (!instance->backend->is_host)
    tdl_exit_wait_add(&claim->call, TDL_CALL_JOB);
  tdl_device_stats_begin(&instance->stats, g_get_monotonic_time());
  return TRUE;
}

gboolean tdl_instance_release_context(TdlInstance *instance, TdlContextClaim *claim,
                                      GError *failure, GError **error) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  instance->claims[claim->context] = NULL;
  if (!instance->backend->is_host)
    tdl_exit_wait_remove(&claim->call);
  g_cond_broadcast(&instance->context_released);
  const gint64 now = tdl_clock_now();
  tdl_device_stats_end(&instance->stats, g_get_monotonic_time());
  *(failure != NULL || claim->overdue ? &instance->stats.failures : &instance->stats.requests) +=
      claim->frames;
  if (failure != NULL) {
    failure->domain = TIDLINFER_ERROR;
    failure->code = TIDLINFER_ERROR_DEVICE;
    g_prefix_error(&failure, "%s failed: ", instance->name);
    fail(instance, failure);
    return refuse_claim(instance, error);
  }
  /* It may have ended early, and would then make the next deadline too short. */
  if (!claim->overdue && claim->cancelled != NULL && g_atomic_int_get(claim->cancelled))
    return TRUE;
  gint64 *known = &instance->frame_times[claim->group];
  const gint64 time = (now - claim->start) / claim->frames + 1;
  *known = MAX(time, *known - *known / 16);
  return !claim->overdue || refuse_claim(instance, error);
}
