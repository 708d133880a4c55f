/* The `eve` and `dsp` back ends. Both run TIDL nets with TI's firmware. The DSP also takes OpenCL
 * C, so it hands any other model to the `opencl` back end. */
#include "backend/backends.h"
#include "backend/ti/executable.h"

/* TI's figure for the host's part, under 2% of a frame, is mostly copies. */
#define LAUNCH_SECONDS 200e-6
#define COPIED_BYTES_PER_SECOND 500e6

/* Fitted to TI's times for JacintoNet11 and JSegNet21: 107 and 252 ms on an EVE, and 118 and 813 ms
 * on a C66x. The two have nearly the same weights, but one has twenty times the multiply-adds. */
typedef struct {
  double per_mac, per_convolution_weight;
} Seconds;
static const Seconds eve_seconds = {18e-12, 42e-9}, dsp_seconds = {86e-12, 35e-9};
#define SECONDS_PER_ELEMENT 1e-9

static gboolean is_tidl(const TdlGraph *graph) {
  return g_strcmp0(graph->source_format, "tidl") == 0;
}

static double estimate(const Seconds *seconds, const TdlNode *node) {
  const double macs = (double)tdl_node_macs(node);
  if (node->op == TDL_OP_CONV)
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
  return tdl_ti_compile(&tdl_eve_backend, graph, options, error);
}

static TdlExecutable *eve_load(const TdlProgram *program, const TdlDevice *const *devices,
                               GError **error) {
  return tdl_ti_load(program, devices[0], error);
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
    .load = eve_load,
    .unload = tdl_ti_unload,
    .run = tdl_ti_run,
};

static gboolean dsp_list(GArray *devices, GError **error) {
  return tdl_ti_list_cores(&tdl_dsp_backend, TRUE, devices, error);
}

static const char *dsp_refuses(const TdlGraph *graph, const TdlNode *node) {
  return is_tidl(graph) ? NULL : "a DSP runs only TIDL models";
}

static double dsp_cost(const TdlGraph *graph, const TdlNode *node) {
  return estimate(&dsp_seconds, node);
}

static TdlProgram *dsp_compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  return tdl_ti_compile(&tdl_dsp_backend, graph, options, error);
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
    .cost = dsp_cost,
    .compile = dsp_compile,
    .free_program = tdl_ti_program_free,
    .load = eve_load,
    .unload = tdl_ti_unload,
    .run = tdl_ti_run,
};
