/* Which products are of bytes, and the rewrites that tuned and dynamically quantised models need.
 */
#include "backend/opencl/generator.h"
#include "backend/opencl/rules.h"
#include "compile/match.h"
#include "compile/passes/passes.h"

/* The most products of two bytes whose sum fits an int32, with room for a bias. */
#define DEEPEST_SUM 16384
/* One work-group reduces a line, so a longer one is reduced in parts first. */
#define LONGEST_LINE 4096
#define ENOUGH_PARTS 64

static gboolean is_in_whole_steps(const TdlValue *weights) {
  gboolean is_whole = weights->type.quant.scale == 1;
  for (int i = 0;
       weights->channels != NULL && i < weights->type.shape.dims[weights->channels->axis]; i++)
    is_whole &= weights->channels->scales[i] == 1;
  return is_whole;
}

gboolean tdl_cl_sums_integers(const TdlNode *node) {
  const TdlType plain = {TDL_I32};
  return tdl_has_weights(node) && tdl_same_elements(&node->inputs[0]->type, &plain) &&
         tdl_same_elements(&node->outputs[0]->type, &plain) && tdl_node_input(node, 2) == NULL &&
         is_in_whole_steps(node->inputs[1]);
}

gboolean tdl_cl_sums_steps(const TdlNode *node) {
  const TdlValue *x = node->inputs[0], *weights = node->inputs[1];
  const TdlShape *shape = &weights->type.shape;
  const gsize depth = node->op == TDL_OP_MATMUL ? (gsize)shape->dims[shape->rank - 2]
                                                : tdl_shape_span(shape, 1, shape->rank);
  return (tdl_is_quantized_byte(x) || tdl_cl_sums_integers(node)) &&
         tdl_is_quantized_byte(weights) && depth <= DEEPEST_SUM &&
         (weights->channels == NULL || (weights->channels->axis == 0 && tdl_has_weights(node)));
}

/* The general rule leaves these in float32, which here would cost a launch and more bytes. */
static TdlValue *depthwise_in_steps(TdlGraph *graph, const TdlNode *node) {
  if (node->op != TDL_OP_CONV || !tdl_is_float(node->outputs[0]))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[0] = tdl_bytes_behind(inputs[0]);
  inputs[1] = tdl_bytes_behind(inputs[1]);
  if (inputs[0] == NULL || inputs[1] == NULL || inputs[0]->channels != NULL ||
      (inputs[2] != NULL &&
       ((inputs[2] = tdl_fold_to_constant(graph, inputs[2])) == NULL || !tdl_is_float(inputs[2]))))
    return NULL;
  return tdl_add_again(graph, node, inputs, &node->outputs[0]->type);
}

TdlValue *tdl_cl_rule_integer_products(TdlGraph *graph, TdlNode *node) {
  TdlValue *result = tdl_rule_integer_products(graph, node);
  result = result != NULL ? result : depthwise_in_steps(graph, node);
  return result != NULL && result->producer != NULL && tdl_cl_sums_steps(result->producer) ? result
                                                                                           : NULL;
}

/* The number that a part of a scale and zero point repeats. */
static const TdlValue *source_of(const TdlValue *part) {
  const TdlNode *reshape = tdl_made_by(part, TDL_OP_RESHAPE);
  part = reshape != NULL ? reshape->inputs[0] : part;
  const TdlNode *cast = tdl_made_by(part, TDL_OP_CAST);
  return cast != NULL && cast->inputs[0]->type.dtype == TDL_U8 ? cast->inputs[0] : part;
}

static gboolean are_same_pairs(const TdlValue *a, const TdlValue *b) {
  const TdlNode *first = tdl_made_by(a, TDL_OP_CONCAT), *second = tdl_made_by(b, TDL_OP_CONCAT);
  return first != NULL && second != NULL && first->n_inputs == 2 && second->n_inputs == 2 &&
         source_of(first->inputs[0]) == source_of(second->inputs[0]) &&
         source_of(first->inputs[1]) == source_of(second->inputs[1]);
}

TdlValue *tdl_cl_rule_share_scales(TdlGraph *graph, TdlNode *node) {
  const TdlValue *pair = tdl_cl_computed_quant(node);
  const TdlNode *label = pair != NULL ? tdl_made_by(node->inputs[0], TDL_OP_REINTERPRET) : NULL;
  const TdlNode *quantize =
      label != NULL ? tdl_made_by(label->inputs[0], TDL_OP_DYNAMIC_QUANTIZE) : NULL;
  if (quantize == NULL || !are_same_pairs(pair, quantize->inputs[1]))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[TDL_COMPUTED_QUANT] = quantize->inputs[1];
  return tdl_add_again(graph, node, inputs, &node->outputs[0]->type);
}

TdlValue *tdl_cl_rule_range_in_parts(TdlGraph *graph, TdlNode *node) {
  const TdlReduceKind kind = node->attrs.reduce.kind;
  if (node->op != TDL_OP_REDUCE || (kind != TDL_REDUCE_MIN && kind != TDL_REDUCE_MAX) ||
      !tdl_all_values(node, tdl_is_float) || tdl_shape_count(&node->outputs[0]->type.shape) > 1 ||
      tdl_shape_count(&node->inputs[0]->type.shape) <= LONGEST_LINE)
    return NULL;
  const TdlShape *shape = &node->inputs[0]->type.shape;
  int kept = 0;
  while (kept < shape->rank - 1 && tdl_shape_span(shape, 0, kept) < ENOUGH_PARTS)
    kept++;
  if (tdl_shape_span(shape, 0, kept) == 1)
    return NULL;
  TdlValue *parts =
      tdl_add_reduce(graph, kind, node->inputs[0], (1u << shape->rank) - (1u << kept));
  return tdl_add_again(graph, node, &parts, NULL);
}
