/* Finds the products of bytes whose results are floats, or whose operands are both computed.
 *
 * A dynamically quantised layer is spelled as a product of integers less their zero points, a cast,
 * a multiplication by both scales, and a bias. The product first becomes a layer in steps of 1, and
 * then takes in each of the others. */
#include "compile/match.h"
#include "compile/passes/passes.h"

/* With more inputs than this, a sum may pass the range of int32. */
#define MOST_DEPTH (G_MAXINT32 / (255 * 255))

static gboolean is_binary(const TdlNode *node, TdlBinaryKind kind) {
  return node != NULL && node->op == TDL_OP_BINARY && node->attrs.binary == kind &&
         node->activation.kind == TDL_UNARY_NONE &&
         tdl_same_elements(&node->inputs[0]->type, &node->outputs[0]->type) &&
         tdl_same_elements(&node->inputs[1]->type, &node->outputs[0]->type);
}

/* Whether it is a binary node whose second operand is one number that adds no axes. */
static gboolean takes_number(const TdlNode *node, TdlBinaryKind kind) {
  return is_binary(node, kind) && tdl_shape_count(&node->inputs[1]->type.shape) == 1 &&
         tdl_shape_equal(&node->inputs[0]->type.shape, &node->outputs[0]->type.shape);
}

/* Depthwise layers have so few products that their float kernels do as well. */
static gboolean suits_kernels(const TdlNode *layer, const TdlValue *weights) {
  const TdlShape *shape = weights != NULL ? &weights->type.shape : NULL;
  return weights != NULL && tdl_value_is_constant(weights) && tdl_is_quantized_byte(weights) &&
         tdl_shape_count(shape) > 0 && tdl_shape_count(shape) / shape->dims[0] <= MOST_DEPTH &&
         (weights->channels == NULL || weights->channels->axis == 0) &&
         (layer->op == TDL_OP_DENSE || layer->attrs.conv.groups == 1 || shape->dims[1] > 1);
}

static TdlValue *from_dequantized(TdlGraph *graph, const TdlNode *node) {
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[0] = tdl_bytes_behind(inputs[0]);
  inputs[1] = tdl_bytes_behind(inputs[1]);
  if (inputs[0] == NULL || inputs[1] == NULL || inputs[0]->channels != NULL ||
      !tdl_is_float(node->outputs[0]))
    return NULL;
  if (node->op == TDL_OP_MATMUL ? inputs[1]->channels != NULL : !suits_kernels(node, inputs[1]))
    return NULL;
  if (inputs[2] != NULL &&
      ((inputs[2] = tdl_fold_to_constant(graph, inputs[2])) == NULL || !tdl_is_float(inputs[2])))
    return NULL;
  return tdl_add_again(graph, node, inputs, NULL);
}

/* The plain bytes that `value` is a cast of, without loss; else NULL. */
static TdlValue *bytes_before_cast(const TdlValue *value) {
  const TdlNode *cast = tdl_made_by(value, TDL_OP_CAST);
  const TdlType *from = cast != NULL ? &cast->inputs[0]->type : NULL;
  return from != NULL && (from->dtype == TDL_U8 || from->dtype == TDL_I8) &&
                 !tdl_type_is_quantized(from) && !tdl_type_is_quantized(&value->type) &&
                 (tdl_is_float(value) || value->type.dtype == TDL_I32)
             ? cast->inputs[0]
             : NULL;
}

/* Whether a number is known to be a value of the type. */
static gboolean can_be_zero_point(const TdlValue *number, TdlDType dtype) {
  if (!tdl_value_is_constant(number))
    return dtype == TDL_U8 && bytes_before_cast(number) != NULL &&
           bytes_before_cast(number)->type.dtype == TDL_U8;
  const double value = tdl_value_real(number, 0);
  return value == (double)tdl_saturate(value, dtype);
}

static TdlValue *add_pair(TdlGraph *graph, TdlValue *scale, TdlValue *zero_point) {
  TdlValue *parts[] = {tdl_add_reshape(graph, scale, TDL_SHAPE(1)),
                       tdl_add_reshape(graph, zero_point, TDL_SHAPE(1))};
  return tdl_add_concat(graph, parts, 2, 0);
}

