#include "pool/joining.h"

#include "base/lock.h"

#define LEAST_SLEEP (20 * G_TIME_SPAN_MILLISECOND)

/* How long the pool would still have to work with all its devices. The lock is held. */
static gint64 time_until_due(const TdlDeployment *deployment, TdlScheduler *scheduler) {
  gint64 left = deployment->planning->deadlines.join;
  guint devices = 0;
  for (guint i = 0; i < deployment->instances->len; i++) {
    const guint gang = ((TdlInstance *)deployment->instances->pdata[i])->gang;
    const TdlDeviceStats stats = tdl_scheduler_stats(scheduler, i);
    left -= gang * tdl_device_stats_busy_time(&stats, g_get_monotonic_time());
    devices += gang;
  }
  return left > 0 ? MAX(left / MAX(devices, 1), LEAST_SLEEP) : 0;
}

gboolean tdl_joining_wait_until_due(TdlDeployment *deployment, TdlScheduler *scheduler) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  while (deployment->join == TDL_JOIN_WAITING) {
    const gint64 left = time_until_due(deployment, scheduler);
    if (left == 0)
      deployment->join = TDL_JOIN_PLANNING;
    else
      g_cond_wait_until(&tdl_instances_changed, &tdl_instances_lock, g_get_monotonic_time() + left);
  }
  return deployment->join == TDL_JOIN_PLANNING;
}

void tdl_joining_hurry(TdlDeployment *deployment) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  if (deployment->join == TDL_JOIN_WAITING) {
    deployment->join = TDL_JOIN_PLANNING;
    g_cond_broadcast(&tdl_instances_changed);
  }
  while (deployment->join != TDL_JOIN_OVER)
    g_cond_wait(&tdl_instances_changed, &tdl_instances_lock);
}
