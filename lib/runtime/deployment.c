#include "runtime/deployment.h"

#include <string.h>
#include <tidlinfer/pool.h>

#include "backend/backends.h"
#include "runtime/devices.h"
#include "runtime/model.h"
#include "runtime/options.h"

static TdlDeployment *choose_devices(TidlInferModel *model, const TidlInferOptions *options,
                                     GError **error) {
  GPtrArray *choices = tdl_devices_choose(tidlinfer_options_get(options, "device"), error);
  if (choices == NULL)
    return NULL;
  TdlDeployment *self = g_new(TdlDeployment, 1);
  *self = (TdlDeployment){g_object_ref(model), choices,
                          g_ptr_array_new_with_free_func((GDestroyNotify)tdl_plan_free),
                          g_ptr_array_new_with_free_func((GDestroyNotify)tdl_station_free)};
  return self;
}

void tdl_deployment_free(TdlDeployment *self) {
  g_ptr_array_unref(self->stations);
  g_ptr_array_unref(self->plans);
  g_ptr_array_unref(self->choices);
  g_object_unref(self->model);
  g_free(self);
}

static guint gang_size(const TdlDeviceChoice *choice, const TidlInferOptions *options) {
  const char *hint = tdl_options_word(options, "performance-hint", "throughput");
  return choice->backend->gangs && strcmp(hint, "latency") == 0 ? choice->devices->len : 1;
}

/* What to do with one kind of device and its plan. On failure it leaves nothing that uses the plan.
 */
typedef gboolean (*UsePlan)(TdlDeployment *self, TdlDeviceChoice *choice, TdlPlan *plan,
                            const TidlInferOptions *options, gpointer user_data, GError **error);

/* Makes a plan for each kind of device. While another is left, this does without a kind that can
 * run too little of the model, and one that fails but was only chosen by `auto`. */
static gboolean make_plans(TdlDeployment *self, const TidlInferOptions *options, UsePlan use,
                           gpointer user_data, GError **error) {
  g_autoptr(GError) reason = NULL;
  for (guint i = 0; i < self->choices->len;) {
    TdlDeviceChoice *choice = self->choices->pdata[i];
    g_clear_error(&reason);
    g_autoptr(TdlPlan) plan =
        tdl_partition(tdl_model_graph(self->model), choice->backend, tdl_backend_host(), &reason);
    if (plan != NULL && use(self, choice, plan, options, user_data, &reason)) {
      g_ptr_array_add(self->plans, g_steal_pointer(&plan));
      i++;
      continue;
    }
    const gboolean optional = plan == NULL || (choice->automatic && !choice->backend->is_host);
    if (!optional || self->choices->len == 1) {
      g_propagate_prefixed_error(error, g_steal_pointer(&reason),
                                 "%s: ", tdl_model_name(self->model));
      return FALSE;
    }
    g_info("%s: left out: %s", tdl_model_name(self->model), reason->message);
    g_ptr_array_remove_index(self->choices, i);
  }
  return TRUE;
}

static gboolean put_on_devices(TdlDeployment *self, TdlDeviceChoice *choice, TdlPlan *plan,
                               const TidlInferOptions *options, gpointer user_data,
                               GError **error) {
  if (!tdl_devices_lease(choice, tdl_model_name(self->model), error) ||
      !tdl_plan_compile(plan,
                        &(TdlCompileOptions){.gang = gang_size(choice, options),
                                             .device = choice->devices->pdata[0]},
                        error))
    return FALSE;
  const guint earlier = self->stations->len;
  for (guint i = 0; i < choice->devices->len; i += plan->gang) {
    TdlStation *station =
        tdl_station_new(plan, (const TdlDevice *const *)&choice->devices->pdata[i], error);
    if (station == NULL) {
      g_ptr_array_set_size(self->stations, (gint)earlier);
      return FALSE;
    }
    g_ptr_array_add(self->stations, station);
  }
  return TRUE;
}

TdlDeployment *tdl_deployment_new(TidlInferModel *model, const TidlInferOptions *options,
                                  GError **error) {
  g_autoptr(TdlDeployment) self = choose_devices(model, options, error);
  if (self == NULL || !make_plans(self, options, put_on_devices, NULL, error))
    return NULL;
  return g_steal_pointer(&self);
}

typedef struct {
  const char *wanted;
  gboolean graphviz;
  GPtrArray *stages; /* The names of all that were seen. */
  GPtrArray *graphs; /* The text of each group at the wanted stage. */
} Dump;

static gboolean note_stage(Dump *dump, const char *stage) {
  if (!g_ptr_array_find_with_equal_func(dump->stages, stage, g_str_equal, NULL))
    g_ptr_array_add(dump->stages, g_strdup(stage));
  return strcmp(stage, dump->wanted) == 0;
}

static void dump_stage(const char *stage, const TdlGraph *graph, gpointer user_data) {
  Dump *dump = user_data;
  if (note_stage(dump, stage))
    g_ptr_array_add(dump->graphs, tdl_graph_dump(graph, dump->graphviz));
}

static void dump_text(const char *stage, const char *text, gpointer user_data) {
  Dump *dump = user_data;
  if (note_stage(dump, stage))
    g_ptr_array_add(dump->graphs, g_strdup(text));
}

/* Takes no lease, so that it works beside a running pool. */
static gboolean dump_plan(TdlDeployment *self, TdlDeviceChoice *choice, TdlPlan *plan,
                          const TidlInferOptions *options, gpointer user_data, GError **error) {
  for (guint i = 0; i < plan->groups->len; i++)
    dump_stage("partition", tdl_plan_group(plan, i)->graph, user_data);
  const TdlCompileOptions compile = {.gang = gang_size(choice, options),
                                     .dump = dump_stage,
                                     .user_data = user_data,
                                     .dump_text = dump_text,
                                     .device = choice->devices->pdata[0]};
  return tdl_plan_compile(plan, &compile, error);
}

static char *join(GPtrArray *strings, const char *separator) {
  g_ptr_array_add(strings, NULL);
  return g_strjoinv(separator, (char **)strings->pdata);
}

char *tidlinfer_model_dump(TidlInferModel *model, const TidlInferOptions *options,
                           const char *stage, gboolean graphviz, GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_MODEL(model) && stage != NULL, NULL);
  g_autoptr(GPtrArray) stages = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) graphs = g_ptr_array_new_with_free_func(g_free);
  Dump dump = {stage, graphviz, stages, graphs};
  dump_stage("import", tdl_model_graph(model), &dump);
  if (graphs->len == 0) {
    g_autoptr(TdlDeployment) self = choose_devices(model, options, error);
    if (self == NULL || !make_plans(self, options, dump_plan, &dump, error))
      return NULL;
  }
  if (graphs->len > 0)
    return join(graphs, "\n");
  g_autofree char *asked = g_utf8_make_valid(stage, -1);
  g_autofree char *known = join(stages, ", ");
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "there is no stage \"%s\"; choose from %s", asked, known);
  return NULL;
}
