/* Operators that broadcast their inputs, and casts. */
#include "import/onnx/operators.h"

/* Before opset 7, b lines up with a from an axis on rather than from the end. */
static TdlValue *line_up(TdlOnnxNode *node, TdlValue *b, gint64 axis) {
  const int rank = node->inputs[0]->type.shape.rank, first = tdl_onnx_axis(node, axis, rank);
  TdlShape shape = b->type.shape;
  while (shape.rank < rank - first)
    shape.dims[shape.rank++] = 1;
  return tdl_add_reshape(node->graph, b, shape);
}

static TdlValue *convert_binary(TdlOnnxNode *node) {
  TdlValue *b = node->inputs[1];
  if (node->opset < 7 && tdl_onnx_attribute(node, "axis") != NULL)
    b = line_up(node, b, tdl_onnx_int(node, "axis", 0));
  return tdl_add_binary(node->graph, node->variant, node->inputs[0], b);
}

static TdlValue *convert_swapped(TdlOnnxNode *node) {
  return tdl_add_binary(node->graph, node->variant, node->inputs[1], node->inputs[0]);
}

static TdlValue *convert_prelu(TdlOnnxNode *node) {
  TdlValue *x = node->inputs[0], *slope = node->inputs[1];
  if (node->opset < 7 && slope->type.shape.rank == 1 && x->type.shape.rank > 1)
    slope = line_up(node, slope, 1);
  return tdl_add_binary(node->graph, TDL_BINARY_PRELU, x, slope);
}

/* Normalisations square and take roots with Pow, which is far slower than these. */
static TdlValue *convert_pow(TdlOnnxNode *node) {
  TdlValue *x = node->inputs[0], *power = node->inputs[1];
  if (x->type.dtype == TDL_F32 && tdl_value_is_constant(power) &&
      tdl_shape_count(&power->type.shape) == 1 && power->type.shape.rank <= x->type.shape.rank) {
    if (tdl_value_real(power, 0) == 2)
      return tdl_add_binary(node->graph, TDL_BINARY_MUL, x, x);
    if (tdl_value_real(power, 0) == 0.5)
      return tdl_add_unary(node->graph, (TdlUnary){TDL_UNARY_SQRT}, x);
  }
  return convert_binary(node);
}

static TdlValue *convert_mod(TdlOnnxNode *node) {
  node->variant = tdl_onnx_int(node, "fmod", 0) ? TDL_BINARY_FMOD : TDL_BINARY_FLOOR_MOD;
  return convert_binary(node);
}

static TdlValue *convert_variadic(TdlOnnxNode *node) {
  TdlValue *total = node->inputs[0];
  for (guint i = 1; i < node->n_inputs; i++)
    total = tdl_add_binary(node->graph, node->variant, total, node->inputs[i]);
  return total;
}

static TdlValue *convert_mean(TdlOnnxNode *node) {
  return tdl_onnx_with_scalar(node->graph, TDL_BINARY_DIV, convert_variadic(node), node->n_inputs);
}

static TdlValue *convert_where(TdlOnnxNode *node) {
  return tdl_onnx_where(node->graph, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static TdlValue *convert_cast(TdlOnnxNode *node) {
  const gint64 to = tdl_onnx_int(node, "to", 0);
  TdlDType dtype = TDL_F32;
  if (to != TDL_ONNX_DOUBLE)
    tdl_onnx_dtype(node->graph, to, "the result of Cast", &dtype);
  TdlValue *x = node->inputs[0];
  return tdl_add_cast(node->graph, dtype == TDL_F16 ? tdl_add_cast(node->graph, x, TDL_F32) : x,
                      dtype);
}

static TdlValue *convert_cast_like(TdlOnnxNode *node) {
  if (g_hash_table_contains(node->store->nibbles, node->inputs[1]))
    return tdl_onnx_refuse(node, "a result of 4 bits");
  return tdl_add_cast(node->graph, node->inputs[0], node->inputs[1]->type.dtype);
}

static const TdlOnnxOperator operators[] = {
    {"Add", convert_binary, 2, TDL_ONNX_ROWWISE | TDL_ONNX_LINEAR, TDL_BINARY_ADD},
    {"And", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_AND},
    {"Cast", convert_cast, 1, TDL_ONNX_ROWWISE | TDL_ONNX_LINEAR | TDL_ONNX_SEES_ROUNDING},
    {"CastLike", convert_cast_like, 2, TDL_ONNX_ROWWISE},
    {"Div", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_DIV},
    {"Equal", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_EQUAL},
    {"Greater", convert_swapped, 2, TDL_ONNX_ROWWISE, TDL_BINARY_LESS},
    {"GreaterOrEqual", convert_swapped, 2, TDL_ONNX_ROWWISE, TDL_BINARY_LESS_EQUAL},
    {"Less", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_LESS},
    {"LessOrEqual", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_LESS_EQUAL},
    {"Max", convert_variadic, 1, TDL_ONNX_ROWWISE, TDL_BINARY_MAX},
    {"Mean", convert_mean, 1, TDL_ONNX_ROWWISE, TDL_BINARY_ADD},
    {"Min", convert_variadic, 1, TDL_ONNX_ROWWISE, TDL_BINARY_MIN},
    {"Mod", convert_mod, 2, TDL_ONNX_ROWWISE},
    {"Mul", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_MUL},
    {"Or", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_OR},
    {"Pow", convert_pow, 2, TDL_ONNX_ROWWISE, TDL_BINARY_POW},
    {"PRelu", convert_prelu, 2, TDL_ONNX_ROWWISE},
    {"Sub", convert_binary, 2, TDL_ONNX_ROWWISE | TDL_ONNX_LINEAR, TDL_BINARY_SUB},
    {"Sum", convert_variadic, 1, TDL_ONNX_ROWWISE, TDL_BINARY_ADD},
    {"Where", convert_where, 3, TDL_ONNX_ROWWISE | TDL_ONNX_LINEAR},
    {"Xor", convert_binary, 2, TDL_ONNX_ROWWISE, TDL_BINARY_NOT_EQUAL},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_arithmetic = {"Arithmetic and logic", operators};
