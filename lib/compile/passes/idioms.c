/* Recognises operators that exporters spell with several simpler ones. */
#include "compile/match.h"
#include "compile/passes/passes.h"

static gboolean is_float_binary(const TdlNode *node, TdlBinaryKind kind) {
  return node != NULL && node->op == TDL_OP_BINARY && node->attrs.binary == kind &&
         node->activation.kind == TDL_UNARY_NONE && tdl_is_float(node->inputs[0]) &&
         tdl_is_float(node->inputs[1]) && tdl_is_float(node->outputs[0]);
}

/* A float16 model holds the nearest half. */
static gboolean is_near(const TdlValue *value, double expected) {
  return tdl_is_scalar_constant(value) &&
         (fabs(tdl_value_real(value, 0) - expected) <= 1e-6 * fabs(expected) ||
          tdl_value_real(value, 0) == tdl_half_to_float(tdl_float_to_half((float)expected)));
}

/* Each of these returns x where `value` is the named function of it, and NULL otherwise. They pass
 * NULL through, so they nest. */

static TdlValue *with_scalar(const TdlValue *value, TdlBinaryKind kind, double scalar) {
  if (value == NULL || !is_float_binary(value->producer, kind))
    return NULL;
  TdlValue *const *inputs = value->producer->inputs;
  const gboolean commutes = kind == TDL_BINARY_ADD || kind == TDL_BINARY_MUL;
  TdlValue *x = is_near(inputs[1], scalar)               ? inputs[0]
                : commutes && is_near(inputs[0], scalar) ? inputs[1]
                                                         : NULL;
  return x != NULL && tdl_shape_equal(&x->type.shape, &value->type.shape) ? x : NULL;
}

static TdlValue *times(const TdlValue *value, double factor) {
  TdlValue *x = with_scalar(value, TDL_BINARY_MUL, factor);
  return x != NULL ? x : with_scalar(value, TDL_BINARY_DIV, 1 / factor);
}

static TdlValue *unary_of(const TdlValue *value, TdlUnaryKind kind) {
  const TdlNode *node = tdl_made_by(value, TDL_OP_UNARY);
  return node != NULL && node->attrs.unary.kind == kind && tdl_is_float(node->inputs[0]) &&
                 tdl_is_float(value)
             ? node->inputs[0]
             : NULL;
}

/* clip(x + 3, 0, 6) */
static TdlValue *six_hard_sigmoids(const TdlValue *value) {
  const TdlValue *shifted = unary_of(value, TDL_UNARY_CLIP);
  if (shifted == NULL)
    return NULL;
  const TdlUnary *clip = &value->producer->attrs.unary;
  return clip->alpha == 0 && clip->beta == 6 ? with_scalar(shifted, TDL_BINARY_ADD, 3) : NULL;
}

/* erf(x / sqrt 2) + 1 */
static TdlValue *two_normal_cdfs(const TdlValue *value) {
  return times(unary_of(with_scalar(value, TDL_BINARY_ADD, 1), TDL_UNARY_ERF), M_SQRT1_2);
}

/* x + 0.044715 x^3 */
static TdlValue *with_cube(const TdlValue *value) {
  if (value == NULL || !is_float_binary(value->producer, TDL_BINARY_ADD))
    return NULL;
  TdlValue *x = value->producer->inputs[0];
  const TdlValue *cube = times(value->producer->inputs[1], 0.044715);
  if (cube == NULL || !is_float_binary(cube->producer, TDL_BINARY_MUL))
    return NULL;
  TdlValue *const *factors = cube->producer->inputs;
  const TdlNode *square = factors[factors[0] == x]->producer;
  return factors[factors[0] != x] == x && is_float_binary(square, TDL_BINARY_MUL) &&
                 square->inputs[0] == x && square->inputs[1] == x
             ? x
             : NULL;
}

/* The approximation of two_normal_cdfs() by tanh. */
static TdlValue *two_tanh_cdfs(const TdlValue *value) {
  return with_cube(
      times(unary_of(with_scalar(value, TDL_BINARY_ADD, 1), TDL_UNARY_TANH), sqrt(M_2_PI)));
}

static const TdlUnary hard_swish = {TDL_UNARY_HARD_SWISH, 1.0f / 6, 0.5f};