/* Bytes that are round(x / scale) + zero point are made in one pass, for all their users. */
static TdlValue *quantize_at_once(TdlGraph *graph, TdlValue *bytes) {
  TdlNode *cast = tdl_made_by(bytes, TDL_OP_CAST), *resume = graph->insert_before;
  const TdlNode *add = cast != NULL ? cast->inputs[0]->producer : NULL;
  if (add == NULL || bytes->type.dtype != TDL_U8 || !takes_number(add, TDL_BINARY_ADD) ||
      !can_be_zero_point(add->inputs[1], TDL_U8))
    return bytes;
  const TdlNode *round = tdl_made_by(add->inputs[0], TDL_OP_UNARY);
  const TdlNode *divide = round != NULL ? round->inputs[0]->producer : NULL;
  if (divide == NULL || !takes_number(divide, TDL_BINARY_DIV) ||
      round->attrs.unary.kind != TDL_UNARY_ROUND || !tdl_is_float(round->inputs[0]) ||
      !tdl_is_float(round->outputs[0]))
    return bytes;
  tdl_graph_insert_before(graph, cast);
  TdlValue *pair = add_pair(graph, divide->inputs[1], add->inputs[1]);
  TdlValue *result = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_DYNAMIC_QUANTIZE, TDL_INPUTS(divide->inputs[0], pair)});
  if (result != NULL)
    tdl_graph_replace_uses(graph, bytes, result);
  tdl_graph_insert_before(graph, resume);
  return result;
}

/* The layer in float32, where its input is bytes less a zero point and its weights are in steps. */
static TdlValue *from_centred(TdlGraph *graph, const TdlNode *layer) {
  if (layer == NULL || (layer->op != TDL_OP_CONV && layer->op != TDL_OP_DENSE) ||
      tdl_node_input(layer, 2) != NULL || tdl_node_input(layer, 3) != NULL ||
      layer->activation.kind != TDL_UNARY_NONE ||
      !tdl_same_elements(&layer->inputs[0]->type, &layer->outputs[0]->type))
    return NULL;
  TdlValue *weights = tdl_bytes_behind(layer->inputs[1]);
  weights = weights != NULL ? weights : layer->inputs[1];
  const TdlNode *subtract = layer->inputs[0]->producer;
  TdlValue *zero_point = takes_number(subtract, TDL_BINARY_SUB) ? subtract->inputs[1] : NULL;
  TdlValue *x = bytes_before_cast(zero_point != NULL ? subtract->inputs[0] : layer->inputs[0]);
  if (x == NULL || !suits_kernels(layer, weights) || weights->type.quant.scale != 1 ||
      (zero_point != NULL && !can_be_zero_point(zero_point, x->type.dtype)))
    return NULL;
  for (int i = 0; weights->channels != NULL && i < weights->type.shape.dims[0]; i++)
    if (weights->channels->scales[i] != 1)
      return NULL;

  TdlQuant quant = {1, 0};
  TdlValue *pair = NULL;
  x = quantize_at_once(graph, x);
  tdl_graph_set_origin_node(graph, layer);
  if (zero_point != NULL && tdl_value_is_constant(zero_point))
    quant.zero_point = (gint32)tdl_value_real(zero_point, 0);
  else if (zero_point != NULL)
    pair = add_pair(graph, tdl_add_scalar(graph, TDL_F32, 1),
                    tdl_is_float(zero_point)
                        ? zero_point
                        : tdl_add_cast(graph, bytes_before_cast(zero_point), TDL_F32));
  x = tdl_add_reinterpret(graph, x, quant);
  return tdl_graph_add_node(
      graph, &(TdlNodeSpec){layer->op, layer->attrs, TDL_INPUTS(x, weights, NULL, NULL, pair)});
}

/* Sums that are cast to float are rounded anyway. */
static TdlValue *from_cast_sums(TdlGraph *graph, const TdlNode *cast) {
  const TdlValue *sums = cast->inputs[0];
  if (!tdl_is_float(cast->outputs[0]) || sums->type.dtype != TDL_I32 ||
      tdl_type_is_quantized(&sums->type))
    return NULL;
  const TdlNode *from_float = tdl_made_by(sums, TDL_OP_CAST);
  return from_centred(graph, from_float != NULL ? from_float->inputs[0]->producer : sums->producer);
}

/* The integer layer that makes `value` in float32 for one user, with nothing after its bias. */
static const TdlNode *open_layer(const TdlValue *value) {
  const TdlNode *layer = value->producer;
  if (layer == NULL || !tdl_has_weights(layer) || tdl_value_only_user(value) == NULL)
    return NULL;
  const TdlValue *bias = tdl_node_input(layer, 2);
  return tdl_is_quantized_byte(layer->inputs[0]) && suits_kernels(layer, layer->inputs[1]) &&
                 (bias == NULL || tdl_is_float(bias)) && tdl_node_input(layer, 3) == NULL &&
                 layer->activation.kind == TDL_UNARY_NONE
             ? layer
             : NULL;
}

static TdlValue *for_each_channel(TdlGraph *graph, TdlValue *constant, const TdlNode *layer) {
  constant =
      tdl_add_reshape(graph, constant, TDL_SHAPE((int)tdl_shape_count(&constant->type.shape)));
  return tdl_add_expand(graph, constant, TDL_SHAPE(layer->inputs[1]->type.shape.dims[0]));
}

