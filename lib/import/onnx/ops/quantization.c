/* QuantizeLinear, DequantizeLinear, and the operators that work on quantised integers.
 *
 * ONNX passes scales as inputs, whereas the graph's values carry theirs. Where a scale cannot be
 * carried (it is computed, blocked, or for each channel of an activation), the conversion is
 * written as arithmetic. */
#include <math.h>
#include <stdlib.h>

#include "import/onnx/operators.h"

/* The scale is input `index`, and the optional zero point follows it. */
typedef struct {
  TdlValue *scale, *zero_point;
} Parameters;

static Parameters read_parameters(TdlOnnxNode *node, guint index) {
  return (Parameters){tdl_onnx_plain(node->graph, tdl_onnx_input(node, index)),
                      tdl_onnx_plain(node->graph, tdl_onnx_input(node, index + 1))};
}

static gsize count_of(const TdlValue *value) {
  return value != NULL ? tdl_shape_count(&value->type.shape) : 0;
}

/* Returns FALSE unless there are `count` constant pairs that a tensor of `dtype` can carry. */
static gboolean read_quants(Parameters given, TdlDType dtype, gsize count, float *scales,
                            gint32 *zero_points) {
  const gsize n_points = count_of(given.zero_point);
  if (count == 0 || count_of(given.scale) != count || !tdl_value_is_constant(given.scale) ||
      (n_points > 0 &&
       (!tdl_value_is_constant(given.zero_point) || given.zero_point->type.dtype != dtype ||
        dtype == TDL_I64 || tdl_dtype_is_float(dtype) || (n_points != count && n_points != 1))))
    return FALSE;
  for (gsize i = 0; i < count; i++) {
    scales[i] = (float)tdl_value_real(given.scale, i);
    zero_points[i] = n_points > 0 ? (gint32)tdl_value_real(given.zero_point, i % n_points) : 0;
    if (!(scales[i] > 0 && isfinite(scales[i])))
      return FALSE;
  }
  return TRUE;
}

static gboolean read_quant(Parameters given, TdlDType dtype, TdlQuant *quant) {
  return read_quants(given, dtype, 1, &quant->scale, &quant->zero_point);
}

/* x carrying the parameters, or NULL without an error if it cannot. */
static TdlValue *carry(TdlOnnxNode *node, TdlValue *x, Parameters given, gint64 axis) {
  if (x == NULL)
    return NULL;
  if (x->producer != NULL && x->producer->op == TDL_OP_REINTERPRET)
    x = x->producer->inputs[0];
  TdlQuant quant;
  if (read_quant(given, x->type.dtype, &quant))
    return tdl_add_reinterpret(node->graph, x, quant);

  const int rank = x->type.shape.rank;
  if (!tdl_value_is_constant(x) || axis < -rank || axis >= rank)
    return NULL;
  const int along = tdl_onnx_axis(node, axis, rank), count = x->type.shape.dims[along];
  if (tdl_onnx_shape(given.scale).rank != 1 || count_of(given.scale) != (gsize)count)
    return NULL;
  g_autofree float *scales = tdl_graph_allocate(node->graph, (guint64)count * sizeof *scales);
  g_autofree gint32 *zero_points =
      tdl_graph_allocate(node->graph, (guint64)count * sizeof *zero_points);
  if (zero_points == NULL || !read_quants(given, x->type.dtype, count, scales, zero_points))
    return NULL;
  return tdl_graph_add_channel_constant(node->graph, x->name, &x->type, x->bytes,
                                        &(TdlChannelQuant){along, scales, zero_points});
}

/* A scale or zero point in float32, shaped to broadcast over x. */
static TdlValue *spread(TdlOnnxNode *node, TdlValue *parameter, const TdlShape *shape, gint64 axis,
                        gint64 block) {
  TdlGraph *graph = node->graph;
  if (parameter == NULL)
    return tdl_add_scalar(graph, TDL_F32, 0);
  TdlValue *real = tdl_add_cast(graph, parameter, TDL_F32);
  if (count_of(parameter) == 1)
    return tdl_add_reshape(graph, real, (TdlShape){0});
  const int along = tdl_onnx_axis(node, axis, shape->rank);
  if (block <= 0)
    return tdl_onnx_along(graph, real, along, shape->rank);
  TdlValue *blocks = tdl_onnx_with_scalar(graph, TDL_BINARY_DIV,
                                          tdl_onnx_iota(graph, shape->dims[along]), (double)block);
  return tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_GATHER, .attrs.gather.axis = along, TDL_INPUTS(real, blocks)});
}

