/* Brings element-wise operators into, or next to, the node whose result they work on. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/rules/rules.h"
#include "compile/match.h"
#include "compile/passes/passes.h"

static gboolean is_float_binary(const TdlNode *node, TdlBinaryKind kind) {
  return node->op == TDL_OP_BINARY && node->attrs.binary == kind &&
         tdl_all_values(node, tdl_is_float);
}

/* The side of a plain scale or shift that an `op` makes for it alone, or -1. The other is constant.
 */
static int side_made_by(const TdlNode *node, TdlOp op) {
  if ((!is_float_binary(node, TDL_BINARY_MUL) && !is_float_binary(node, TDL_BINARY_ADD)) ||
      node->activation.kind != TDL_UNARY_NONE)
    return -1;
  for (int side = 0; side < 2; side++)
    if (tdl_made_only_by(node->inputs[side], op) != NULL &&
        tdl_value_is_constant(node->inputs[1 - side]) &&
        tdl_shape_equal(&node->inputs[side]->type.shape, &node->outputs[0]->type.shape))
      return side;
  return -1;
}

TdlValue *tdl_rule_normalize_affine(TdlGraph *graph, TdlNode *node) {
  const int side = side_made_by(node, TDL_OP_NORMALIZE);
  if (side < 0)
    return NULL;
  const TdlNode *normalize = node->inputs[side]->producer;
  const TdlShape *shape = &node->outputs[0]->type.shape;
  const TdlShape *given = &node->inputs[1 - side]->type.shape;
  const int length = shape->dims[shape->rank - 1];
  const gboolean scales = node->attrs.binary == TDL_BINARY_MUL;
  if (normalize->attrs.normalize.axis != shape->rank - 1 || given->rank == 0 ||
      given->dims[given->rank - 1] != length || tdl_shape_count(given) != (gsize)length ||
      tdl_node_input(normalize, 2) != NULL || scales != (tdl_node_input(normalize, 1) == NULL))
    return NULL;
  TdlValue *vector = tdl_add_reshape(graph, node->inputs[1 - side], TDL_SHAPE(length));
  if (vector == NULL || !tdl_value_is_constant(vector))
    return NULL;
  tdl_graph_set_origin_node(graph, normalize);
  TdlValue *inputs[] = {normalize->inputs[0], scales ? vector : normalize->inputs[1], vector};
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_NORMALIZE, normalize->attrs,
                                                  .inputs = inputs, .n_inputs = scales ? 2 : 3});
}

/* s * clip(x, a, b) is clip(s * x, s * a, s * b), and likewise for a shift. So the clip moves past
 * both, and the convolution takes them as it does any other. */
TdlValue *tdl_rule_affine_after_clip(TdlGraph *graph, TdlNode *node) {
  const int side = side_made_by(node, TDL_OP_UNARY);
  if (side < 0 || !tdl_is_scalar_constant(node->inputs[1 - side]))
    return NULL;
  const TdlNode *clip = node->inputs[side]->producer;
  const TdlNode *conv = tdl_made_only_by(clip->inputs[0], TDL_OP_CONV);
  const TdlUnary *range = &clip->attrs.unary;
  const float scalar = (float)tdl_value_real(node->inputs[1 - side], 0);
  const float a = tdl_binary_apply(node->attrs.binary, range->alpha, scalar);
  const float b = tdl_binary_apply(node->attrs.binary, range->beta, scalar);
  if (conv == NULL || !tdl_all_values(conv, tdl_is_float) || range->kind != TDL_UNARY_CLIP ||
      !(range->alpha <= range->beta) || isnan(a) || isnan(b) || !isfinite(scalar))
    return NULL;
  TdlValue *folded = tdl_fold_into_layer(graph, node, clip->inputs[0], node->inputs[1 - side]);
  if (folded == NULL)
    return NULL;
  return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_CLIP, MIN(a, b), MAX(a, b)}, folded);
}

/* Whether all of a value's elements come from float convolutions that have no activation yet, by
 * moves that nothing else needs. */
