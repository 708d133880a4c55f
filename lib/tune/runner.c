#include "tune/runner.h"

#include <time.h>

#include "backend/backends.h"
#include "compile/convert.h"
#include "device/devices.h"
#include "model/structure.h"
#include "model/tuning/apply.h"
#include "pool/feed.h"

struct _TdlRunner {
  TdlProgram *program;
  TdlExecutable *executable;
  TdlFeeder *feeder;
  TdlRequest request;
  TdlBinding *inputs, *outputs;
  TdlTensor *values;
  GPtrArray *memory;
  double seconds;
};

void tdl_runner_free(TdlRunner *runner) {
  g_clear_pointer(&runner->executable, tdl_backend_host()->unload);
  g_clear_pointer(&runner->program, tdl_backend_host()->free_program);
  tdl_feeder_free(runner->feeder);
  g_ptr_array_unref(runner->memory);
  g_free(runner->inputs);
  g_free(runner->outputs);
  g_free(runner->values);
  g_free(runner);
}

static gboolean allocate(TdlRunner *runner, gsize bytes, void **data, GError **error) {
  *data = tdl_aligned_alloc(bytes, error);
  g_ptr_array_add(runner->memory, *data);
  return *data != NULL;
}

static gboolean allocate_ports(TdlRunner *runner, const TdlType *types, GError **error) {
  const TdlProgram *program = runner->program;
  runner->inputs = g_new0(TdlBinding, program->n_inputs);
  runner->outputs = g_new0(TdlBinding, program->n_outputs);
  runner->values = g_new0(TdlTensor, program->n_outputs);
  gboolean ok = TRUE;
  for (guint i = 0; ok && i < program->n_inputs; i++)
    ok = allocate(runner, program->inputs[i].bytes, &runner->inputs[i].data, error);
  for (guint i = 0; ok && i < program->n_outputs; i++) {
    const TdlPort *port = &program->outputs[i];
    ok = allocate(runner, port->bytes, &runner->outputs[i].data, error);
    runner->values[i] = (TdlTensor){types[i], runner->outputs[i].data};
    if (ok && !(tdl_port_is_dense(port) && port->type.dtype == types[i].dtype))
      ok = allocate(runner, tdl_type_bytes(&types[i]), &runner->values[i].data, error);
  }
  return ok;
}

TdlRunner *tdl_runner_new(const TdlGraph *graph, const GPtrArray *values, const TdlTuning *tuning,
                          TidlInferDescription *description, GError **error) {
  g_autoptr(GPtrArray) nodes = g_ptr_array_sized_new(graph->n_nodes);
  TDL_FOR_EACH_NODE (node, graph)
    g_ptr_array_add(nodes, node);
  g_autoptr(TdlGraph) copy = tdl_graph_extract(graph, nodes, graph->inputs, values);
  const TdlBackend *host = tdl_backend_host();
  const TdlDevice *device = tdl_graph_check(copy, error) ? tdl_devices_nth(host, 0, error) : NULL;
  if (device == NULL || (tuning != NULL && !tdl_tuning_apply(tuning, copy, error)))
    return NULL;
  tdl_graph_prune(copy);
  g_autofree TdlType *types = tdl_output_types(copy);

  const TdlFeed *feed = tdl_description_feed(description);
  const TdlRect whole = {0, 0, feed->width, feed->height};
  g_autoptr(TdlRunner) runner = g_new(TdlRunner, 1);
  *runner = (TdlRunner){
      host->compile(g_steal_pointer(&copy), &(TdlCompileOptions){1, .device = device}, error),
      .feeder = tdl_feeder_new(graph),
      .request = {.description = description,
                  .placement = tdl_place(whole, feed->width, feed->height, TDL_FIT_STRETCH, 1)},
      .memory = g_ptr_array_new_with_free_func(tdl_aligned_free)};
  if (runner->program == NULL || !allocate_ports(runner, types, error))
    return NULL;
  runner->executable = host->load(runner->program, &device, error);
  return runner->executable != NULL ? g_steal_pointer(&runner) : NULL;
}

static double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

const TdlTensor *tdl_runner_run(TdlRunner *runner, const TdlSample *sample, GError **error) {
  const TdlProgram *program = runner->program;
  g_autoptr(TidlInferImage) image =
      tdl_sample_image(tdl_description_feed(runner->request.description), sample);
  TdlRequest request = runner->request;
  request.image = image;
  for (guint i = 0; i < program->n_inputs; i++)
    if (!tdl_feeder_write(runner->feeder, &request, i, &program->inputs[i], &runner->inputs[i],
                          error))
      return NULL;

  const double start = thread_seconds();
  if (!tdl_run_job_now(runner->executable, (TdlJob){1, runner->inputs, runner->outputs}, error))
    return NULL;
  for (guint i = 0; i < program->n_outputs; i++) {
    const TdlPort dense = tdl_port_dense(&runner->values[i].type);
    if (runner->values[i].data != runner->outputs[i].data)
      tdl_convert(&program->outputs[i], &runner->outputs[i], &dense,
                  &(TdlBinding){runner->values[i].data});
  }
  runner->seconds = thread_seconds() - start;
  return runner->values;
}

const TdlPlacement *tdl_runner_placement(const TdlRunner *runner) {
  return &runner->request.placement;
}

double tdl_runner_seconds(const TdlRunner *runner) {
  return runner->seconds;
}