/* The activation that is `x` times `gate`. */
static TdlValue *gated(TdlGraph *graph, TdlValue *x, const TdlValue *gate) {
  if (unary_of(gate, TDL_UNARY_SIGMOID) == x)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_SILU}, x);
  if (unary_of(gate, TDL_UNARY_HARD_SIGMOID) == x) {
    const TdlUnary *line = &gate->producer->attrs.unary;
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_HARD_SWISH, line->alpha, line->beta}, x);
  }
  if (six_hard_sigmoids(times(gate, 1.0 / 6)) == x)
    return tdl_add_unary(graph, hard_swish, x);
  if (unary_of(unary_of(gate, TDL_UNARY_TANH), TDL_UNARY_SOFTPLUS) == x)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_MISH}, x);
  if (two_normal_cdfs(times(gate, 0.5)) == x)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU}, x);
  TdlValue *doubled = times(x, 0.5);
  if (doubled != NULL && two_normal_cdfs(gate) == doubled)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU}, doubled);
  if (two_tanh_cdfs(times(gate, 0.5)) == x)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU_TANH}, x);
  if (doubled != NULL && two_tanh_cdfs(gate) == doubled)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU_TANH}, doubled);
  return NULL;
}

/* x where `value` is x * gate(x). */
static TdlValue *product_with(const TdlValue *value, TdlValue *(*gate)(const TdlValue *)) {
  if (value == NULL || !is_float_binary(value->producer, TDL_BINARY_MUL))
    return NULL;
  TdlValue *a = value->producer->inputs[0], *b = value->producer->inputs[1];
  return gate(b) == a ? a : gate(a) == b ? b : NULL;
}

static TdlValue *fuse_activation(TdlGraph *graph, const TdlNode *node) {
  TdlValue *x = product_with(times(node->outputs[0], 1.0 / 6), six_hard_sigmoids);
  if (x != NULL)
    return tdl_add_unary(graph, hard_swish, x);
  x = product_with(times(node->outputs[0], 0.5), two_normal_cdfs);
  if (x != NULL)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU}, x);
  x = product_with(times(node->outputs[0], 0.5), two_tanh_cdfs);
  if (x != NULL)
    return tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU_TANH}, x);
  if (!is_float_binary(node, TDL_BINARY_MUL))
    return NULL;
  x = gated(graph, node->inputs[0], node->inputs[1]);
  return x != NULL ? x : gated(graph, node->inputs[1], node->inputs[0]);
}

static TdlValue *mean_of_last_axis(const TdlValue *value) {
  const TdlNode *node = tdl_made_by(value, TDL_OP_REDUCE);
  return node != NULL && node->attrs.reduce.kind == TDL_REDUCE_MEAN && value->type.shape.rank > 0 &&
                 node->attrs.reduce.axes == 1u << (value->type.shape.rank - 1)
             ? node->inputs[0]
             : NULL;
}

/* (x - mean) / sqrt(mean((x - mean)^2) + epsilon) */
static TdlValue *fuse_normalization(TdlGraph *graph, const TdlNode *node) {
  if (!is_float_binary(node, TDL_BINARY_DIV))
    return NULL;
  const TdlValue *centred = node->inputs[0], *sum = unary_of(node->inputs[1], TDL_UNARY_SQRT);
  if (sum == NULL || !is_float_binary(sum->producer, TDL_BINARY_ADD) ||
      !is_float_binary(centred->producer, TDL_BINARY_SUB) ||
      !tdl_shape_equal(&centred->type.shape, &node->outputs[0]->type.shape))
    return NULL;
  TdlValue *x = centred->producer->inputs[0];
  const TdlValue *squares = mean_of_last_axis(sum->producer->inputs[0]);
  const TdlValue *epsilon = sum->producer->inputs[1];
  if (mean_of_last_axis(centred->producer->inputs[1]) != x || !tdl_is_scalar_constant(epsilon) ||
      !(tdl_value_real(epsilon, 0) >= 0) || squares == NULL ||
      !is_float_binary(squares->producer, TDL_BINARY_MUL) ||
      squares->producer->inputs[0] != centred || squares->producer->inputs[1] != centred)
    return NULL;
  const TdlAttrs attrs = {.normalize = {x->type.shape.rank - 1, (float)tdl_value_real(epsilon, 0)}};
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_NORMALIZE, attrs, TDL_INPUTS(x)});
}

