#include "backend/opencl/timing.h"

#include <math.h>

#include "backend/opencl/build.h"

/* A desktop's watchdog resets a GPU whose kernel takes half a second or more. So a variant starts
 * with a part of its work-groups that the slowest GPU soon ends, and the part grows from there. */
#define FIRST_MACS (1 << 24)
#define LONGEST_NS 100e6
#define MOST_GROWTH 8
#define ROUNDS 3

typedef struct {
  const TdlClVariant *variant;
  cl_program program;
  cl_kernel kernel; /* NULL once it has failed. */
  double share;     /* Of the work-groups of all frames. */
  double best_ns;   /* For all of them. */
} Trial;

typedef struct {
  TdlClExecutable *executable;
  const TdlClLibrary *cl;
  cl_command_queue queue;
  const TdlClLaunch *launch;
  guint frames;
} Timer;

/* Each has a program of its own, so that one which the compiler refuses costs no other. */
static void build(const Timer *self, Trial *trial) {
  TdlClExecutable *executable = self->executable;
  g_autofree char *source = g_strdup_printf("%.*s%s", (int)executable->code->preamble_length,
                                            executable->code->source->str, trial->variant->source);
  trial->program = tdl_cl_build_from_source(
      &(TdlClBuild){executable->device, executable->context, source}, NULL);
  if (trial->program != NULL)
    trial->kernel = tdl_cl_make_kernel(executable, trial->program, trial->variant->kernel,
                                       self->launch, executable->contexts[0].arena, NULL);
  if (trial->kernel != NULL &&
      tdl_cl_true_group_limit(executable, trial->kernel, trial->variant->group_size) <
          trial->variant->group_size)
    g_clear_pointer(&trial->kernel, self->cl->clReleaseKernel);
}

/* By the device's clock; 0 if it has none. */
static double length_of(const Timer *self, cl_event event) {
  cl_ulong start = 0, end = 0;
  if (self->cl->clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start,
                                        NULL) != CL_SUCCESS ||
      self->cl->clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) !=
          CL_SUCCESS)
    return 0;
  return end > start ? (double)(end - start) : 0;
}

/* Launches the trial's share, which it rounds to whole work-groups. Returns the nanoseconds. */
static double run(const Timer *self, Trial *trial) {
  const TdlClVariant *variant = trial->variant;
  const double frames = trial->share * self->frames;
  const gsize groups =
      (gsize)CLAMP(frames * (double)variant->groups + 0.5, 1, (double)variant->groups);
  const size_t global[] = {groups * variant->group_size, (size_t)MAX(frames + 0.5, 1)};
  const size_t local[] = {variant->group_size, 1};
  trial->share = (double)groups * (double)global[1] / (double)variant->groups / self->frames;

  cl_event event = NULL;
  const gint64 start = tdl_now_ns();
  if (self->cl->clEnqueueNDRangeKernel(self->queue, trial->kernel, 2, NULL, global, local, 0, NULL,
                                       &event) != CL_SUCCESS ||
      self->cl->clWaitForEvents(1, &event) != CL_SUCCESS)
    g_clear_pointer(&trial->kernel, self->cl->clReleaseKernel);
  const double waited = (double)(tdl_now_ns() - start);
  const double length = trial->kernel != NULL ? length_of(self, event) : 0;
  g_clear_pointer(&event, self->cl->clReleaseEvent);
  return length > 0 ? length : waited;
}

static void find_share(const Timer *self, Trial *trial) {
  trial->share = MIN(FIRST_MACS / ((double)MAX(self->launch->macs, 1) * self->frames), 1);
  while (trial->kernel != NULL) {
    const double growth = LONGEST_NS / MAX(run(self, trial), LONGEST_NS / MOST_GROWTH);
    if (trial->share >= 1 || growth < 2)
      return;
    trial->share = MIN(trial->share * (int)growth, 1);
  }
}

gboolean tdl_cl_time_variants(TdlClExecutable *executable, cl_command_queue queue,
                              const TdlClLaunch *launch, guint frames, gint64 end, guint32 *times) {
  const Timer self = {executable, executable->cl, queue, launch, frames};
  g_autofree Trial *trials = g_new0(Trial, launch->n_variants);
  guint count = 0;
  for (; count + 1 < launch->n_variants && tdl_now_ns() < end; count++) {
    trials[count] = (Trial){tdl_cl_variant(executable->code, launch, count), .best_ns = INFINITY};
    build(&self, &trials[count]);
    find_share(&self, &trials[count]);
  }
  /* In turns, and with no compiler between them, so that all see the same clock rate. */
  for (int round = 0; round < ROUNDS; round++) {
    for (Trial *trial = trials; trial < trials + count; trial++) {
      const double ns = trial->kernel != NULL ? run(&self, trial) : INFINITY;
      trial->best_ns = MIN(trial->best_ns, ns / trial->share);
    }
  }
  for (guint i = 0; i < launch->n_variants; i++) {
    times[i] = trials[i].kernel != NULL ? (guint32)MIN(trials[i].best_ns / 100, TDL_CL_NO_TIME - 1)
                                        : TDL_CL_NO_TIME;
    g_clear_pointer(&trials[i].kernel, self.cl->clReleaseKernel);
    g_clear_pointer(&trials[i].program, self.cl->clReleaseProgram);
  }
  return count + 1 == launch->n_variants;
}
