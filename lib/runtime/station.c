#include "runtime/station.h"

#include "runtime/devices.h"

TdlExecutable *tdl_group_load(const TdlGroup *group, const TdlDevice *const *devices,
                              GError **error) {
  TdlExecutable *executable = group->backend->load(group->program, devices, error);
  if (executable == NULL) {
    g_autofree char *name = tdl_device_name(devices[0]);
    g_prefix_error(error, "cannot load on %s: ", name);
  }
  return executable;
}

TdlStation *tdl_station_new(const TdlPlan *plan, const TdlDevice *const *devices, GError **error) {
  g_autoptr(TdlStation) station = g_new(TdlStation, 1);
  *station = (TdlStation){plan, devices, g_new0(TdlExecutable *, plan->groups->len),
                          g_new(GMutex, plan->backend->contexts)};
  for (guint i = 0; i < plan->backend->contexts; i++)
    g_mutex_init(&station->contexts[i]);
  for (guint i = 0; i < plan->groups->len; i++) {
    const TdlGroup *group = tdl_plan_group(plan, i);
    if (group->backend != plan->backend)
      continue;
    station->executables[i] = tdl_group_load(group, devices, error);
    if (station->executables[i] == NULL)
      return NULL;
  }
  return g_steal_pointer(&station);
}

void tdl_station_free(TdlStation *station) {
  const TdlBackend *backend = station->plan->backend;
  for (guint i = 0; i < station->plan->groups->len; i++)
    if (station->executables[i] != NULL)
      backend->unload(station->executables[i]);
  for (guint i = 0; i < backend->contexts; i++)
    g_mutex_clear(&station->contexts[i]);
  g_free(station->contexts);
  g_free(station->executables);
  g_free(station);
}