static TdlValue *binary_idiom(TdlGraph *graph, const TdlNode *node) {
  TdlValue *x = with_scalar(node->outputs[0], TDL_BINARY_POW, 2);
  if (x != NULL)
    return tdl_add_binary(graph, TDL_BINARY_MUL, x, x);
  x = with_scalar(node->outputs[0], TDL_BINARY_POW, 3);
  if (x != NULL)
    return tdl_add_binary(graph, TDL_BINARY_MUL, tdl_add_binary(graph, TDL_BINARY_MUL, x, x), x);
  x = fuse_activation(graph, node);
  return x != NULL ? x : fuse_normalization(graph, node);
}

/* Constant indices that are evenly spaced make a slice, which costs nothing. */
static TdlValue *gather_as_slice(TdlGraph *graph, const TdlNode *node) {
  TdlValue *x = node->inputs[0];
  const TdlValue *indices = node->inputs[1];
  const gsize count = tdl_shape_count(&indices->type.shape);
  if (!tdl_value_is_constant(indices) || count == 0 || node->attrs.gather.batch_dims != 0 ||
      !tdl_same_elements(&x->type, &node->outputs[0]->type))
    return NULL;

  const int axis = node->attrs.gather.axis, size = x->type.shape.dims[axis];
  TdlSliceAttrs slice = {0};
  for (int i = 0; i < x->type.shape.rank; i++) {
    slice.step[i] = 1;
    slice.size[i] = i == axis ? (int)count : x->type.shape.dims[i];
  }
  for (gsize i = 0; i < count; i++) {
    const double given = tdl_value_real(indices, i), index = given < 0 ? given + size : given;
    if (index < 0 || index >= size)
      return NULL;
    if (i == 0)
      slice.start[axis] = (int)index;
    else if (i == 1)
      slice.step[axis] = (int)index - slice.start[axis];
    if (slice.step[axis] == 0 || index != slice.start[axis] + (double)i * slice.step[axis])
      return NULL;
  }
  x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_SLICE, {.slice = slice}, TDL_INPUTS(x)});
  return tdl_add_reshape(graph, x, node->outputs[0]->type.shape);
}

static TdlValue *reduce_as_pool(TdlGraph *graph, const TdlNode *node) {
  TdlValue *x = node->inputs[0];
  const TdlReduceKind kind = node->attrs.reduce.kind;
  const int *dims = x->type.shape.dims;
  if (x->type.shape.rank != 4 || node->attrs.reduce.axes != (1u << 2 | 1u << 3) ||
      (kind != TDL_REDUCE_MEAN && kind != TDL_REDUCE_MAX) || tdl_type_bytes(&x->type) == 0 ||
      !(tdl_is_float(x) || tdl_is_quantized_byte(x)))
    return NULL;
  const TdlPoolAttrs pool = {.window = {.stride = {1, 1}, .dilation = {1, 1}},
                             .size = {dims[2], dims[3]},
                             .average = kind == TDL_REDUCE_MEAN};
  return tdl_graph_add_node(
      graph, &(TdlNodeSpec){
                 TDL_OP_POOL, {.pool = pool}, TDL_INPUTS(x), .result = &node->outputs[0]->type});
}

/* What was dequantised is never NaN, so a guard against that does nothing. */
static TdlValue *drop_guard(const TdlNode *where) {
  TdlValue *x = where->inputs[2];
  const TdlNode *test = tdl_made_by(where->inputs[0], TDL_OP_BINARY);
  const TdlType *result = &where->outputs[0]->type;
  return test != NULL && test->attrs.binary == TDL_BINARY_NOT_EQUAL &&
                 test->activation.kind == TDL_UNARY_NONE && test->inputs[0] == x &&
                 test->inputs[1] == x && tdl_bytes_behind(x) != NULL &&
                 tdl_same_elements(&x->type, result) &&
                 tdl_shape_equal(&x->type.shape, &result->shape)
             ? x
             : NULL;
}

TdlValue *tdl_rule_idioms(TdlGraph *graph, TdlNode *node) {
  switch (node->op) {
  case TDL_OP_BINARY:
    return binary_idiom(graph, node);
  case TDL_OP_WHERE:
    return drop_guard(node);
  case TDL_OP_GATHER:
    return gather_as_slice(graph, node);
  case TDL_OP_REDUCE:
    return reduce_as_pool(graph, node);
  default:
    return NULL;
  }
}
