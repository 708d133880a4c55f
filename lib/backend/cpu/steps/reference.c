/* The step for a node that has no kernel: the reference evaluator runs it. */
#include "backend/cpu/builder.h"

typedef struct {
  TdlStep step;
  TdlGraph *graph; /* Holds only this node, and the constants that it reads. */
  TdlView *inputs, outputs[TDL_MAX_OUTPUTS];
} ReferenceStep;

static void run_reference(const TdlStep *step, const TdlShare *share) {
  const ReferenceStep *reference = (const ReferenceStep *)step;
  const TdlNode *node = reference->graph->first;
  if (share->part > 0)
    return;
  TdlTensor *inputs = (TdlTensor *)share->scratch, outputs[TDL_MAX_OUTPUTS];
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *input = node->inputs[i];
    if (input == NULL)
      inputs[i] = (TdlTensor){0};
    else if (tdl_value_is_constant(input))
      inputs[i] = tdl_value_tensor(input);
    else
      inputs[i] = (TdlTensor){input->type, tdl_view_data(&reference->inputs[i], share->buffers)};
  }
  for (guint i = 0; i < node->n_outputs; i++)
    outputs[i] =
        (TdlTensor){node->outputs[i]->type, tdl_view_data(&reference->outputs[i], share->buffers)};
  if (!tdl_node_evaluate(node, inputs, outputs))
    tdl_fail_for_scratch(node->name, share->error);
}

static void clear_reference(TdlStep *step) {
  tdl_graph_free(((ReferenceStep *)step)->graph);
  g_free(((ReferenceStep *)step)->inputs);
}

static gboolean is_computed(const TdlValue *value) {
  return value != NULL && !tdl_value_is_constant(value);
}

static TdlGraph *extract_node(const TdlGraph *graph, const TdlNode *node) {
  g_autoptr(GPtrArray) nodes = g_ptr_array_new();
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_autoptr(GPtrArray) outputs = g_ptr_array_new();
  g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
  g_ptr_array_add(nodes, (gpointer)node);
  for (guint i = 0; i < node->n_inputs; i++)
    if (is_computed(node->inputs[i]) && g_hash_table_add(listed, node->inputs[i]))
      g_ptr_array_add(inputs, node->inputs[i]);
  for (guint i = 0; i < node->n_outputs; i++)
    g_ptr_array_add(outputs, node->outputs[i]);
  return tdl_graph_extract(graph, nodes, inputs, outputs);
}

void tdl_add_reference_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  TdlView *inputs = g_new0(TdlView, node->n_inputs);
  for (guint i = 0; i < node->n_inputs; i++)
    if (is_computed(node->inputs[i]))
      inputs[i] = tdl_builder_row_major(builder, node->inputs[i]);

  ReferenceStep *reference = tdl_builder_add_step(builder, sizeof *reference, run_reference);
  reference->step.clear = clear_reference;
  reference->step.scratch_bytes = node->n_inputs * sizeof(TdlTensor);
  reference->graph = extract_node(builder->graph, node);
  reference->inputs = inputs;
  tdl_builder_add_stage(builder, "%s_reference", tdl_op_name(node->op));
  for (guint i = 0; i < node->n_inputs; i++) {
    if (is_computed(node->inputs[i]))
      tdl_builder_use(builder, &inputs[i]);
    else if (node->inputs[i] != NULL)
      tdl_value_align(reference->graph->first->inputs[i], &builder->graph->error);
  }
  for (guint i = 0; i < node->n_outputs; i++) {
    reference->outputs[i] = tdl_builder_view(builder, node->outputs[i]);
    tdl_builder_use(builder, &reference->outputs[i]);
  }
}
