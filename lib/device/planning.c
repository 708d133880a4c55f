#include "device/planning.h"

#include <string.h>

#include "backend/backends.h"
#include "model/model.h"
#include "model/options.h"
#include "model/precision.h"

void tdl_planning_finish(TdlPlanning *self) {
  g_clear_pointer(&self->graph, tdl_graph_free);
}

void tdl_planning_free(TdlPlanning *self) {
  tdl_planning_finish(self);
  g_ptr_array_unref(self->plans);
  g_ptr_array_unref(self->takeover_plans);
  g_ptr_array_unref(self->left_out);
  g_clear_pointer(&self->choices, g_ptr_array_unref);
  g_clear_pointer(&self->compile.settings, g_hash_table_unref);
  g_free(self);
}

static TdlDeviceChoice *choice_at(const TdlPlanning *self, guint index) {
  return self->choices->pdata[index];
}

static gboolean compile_plan(TdlPlanning *self, TdlPlan *plan, GError **error) {
  TdlCompileOptions options = self->compile;
  for (guint i = 0; options.dump != NULL && i < plan->groups->len; i++)
    options.dump("partition", tdl_plan_group(plan, i)->graph, options.user_data);
  const TdlDeviceChoice *lead = tdl_devices_find(self->choices, plan->backend->kind);
  options.gang = plan->backend->gangs && self->for_latency ? lead->devices->len : 1;
  options.n_devices = lead->devices->len;
  g_autofree const TdlDevice **devices = g_new0(const TdlDevice *, self->choices->len + 1);
  for (guint i = 0; i < self->choices->len; i++)
    devices[i] = choice_at(self, i)->devices->pdata[0];
  return tdl_plan_compile(plan, &options, devices, error);
}

/* A plan over some accelerators, or for the host if there is none. */
static TdlPlan *make_plan(TdlPlanning *self, const TdlBackend *const *accelerators, guint count,
                          const TdlLayerMap *pins, GError **error) {
  const TdlBackend *host = tdl_backend_host();
  const gboolean has_host =
      self->kinds == TDL_KINDS_LATE || tdl_devices_find(self->choices, host->kind) != NULL;
  const TdlPartitionOptions options = {host, accelerators, count, pins, !has_host};
  g_autoptr(TdlPlan) plan = tdl_partition(self->graph, &options, error);
  /* No plan follows that of a host alone, so it can free each layer's weights as it packs them. */
  if (self->choices->len == 1 && choice_at(self, 0)->backend->is_host)
    tdl_planning_finish(self);
  return plan != NULL && compile_plan(self, plan, error) ? g_steal_pointer(&plan) : NULL;
}

/* Makes a plan, and gives it to the choices that have a part in it. */
static gboolean add_plan(TdlPlanning *self, const TdlBackend *const *accelerators, guint count,
                         const TdlLayerMap *pins, GError **error) {
  TdlPlan *plan = make_plan(self, accelerators, count, pins, error);
  if (plan == NULL)
    return FALSE;
  for (guint i = 0; i < self->choices->len; i++) {
    TdlDeviceChoice *choice = choice_at(self, i);
    if (choice->backend->is_host ? count == 0 : tdl_plan_uses(plan, choice->backend))
      choice->plan = plan;
  }
  g_ptr_array_add(self->plans, plan);
  return TRUE;
}

/* The accelerators that a map names. Fails if one of them is not among the devices. */
static GPtrArray *pinned_accelerators(const TdlPlanning *self, const TdlLayerMap *pins,
                                      GError **error) {
  g_autoptr(GPtrArray) backends = g_ptr_array_new();
  for (const char *const *kind = tdl_layer_map_kinds(pins); *kind != NULL; kind++) {
    if (strcmp(*kind, tdl_backend_host()->kind) == 0)
      continue;
    const TdlDeviceChoice *choice = tdl_devices_find(self->choices, *kind);
    if (choice == NULL) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                  "layer-map names \"%s\", which is not among the devices; add it to `device`",
                  *kind);
      return NULL;
    }
    g_ptr_array_add(backends, (gpointer)choice->backend);
  }
  return g_steal_pointer(&backends);
}

static gboolean add_pinned_plan(TdlPlanning *self, const TdlLayerMap *pins, GError **error) {
  g_autoptr(GPtrArray) backends = pinned_accelerators(self, pins, error);
  return backends != NULL &&
         (backends->len == 0 ||
          add_plan(self, (const TdlBackend *const *)backends->pdata, backends->len, pins, error));
}

/* The user's map must be kept to. The model's own is followed where that can be done. */
static gboolean add_chain(TdlPlanning *self, const TdlLayerMap *pins, GError **error) {
  const TdlGraph *graph = self->graph;
  if (pins == NULL) {
    g_autoptr(TdlLayerMap) wish = tdl_layer_map_of_graph(graph);
    if (wish != NULL)
      add_pinned_plan(self, wish, NULL);
    return TRUE;
  }
  if (!tdl_layer_map_check(pins, graph, error) || !add_pinned_plan(self, pins, error))
    return FALSE;
  if (self->plans->len > 0)
    self->host_role = TDL_HOST_SPARE;
  return TRUE;
}

