#include "compile/plan.h"

void tdl_plan_free(TdlPlan *plan) {
  for (guint i = 0; i < plan->groups->len; i++) {
    TdlGroup *group = tdl_plan_group(plan, i);
    g_clear_pointer(&group->graph, tdl_graph_free);
    if (group->program != NULL)
      group->backend->free_program(group->program);
    g_array_unref(group->sources);
  }
  g_array_unref(plan->groups);
  g_array_unref(plan->outputs);
  g_free(plan);
}

gboolean tdl_plan_compile(TdlPlan *plan, const TdlCompileOptions *options, GError **error) {
  plan->gang = options->gang;
  for (guint i = 0; i < plan->groups->len; i++) {
    TdlGroup *group = tdl_plan_group(plan, i);
    TdlCompileOptions own = *options;
    if (group->backend != plan->backend)
      own.gang = 1;
    group->program = group->backend->compile(g_steal_pointer(&group->graph), &own, error);
    if (group->program == NULL) {
      g_prefix_error(error, "cannot compile for %s: ", group->backend->kind);
      return FALSE;
    }
  }
  return TRUE;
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