static TdlValue *round_and_saturate(TdlGraph *graph, TdlValue *steps, TdlValue *zero_point,
                                    TdlDType dtype) {
  steps = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_ROUND}, steps);
  return tdl_add_cast(graph, tdl_add_binary(graph, TDL_BINARY_ADD, steps, zero_point), dtype);
}

static TdlValue *convert_quantize(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  const Parameters given = read_parameters(node, 1);
  const gint64 axis = tdl_onnx_int(node, "axis", 1), block = tdl_onnx_int(node, "block_size", 0);
  const gint64 stated = tdl_onnx_int(node, "output_dtype", 0);
  TdlDType dtype = given.zero_point != NULL ? given.zero_point->type.dtype : TDL_U8;
  if (stated != 0)
    tdl_onnx_dtype(graph, stated, "the result of QuantizeLinear", &dtype);
  if (g_hash_table_contains(node->store->nibbles, tdl_onnx_input(node, 2)))
    return tdl_onnx_refuse(node, "a result of 4 bits");

  const TdlShape shape = node->inputs[0]->type.shape;
  TdlValue *x = tdl_add_cast(graph, node->inputs[0], TDL_F32);
  TdlQuant quant;
  if (read_quant(given, dtype, &quant))
    return tdl_add_quantize(graph, x, dtype, quant);
  x = tdl_add_binary(graph, TDL_BINARY_DIV, x, spread(node, given.scale, &shape, axis, block));
  return round_and_saturate(graph, x, spread(node, given.zero_point, &shape, axis, block), dtype);
}

static TdlValue *convert_dequantize(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  const Parameters given = read_parameters(node, 1);
  const gint64 axis = tdl_onnx_int(node, "axis", 1), block = tdl_onnx_int(node, "block_size", 0);
  if (tdl_dtype_is_float(node->inputs[0]->type.dtype))
    return tdl_onnx_invalid(node, "the input must be integers");
  const gint64 stated = tdl_onnx_int(node, "output_dtype", 0);
  if (stated != 0) /* Whichever float it is, it is computed in float32. */
    tdl_onnx_dtype(graph, stated, "the result of DequantizeLinear", &(TdlDType){0});
  TdlValue *carried = block == 0 ? carry(node, node->inputs[0], given, axis) : NULL;
  if (carried != NULL)
    return tdl_add_dequantize(graph, carried);
  const TdlShape shape = node->inputs[0]->type.shape;
  TdlValue *x = tdl_add_cast(graph, tdl_onnx_plain(graph, node->inputs[0]), TDL_F32);
  x = tdl_add_binary(graph, TDL_BINARY_SUB, x, spread(node, given.zero_point, &shape, axis, block));
  return tdl_add_binary(graph, TDL_BINARY_MUL, x, spread(node, given.scale, &shape, axis, block));
}

static TdlValue *convert_dynamic_quantize(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  TdlValue *x = node->inputs[0], *zero = tdl_add_scalar(graph, TDL_F32, 0);
  const guint axes = (1u << x->type.shape.rank) - 1;
  TdlValue *low = tdl_add_squeeze(graph, tdl_add_reduce(graph, TDL_REDUCE_MIN, x, axes), axes);
  TdlValue *high = tdl_add_squeeze(graph, tdl_add_reduce(graph, TDL_REDUCE_MAX, x, axes), axes);
  low = tdl_add_binary(graph, TDL_BINARY_MIN, low, zero);
  high = tdl_add_binary(graph, TDL_BINARY_MAX, high, zero);
  TdlValue *scale = tdl_onnx_with_scalar(graph, TDL_BINARY_DIV,
                                         tdl_add_binary(graph, TDL_BINARY_SUB, high, low), 255);
  TdlValue *is_blank = tdl_add_binary(graph, TDL_BINARY_EQUAL, scale, zero);
  scale = tdl_onnx_where(graph, is_blank, tdl_add_scalar(graph, TDL_F32, 1), scale);
  TdlValue *offset = tdl_add_binary(graph, TDL_BINARY_DIV,
                                    tdl_add_binary(graph, TDL_BINARY_SUB, zero, low), scale);
  TdlValue *zero_point = round_and_saturate(graph, offset, zero, TDL_U8);
  tdl_onnx_set_output(node, 1, scale);
  tdl_onnx_set_output(node, 2, zero_point);
  return round_and_saturate(graph, tdl_add_binary(graph, TDL_BINARY_DIV, x, scale),
                            tdl_add_cast(graph, zero_point, TDL_F32), TDL_U8);
}

