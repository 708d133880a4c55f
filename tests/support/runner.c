#include "support/runner.h"

#include <string.h>

#include "compile/convert.h"
#include "support/data.h"

static void finish_job(TdlJob *job, GError *error) {
  g_assert_no_error(error);
  g_async_queue_push(job->user_data, job);
}

/* Filled with a pattern, so that an element which is never written shows. */
static TdlBinding *new_bindings(const TdlPort *ports, guint count, GPtrArray *memory) {
  TdlBinding *bindings = g_new0(TdlBinding, count);
  for (guint i = 0; i < count; i++) {
    bindings[i].data = memset(tdl_aligned_alloc(ports[i].bytes, NULL), 0xff, ports[i].bytes);
    g_ptr_array_add(memory, bindings[i].data);
  }
  return bindings;
}

static GPtrArray *run_frame(TdlExecutable *executable, const TdlGraph *graph,
                            TdlTensor *const *inputs) {
  const TdlProgram *program = executable->program;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(tdl_aligned_free);
  g_autofree TdlBinding *in = new_bindings(program->inputs, program->n_inputs, memory);
  g_autofree TdlBinding *out = new_bindings(program->outputs, program->n_outputs, memory);
  for (guint i = 0; i < program->n_inputs; i++) {
    const TdlValue *value = graph->inputs->pdata[i];
    const TdlPort port = tdl_port_dense(&value->type);
    g_assert_cmpuint(tdl_type_bytes(&inputs[i]->type), ==, port.bytes);
    tdl_convert(&port, &(TdlBinding){inputs[i]->data}, &program->inputs[i], &in[i]);
  }

  g_autoptr(GAsyncQueue) finished = g_async_queue_new();
  TdlJob job = {
      .batch = 1, .inputs = in, .outputs = out, .done = finish_job, .user_data = finished};
  program->backend->run(executable, &job);
  g_async_queue_pop(finished);

  GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < program->n_outputs; i++) {
    TdlTensor *tensor = test_tensor_new(&g_array_index(graph->outputs, TdlOutput, i).value->type);
    const TdlPort port = tdl_port_dense(&tensor->type);
    tdl_convert(&program->outputs[i], &out[i], &port, &(TdlBinding){tensor->data});
    g_ptr_array_add(outputs, tensor);
  }
  return outputs;
}

GPtrArray *test_run_graph(const TdlBackend *backend, const TdlGraph *graph,
                          TdlTensor *const *inputs, guint gang, GError **error) {
  g_autoptr(GArray) found = g_array_new(FALSE, TRUE, sizeof(TdlDevice));
  g_assert_true(backend->list_devices(found, NULL));
  g_autofree const TdlDevice **devices = g_new(const TdlDevice *, gang);
  for (guint i = 0; i < gang; i++)
    devices[i] = &g_array_index(found, TdlDevice, i % found->len);

  GPtrArray *outputs = NULL;
  const TdlCompileOptions options = {.gang = gang, .device = devices[0]};
  TdlProgram *program = backend->compile(tdl_graph_copy(graph), &options, error);
  TdlExecutable *executable = program != NULL ? backend->load(program, devices, error) : NULL;
  if (executable != NULL) {
    outputs = run_frame(executable, graph, inputs);
    backend->unload(executable);
  }
  if (program != NULL)
    backend->free_program(program);
  for (guint i = 0; i < found->len; i++)
    g_free(g_array_index(found, TdlDevice, i).description);
  return outputs;
}
