#include "pool/deployment.h"

#include "backend/backends.h"
#include "device/helper.h"
#include "model/model.h"

/* The oldest go when nobody reads them. */
#define MOST_WARNINGS 64

void tdl_deployment_free(TdlDeployment *self) {
  g_ptr_array_unref(self->instances);
  g_clear_pointer(&self->trace, tdl_trace_free);
  tdl_planning_free(self->planning);
  g_clear_pointer(&self->late_planning, tdl_planning_free);
  tidlinfer_options_free(self->late_options);
  g_async_queue_unref(self->warnings);
  g_object_unref(self->model);
  g_free(self);
}

void tdl_deployment_warn(const TdlDeployment *self, const GError *warning) {
  g_info("%s: %s", tdl_model_name(self->model), warning->message);
  g_async_queue_push(self->warnings, g_error_copy(warning));
  if (g_async_queue_length(self->warnings) > MOST_WARNINGS) {
    g_autoptr(GError) oldest = g_async_queue_try_pop(self->warnings);
  }
}

static gboolean add_instances(TdlDeployment *self, const TdlDeviceChoice *choice, GError **error) {
  const guint gang = choice->backend == choice->plan->backend ? choice->plan->gang : 1;
  for (guint i = 0; i < choice->devices->len; i += gang) {
    const TdlDevice *const *devices = (const TdlDevice *const *)&choice->devices->pdata[i];
    TdlInstance *instance = tdl_instance_new(choice, devices, &self->planning->deadlines, error);
    if (instance == NULL) {
      g_prefix_error(error, "%s: ", tdl_model_name(self->model));
      return FALSE;
    }
    instance->lease.pool = self;
    instance->lease.model_name = tdl_model_name(self->model);
    instance->lease.named = g_ptr_array_find(choice->named, devices[0], NULL);
    g_ptr_array_add(self->instances, instance);
  }
  return TRUE;
}

TdlDeployment *tdl_deployment_new(TidlInferModel *model, const TidlInferOptions *options,
                                  GError **error) {
  /* A map makes the host a spare, so its frames wait for the accelerators. */
  const gboolean has_late = tidlinfer_options_get(options, "layer-map") == NULL &&
                            tdl_devices_join_late(tidlinfer_options_get(options, "device"));
  TdlPlanning *planning = tdl_planning_new(
      model, options, has_late ? TDL_KINDS_EARLY : TDL_KINDS_ALL, &(TdlCompileOptions){0}, error);
  if (planning == NULL)
    return NULL;
  g_autoptr(TdlDeployment) self = g_new(TdlDeployment, 1);
  *self = (TdlDeployment){g_object_ref(model), planning,
                          .warnings = g_async_queue_new_full((GDestroyNotify)g_error_free),
                          .instances =
                              g_ptr_array_new_with_free_func((GDestroyNotify)tdl_instance_free)};
  if (has_late && tdl_devices_find(planning->choices, tdl_backend_host()->kind) != NULL) {
    self->late_options =
        options != NULL ? tidlinfer_options_copy(options) : tidlinfer_options_new();
    self->join = TDL_JOIN_WAITING;
  }
  for (guint i = 0; i < planning->left_out->len; i++)
    tdl_deployment_warn(self, planning->left_out->pdata[i]);
  tdl_planning_add_takeover_plans(planning);
  for (guint i = 0; i < planning->choices->len; i++)
    if (!add_instances(self, planning->choices->pdata[i], error))
      return NULL;
  const char *path = tidlinfer_options_get(options, "trace-file");
  if (path != NULL && (self->trace = tdl_trace_open(path, tdl_model_name(model), error)) == NULL)
    return NULL;
  return g_steal_pointer(&self);
}

gboolean tdl_deployment_add_fallback(TdlDeployment *self, GError **error) {
  if (tdl_devices_find(self->planning->choices, tdl_backend_host()->kind) != NULL)
    return TRUE;
  const TdlDeviceChoice *choice = tdl_planning_add_fallback(self->planning, error);
  return choice != NULL && add_instances(self, choice, error);
}

TdlPlanning *tdl_deployment_plan_late(const TdlDeployment *self) {
  g_autoptr(GError) error = NULL;
  TdlPlanning *planning = tdl_planning_new(self->model, self->late_options, TDL_KINDS_LATE,
                                           &(TdlCompileOptions){0}, &error);
  if (planning == NULL) {
    /* Other codes would mean that the pool cannot go on as it was asked to. */
    g_autoptr(GError) warning = g_error_new(TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                                            "no further device is added: %s", error->message);
    tdl_deployment_warn(self, warning);
    return NULL;
  }
  for (guint i = 0; i < planning->left_out->len; i++)
    tdl_deployment_warn(self, planning->left_out->pdata[i]);
  tdl_planning_finish(planning);
  return planning;
}

void tdl_deployment_add_late(TdlDeployment *self, TdlPlanning *planning) {
  const guint first = self->instances->len;
  self->late_planning = planning;
  /* Only a host's instance can fail to be made. */
  for (guint i = 0; i < planning->choices->len; i++)
    add_instances(self, planning->choices->pdata[i], NULL);
  for (guint i = first; i < self->instances->len; i++) {
    TdlInstance *instance = self->instances->pdata[i];
    instance->is_late = TRUE;
    instance->helper_command = tdl_helper_command(instance->name, self->model, self->late_options);
  }
}
