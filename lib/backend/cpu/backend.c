/* The `cpu` back end: a device is one core, and a job runs on the caller's thread. */
#include <string.h>

#include "backend/backends.h"
#include "backend/cpu/gang.h"
#include "backend/cpu/half_kernels.h"
#include "backend/cpu/processor.h"
#include "backend/cpu/program.h"

typedef struct {
  TdlExecutable base;
  guint8 *memory; /* The arena, then the scratch of each member of the gang. */
  guint8 **buffers;
  TdlGang *gang; /* NULL for one core. */
  /* What the gang is working on. */
  const TdlStep *step;
  gint64 *stage_ns;
  GError *error;
} Executable;

static gboolean list_devices(GArray *devices, GError **error) {
  g_autofree char *name = tdl_processor_name();
  for (int i = 0, count = tdl_processor_count(); i < count; i++) {
    char *description = g_strdup_printf("%s, %s", name, tdl_isa_name(tdl_isa_best()));
    const TdlDevice device = {&tdl_cpu_backend, i, description, .automatic = TRUE};
    g_array_append_val(devices, device);
  }
  return TRUE;
}

static const char *refuses(const TdlGraph *graph, const TdlNode *node) {
  return NULL;
}

/* From rates that a core with 256-bit vectors reaches on small networks. */
static double cost(const TdlGraph *graph, const TdlNode *node) {
  const double macs_a_second = tdl_type_is_quantized(&node->inputs[0]->type) ? 55e9 : 35e9;
  const double bytes_a_second = 30e9;
  return (double)tdl_node_macs(node) / macs_a_second +
         (double)tdl_type_bytes(&node->outputs[0]->type) / bytes_a_second;
}

static TdlProgram *compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  const TdlKernels kernels = tdl_kernels(tdl_isa_best());
  return tdl_cpu_compile(graph, &kernels, options, error);
}

static void unload(TdlExecutable *base) {
  Executable *executable = (Executable *)base;
  g_clear_pointer(&executable->gang, tdl_gang_free);
  tdl_aligned_free(executable->memory);
  g_free(executable->buffers);
  g_free(executable);
}

static TdlExecutable *load(const TdlProgram *base, const TdlDevice *const *devices,
                           GError **error) {
  const TdlCpuProgram *program = (const TdlCpuProgram *)base;
  Executable *executable = g_new0(Executable, 1);
  executable->base.program = base;
  executable->memory = tdl_aligned_alloc(base->working_bytes, error);
  if (executable->memory != NULL && program->gang > 1)
    executable->gang = tdl_gang_new(program->gang, error);
  if (executable->memory == NULL || (program->gang > 1 && executable->gang == NULL)) {
    unload(&executable->base);
    return NULL;
  }
  executable->buffers = g_new(guint8 *, program->buffers->len);
  for (guint i = 0; i < program->buffers->len; i++) {
    const TdlBuffer *buffer = &g_array_index(program->buffers, TdlBuffer, i);
    executable->buffers[i] = buffer->kind == TDL_BUFFER_CONSTANT
                                 ? buffer->constant
                                 : executable->memory + buffer->lifetime.offset;
  }
  return &executable->base;
}

static void run_part(gpointer data, int part) {
  Executable *executable = data;
  const TdlCpuProgram *program = (const TdlCpuProgram *)executable->base.program;
  const TdlShare share = {
      .buffers = executable->buffers,
      .part = part,
      .parts = program->gang,
      .scratch = executable->memory + program->arena_bytes + part * program->scratch_bytes,
      .stage_ns = part == 0 ? executable->stage_ns : NULL,
      .error = &executable->error,
  };
  executable->step->run(executable->step, &share);
  if (program->kernels.release != NULL)
    program->kernels.release();
}

static void run_step(Executable *executable, const TdlStep *step) {
  executable->step = step;
  if (executable->gang != NULL)
    tdl_gang_run(executable->gang, run_part, executable);
  else
    run_part(executable, 0);
}

/* Stages that took turns are shown one after the other. The last has what was not measured. */
static void trace_step(Executable *executable, const TdlStep *step, TdlJob *job) {
  const guint count = step->stages->len;
  gint64 stage_ns[TDL_MAX_STAGES] = {0};
  executable->stage_ns = count > 1 ? stage_ns : NULL;
  gint64 start = tdl_now_ns();
  run_step(executable, step);
  const gint64 end = tdl_now_ns();
  executable->stage_ns = NULL;
  for (guint i = 0; i < count; start += stage_ns[i++]) {
    const TdlStage *stage = &g_array_index(step->stages, TdlStage, i);
    job->trace(job, &(TdlTraceEvent){stage->name, stage->kernel, stage->arithmetic, start,
                                     i + 1 < count ? start + stage_ns[i] : end, stage->macs,
                                     stage->bytes});
  }
}

static void run(TdlExecutable *base, TdlJob *job) {
  Executable *executable = (Executable *)base;
  const TdlCpuProgram *program = (const TdlCpuProgram *)base->program;
  for (guint i = 0; i < base->program->n_inputs; i++)
    executable->buffers[i] = job->inputs[i].data;
  for (guint i = 0; i < base->program->n_outputs; i++)
    executable->buffers[base->program->n_inputs + i] = job->outputs[i].data;

  const guint modes = tdl_processor_flush_denormals();
  for (guint i = 0; i < program->steps->len && executable->error == NULL; i++) {
    if (job->cancelled != NULL && g_atomic_int_get(job->cancelled))
      break;
    if (job->trace != NULL)
      trace_step(executable, program->steps->pdata[i], job);
    else
      run_step(executable, program->steps->pdata[i]);
  }
  tdl_processor_restore_modes(modes);
  job->done(job, g_steal_pointer(&executable->error));
}

/* The higher of `peak` and the set's. */
static double spin_set(const TdlConvKernels *set, double peak) {
  enum { TRIES = 20, ROUNDS = 50000 };
  for (int i = 0; i < TRIES; i++) {
    const gint64 start = tdl_now_ns();
    const double macs = (double)set->spin(ROUNDS);
    const double rate = macs * 1e9 / (double)MAX(tdl_now_ns() - start, 1);
    peak = MAX(peak, rate);
  }
  return peak;
}

static double measure_peak(const TdlDevice *device, const char *arithmetic) {
  const TdlKernels kernels = tdl_kernels(tdl_isa_best());
  double peak = 0;
  for (const TdlHalfKernels *const *set = kernels.halves; *set != NULL; set++)
    if (strcmp(arithmetic, (*set)->arithmetic) == 0)
      peak = spin_set(&(*set)->products, peak);
  if (peak > 0)
    return peak;
  for (const TdlConvKernels *const *set = strcmp(arithmetic, "int8") == 0 ? kernels.integers
                                                                          : kernels.floats;
       *set != NULL; set++)
    peak = spin_set(*set, peak);
  return peak;
}

const TdlBackend tdl_cpu_backend = {
    .kind = "cpu",
    .contexts = 1,
    .is_host = TRUE,
    .gangs = TRUE,
    .list_devices = list_devices,
    .refuses = refuses,
    .cost = cost,
    .compile = compile,
    .free_program = tdl_cpu_program_free,
    .load = load,
    .unload = unload,
    .run = run,
    .measure_peak = measure_peak,
};