/* Input `index` less its zero point, which is input `index` + 2 and may vary along `axis`. */
static TdlValue *centred(TdlOnnxNode *node, guint index, int axis, TdlDType dtype) {
  TdlGraph *graph = node->graph;
  TdlValue *x = tdl_add_cast(graph, node->inputs[index], dtype);
  TdlValue *zero_point = tdl_onnx_input(node, index + 2);
  const int rank = tdl_onnx_shape(x).rank;
  if (zero_point == NULL)
    return x;
  if (count_of(zero_point) == 1)
    zero_point = tdl_add_reshape(graph, zero_point, (TdlShape){0});
  else if (zero_point->type.shape.rank == 1)
    zero_point = tdl_onnx_along(graph, zero_point, tdl_onnx_axis(node, axis, rank), rank);
  return tdl_add_binary(graph, TDL_BINARY_SUB, x, tdl_add_cast(graph, zero_point, dtype));
}

/* Constant weights in steps of 1, with the zero points of input 3 along `axis`; else NULL. */
static TdlValue *weights_in_steps(TdlOnnxNode *node, int axis) {
  TdlGraph *graph = node->graph;
  TdlValue *weights = node->inputs[1], *zero_point = tdl_onnx_input(node, 3);
  if (!tdl_value_is_constant(weights) || tdl_dtype_size(weights->type.dtype) != 1 ||
      weights->type.dtype == TDL_BOOL || count_of(weights) == 0 || weights->type.shape.rank < 2 ||
      (axis != 0 && weights->type.shape.rank > 2))
    return NULL;
  TdlValue *ones = tdl_add_scalar(graph, TDL_F32, 1);
  if (zero_point != NULL)
    ones = tdl_add_expand(graph, ones, zero_point->type.shape);
  return carry(node, weights, (Parameters){ones, zero_point}, axis);
}

/* Whether the sums of each output's weights times 8-bit inputs all fit in float32's 24 bits. The
 * outputs run along the first axis or the last. */
static gboolean is_exact_in_float(TdlGraph *graph, const TdlValue *weights, int axis) {
  const guint8 *stored = g_bytes_get_data(weights->bytes, NULL);
  const int flip = weights->type.dtype == TDL_I8 ? 128 : 0;
  const gsize outputs = weights->type.shape.dims[axis], depth = count_of(weights) / outputs;
  g_autofree guint32 *sums = tdl_graph_allocate(graph, outputs * sizeof *sums);
  g_autofree guint8 *zeros = tdl_graph_allocate(graph, outputs);
  if (zeros == NULL || depth >= 1 << 24)
    return FALSE;
  for (gsize i = 0; i < outputs; i++)
    zeros[i] = (guint8)(flip + (weights->channels != NULL ? weights->channels->zero_points[i]
                                                          : weights->type.quant.zero_point));
  for (gsize i = 0; axis == 0 && i < outputs; i++)
    for (gsize k = 0; k < depth; k++)
      sums[i] += abs((stored[i * depth + k] ^ flip) - zeros[i]);
  for (gsize k = 0; axis != 0 && k < depth; k++)
    for (gsize i = 0; i < outputs; i++)
      sums[i] += abs((stored[k * outputs + i] ^ flip) - zeros[i]);
  for (gsize i = 0; i < outputs; i++)
    if (sums[i] > (1 << 24) / 255)
      return FALSE;
  return TRUE;
}

/* ConvInteger and MatMulInteger. Most back ends have kernels for float and none for plain integers,
 * so the sums are taken in float32 wherever that is exact. Constant weights stay bytes. */
static TdlValue *convert_integer_product(TdlOnnxNode *node) {
  const gboolean is_conv = node->variant;
  if (tdl_dtype_size(node->inputs[0]->type.dtype) != 1)
    return tdl_onnx_invalid(node, "the input must have 8 bits");
  TdlValue *weights = weights_in_steps(node, !is_conv);
  const TdlDType dtype =
      weights != NULL && is_exact_in_float(node->graph, weights, !is_conv) ? TDL_F32 : TDL_I32;
  if (weights == NULL)
    weights = centred(node, 1, is_conv ? 0 : -1, dtype);
  else if (dtype == TDL_F32)
    weights = tdl_add_dequantize(node->graph, weights);
  TdlValue *x = centred(node, 0, is_conv ? 1 : -2, dtype);
  return tdl_add_cast(node->graph,
                      is_conv ? tdl_onnx_conv(node, x, weights, NULL, NULL)
                              : tdl_onnx_matmul(node, x, weights, NULL, NULL),
                      TDL_I32);
}

