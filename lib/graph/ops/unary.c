/* Functions of one element, and conversions between element types. */
#include "graph/ops/fixed_point.h"
#include "graph/ops/op.h"

const char *tdl_unary_name(TdlUnaryKind kind) {
  static const char *const names[] = {
      "identity",   "clip", "leaky_relu", "sigmoid",   "silu",  "hard_sigmoid",
      "hard_swish", "tanh", "gelu",       "gelu_tanh", "elu",   "softplus",
      "mish",       "erf",  "exp",        "log",       "sqrt",  "rsqrt",
      "reciprocal", "neg",  "abs",        "sign",      "floor", "ceil",
      "round",      "sin",  "cos",        "atan",      "not"};
  G_STATIC_ASSERT(G_N_ELEMENTS(names) == TDL_N_UNARIES);
  return names[kind];
}

/* NaN stays NaN. */
static float clip(float x, float min, float max) {
  x = x < min ? min : x;
  return x > max ? max : x;
}

static float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

static float softplus(float x) {
  return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

float tdl_unary_apply(const TdlUnary *unary, float x) {
  const float alpha = unary->alpha, beta = unary->beta;
  switch (unary->kind) {
  case TDL_UNARY_CLIP:
    return clip(x, alpha, beta);
  case TDL_UNARY_LEAKY_RELU:
    return x < 0 ? alpha * x : x;
  case TDL_UNARY_SIGMOID:
    return sigmoid(x);
  case TDL_UNARY_SILU:
    return x * sigmoid(x);
  case TDL_UNARY_HARD_SIGMOID:
    return clip(alpha * x + beta, 0, 1);
  case TDL_UNARY_HARD_SWISH:
    return x * clip(alpha * x + beta, 0, 1);
  case TDL_UNARY_TANH:
    return tanhf(x);
  case TDL_UNARY_GELU:
    return x * erfcf(-x * (float)M_SQRT1_2) / 2;
  case TDL_UNARY_GELU_TANH:
    return x * (1 + tanhf(sqrtf((float)M_2_PI) * (x + 0.044715f * x * x * x))) / 2;
  case TDL_UNARY_ELU:
    return beta * (x < 0 ? alpha * expm1f(x) : x);
  case TDL_UNARY_SOFTPLUS:
    return softplus(x);
  case TDL_UNARY_MISH:
    return x * tanhf(softplus(x));
  case TDL_UNARY_ERF:
    return erff(x);
  case TDL_UNARY_EXP:
    return expf(x);
  case TDL_UNARY_LOG:
    return logf(x);
  case TDL_UNARY_SQRT:
    return sqrtf(x);
  case TDL_UNARY_RSQRT:
    return 1 / sqrtf(x);
  case TDL_UNARY_RECIPROCAL:
    return 1 / x;
  case TDL_UNARY_NEG:
    return -x;
  case TDL_UNARY_ABS:
    return fabsf(x);
  case TDL_UNARY_SIGN:
    return x > 0 ? 1 : x < 0 ? -1 : x;
  case TDL_UNARY_FLOOR:
    return floorf(x);
  case TDL_UNARY_CEIL:
    return ceilf(x);
  case TDL_UNARY_ROUND:
    return rintf(x);
  case TDL_UNARY_SIN:
    return sinf(x);
  case TDL_UNARY_COS:
    return cosf(x);
  case TDL_UNARY_ATAN:
    return atanf(x);
  case TDL_UNARY_NOT:
    return x == 0;
  default:
    return x;
  }
}

gint64 tdl_unary_apply_to_integer(const TdlUnary *unary, gint64 x, TdlDType dtype) {
  switch (unary->kind) {
  case TDL_UNARY_NONE:
  case TDL_UNARY_FLOOR:
  case TDL_UNARY_CEIL:
  case TDL_UNARY_ROUND:
    return x;
  case TDL_UNARY_CLIP:
    x = MAX(x, tdl_saturate(unary->alpha, dtype));
    return MIN(x, tdl_saturate(unary->beta, dtype));
  case TDL_UNARY_NEG:
    return (gint64)(0 - (guint64)x);
  case TDL_UNARY_ABS:
    return x < 0 ? (gint64)(0 - (guint64)x) : x;
  default:
    return tdl_saturate(tdl_unary_apply(unary, (float)x), dtype);
  }
}

static const char *infer_unary(const TdlNodeSpec *spec, TdlType *result) {
  *result = tdl_computed_type(spec->inputs[0]);
  return (guint)spec->attrs.unary.kind < TDL_N_UNARIES ? NULL : "the function is unknown";
}

/* TensorFlow Lite's functions of straight pieces. A leak has a multiplier of its own. */
static void map_in_fixed_point(const TdlNode *node, const TdlUnary *unary, const TdlElements *x,
                               const TdlElements *y, gsize count) {
  const float from = x->quant.scale, to = y->quant.scale;
  const TdlMultiplier positive =
      tdl_multiplier(node->op == TDL_OP_UNARY ? from / to : (double)from / to);
  const TdlMultiplier negative =
      unary->kind == TDL_UNARY_LEAKY_RELU ? tdl_multiplier(from * unary->alpha / to) : positive;
  for (gsize i = 0; i < count; i++) {
    const double steps = tdl_get_steps(x, i);
    tdl_set_clamped_steps(y, i, tdl_rescale(steps, steps < 0 ? negative : positive), unary);
  }
}

static void map_elements(const TdlNode *node, const TdlUnary *unary, const TdlTensor *inputs,
                         const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const gsize count = tdl_shape_count(&output->type.shape);
  const gboolean straight =
      tdl_unary_is_clamp(unary) || (unary->kind == TDL_UNARY_LEAKY_RELU && unary->alpha >= 0);
  if (tdl_elements_are_plain(&y)) {
    for (gsize i = 0; i < count; i++)
      tdl_set_int(&y, i, tdl_unary_apply_to_integer(unary, tdl_get_int(&x, i), y.dtype));
  } else if (straight && tdl_elements_are_fixed_point(&x) && tdl_elements_are_fixed_point(&y)) {
    map_in_fixed_point(node, unary, &x, &y, count);
  } else {
    for (gsize i = 0; i < count; i++)
      tdl_set_real(&y, i, tdl_unary_apply(unary, (float)tdl_get_real(&x, i)));
  }
}

static void evaluate_unary(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  map_elements(node, &node->attrs.unary, inputs, output);
}

static const char *infer_conversion(const TdlNodeSpec *spec, TdlType *result) {
  const TdlType *x = &spec->inputs[0]->type;
  if (spec->result == NULL && spec->op != TDL_OP_DEQUANTIZE)
    return "the result's type is not given";
  *result = spec->result != NULL ? *spec->result : (TdlType){TDL_F32};
  result->shape = x->shape;
  if (spec->op == TDL_OP_QUANTIZE && !tdl_type_is_quantized(result))
    return "the result must have a scale other than 0";
  if (spec->op == TDL_OP_DEQUANTIZE && !tdl_dtype_is_float(result->dtype))
    return "the result must be float";
  if (spec->op == TDL_OP_REINTERPRET && result->dtype != x->dtype)
    return "the element type cannot change";
  return NULL;
}

static void convert_reals(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  map_elements(node, &(TdlUnary){TDL_UNARY_NONE}, inputs, output);
}

static void convert_stored(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlElements x = {inputs[0].data, inputs[0].type.dtype};
  const TdlElements y = {output->data, output->type.dtype};
  const gsize count = tdl_shape_count(&output->type.shape);
  if (x.dtype == y.dtype || tdl_dtype_is_float(x.dtype) || tdl_dtype_is_float(y.dtype))
    tdl_copy_elements(&y, 0, &x, 0, count);
  else
    for (gsize i = 0; i < count; i++)
      tdl_set_int(&y, i, tdl_get_int(&x, i));
}

const TdlOpInfo tdl_op_unary = {
    .name = "unary",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_unary,
    .evaluate = evaluate_unary,
};

const TdlOpInfo tdl_op_cast = {
    .name = "cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_conversion,
    .evaluate = convert_stored,
    .converts = TRUE,
};

const TdlOpInfo tdl_op_quantize = {
    .name = "quantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_conversion,
    .evaluate = convert_reals,
    .converts = TRUE,
};

const TdlOpInfo tdl_op_dequantize = {
    .name = "dequantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_conversion,
    .evaluate = convert_reals,
    .converts = TRUE,
};

const TdlOpInfo tdl_op_reinterpret = {
    .name = "reinterpret",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_conversion,
    .evaluate = convert_stored,
    .converts = TRUE,
};

static const char *infer_dynamic_quantize(const TdlNodeSpec *spec, TdlType *result) {
  const TdlType *x = &spec->inputs[0]->type;
  if (x->dtype != TDL_F32 || !tdl_type_is_quant_pair(&spec->inputs[1]->type))
    return "it takes float32, and a scale and zero point in float32";
  *result = (TdlType){TDL_U8, x->shape};
  return NULL;
}

static void evaluate_dynamic_quantize(const TdlNode *node, const TdlTensor *inputs,
                                      const TdlTensor *output) {
  const float *x = inputs[0].data;
  const TdlElements y = {output->data, TDL_U8, tdl_quant_of_pair(inputs[1].data),
                         TDL_ARITHMETIC_ONNX};
  for (gsize i = 0, count = tdl_shape_count(&output->type.shape); i < count; i++)
    tdl_set_steps(&y, i, x[i] / y.quant.scale);
}

const TdlOpInfo tdl_op_dynamic_quantize = {
    .name = "dynamic_quantize",
    .min_inputs = 2,
    .max_inputs = 2,
    .n_outputs = 1,
    .infer = infer_dynamic_quantize,
    .evaluate = evaluate_dynamic_quantize,
};

/* A function of one byte, given as a table. */
static const char *infer_lookup(const TdlNodeSpec *spec, TdlType *outputs) {
  const TdlValue *x = spec->inputs[0], *table = spec->inputs[1];
  if (tdl_dtype_size(x->type.dtype) != 1 || tdl_dtype_size(table->type.dtype) != 1 ||
      !tdl_shape_equal(&table->type.shape, &TDL_SHAPE(256)) || table->channels != NULL)
    return "it takes bytes and a table of 256 bytes";
  *outputs = (TdlType){table->type.dtype, x->type.shape, table->type.quant};
  return NULL;
}

static void evaluate_lookup(const TdlNode *node, const TdlTensor *inputs,
                            const TdlTensor *outputs) {
  const guint8 *x = inputs[0].data, *table = inputs[1].data;
  guint8 *result = outputs[0].data;
  for (gsize i = 0, count = tdl_shape_count(&outputs[0].type.shape); i < count; i++)
    result[i] = table[x[i]];
}

const TdlOpInfo tdl_op_lookup = {
    .name = "lookup",
    .min_inputs = 2,
    .max_inputs = 2,
    .n_outputs = 1,
    .infer = infer_lookup,
    .evaluate = evaluate_lookup,
    .converts = TRUE,
};
