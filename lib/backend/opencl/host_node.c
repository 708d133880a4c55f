#include "backend/opencl/host_node.h"

#include "compile/convert.h"

struct _TdlHostNode {
  TdlDevice device;
  const TdlNode *node;
  GArray *operands; /* guint: for each of the program's inputs, which of the node's it is. */
  TdlProgram *program;
  TdlExecutable *executable;
  TdlBinding *bindings; /* The inputs, then the outputs. */
  guint n_bindings;
};

void tdl_host_node_free(TdlHostNode *self) {
  for (guint i = 0; i < self->n_bindings; i++)
    tdl_aligned_free(self->bindings[i].data);
  g_free(self->bindings);
  g_clear_pointer(&self->executable, self->device.backend->unload);
  g_clear_pointer(&self->program, self->device.backend->free_program);
  g_array_unref(self->operands);
  g_free(self);
}

static TdlGraph *extract(TdlHostNode *self, const TdlGraph *graph) {
  const TdlNode *node = self->node;
  g_autoptr(GPtrArray) nodes = g_ptr_array_new();
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_autoptr(GPtrArray) outputs = g_ptr_array_new();
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  g_ptr_array_add(nodes, (gpointer)node);
  for (guint i = 0; i < node->n_inputs; i++) {
    TdlValue *value = node->inputs[i];
    if (value != NULL && !tdl_value_is_constant(value) && g_hash_table_add(seen, value)) {
      g_ptr_array_add(inputs, value);
      g_array_append_val(self->operands, i);
    }
  }
  for (guint i = 0; i < node->n_outputs; i++)
    g_ptr_array_add(outputs, node->outputs[i]);
  TdlGraph *part = tdl_graph_extract(graph, nodes, inputs, outputs);
  part->first->allows_half = FALSE;
  return part;
}

TdlHostNode *tdl_host_node_new(const TdlBackend *backend, const TdlGraph *graph,
                               const TdlNode *node, GError **error) {
  g_autoptr(TdlHostNode) self = g_new(TdlHostNode, 1);
  *self = (TdlHostNode){{backend}, node, g_array_new(FALSE, FALSE, sizeof(guint))};
  const TdlDevice *const device = &self->device;
  const TdlProgram *program = self->program =
      backend->compile(extract(self, graph), &(TdlCompileOptions){1, .batch = 1}, error);
  if (program == NULL || (self->executable = backend->load(program, &device, error)) == NULL)
    return NULL;
  self->n_bindings = program->n_inputs + program->n_outputs;
  self->bindings = g_new0(TdlBinding, self->n_bindings);
  for (guint i = 0; i < self->n_bindings; i++) {
    const TdlPort *port =
        i < program->n_inputs ? &program->inputs[i] : &program->outputs[i - program->n_inputs];
    if ((self->bindings[i].data = tdl_aligned_alloc(port->bytes, error)) == NULL)
      return NULL;
  }
  return g_steal_pointer(&self);
}

gboolean tdl_host_node_run(TdlHostNode *self, const void *const *inputs, void *const *outputs,
                           GError **error) {
  const TdlProgram *program = self->program;
  for (guint i = 0; i < program->n_inputs; i++) {
    const guint operand = g_array_index(self->operands, guint, i);
    const TdlPort dense = tdl_port_dense(&self->node->inputs[operand]->type);
    tdl_convert(&dense, &(TdlBinding){(void *)inputs[operand]}, &program->inputs[i],
                &self->bindings[i]);
  }
  TdlBinding *results = self->bindings + program->n_inputs;
  if (!tdl_run_job_now(self->executable, (TdlJob){1, self->bindings, results}, error))
    return FALSE;
  for (guint i = 0; i < program->n_outputs; i++) {
    const TdlPort dense = tdl_port_dense(&self->node->outputs[i]->type);
    tdl_convert(&program->outputs[i], &results[i], &dense, &(TdlBinding){outputs[i]});
  }
  return TRUE;
}
