/* Recognises attention among the operators that exporters spell it with. */
#include "backend/cpu/rules/rules.h"
#include "compile/match.h"

static gboolean is_all_zeros(const TdlValue *value) {
  if (!tdl_value_is_constant(value))
    return FALSE;
  for (gsize i = 0, count = tdl_shape_count(&value->type.shape); i < count; i++)
    if (tdl_value_real(value, i) != 0)
      return FALSE;
  return TRUE;
}

TdlValue *tdl_rule_softmax_guard(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_WHERE)
    return NULL;
  const TdlValue *weights = node->inputs[2];
  const TdlNode *test = tdl_made_by(node->inputs[0], TDL_OP_BINARY);
  const TdlNode *softmax = tdl_made_by(weights, TDL_OP_SOFTMAX);
  if (test == NULL || softmax == NULL || test->attrs.binary != TDL_BINARY_NOT_EQUAL ||
      test->activation.kind != TDL_UNARY_NONE || test->inputs[0] != weights ||
      test->inputs[1] != weights || !tdl_is_float(weights) || !tdl_is_float(node->outputs[0]) ||
      !tdl_shape_equal(&weights->type.shape, &node->outputs[0]->type.shape) ||
      !is_all_zeros(node->inputs[1]))
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(softmax);
  spec.attrs.softmax.guarded = TRUE;
  tdl_graph_set_origin(graph, softmax->name, softmax->source_layer);
  return tdl_graph_add_node(graph, &spec);
}
