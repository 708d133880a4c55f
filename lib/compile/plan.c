#include "compile/plan.h"

TdlPlan *tdl_plan_new(const TdlBackend *host, guint n_outputs) {
  TdlPlan *plan = g_new(TdlPlan, 1);
  *plan = (TdlPlan){host, host, g_array_new(FALSE, FALSE, sizeof(TdlGroup)),
                    g_array_set_size(g_array_new(FALSE, TRUE, sizeof(TdlSource)), n_outputs), 1};
  return plan;
}

double tdl_transfer_seconds(const TdlBackend *backend, const TdlType *type) {
  const double rate = backend->transfer_bytes_per_second;
  return rate > 0 ? (double)tdl_type_bytes(type) / rate : 0;
}

void tdl_plan_add_group(TdlPlan *plan, const TdlBackend *backend, TdlGraph *graph,
                        GArray *sources) {
  TdlGroup group = {backend, graph, NULL, sources, graph->n_nodes, 0, backend->launch_seconds};
  TDL_FOR_EACH_NODE (node, graph) {
    group.macs += tdl_node_macs(node);
    group.seconds += backend->cost(graph, node);
  }
  for (guint i = 0; i < graph->inputs->len; i++)
    group.seconds += tdl_transfer_seconds(backend, &((TdlValue *)graph->inputs->pdata[i])->type);
  for (guint i = 0; i < graph->outputs->len; i++)
    group.seconds +=
        tdl_transfer_seconds(backend, &g_array_index(graph->outputs, TdlOutput, i).value->type);
  g_array_append_val(plan->groups, group);
  if (plan->backend->is_host)
    plan->backend = backend;
}

static void free_alone(TdlPlan *plan) {
  for (guint i = 0; i < plan->groups->len; i++) {
    TdlGroup *group = tdl_plan_group(plan, i);
    g_clear_pointer(&group->graph, tdl_graph_free);
    if (group->program != NULL && !group->borrowed)
      group->backend->free_program(group->program);
    g_array_unref(group->sources);
  }
  g_array_unref(plan->groups);
  g_array_unref(plan->outputs);
  g_free(plan);
}

void tdl_plan_free(TdlPlan *plan) {
  g_clear_pointer(&plan->without_followers, free_alone);
  free_alone(plan);
}

static gboolean follows(const TdlPlan *plan, const TdlGroup *group) {
  return group->backend != plan->backend && !group->backend->is_host;
}

static gboolean has_followers(const TdlPlan *plan) {
  for (guint i = 0; i < plan->groups->len; i++)
    if (follows(plan, tdl_plan_group(plan, i)))
      return TRUE;
  return FALSE;
}

/* Its other groups have no graph, and get the plan's programs later. */
static TdlPlan *move_followers_to_host(const TdlPlan *plan) {
  TdlPlan *twin = tdl_plan_new(plan->host, 0);
  g_array_append_vals(twin->outputs, plan->outputs->data, plan->outputs->len);
  for (guint i = 0; i < plan->groups->len; i++) {
    TdlGroup group = *tdl_plan_group(plan, i);
    g_array_ref(group.sources);
    if (follows(plan, &group)) {
      tdl_plan_add_group(twin, plan->host, tdl_graph_copy(group.graph), group.sources);
    } else {
      group.graph = NULL;
      group.borrowed = TRUE;
      g_array_append_val(twin->groups, group);
    }
  }
  twin->backend = plan->backend;
  return twin;
}

static gboolean compile_group(TdlGroup *group, TdlCompileOptions options,
                              const TdlDevice *const *devices, GError **error) {
  while (*devices != NULL && (*devices)->backend != group->backend)
    devices++;
  options.device = *devices;
  group->program = group->backend->compile(g_steal_pointer(&group->graph), &options, error);
  if (group->program == NULL)
    g_prefix_error(error, "cannot compile for %s: ", group->backend->kind);
  return group->program != NULL;
}

gboolean tdl_plan_compile(TdlPlan *plan, const TdlCompileOptions *options,
                          const TdlDevice *const *devices, GError **error) {
  plan->gang = options->gang;
  if (has_followers(plan) && options->dump == NULL)
    plan->without_followers = move_followers_to_host(plan);
  for (guint i = 0; i < plan->groups->len; i++) {
    TdlGroup *group = tdl_plan_group(plan, i);
    TdlGroup *twin = plan->without_followers ? tdl_plan_group(plan->without_followers, i) : NULL;
    TdlCompileOptions own = *options;
    if (group->backend != plan->backend) {
      own.gang = 1;
      own.n_devices = 0;
    }
    if (!compile_group(group, own, devices, error))
      return FALSE;
    if (twin != NULL && twin->borrowed)
      twin->program = group->program;
    else if (twin != NULL && !compile_group(twin, own, devices, error))
      return FALSE;
  }
  return TRUE;
}

gboolean tdl_plan_uses(const TdlPlan *plan, const TdlBackend *backend) {
  for (guint i = 0; i < plan->groups->len; i++)
    if (tdl_plan_group(plan, i)->backend == backend)
      return TRUE;
  return FALSE;
}

double tdl_plan_seconds(const TdlPlan *plan) {
  double seconds = 0;
  for (guint i = 0; i < plan->groups->len; i++)
    seconds += tdl_plan_group(plan, i)->seconds;
  return seconds;
}

guint tdl_plan_max_batch(const TdlPlan *plan) {
  guint most = 1;
  for (guint i = 0; i < plan->groups->len; i++)
    if (tdl_plan_group(plan, i)->backend == plan->backend)
      most = MAX(most, tdl_plan_group(plan, i)->program->max_batch);
  return most;
}