#define UNCARRIED "a scale that is computed, not positive, or for each channel of an activation"

/* Input `index` with the scale and zero point that follow it. Weights may vary along `axis`. */
static TdlValue *operand(TdlOnnxNode *node, guint index, int axis) {
  TdlValue *x = carry(node, tdl_onnx_input(node, index), read_parameters(node, index + 1), axis);
  return x != NULL ? x : tdl_onnx_refuse(node, UNCARRIED);
}

static TdlValue *activation(TdlOnnxNode *node, guint index) {
  return operand(node, index, TDL_MAX_RANK);
}

/* The type that the scale at `index` describes. Without a zero point it is that of `like`. */
static TdlType result_type(TdlOnnxNode *node, guint index, const TdlValue *like) {
  const Parameters given = read_parameters(node, index);
  like = given.zero_point != NULL ? given.zero_point : like;
  TdlType type = {like != NULL ? like->type.dtype : TDL_U8};
  if (!read_quant(given, type.dtype, &type.quant))
    tdl_onnx_refuse(node, UNCARRIED);
  return type;
}

/* A bias is in steps of the product of the operands' scales, which are inputs 1 and 4. */
static TdlValue *read_bias(TdlOnnxNode *node, guint index) {
  TdlGraph *graph = node->graph;
  TdlValue *bias = tdl_onnx_plain(graph, tdl_onnx_input(node, index));
  if (bias == NULL)
    return NULL;
  bias = tdl_onnx_along(graph, bias, 0, 1);
  TdlValue *scale = tdl_add_binary(graph, TDL_BINARY_MUL, read_parameters(node, 1).scale,
                                   read_parameters(node, 4).scale);
  TdlValue *carried = carry(node, bias, (Parameters){scale}, 0);
  return carried != NULL ? carried : bias;
}

static TdlValue *convert_conv(TdlOnnxNode *node) {
  TdlValue *x = activation(node, 0), *weights = operand(node, 3, 0);
  const TdlType result = result_type(node, 6, x);
  return tdl_onnx_conv(node, x, weights, read_bias(node, 8), &result);
}

static TdlValue *convert_matmul(TdlOnnxNode *node) {
  TdlValue *a = activation(node, 0), *b = operand(node, 3, -1);
  const TdlType result = result_type(node, 6, a);
  return tdl_onnx_matmul(node, a, b, NULL, &result);
}

static TdlValue *convert_gemm(TdlOnnxNode *node) {
  TdlValue *a = tdl_onnx_gemm_operand(node, activation(node, 0), "transA");
  const gboolean by_rows = tdl_onnx_int(node, "transB", 0) != 0;
  TdlValue *b = operand(node, 3, by_rows ? 0 : 1), *bias = read_bias(node, 6);
  const TdlType result = tdl_onnx_input(node, 7) ? result_type(node, 7, a) : (TdlType){TDL_F32};
  if (tdl_onnx_float(node, "alpha", 1) != 1)
    return tdl_onnx_refuse(node, "an alpha other than 1");
  if (!by_rows)
    return tdl_onnx_matmul(node, a, b, bias, &result);
  return tdl_graph_add_node(
      node->graph, &(TdlNodeSpec){TDL_OP_DENSE, TDL_INPUTS(a, b, bias), .result = &result});
}

static TdlValue *convert_binary(TdlOnnxNode *node) {
  TdlValue *a = activation(node, 0), *b = activation(node, 3);
  const TdlType result = result_type(node, 6, a);
  return tdl_graph_add_node(node->graph,
                            &(TdlNodeSpec){TDL_OP_BINARY, .attrs.binary = node->variant,
                                           TDL_INPUTS(a, b), .result = &result});
}

