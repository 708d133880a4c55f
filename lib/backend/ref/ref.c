/* The reference back end: the graph's own evaluators, node by node, with no passes. */
#include <string.h>

#include "backend/backends.h"

/* About what the evaluators take for a multiply-add, and for an element of a result. */
#define SECONDS_PER_MAC 1e-9
#define SECONDS_PER_ELEMENT 1e-8

typedef struct {
  TdlProgram base;
  TdlGraph *graph;
  /* By value id, the node after which its memory is freed; NULL if it is not a temporary. */
  const TdlNode **last_node;
} Program;

static gboolean list_devices(GArray *devices, GError **error) {
  const TdlDevice device = {&tdl_ref_backend, 0, g_strdup("Plain C reference evaluators")};
  g_array_append_val(devices, device);
  return TRUE;
}

static const char *refuses(const TdlGraph *graph, const TdlNode *node) {
  return NULL;
}

static double cost(const TdlGraph *graph, const TdlNode *node) {
  return (double)tdl_node_macs(node) * SECONDS_PER_MAC +
         (double)tdl_shape_count(&node->outputs[0]->type.shape) * SECONDS_PER_ELEMENT;
}

static const TdlValue *output_value(const TdlGraph *graph, guint index) {
  return g_array_index(graph->outputs, TdlOutput, index).value;
}

/* Input `index` of the node or, past those, an output. */
static const TdlValue *operand(const TdlNode *node, guint index) {
  return index < node->n_inputs ? node->inputs[index] : node->outputs[index - node->n_inputs];
}

static void find_lifetimes(Program *program) {
  program->last_node = g_new0(const TdlNode *, program->graph->values->len + 1);
  TDL_FOR_EACH_NODE (node, program->graph) {
    for (guint i = 0; i < node->n_inputs + node->n_outputs; i++) {
      const TdlValue *value = operand(node, i);
      if (value != NULL && value->producer != NULL && value->output_uses == 0)
        program->last_node[value->id] = node;
    }
  }
}

static void measure_memory(Program *program) {
  const TdlGraph *graph = program->graph;
  g_autofree guint *reads = g_new0(guint, graph->values->len + 1);
  guint64 live = 0, peak = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    for (guint i = 0; i < node->n_outputs; i++)
      live += tdl_type_bytes(&node->outputs[i]->type);
    peak = MAX(peak, live);
    for (guint i = 0; i < node->n_inputs + node->n_outputs; i++) {
      const TdlValue *value = operand(node, i);
      if (value != NULL && program->last_node[value->id] == node && reads[value->id]++ == 0)
        live -= tdl_type_bytes(&value->type);
    }
  }
  program->base.working_bytes = (gsize)MIN(peak, G_MAXSIZE);
  for (guint i = 0; i < graph->values->len; i++) {
    const TdlValue *value = graph->values->pdata[i];
    if (tdl_value_is_constant(value))
      program->base.weight_bytes += tdl_type_bytes(&value->type);
  }
}

static TdlProgram *compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  if (!tdl_graph_verify(graph, error)) {
    tdl_graph_free(graph);
    return NULL;
  }
  Program *program = g_new0(Program, 1);
  program->graph = graph;
  program->base = (TdlProgram){.backend = &tdl_ref_backend,
                               .n_inputs = graph->inputs->len,
                               .n_outputs = graph->outputs->len,
                               .inputs = g_new(TdlPort, graph->inputs->len),
                               .outputs = g_new(TdlPort, graph->outputs->len),
                               .max_batch = 1};
  for (guint i = 0; i < graph->inputs->len; i++)
    program->base.inputs[i] = tdl_port_dense(&((const TdlValue *)graph->inputs->pdata[i])->type);
  for (guint i = 0; i < graph->outputs->len; i++)
    program->base.outputs[i] = tdl_port_dense(&output_value(graph, i)->type);
  find_lifetimes(program);
  measure_memory(program);
  return &program->base;
}

static void free_program(TdlProgram *base) {
  Program *program = (Program *)base;
  tdl_graph_free(program->graph);
  g_free(program->last_node);
  g_free(base->inputs);
  g_free(base->outputs);
  g_free(program);
}

static TdlExecutable *load(const TdlProgram *program, const TdlDevice *const *devices,
                           GError **error) {
  TdlExecutable *executable = g_new(TdlExecutable, 1);
  executable->program = program;
  return executable;
}

