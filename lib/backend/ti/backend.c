/* The `eve` and `dsp` back ends. Both run TIDL nets with TI's firmware. The DSP also takes OpenCL
 * C, so it hands any other model to the `opencl` back end. */
#include "backend/backends.h"
#include "backend/opencl/program.h"
#include "backend/ti/executable.h"

G_STATIC_ASSERT(TDL_TI_CONTEXTS <= TDL_CL_CONTEXTS);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTiCore, device) == 0);

/* Guesses, within the 2% of a frame that TI gives for the host's part. */
#define LAUNCH_SECONDS 200e-6
#define COPIED_BYTES_PER_SECOND 500e6

/* Fitted to TI's times for JacintoNet11 and JSegNet21: 107 and 252 ms on an EVE, and 118 and 813 ms
 * on a C66x. The two have nearly the same weights, but one has twenty times the multiply-adds. */
typedef struct {
  double per_mac, per_convolution_weight;
} Seconds;
static const Seconds eve_seconds = {18e-12, 42e-9}, dsp_seconds = {86e-12, 35e-9};
/* A guess for compiled float code, at a sixth of a C66x's peak. */
static const Seconds opencl_seconds = {1e-9, 0};
#define SECONDS_PER_ELEMENT 1e-9

static gboolean is_tidl(const TdlGraph *graph) {
  return g_strcmp0(graph->source_format, "tidl") == 0;
}

static double estimate(const Seconds *seconds, const TdlNode *node) {
  const double macs = (double)tdl_node_macs(node);
  if (node->op == TDL_OP_CONV || node->op == TDL_OP_CONV_TRANSPOSE)
    return macs * seconds->per_mac +
           (double)tdl_shape_count(&node->inputs[1]->type.shape) * seconds->per_convolution_weight;
  return (macs + (double)tdl_shape_count(&node->outputs[0]->type.shape)) * SECONDS_PER_ELEMENT;
}

static gboolean eve_list(GArray *devices, GError **error) {
  return tdl_ti_list_cores(&tdl_eve_backend, FALSE, devices, error);
}

static const char *eve_refuses(const TdlGraph *graph, const TdlNode *node) {
  return is_tidl(graph) ? NULL : "an EVE runs only TIDL models";
}

static double eve_cost(const TdlGraph *graph, const TdlNode *node) {
  return estimate(&eve_seconds, node);
}

static TdlProgram *eve_compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  if (is_tidl(graph))
    return tdl_ti_compile(&tdl_eve_backend, graph, options, error);
  /* A model without nodes has none to refuse. */
  g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                      eve_refuses(graph, NULL));
  tdl_graph_free(graph);
  return NULL;
}

const TdlBackend tdl_eve_backend = {
    .kind = "eve",
    .contexts = TDL_TI_CONTEXTS,
    .groups_per_device = 1,
    .launch_seconds = LAUNCH_SECONDS,
    .transfer_bytes_per_second = COPIED_BYTES_PER_SECOND,
    .settings =
        (const char *const[]){"eve-param-heap", "eve-network-heap", "eve-memory-reuse", NULL},
    .worth_listing = tdl_ti_library_is_named,
    .list_devices = eve_list,
    .refuses = eve_refuses,
    .cost = eve_cost,
    .compile = eve_compile,
    .free_program = tdl_ti_program_free,
    .load = tdl_ti_load,
    .unload = tdl_ti_unload,
    .run = tdl_ti_run,
};

static gboolean dsp_list(GArray *devices, GError **error) {
  return tdl_ti_list_cores(&tdl_dsp_backend, TRUE, devices, error);
}

static const char *dsp_refuses(const TdlGraph *graph, const TdlNode *node) {
  return is_tidl(graph) ? NULL : tdl_opencl_backend.refuses(graph, node);
}

static gboolean dsp_wants_lowered(const TdlGraph *graph, const TdlNode *node) {
  return !is_tidl(graph) && tdl_opencl_backend.wants_lowered != NULL &&
         tdl_opencl_backend.wants_lowered(graph, node);
}

static double dsp_cost(const TdlGraph *graph, const TdlNode *node) {
  return estimate(is_tidl(graph) ? &dsp_seconds : &opencl_seconds, node);
}

static TdlProgram *dsp_compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  return is_tidl(graph) ? tdl_ti_compile(&tdl_dsp_backend, graph, options, error)
                        : tdl_opencl_backend.compile(graph, options, error);
}

/* The functions for a loaded net are an EVE's too. */
static const TdlBackend *runner_of(const TdlProgram *program) {
  return program->backend == &tdl_dsp_backend ? &tdl_eve_backend : program->backend;
}

static void dsp_free_program(TdlProgram *program) {
  runner_of(program)->free_program(program);
}

static TdlExecutable *dsp_load(const TdlProgram *program, const TdlDevice *const *devices,
                               GError **error) {
  return runner_of(program)->load(program, devices, error);
}

static void dsp_unload(TdlExecutable *executable) {
  runner_of(executable->program)->unload(executable);
}

static void dsp_run(TdlExecutable *executable, TdlJob *job) {
  runner_of(executable->program)->run(executable, job);
}

const TdlBackend tdl_dsp_backend = {
    .kind = "dsp",
    .contexts = TDL_TI_CONTEXTS,
    .groups_per_device = 1,
    .launch_seconds = LAUNCH_SECONDS,
    .transfer_bytes_per_second = COPIED_BYTES_PER_SECOND,
    .settings =
        (const char *const[]){"dsp-param-heap", "dsp-network-heap", "dsp-memory-reuse", NULL},
    .worth_listing = tdl_ti_library_is_named,
    .list_devices = dsp_list,
    .refuses = dsp_refuses,
    .wants_lowered = dsp_wants_lowered,
    .cost = dsp_cost,
    .compile = dsp_compile,
    .free_program = dsp_free_program,
    .load = dsp_load,
    .unload = dsp_unload,
    .run = dsp_run,
};
