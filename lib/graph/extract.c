/* Copies of a graph, whole or in part. */
#include "graph/edit.h"

typedef struct {
  TdlGraph *graph;
  GHashTable *values; /* From the original's values to the copy's. */
} Copy;

static TdlValue *copy_of(Copy *copy, TdlValue *value) {
  if (value == NULL)
    return NULL;
  TdlValue *twin = g_hash_table_lookup(copy->values, value);
  if (twin == NULL) {
    g_assert(tdl_value_is_constant(value));
    twin = tdl_graph_new_constant(copy->graph, value->name, &value->type, value->bytes,
                                  value->channels);
    g_hash_table_insert(copy->values, value, twin);
  }
  return twin;
}

static void copy_node(Copy *copy, const TdlNode *node) {
  g_autofree TdlValue **inputs = g_new(TdlValue *, node->n_inputs);
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = copy_of(copy, node->inputs[i]);
  TdlType types[TDL_MAX_OUTPUTS];
  for (guint i = 0; i < node->n_outputs; i++)
    types[i] = node->outputs[i]->type;
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.inputs = inputs;
  tdl_graph_set_origin_node(copy->graph, node);
  TdlNode *twin = tdl_graph_new_node(copy->graph, &spec, types, node->n_outputs);
  twin->arithmetic = node->arithmetic;
  for (guint i = 0; i < node->n_outputs; i++) {
    g_free(twin->outputs[i]->name);
    twin->outputs[i]->name = g_strdup(node->outputs[i]->name);
    g_hash_table_insert(copy->values, node->outputs[i], twin->outputs[i]);
  }
}

TdlGraph *tdl_graph_extract(const TdlGraph *graph, const GPtrArray *nodes, const GPtrArray *inputs,
                            const GPtrArray *outputs) {
  g_autoptr(GHashTable) values = g_hash_table_new(NULL, NULL);
  Copy copy = {tdl_graph_new(graph->arithmetic), values};
  if (graph->source != NULL)
    copy.graph->source = g_bytes_ref(graph->source);
  copy.graph->external_bytes = graph->external_bytes;
  copy.graph->constant_bytes = graph->constant_bytes;
  copy.graph->source_format = graph->source_format;
  if (graph->source_details != NULL)
    copy.graph->source_details = g_variant_ref(graph->source_details);
  for (guint i = 0; i < inputs->len; i++) {
    TdlValue *input = inputs->pdata[i];
    TdlValue *twin = tdl_graph_new_value(copy.graph, input->name, &input->type);
    g_ptr_array_add(copy.graph->inputs, twin);
    g_hash_table_insert(values, input, twin);
  }
  for (guint i = 0; i < nodes->len; i++)
    copy_node(&copy, nodes->pdata[i]);
  for (guint i = 0; i < outputs->len; i++) {
    TdlValue *output = outputs->pdata[i];
    tdl_graph_add_output(copy.graph, output->name, copy_of(&copy, output));
  }
  tdl_graph_set_origin(copy.graph, NULL, -1);
  return copy.graph;
}

TdlGraph *tdl_graph_copy(const TdlGraph *graph) {
  g_autoptr(GPtrArray) nodes = g_ptr_array_sized_new(graph->n_nodes);
  TDL_FOR_EACH_NODE (node, graph)
    g_ptr_array_add(nodes, node);
  g_autoptr(GPtrArray) outputs = g_ptr_array_new();
  for (guint i = 0; i < graph->outputs->len; i++)
    g_ptr_array_add(outputs, g_array_index(graph->outputs, TdlOutput, i).value);

  TdlGraph *copy = tdl_graph_extract(graph, nodes, graph->inputs, outputs);
  for (guint i = 0; i < graph->outputs->len; i++) {
    TdlOutput *output = &g_array_index(copy->outputs, TdlOutput, i);
    g_free(output->name);
    output->name = g_strdup(g_array_index(graph->outputs, TdlOutput, i).name);
  }
  return copy;
}