static void unload(TdlExecutable *executable) {
  g_free(executable);
}

/* `memory` holds, by value id, the data of the frame's inputs and of the results that are live. */
static TdlTensor tensor_of(const TdlValue *value, void *const *memory) {
  if (value == NULL)
    return (TdlTensor){.data = NULL};
  return tdl_value_is_constant(value) ? tdl_value_tensor(value)
                                      : (TdlTensor){value->type, memory[value->id]};
}

static const char *arithmetic_of(const TdlNode *node) {
  if (tdl_node_macs(node) == 0)
    return NULL;
  return tdl_dtype_is_float(node->inputs[0]->type.dtype) ? "float32" : "int8";
}

static gboolean run_node(const Program *program, const TdlNode *node, void **memory, TdlJob *job,
                         GError **error) {
  TdlTraceEvent event = {node->name, tdl_op_name(node->op), arithmetic_of(node), tdl_now_ns(),
                         .macs = tdl_node_macs(node)};
  for (guint i = 0; i < node->n_outputs; i++) {
    const TdlValue *output = node->outputs[i];
    memory[output->id] = tdl_aligned_alloc(tdl_type_bytes(&output->type), error);
    if (memory[output->id] == NULL)
      return FALSE;
  }
  const guint n_operands = node->n_inputs + node->n_outputs;
  g_autofree TdlTensor *tensors = g_new(TdlTensor, n_operands);
  for (guint i = 0; i < n_operands; i++) {
    const TdlValue *value = operand(node, i);
    if (value != NULL && tdl_value_is_constant(value) && !tdl_value_align(value, error))
      return FALSE;
    tensors[i] = tensor_of(value, memory);
    event.bytes += tensors[i].data != NULL ? tdl_type_bytes(&tensors[i].type) : 0;
  }
  if (!tdl_node_evaluate(node, tensors, tensors + node->n_inputs))
    return tdl_fail_for_scratch(node->name, error);
  for (guint i = 0; i < n_operands; i++) {
    const TdlValue *value = operand(node, i);
    if (value != NULL && program->last_node[value->id] == node)
      g_clear_pointer(&memory[value->id], tdl_aligned_free);
  }
  event.end_ns = tdl_now_ns();
  if (job->trace != NULL)
    job->trace(job, &event);
  return TRUE;
}

static gboolean is_cancelled(const TdlJob *job) {
  return job->cancelled != NULL && g_atomic_int_get(job->cancelled) != 0;
}

/* Returns FALSE if the job fails or is cancelled. */
static gboolean run_frame(const Program *program, TdlJob *job, guint frame, GError **error) {
  const TdlGraph *graph = program->graph;
  g_autofree void **memory = g_new0(void *, graph->values->len + 1);
  for (guint i = 0; i < graph->inputs->len; i++)
    memory[((const TdlValue *)graph->inputs->pdata[i])->id] =
        job->inputs[frame * graph->inputs->len + i].data;

  const TdlNode *node = graph->first;
  while (node != NULL && !is_cancelled(job) && run_node(program, node, memory, job, error))
    node = node->next;
  for (guint i = 0; i < graph->outputs->len && node == NULL; i++) {
    const TdlTensor result = tensor_of(output_value(graph, i), memory);
    if (tdl_type_bytes(&result.type) > 0)
      memcpy(job->outputs[frame * graph->outputs->len + i].data, result.data,
             tdl_type_bytes(&result.type));
  }
  for (guint i = 0; i < graph->values->len; i++)
    if (((const TdlValue *)graph->values->pdata[i])->producer != NULL)
      tdl_aligned_free(memory[i]);
  return node == NULL;
}

static void run(TdlExecutable *executable, TdlJob *job) {
  GError *error = NULL;
  for (guint frame = 0; frame < job->batch; frame++)
    if (!run_frame((const Program *)executable->program, job, frame, &error))
      break;
  job->done(job, error);
}

const TdlBackend tdl_ref_backend = {
    .kind = "ref",
    .contexts = 1,
    .list_devices = list_devices,
    .refuses = refuses,
    .cost = cost,
    .compile = compile,
    .free_program = free_program,
    .load = load,
    .unload = unload,
    .run = run,
};