static TdlValue *convert_unary(TdlOnnxNode *node) {
  TdlValue *x = activation(node, 0);
  const TdlType result = result_type(node, 3, x);
  const TdlUnary unary = {node->variant, tdl_onnx_float(node, "alpha", 0.01f)};
  return tdl_graph_add_node(node->graph, &(TdlNodeSpec){TDL_OP_UNARY, .attrs.unary = unary,
                                                        TDL_INPUTS(x), .result = &result});
}

static TdlValue *convert_softmax(TdlOnnxNode *node) {
  TdlValue *x = activation(node, 0);
  const TdlType result = result_type(node, 3, x);
  return tdl_onnx_softmax(node, x, tdl_onnx_int(node, "opset", 13), &result);
}

static TdlValue *convert_pool(TdlOnnxNode *node) {
  TdlValue *x = activation(node, 0);
  const TdlType result = result_type(node, 3, x);
  if (!tdl_onnx_int(node, "channels_last", 0))
    return tdl_onnx_pool(node, x, &result);
  if (tdl_onnx_shape(x).rank != 4)
    return tdl_onnx_refuse(node, "channels_last for other than an image");
  x = tdl_onnx_pool(node, tdl_add_transpose(node->graph, x, (int[]){0, 3, 1, 2}), &result);
  return tdl_add_transpose(node->graph, x, (int[]){0, 2, 3, 1});
}

static TdlValue *convert_concat(TdlOnnxNode *node) {
  const guint count = node->n_inputs / 3;
  g_autofree TdlValue **parts = g_new(TdlValue *, count);
  for (guint i = 0; i < count; i++)
    parts[i] = activation(node, 2 + 3 * i);
  const TdlType result = result_type(node, 0, NULL);
  const int axis =
      tdl_onnx_axis(node, tdl_onnx_int(node, "axis", 0), node->inputs[2]->type.shape.rank);
  return tdl_graph_add_node(node->graph,
                            &(TdlNodeSpec){TDL_OP_CONCAT, .attrs.axis = axis, .inputs = parts,
                                           .n_inputs = count, .result = &result});
}

static const TdlOnnxOperator operators[] = {
    {"ConvInteger", convert_integer_product, 2, .variant = TRUE},
    {"DequantizeLinear", convert_dequantize, 2, TDL_ONNX_KEEPS_FIRST | TDL_ONNX_ROWWISE},
    {"DynamicQuantizeLinear", convert_dynamic_quantize, 1},
    {"MatMulInteger", convert_integer_product, 2, .variant = FALSE},
    {"QLinearConv", convert_conv, 8, TDL_ONNX_KEEPS_ALL},
    {"QLinearMatMul", convert_matmul, 8, TDL_ONNX_KEEPS_ALL},
    {"QuantizeLinear", convert_quantize, 2, TDL_ONNX_ROWWISE, .limits = "A result of 4 bits"},
    {"com.microsoft.DequantizeLinear", convert_dequantize, 2, TDL_ONNX_KEEPS_FIRST},
    {"com.microsoft.QGemm", convert_gemm, 5, TDL_ONNX_KEEPS_ALL,
     .limits = "An `alpha` other than 1"},
    {"com.microsoft.QLinearAdd", convert_binary, 2, TDL_ONNX_KEEPS_ALL, TDL_BINARY_ADD},
    {"com.microsoft.QLinearAveragePool", convert_pool, 2, TDL_ONNX_KEEPS_ALL,
     TDL_ONNX_POOL_AVERAGE},
    {"com.microsoft.QLinearConcat", convert_concat, 4, TDL_ONNX_KEEPS_ALL},
    {"com.microsoft.QLinearGlobalAveragePool", convert_pool, 2, TDL_ONNX_KEEPS_ALL,
     TDL_ONNX_POOL_AVERAGE | TDL_ONNX_POOL_GLOBAL},
    {"com.microsoft.QLinearLeakyRelu", convert_unary, 2, TDL_ONNX_KEEPS_ALL, TDL_UNARY_LEAKY_RELU},
    {"com.microsoft.QLinearMul", convert_binary, 2, TDL_ONNX_KEEPS_ALL, TDL_BINARY_MUL},
    {"com.microsoft.QLinearSigmoid", convert_unary, 2, TDL_ONNX_KEEPS_ALL, TDL_UNARY_SIGMOID},
    {"com.microsoft.QLinearSoftmax", convert_softmax, 2, TDL_ONNX_KEEPS_ALL},
    {"com.microsoft.QuantizeLinear", convert_quantize, 2, .limits = "A result of 4 bits"},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_quantization = {"Quantisation", operators};
