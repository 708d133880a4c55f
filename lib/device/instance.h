/* A device instance is one device, or one gang of them, with its groups of a plan. The EOPs on it
 * share its executables and claim its contexts.
 *
 * A host's instance is always ready. An accelerator's has a loader, a thread that loads it when its
 * lease allows, unloads it when it fails or another pool is to have it, and tries it again later.
 * One that gives wrong results is given up.
 * A driver may never return, so no other thread loads or unloads it, and none waits for the loader.
 */
#pragma once

#include "device/devices.h"
#include "device/exit_wait.h"
#include "device/leases.h"
#include "model/device_options.h"

/* One lock for all instances and leases, since pools hand devices to one another. It is never held
 * while a driver or the caller's code runs. A scheduler's lock may be taken inside it. */
extern GMutex tdl_instances_lock;
/* Broadcast whenever an instance's state or lease changes. */
extern GCond tdl_instances_changed;

typedef enum {
  TDL_INSTANCE_WAITING, /* Another pool has the device. */
  TDL_INSTANCE_LOADING,
  TDL_INSTANCE_READY,
  TDL_INSTANCE_FAILED, /* Until it has been loaded afresh. */
} TdlInstanceState;

/* What a device has done, for the statistics. Times are monotonic microseconds. */
typedef struct {
  guint64 requests; /* That it answered. */
  guint64 failures; /* That it gave back, or answered with an error. */
  guint jobs;       /* In flight. */
  gint64 busy_since, busy_time;
} TdlDeviceStats;

static inline void tdl_device_stats_begin(TdlDeviceStats *stats, gint64 now) {
  if (stats->jobs++ == 0)
    stats->busy_since = now;
}

static inline void tdl_device_stats_end(TdlDeviceStats *stats, gint64 now) {
  if (--stats->jobs == 0)
    stats->busy_time += now - stats->busy_since;
}

static inline gint64 tdl_device_stats_busy_time(const TdlDeviceStats *stats, gint64 now) {
  return stats->busy_time + (stats->jobs > 0 ? now - stats->busy_since : 0);
}

typedef struct _TdlInstance TdlInstance;

/* A job's claim on a context. */
typedef struct {
  const TdlPlan *plan;
  guint group, frames;
  /* May be NULL. Called, with the lock held and from another thread, if the job is overdue. */
  void (*give_up)(gpointer user_data);
  gpointer user_data;
  const gint *cancelled; /* The job's. */

  guint context;
  gint64 start, due; /* Of tdl_clock_now(), as an instance's times are. */
  gboolean overdue;
  TdlDriverCall call;
} TdlContextClaim;

struct _TdlInstance {
  const TdlPlan *plan, *takeover_plan; /* As in TdlDeviceChoice. */
  const TdlBackend *backend;
  const TdlDevice *const *devices;
  guint gang;
  char *name; /* Of its first device. */
  TdlDeadlines deadlines;
  gboolean is_late;      /* It joined a pool at work, which never waits for it to load. */
  char **helper_command; /* NULL, or what prepares its loads in another process. */
  /* Called with the lock held, after `state` has changed. */
  void (*changed)(TdlInstance *instance, gpointer user_data);
  gpointer user_data;

  /* For each group, or NULL for one that runs elsewhere. Fixed for as long as a job has a claim. */
  TdlExecutable **executables;

  gint is_stopping; /* Atomic. It is set when the lease is withdrawn. */

  /* Under the lock. */
  TdlInstanceState state;
  const TdlPlan *wanted_plan; /* One of the two. Broadcast after changing it. */
  const TdlPlan *loaded_plan; /* That of the executables. */
  GError *failure;            /* The last one. */
  TdlLease lease;
  TdlContextClaim **claims; /* For each context, or NULL. */
  GCond context_released;
  gint64 *frame_times; /* For each group, about the longest of late; 0 before its first job. */
  gint64 load_due;     /* 0 unless the loader is in the driver. */
  gint64 ready_since, retry_at, retry_delay;
  guint failed_loads;
  gboolean is_given_up; /* It has failed, and is not tried again. */
  TdlDeviceStats stats; /* Of its jobs. */
};

/* The plan in which it comes first, and so has EOPs. NULL for a follower that cannot take over. */
static inline const TdlPlan *tdl_instance_led_plan(const TdlInstance *instance) {
  return instance->backend == instance->plan->backend ? instance->plan : instance->takeover_plan;
}

/* The plans and the array of devices must outlive it. A host's is loaded at once. */
TdlInstance *tdl_instance_new(const TdlDeviceChoice *choice, const TdlDevice *const *devices,
                              const TdlDeadlines *deadlines, GError **error);
/* Its loader, if it had one, has ended. */
void tdl_instance_free(TdlInstance *instance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlInstance, tdl_instance_free)

/* The loader's whole life. It returns, with the device given back, once the lease is withdrawn. */
void tdl_instance_run_loader(TdlInstance *instance);

/* Waits for a context. Fails if the instance is not ready for the plan, or stops being so. */
gboolean tdl_instance_claim_context(TdlInstance *instance, TdlContextClaim *claim, GError **error);
/* Takes `failure`, which may be NULL. Fails if the job did, or was overdue. */
gboolean tdl_instance_release_context(TdlInstance *instance, TdlContextClaim *claim,
                                      GError *failure, GError **error);

/* The lock must be held for the next four. */

/* Its state as far as one of its plans goes: it is waiting while it is wanted for the other. */
TdlInstanceState tdl_instance_state_for(const TdlInstance *instance, const TdlPlan *plan);
/* Starts on a load if the lease allows it, so that the state is right before the loader runs. */
void tdl_instance_take_device(TdlInstance *instance);
/* Fails the instance if its driver is overdue. Returns when to look again. */
gint64 tdl_instance_watch(TdlInstance *instance);
/* Whether one of its threads is in a driver that is overdue. */
gboolean tdl_instance_is_hung(const TdlInstance *instance);

/* Loads a group, naming the device in the error. */
TdlExecutable *tdl_group_load(const TdlGroup *group, const TdlDevice *const *devices,
                              GError **error);