static gboolean add_own_plan(TdlPlanning *self, const TdlDeviceChoice *choice,
                             const TdlLayerMap *pins, GError **error) {
  if (choice->backend->is_host)
    return add_plan(self, NULL, 0, NULL, error);
  if (self->host_role != TDL_HOST_SPARE)
    return add_plan(self, &choice->backend, 1, pins, error);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING, "layer-map gives %s nothing to run",
              choice->backend->kind);
  return FALSE;
}

/* While another is left, this does without a kind that cannot run the model. */
static gboolean add_own_plans(TdlPlanning *self, const TdlLayerMap *pins, GError **error) {
  for (guint i = 0; i < self->choices->len;) {
    const TdlDeviceChoice *choice = choice_at(self, i);
    g_autoptr(GError) reason = NULL;
    if (choice->plan != NULL || add_own_plan(self, choice, pins, &reason)) {
      i++;
      continue;
    }
    const gboolean is_mistake = g_error_matches(reason, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING) &&
                                self->host_role != TDL_HOST_SPARE;
    if (is_mistake || (self->choices->len == 1 && self->kinds != TDL_KINDS_LATE)) {
      g_propagate_error(error, g_steal_pointer(&reason));
      return FALSE;
    }
    g_prefix_error(&reason, "%s is left out: ", choice->backend->kind);
    if (choice->automatic)
      g_info("%s: %s", tdl_model_name(self->model), reason->message);
    else
      g_ptr_array_add(self->left_out, g_steal_pointer(&reason));
    g_ptr_array_remove_index(self->choices, i);
  }
  return TRUE;
}

static gboolean take_graph(TdlPlanning *self, const TidlInferOptions *options, GError **error) {
  gboolean with_source = FALSE;
  for (guint i = 0; i < self->choices->len; i++)
    with_source |= choice_at(self, i)->backend->whole_models_only;
  self->precision = tdl_model_precision(self->model, options);
  self->graph = tdl_model_take_graph(self->model, with_source, error);
  return self->graph != NULL && tdl_model_apply_precision(self->model, options, self->graph, error);
}

TdlPlanning *tdl_planning_new(TidlInferModel *model, const TidlInferOptions *options,
                              TdlKinds kinds, const TdlCompileOptions *dumping, GError **error) {
  g_autoptr(TdlPlanning) self = g_new(TdlPlanning, 1);
  *self = (TdlPlanning){
      model,
      .plans = g_ptr_array_new_with_free_func((GDestroyNotify)tdl_plan_free),
      .takeover_plans = g_ptr_array_new_with_free_func((GDestroyNotify)tdl_plan_free),
      .left_out = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free),
      .kinds = kinds,
      .compile = *dumping,
      .for_latency = strcmp(tdl_options_word(options, "performance-hint", ""), "latency") == 0};
  self->compile.batch = (guint)tdl_options_int(options, "batch-size", 0);
  self->compile.settings = tdl_device_options_parse(
      tidlinfer_options_get(options, "device-options"), &self->deadlines, error);
  if (self->compile.settings == NULL)
    return NULL;
  const char *map = tidlinfer_options_get(options, "layer-map");
  g_autoptr(TdlLayerMap) pins = map != NULL ? tdl_layer_map_parse(map, error) : NULL;
  if (map != NULL && pins == NULL)
    return NULL;
  self->choices = tdl_devices_choose(tidlinfer_options_get(options, "device"), kinds,
                                     self->deadlines.load, self->left_out, error);
  if (self->choices == NULL)
    return NULL;
  if (self->choices->len == 0 || (take_graph(self, options, error) &&
                                  add_chain(self, pins, error) && add_own_plans(self, pins, error)))
    return g_steal_pointer(&self);
  g_prefix_error(error, "%s: ", tdl_model_name(model));
  return NULL;
}

void tdl_planning_add_takeover_plans(TdlPlanning *self) {
  for (guint i = 0; i < self->choices->len; i++) {
    TdlDeviceChoice *choice = choice_at(self, i);
    if (choice->backend == choice->plan->backend)
      continue;
    g_autoptr(GError) reason = NULL;
    TdlPlan *plan = make_plan(self, &choice->backend, 1, NULL, &reason);
    choice->takeover_plan = plan;
    if (plan != NULL)
      g_ptr_array_add(self->takeover_plans, plan);
    else
      g_info("%s: %s cannot take over: %s", tdl_model_name(self->model), choice->backend->kind,
             reason->message);
  }
}

const TdlDeviceChoice *tdl_planning_add_fallback(TdlPlanning *self, GError **error) {
  self->host_role = TDL_HOST_FALLBACK;
  const TdlDeviceChoice *choice = tdl_devices_add_host(self->choices);
  return add_plan(self, NULL, 0, NULL, error) ? choice : NULL;
}
