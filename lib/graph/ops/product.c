#include "graph/ops/product.h"

const char *tdl_product_infer(const TdlNodeSpec *spec, int channels, TdlType *result) {
  const TdlType *x = &spec->inputs[0]->type, *weights = &spec->inputs[1]->type;
  const TdlValue *bias = tdl_spec_input(spec, 2);
  if (bias != NULL && !tdl_shape_equal(&bias->type.shape, &TDL_SHAPE(channels)))
    return "the bias must have one value for each output channel";
  if (tdl_shape_count(&x->shape) > TDL_MAX_SCRATCH_ELEMENTS)
    return tdl_too_large;
  const TdlValue *pair = tdl_spec_input(spec, TDL_COMPUTED_QUANT);
  if (pair != NULL && (!tdl_type_is_quant_pair(&pair->type) || x->dtype != TDL_U8 ||
                       !tdl_type_is_quantized(x) || (bias != NULL && bias->type.dtype != TDL_F32)))
    return "a computed scale needs a zero point, a quantised uint8 input and a float bias";
  if (tdl_type_is_real(x) && tdl_type_is_real(weights)) {
    *result = tdl_computed_type(spec->inputs[0]);
    const gboolean quantized = tdl_type_is_quantized(x) && tdl_type_is_quantized(weights);
    if (bias != NULL && !quantized && !tdl_type_is_real(&bias->type))
      return "an integer bias needs a quantised input and weights";
    return NULL;
  }
  /* Weights in steps of 1 are integers less their zero points. */
  if (!tdl_type_is_integer(x) || !(tdl_type_is_integer(weights) || weights->quant.scale == 1) ||
      (bias != NULL && !tdl_type_is_integer(&bias->type)))
    return "the operands must be all real or all integers";
  if (spec->activation.kind != TDL_UNARY_NONE || tdl_spec_input(spec, 3) != NULL)
    return "an integer product takes no activation or residual";
  *result = (TdlType){x->dtype == TDL_I64 ? TDL_I64 : TDL_I32};
  return NULL;
}

TdlProduct tdl_product_begin(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output,
                             int channel_axis) {
  TdlProduct product = {node,
                        tdl_input_elements(node, inputs, 0),
                        tdl_input_elements(node, inputs, 1),
                        tdl_input_elements(node, inputs, 2),
                        tdl_input_elements(node, inputs, 3),
                        tdl_output_elements(node, output)};
  const TdlChannelQuant *channels = product.weights.channels;
  product.in_steps = product.x.quant.scale != 0 && product.x.channels == NULL &&
                     product.weights.quant.scale != 0 &&
                     (channels == NULL || channels->axis == channel_axis);
  if (tdl_node_input(node, TDL_COMPUTED_QUANT) != NULL)
    product.x.quant = tdl_quant_of_pair(inputs[TDL_COMPUTED_QUANT].data);
  return product;
}

static void store_integers(const TdlProduct *product, int channel, const double *sums, gsize first,
                           gsize count) {
  const double bias = product->bias.data != NULL ? tdl_get_real(&product->bias, channel) : 0;
  for (gsize i = 0; i < count; i++)
    tdl_set_int(&product->y, first + i, tdl_saturate(sums[i] + bias, TDL_I64));
}

static gboolean is_matmul(const TdlNode *node) {
  return node->op == TDL_OP_MATMUL || (node->op == TDL_OP_DENSE && node->attrs.was_matmul) ||
         (node->op == TDL_OP_CONV && node->attrs.conv.was_matmul);
}

gboolean tdl_product_rounds_once(const TdlNode *node) {
  return node->op == TDL_OP_CONV ? node->attrs.conv.was_dense
                                 : node->op == TDL_OP_DENSE && !node->attrs.was_matmul;
}

static double factor_of(const TdlNode *node, float weight_scale) {
  const TdlType *x = &node->inputs[0]->type;
  /* TensorFlow Lite's fixed-point kernels for one weight scale multiply the scales in float32. */
  const gboolean narrow =
      !tdl_product_rounds_once(node) &&
      (x->dtype == TDL_U8 || (is_matmul(node) && node->inputs[1]->channels == NULL));
  const double scale =
      narrow ? (double)(x->quant.scale * weight_scale) : (double)x->quant.scale * weight_scale;
  return scale / node->outputs[0]->type.quant.scale;
}

TdlMultiplier tdl_product_multiplier(const TdlNode *node, float weight_scale) {
  return tdl_multiplier(factor_of(node, weight_scale));
}

/* From integer sums to a quantised result, rounding as the model's format does. */
static void requantize(const TdlProduct *product, float weight_scale, double bias,
                       const double *sums, gsize first, gsize count) {
  const TdlNode *node = product->node;
  const float x_scale = product->x.quant.scale, y_scale = product->y.quant.scale;
  if (!tdl_elements_are_fixed_point(&product->x)) {
    const float factor = x_scale * weight_scale / y_scale;
    for (gsize i = 0; i < count; i++)
      tdl_set_clamped_steps(&product->y, first + i, (float)(sums[i] + bias) * factor,
                            &node->activation);
    return;
  }
  const double factor = factor_of(node, weight_scale);
  const TdlMultiplier multiplier = tdl_multiplier(factor);
  const gboolean rounds_once = tdl_product_rounds_once(node);
  for (gsize i = 0; i < count; i++) {
    const double sum = sums[i] + bias;
    tdl_set_clamped_steps(&product->y, first + i,
                          rounds_once ? round(sum * factor) : tdl_rescale(sum, multiplier),
                          &node->activation);
  }
}

static void store_reals(const TdlProduct *product, double scale, double bias, const double *sums,
                        gsize first, gsize count) {
  const TdlNode *node = product->node;
  for (gsize i = 0; i < count; i++) {
    double before = 0, after = 0;
    if (product->residual.data != NULL)
      *(node->attrs.conv.residual_first ? &before : &after) =
          tdl_get_real(&product->residual, first + i);
    const float result = (float)(sums[i] * scale + bias + before);
    tdl_set_real(&product->y, first + i, tdl_unary_apply(&node->activation, result) + after);
  }
}

void tdl_product_store(const TdlProduct *product, int channel, const double *sums, gsize first,
                       gsize count) {
  if (tdl_elements_are_plain(&product->y)) {
    store_integers(product, channel, sums, first, count);
    return;
  }
  const TdlElements *bias = &product->bias;
  const gboolean real_bias =
      bias->data != NULL && (tdl_dtype_is_float(bias->dtype) || !product->in_steps);
  double scale = 1, offset = real_bias ? tdl_get_real(bias, channel) : 0;
  if (product->in_steps) {
    const TdlChannelQuant *channels = product->weights.channels;
    const float weight_scale =
        channels != NULL ? channels->scales[channel] : product->weights.quant.scale;
    const double bias_steps =
        bias->data != NULL && !real_bias ? (double)tdl_get_int(bias, channel) : 0;
    if (product->y.quant.scale != 0 && !real_bias && product->residual.data == NULL &&
        tdl_unary_is_clamp(&product->node->activation)) {
      requantize(product, weight_scale, bias_steps, sums, first, count);
      return;
    }
    scale = (double)product->x.quant.scale * weight_scale;
    offset += bias_steps * scale;
  }
  store_reals(product, scale, offset, sums, first, count);
}
