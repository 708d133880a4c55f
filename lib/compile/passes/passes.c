#include "compile/passes/passes.h"

static gboolean is_unused(const TdlNode *node) {
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i]->users->len > 0 || node->outputs[i]->output_uses > 0)
      return FALSE;
  return TRUE;
}

/* Rules count a value's users, so a dead one must go at once and not at the end of the pass. */
void tdl_replace_node(TdlGraph *graph, TdlNode *node, TdlValue *replacement) {
  g_autoptr(GPtrArray) suspects = g_ptr_array_new();
  tdl_graph_replace_uses(graph, node->outputs[0], replacement);
  tdl_graph_insert_before(graph, NULL);
  g_ptr_array_add(suspects, node->outputs[0]);
  while (suspects->len > 0) {
    TdlValue *value = g_ptr_array_remove_index(suspects, suspects->len - 1);
    /* Or a pass that rewrites every layer's weights would hold them all twice. */
    if (value != NULL && value->users->len == 0 && value->output_uses == 0)
      tdl_value_drop_data(value);
    TdlNode *producer = value != NULL ? value->producer : NULL;
    if (producer == NULL || !is_unused(producer))
      continue;
    for (guint i = 0; i < producer->n_inputs; i++)
      g_ptr_array_add(suspects, producer->inputs[i]);
    tdl_graph_remove_node(graph, producer);
  }
}

/* Returns whether it left anything to prune. */
static gboolean apply_rule(TdlGraph *graph, TdlRule rule) {
  const guint n_values = graph->values->len;
  gboolean replaced = FALSE;
  for (TdlNode *node = graph->first, *next; node != NULL && graph->error == NULL; node = next) {
    next = node->next;
    if (node->n_outputs != 1)
      continue;
    tdl_graph_insert_before(graph, node);
    TdlValue *replacement = rule(graph, node);
    if (replacement != NULL)
      tdl_replace_node(graph, node, replacement);
    replaced |= replacement != NULL;
  }
  return replaced || graph->values->len != n_values;
}

gboolean tdl_run_passes(TdlGraph *graph, const TdlPass *passes, guint n_passes,
                        const TdlCompileOptions *options, GError **error) {
  for (guint i = 0; i < n_passes; i++) {
    gboolean changed = TRUE;
    if (passes[i].rule != NULL)
      changed = apply_rule(graph, passes[i].rule);
    else
      passes[i].run(graph);
    tdl_graph_insert_before(graph, NULL);
    if (!tdl_graph_check(graph, error)) {
      g_prefix_error(error, "pass %s: ", passes[i].name);
      return FALSE;
    }
    if (changed || i == 0)
      tdl_graph_prune(graph);
    if (options->dump != NULL)
      options->dump(passes[i].name, graph, options->user_data);
  }
  return tdl_graph_verify(graph, error);
}