/* The same bytes under scales that are multiplied by a constant, or NULL if they cannot be. */
static TdlValue *scale_weights(TdlGraph *graph, const TdlValue *weights, const TdlValue *factors) {
  const int count = weights->type.shape.dims[0];
  const TdlChannelQuant *old = weights->channels;
  g_autofree float *scales = g_new(float, count);
  g_autofree gint32 *zero_points = g_new(gint32, count);
  for (int i = 0; i < count; i++) {
    scales[i] = (old != NULL ? old->scales[i] : weights->type.quant.scale) *
                (float)tdl_value_real(factors, i % tdl_shape_count(&factors->type.shape));
    zero_points[i] = old != NULL ? old->zero_points[i] : weights->type.quant.zero_point;
    if (!isnormal(scales[i]) || scales[i] < 0)
      return NULL;
  }
  return tdl_graph_add_channel_constant(graph, weights->name, &weights->type, weights->bytes,
                                        &(TdlChannelQuant){0, scales, zero_points});
}

/* Multiplies a layer's `inputs` by a constant for each channel, by a computed number, or by a
 * product of such. */
static gboolean take_factor(TdlGraph *graph, const TdlNode *layer, TdlValue **inputs,
                            TdlValue *factor, gboolean may_split) {
  if (tdl_is_per_channel(factor, layer)) {
    inputs[1] = scale_weights(graph, inputs[1], factor);
    if (inputs[2] != NULL)
      inputs[2] =
          tdl_add_binary(graph, TDL_BINARY_MUL, inputs[2], for_each_channel(graph, factor, layer));
    return inputs[1] != NULL;
  }
  const TdlNode *product = factor->producer;
  if (may_split && is_binary(product, TDL_BINARY_MUL))
    return take_factor(graph, layer, inputs, product->inputs[0], FALSE) &&
           take_factor(graph, layer, inputs, product->inputs[1], FALSE);
  TdlValue *pair = inputs[TDL_COMPUTED_QUANT];
  if (tdl_shape_count(&factor->type.shape) != 1 || pair == NULL || inputs[2] != NULL)
    return FALSE;
  /* The pair is one that add_pair() made. */
  const TdlNode *parts = tdl_made_by(pair, TDL_OP_CONCAT);
  if (parts == NULL || parts->n_inputs != 2 || !tdl_is_scalar_constant(parts->inputs[0]) ||
      tdl_value_real(parts->inputs[0], 0) != 1)
    return FALSE;
  inputs[TDL_COMPUTED_QUANT] = add_pair(graph, factor, parts->inputs[1]);
  return TRUE;
}

static TdlValue *take_affine(TdlGraph *graph, const TdlNode *node, int side) {
  const TdlNode *layer = open_layer(node->inputs[side]);
  TdlValue *other = node->inputs[1 - side];
  if (layer == NULL ||
      !tdl_shape_equal(&node->outputs[0]->type.shape, &layer->outputs[0]->type.shape))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(layer);
  if (node->attrs.binary == TDL_BINARY_MUL) {
    if (!take_factor(graph, layer, inputs, other, TRUE))
      return NULL;
  } else if (tdl_is_per_channel(other, layer)) {
    other = for_each_channel(graph, other, layer);
    inputs[2] = inputs[2] != NULL ? tdl_add_binary(graph, TDL_BINARY_ADD, inputs[2], other) : other;
  } else {
    return NULL;
  }
  tdl_graph_set_origin_node(graph, layer);
  return tdl_graph_add_node(graph, &(TdlNodeSpec){layer->op, layer->attrs, .inputs = inputs,
                                                  .n_inputs = MAX(layer->n_inputs, 3)});
}

static TdlValue *take_quantize(TdlGraph *graph, const TdlNode *quantize) {
  const TdlNode *product = tdl_made_only_by(quantize->inputs[0], TDL_OP_MATMUL);
  if (product == NULL || !tdl_is_quantized_byte(product->inputs[0]) ||
      !tdl_is_float(quantize->inputs[0]) || !tdl_is_quantized_byte(quantize->outputs[0]))
    return NULL;
  tdl_graph_set_origin_node(graph, product);
  return tdl_add_again(graph, product, product->inputs, &quantize->outputs[0]->type);
}

TdlValue *tdl_rule_integer_products(TdlGraph *graph, TdlNode *node) {
  if (tdl_has_weights(node) || node->op == TDL_OP_MATMUL)
    return from_dequantized(graph, node);
  if (node->op == TDL_OP_CAST)
    return from_cast_sums(graph, node);
  if (node->op == TDL_OP_QUANTIZE)
    return take_quantize(graph, node);
  if (!tdl_is_float(node->outputs[0]) ||
      !(is_binary(node, TDL_BINARY_MUL) || is_binary(node, TDL_BINARY_ADD)))
    return NULL;
  TdlValue *result = take_affine(graph, node, 0);
  return result != NULL ? result : take_affine(graph, node, 1);
}
