/* Recognises deformable attention: samples of several images are joined, weighted and summed. */
#include "compile/match.h"
#include "compile/passes/passes.h"

static const TdlValue *before_reshapes(const TdlValue *value) {
  for (int i = 0; i < 4 && tdl_made_only_by(value, TDL_OP_RESHAPE) != NULL; i++)
    value = value->producer->inputs[0];
  return value;
}

/* The GRID_SAMPLE behind a value, if it gives some points for each of the cells of `sum`. */
static const TdlNode *sampler_of(const TdlValue *value, const TdlShape *sum) {
  const TdlNode *node = tdl_made_only_by(before_reshapes(value), TDL_OP_GRID_SAMPLE);
  if (node == NULL || !tdl_all_values(node, tdl_is_float) || tdl_node_input(node, 2) != NULL)
    return NULL;
  TdlShape shape = node->outputs[0]->type.shape;
  shape.dims[3] = 1;
  return tdl_shape_equal(&shape, sum) ? node : NULL;
}

static TdlValue *sum_samples(TdlGraph *graph, TdlValue *samples, TdlValue *weights,
                             const TdlShape *sum) {
  const TdlShape *all = &samples->type.shape;
  if (all->rank != 4 || tdl_shape_count(all) == 0 ||
      !tdl_shape_equal(&weights->type.shape,
                       &TDL_SHAPE(all->dims[0], 1, all->dims[2], all->dims[3])))
    return NULL;
  const TdlNode *concat = tdl_made_only_by(before_reshapes(samples), TDL_OP_CONCAT);
  if (concat != NULL && tdl_shape_span(&concat->outputs[0]->type.shape, 0, concat->attrs.axis) !=
                            tdl_shape_count(sum))
    return NULL;
  TdlValue *const *parts = concat != NULL ? concat->inputs : &samples;
  const guint n_parts = concat != NULL ? concat->n_inputs : 1;
  for (guint i = 0; i < n_parts; i++)
    if (sampler_of(parts[i], sum) == NULL)
      return NULL;

  TdlValue *total = NULL;
  for (int i = 0, start = 0; i < (int)n_parts; i++) {
    const TdlNode *sampler = sampler_of(parts[i], sum);
    const int points = sampler->outputs[0]->type.shape.dims[3];
    tdl_graph_set_origin_node(graph, sampler);
    TdlValue *part = tdl_graph_add_node(
        graph, &(TdlNodeSpec){TDL_OP_GRID_SAMPLE, sampler->attrs,
                              TDL_INPUTS(sampler->inputs[0], sampler->inputs[1],
                                         tdl_add_slice(graph, weights, 3, start, points))});
    total = i > 0 ? tdl_add_binary(graph, TDL_BINARY_ADD, total, part) : part;
    start += points;
  }
  return total;
}

TdlValue *tdl_rule_weighted_samples(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_REDUCE || node->attrs.reduce.kind != TDL_REDUCE_SUM ||
      node->attrs.reduce.axes != 1u << 3 || !tdl_is_float(node->outputs[0]))
    return NULL;
  const TdlNode *product = tdl_made_only_by(node->inputs[0], TDL_OP_BINARY);
  if (product == NULL || product->attrs.binary != TDL_BINARY_MUL ||
      product->activation.kind != TDL_UNARY_NONE || !tdl_all_values(product, tdl_is_float))
    return NULL;
  const TdlShape *sum = &node->outputs[0]->type.shape;
  TdlValue *total = sum_samples(graph, product->inputs[0], product->inputs[1], sum);
  return total != NULL ? total : sum_samples(graph, product->inputs[1], product->inputs[0], sum);
}