static gboolean comes_from_convolutions(const TdlValue *value, int moves) {
  const TdlNode *node = tdl_value_only_user(value) != NULL ? value->producer : NULL;
  if (node == NULL || !tdl_all_values(node, tdl_is_float))
    return FALSE;
  if (node->op == TDL_OP_CONV)
    return node->activation.kind == TDL_UNARY_NONE;
  if (moves == 0 ||
      (node->op != TDL_OP_CONCAT && node->op != TDL_OP_RESHAPE && node->op != TDL_OP_TRANSPOSE))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (!comes_from_convolutions(node->inputs[i], moves - 1))
      return FALSE;
  return TRUE;
}

static TdlValue *activate_sources(TdlGraph *graph, TdlValue *value, TdlUnary activation) {
  const TdlNode *node = value->producer;
  if (node->op == TDL_OP_CONV)
    return tdl_add_unary(graph, activation, value);
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = activate_sources(graph, inputs[i], activation);
  tdl_graph_set_origin_node(graph, node);
  return tdl_add_again(graph, node, inputs, NULL);
}

TdlValue *tdl_rule_before_concat(TdlGraph *graph, TdlNode *node) {
  enum { MOST_MOVES = 4 };
  if (node->op != TDL_OP_UNARY || !tdl_activation_fuses(node->attrs.unary.kind) ||
      !tdl_is_float(node->outputs[0]) || tdl_made_by(node->inputs[0], TDL_OP_CONCAT) == NULL ||
      !comes_from_convolutions(node->inputs[0], MOST_MOVES))
    return NULL;
  return activate_sources(graph, node->inputs[0], node->attrs.unary);
}

/* Lowering puts a transpose and a reshape after a dense layer, and exporters add a reshape. */
#define MOST_VIEWS 3

static gboolean is_dense_result(const TdlValue *value, int links) {
  const TdlNode *node = tdl_value_only_user(value) != NULL ? value->producer : NULL;
  if (node == NULL || !tdl_is_float(value))
    return FALSE;
  if (node->op == TDL_OP_CONV)
    return node->attrs.conv.was_dense || node->attrs.conv.was_matmul;
  return links > 0 && (node->op == TDL_OP_UNARY || is_float_binary(node, TDL_BINARY_ADD)) &&
         is_dense_result(node->inputs[0], links - 1);
}

/* Lists the views from `value` back to a dense layer's result. Returns how many, or 0. */
static int views_from_dense(const TdlValue *value, const TdlNode **views) {
  for (int count = 0; count < MOST_VIEWS; value = views[count++]->inputs[0]) {
    const TdlNode *view = tdl_made_only_by(value, TDL_OP_RESHAPE);
    if (view == NULL && (view = tdl_made_only_by(value, TDL_OP_TRANSPOSE)) != NULL &&
        !is_dense_result(view->inputs[0], 1))
      return 0;
    if (view == NULL || !tdl_is_float(view->inputs[0]))
      return 0;
    views[count] = view;
    if (is_dense_result(view->inputs[0], 1))
      return count + 1;
  }
  return 0;
}

static TdlValue *undo_view(TdlGraph *graph, const TdlNode *view, TdlValue *x) {
  const TdlShape *shape = &view->inputs[0]->type.shape;
  if (view->op == TDL_OP_RESHAPE)
    return tdl_add_reshape(graph, x, *shape);
  int inverse[TDL_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++)
    inverse[view->attrs.perm[axis]] = axis;
  return tdl_add_transpose(graph, x, inverse);
}

TdlValue *tdl_rule_beside_dense(TdlGraph *graph, TdlNode *node) {
  const gboolean adds = is_float_binary(node, TDL_BINARY_ADD) &&
                        tdl_shape_equal(&node->inputs[0]->type.shape, &node->inputs[1]->type.shape);
  if (!adds && (node->op != TDL_OP_UNARY || !tdl_all_values(node, tdl_is_float)))
    return NULL;
  for (guint side = 0; side < node->n_inputs; side++) {
    const TdlNode *views[MOST_VIEWS];
    const int count = views_from_dense(node->inputs[side], views);
    if (count == 0)
      continue;
    TdlValue *inputs[] = {views[count - 1]->inputs[0], adds ? node->inputs[1 - side] : NULL};
    for (int i = 0; i < count && adds; i++)
      inputs[1] = undo_view(graph, views[i], inputs[1]);
    TdlValue *y = tdl_add_again(graph, node, inputs, NULL);
    for (int i = count - 1; i >= 0; i--)
      y = tdl_add_again(graph, views[i], &y, NULL);
    return y;
  }
  return NULL;
}
