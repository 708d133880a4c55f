#include "breaking.h"

#include "backend/opencl/agreement.h"
#include "device/instance.h"
#include "support/describing.h"

TestLoaded test_loaded_new(TidlInferModel *model, const char *options) {
  g_autofree char *text = g_strconcat("device=opencl.0;", options, NULL);
  g_autoptr(TidlInferOptions) parsed = test_options(text);
  g_autoptr(GError) error = NULL;
  TestLoaded loaded = {
      tdl_planning_new(model, parsed, TDL_KINDS_ALL, &(TdlCompileOptions){0}, &error),
      g_ptr_array_new_with_free_func((GDestroyNotify)tdl_cl_unload)};
  g_assert_no_error(error);
  const TdlDeviceChoice *choice = loaded.planning->choices->pdata[0];
  for (guint i = 0; i < choice->plan->groups->len; i++) {
    const TdlGroup *group = tdl_plan_group(choice->plan, i);
    if (group->backend == choice->backend)
      g_ptr_array_add(loaded.executables,
                      tdl_group_load(group, (const TdlDevice **)choice->devices->pdata, &error));
    g_assert_no_error(error);
  }
  return loaded;
}

void test_loaded_clear(TestLoaded *loaded) {
  g_ptr_array_unref(loaded->executables);
  tdl_planning_free(loaded->planning);
}

TdlVerdict test_check_agreement(TdlClExecutable *executable, GError **error) {
  const TdlClProgram *program = (const TdlClProgram *)executable->base.program;
  return tdl_cl_check_agreement(executable, program->graph, NULL, error);
}

/* The last check has left the right answers there. */
static void clear_arenas(const TdlClExecutable *executable) {
  const gsize bytes = executable->code->frame_bytes * executable->base.program->max_batch;
  g_autofree void *zeros = g_malloc0(bytes);
  for (guint c = 0; c < TDL_CL_CONTEXTS; c++) {
    const TdlClContext *context = &executable->contexts[c];
    g_assert_cmpint(executable->cl->clEnqueueWriteBuffer(context->queue, context->arena, CL_TRUE, 0,
                                                         bytes, zeros, 0, NULL, NULL),
                    ==, CL_SUCCESS);
  }
}

gboolean test_catches(TdlClExecutable *executable, guint launch, IcdComputing computes,
                      guint contexts) {
  IcdHabits habits = {computes};
  for (guint c = 0; c < TDL_CL_CONTEXTS; c++)
    habits.objects[c] = contexts & (1u << c) ? executable->contexts[c].kernels[launch] : NULL;
  clear_arenas(executable);
  icd_set_habits(habits);
  const TdlVerdict verdict = test_check_agreement(executable, NULL);
  icd_set_habits((IcdHabits){0});
  return verdict == TDL_VERDICT_WRONG;
}
