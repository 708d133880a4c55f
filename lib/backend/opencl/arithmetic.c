/* The arithmetic of one element, as the reference evaluators in lib/graph/ do it. */
#include "backend/opencl/kernel.h"
#include "compile/match.h"

/* What the operands of TensorFlow Lite's sum are multiplied by before they get one scale. */
#define SUM_HEADROOM (1 << 20)

#define LET_FLOAT(...) tdl_cl_let(kernel, "float$", __VA_ARGS__)
#define LET_INT(...) tdl_cl_let(kernel, "int$", __VA_ARGS__)
#define LET_UINT(...) tdl_cl_let(kernel, "uint$", __VA_ARGS__)

static const char *floats(TdlClKernel *kernel, float number) {
  return tdl_cl_text(kernel, "(float$)(%s)", tdl_cl_float(kernel, number));
}

static const char *ints(TdlClKernel *kernel, gint32 number) {
  return tdl_cl_text(kernel, "(int$)(%s)", tdl_cl_int(kernel, number));
}

const char *tdl_cl_steps(TdlClKernel *kernel, TdlClValue value) {
  return LET_INT("%s - %s", value.text, tdl_cl_int(kernel, value.quant.zero_point));
}

const char *tdl_cl_real(TdlClKernel *kernel, TdlClValue value) {
  if (value.dtype == TDL_F32)
    return value.text;
  const char *steps = tdl_cl_steps(kernel, value);
  return LET_FLOAT("convert_float$(%s) * %s", steps, tdl_cl_float(kernel, value.quant.scale));
}

/* NaN stays NaN. */
static const char *clip(TdlClKernel *kernel, const char *x, const char *low, const char *high) {
  x = LET_FLOAT("%s < %s ? %s : %s", x, low, low, x);
  return LET_FLOAT("%s > %s ? %s : %s", x, high, high, x);
}

/* The whole steps nearest to a real limit that the result type has. */
static gint32 limit_in_steps(const TdlNode *node, float limit) {
  const TdlType *type = &node->outputs[0]->type;
  gint64 stored = 0;
  const TdlElements element = {&stored, type->dtype, type->quant, node->arithmetic};
  tdl_set_real(&element, 0, limit);
  return (gint32)tdl_get_steps(&element, 0);
}

static void range_in_steps(const TdlNode *node, const TdlUnary *clamp, gint32 range[2]) {
  const gboolean clips = clamp != NULL && clamp->kind == TDL_UNARY_CLIP;
  range[0] = limit_in_steps(node, clips ? clamp->alpha : -INFINITY);
  range[1] = limit_in_steps(node, clips ? clamp->beta : INFINITY);
}

static TdlClValue add_zero_point(TdlClKernel *kernel, const TdlNode *node, const char *steps) {
  const TdlType *type = &node->outputs[0]->type;
  return (TdlClValue){LET_INT("%s + %s", steps, tdl_cl_int(kernel, type->quant.zero_point)),
                      type->dtype, type->quant};
}

TdlClValue tdl_cl_from_whole_steps(TdlClKernel *kernel, const TdlNode *node, const char *int_steps,
                                   const TdlUnary *clamp) {
  gint32 range[2];
  range_in_steps(node, clamp, range);
  const char *low = ints(kernel, range[0]), *high = ints(kernel, range[1]);
  return add_zero_point(kernel, node, LET_INT("min(max(%s, %s), %s)", int_steps, low, high));
}

TdlClValue tdl_cl_from_steps(TdlClKernel *kernel, const TdlNode *node, const char *float_steps,
                             const TdlUnary *clamp) {
  gint32 range[2];
  range_in_steps(node, clamp, range);
  const char *low = floats(kernel, (float)range[0]), *high = floats(kernel, (float)range[1]);
  const char *steps = clip(kernel, float_steps, low, high);
  const char *rounding = node->arithmetic == TDL_ARITHMETIC_TFLITE ? "round" : "rint";
  return add_zero_point(
      kernel, node,
      LET_INT("convert_int$(%s(%s == %s ? %s : 0.0f))", rounding, steps, steps, steps));
}

TdlClValue tdl_cl_from_real(TdlClKernel *kernel, const TdlNode *node, const char *real) {
  const TdlType *type = &node->outputs[0]->type;
  if (type->dtype == TDL_F32)
    return (TdlClValue){real, TDL_F32};
  return tdl_cl_from_steps(
      kernel, node, LET_FLOAT("%s / %s", real, tdl_cl_float(kernel, type->quant.scale)), NULL);
}

static const char *part_of_pair(TdlClKernel *kernel, const TdlValue *pair, int index) {
  const TdlView view = tdl_cl_view(kernel->generator, pair);
  const TdlClTensor both = tdl_cl_tensor(kernel, &view, &pair->type);
  const char *offset = tdl_cl_text(kernel, "%d", index * (int)view.strides[0]);
  return tdl_cl_let(kernel, "float", "%s", tdl_cl_element_text(kernel, &both, offset));
}

const char *tdl_cl_computed_scale(TdlClKernel *kernel, const TdlValue *pair) {
  return part_of_pair(kernel, pair, 0);
}

const char *tdl_cl_computed_zero_point(TdlClKernel *kernel, const TdlValue *pair) {
  return tdl_cl_let(kernel, "int", "(int)fmin(fmax(%s, 0.0f), 255.0f)",
                    part_of_pair(kernel, pair, 1));
}

static TdlClValue quantize_dynamically(TdlClKernel *kernel, const TdlValue *pair, const char *x) {
  const char *steps = LET_FLOAT("%s / %s", x, tdl_cl_computed_scale(kernel, pair));
  steps = clip(kernel, steps, "-255.0f", "255.0f");
  steps = LET_INT("convert_int$(rint(%s == %s ? %s : 0.0f))", steps, steps, steps);
  return (TdlClValue){LET_INT("min(max(%s + %s, (int$)(0)), (int$)(255))", steps,
                              tdl_cl_computed_zero_point(kernel, pair)),
                      TDL_U8};
}

gboolean tdl_cl_is_fixed_point(const TdlNode *node, const TdlValue *value) {
  return node->arithmetic == TDL_ARITHMETIC_TFLITE && tdl_is_quantized_byte(value);
}

/* The product over 2^31, rounded. GPUs are slow at 64-bit integers, and some have none. */
static const char *high_product(TdlClKernel *kernel, const char *a, const char *b) {
  return LET_INT("mul_hi(%s, %s) * 2 + as_int$(((as_uint$(%s) * as_uint$(%s) >> 30) + 1u) >> 1)", a,
                 b, a, b);
}

static const char *shift_left_saturating(TdlClKernel *kernel, const char *x, const char *count) {
  const char *shifted = LET_INT("as_int$(as_uint$(%s) << as_uint$(%s))", x, count);
  return LET_INT("%s >> %s == %s ? %s : (%s >> 31) ^ INT_MAX", shifted, count, x, shifted, x);
}

const char *tdl_cl_rescale(TdlClKernel *kernel, const char *x, const char *mantissa,
                           const char *exponent, gboolean grows, gboolean keeps_sign) {
  if (grows)
    x = shift_left_saturating(kernel, x, LET_INT("max(%s, (int$)(0))", exponent));
  const char *high = high_product(kernel, x, mantissa);
  const char *right = LET_UINT("as_uint$(max(-%s, (int$)(0)))", exponent);
  /* PoCL's abs() takes two lanes at a time. */
  const char *positive =
      LET_INT("%s < 0 ? %s : %s", high, keeps_sign ? tdl_cl_text(kernel, "-%s", high) : "0", high);
  const char *magnitude =
      LET_INT("as_int$((as_uint$(%s) + ((uint$)(1) << %s >> 1)) >> %s)", positive, right, right);
  return keeps_sign ? LET_INT("%s < 0 ? -%s : %s", high, magnitude, magnitude) : magnitude;
}

const char *tdl_cl_rescale_once(TdlClKernel *kernel, const char *x, const char *mantissa,
                                const char *exponent) {
  const char *size = LET_UINT("%s < 0 ? -as_uint$(%s) : as_uint$(%s)", x, x, x);
  const char *high = LET_UINT("mul_hi(%s, as_uint$(%s))", size, mantissa);
  const char *low = LET_UINT("%s * as_uint$(%s)", size, mantissa);
  /* The product in halves. OpenCL counts a shift modulo 32. */
  const char *right = LET_UINT("as_uint$(30 - %s)", exponent);
  const char *upper = LET_UINT("%s >> %s", high, right);
  const char *halves =
      LET_UINT("%s >= 32u ? %s : %s != 0u ? (uint$)(UINT_MAX) : %s << 1 << (31u - %s) | %s >> %s",
               right, upper, upper, high, right, low, right);
  const char *magnitude = LET_INT("as_int$((min(%s, (uint$)(UINT_MAX - 1u)) + 1u) >> 1)", halves);
  return LET_INT("%s < 0 ? -%s : %s", x, magnitude, magnitude);
}

const char *tdl_cl_rescale_by(TdlClKernel *kernel, const char *x, TdlMultiplier multiplier) {
  const char *mantissa = ints(kernel, multiplier.mantissa);
  return tdl_cl_rescale(kernel, x, mantissa, ints(kernel, multiplier.exponent),
                        multiplier.exponent > 0, TRUE);
}

/* Puts variables in the place of X, A and B, which are the only capitals in a formula. */
static const char *fill(TdlClKernel *kernel, const char *formula, const char *x, const char *a,
                        const char *b) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (; *formula != '\0'; formula++) {
    if (g_ascii_isupper(*formula))
      g_string_append(text, *formula == 'X' ? x : *formula == 'A' ? a : b);
    else
      g_string_append_c(text, *formula);
  }
  return LET_FLOAT("%s", text->str);
}

const char *tdl_cl_unary(TdlClKernel *kernel, const TdlUnary *unary, const char *x) {
  static const char *const formulas[TDL_N_UNARIES] = {
      [TDL_UNARY_LEAKY_RELU] = "X < 0.0f ? A * X : X",
      [TDL_UNARY_SIGMOID] = "1.0f / (1.0f + exp(-X))",
      [TDL_UNARY_SILU] = "X / (1.0f + exp(-X))",
      [TDL_UNARY_TANH] = "tanh(X)",
      [TDL_UNARY_GELU] = "X * erfc(X * -0.70710678f) * 0.5f",
      [TDL_UNARY_GELU_TANH] = "X * (1.0f + tanh(0.79788456f * (X + 0.044715f * X * X * X))) * 0.5f",
      [TDL_UNARY_ELU] = "B * (X < 0.0f ? A * expm1(X) : X)",
      [TDL_UNARY_SOFTPLUS] = "(X > 0.0f ? X : 0.0f) + log1p(exp(-fabs(X)))",
      [TDL_UNARY_MISH] = "X * tanh((X > 0.0f ? X : 0.0f) + log1p(exp(-fabs(X))))",
      [TDL_UNARY_ERF] = "erf(X)",
      [TDL_UNARY_EXP] = "exp(X)",
      [TDL_UNARY_LOG] = "log(X)",
      [TDL_UNARY_SQRT] = "sqrt(X)",
      [TDL_UNARY_RSQRT] = "1.0f / sqrt(X)",
      [TDL_UNARY_RECIPROCAL] = "1.0f / X",
      [TDL_UNARY_NEG] = "-X",
      [TDL_UNARY_ABS] = "fabs(X)",
      [TDL_UNARY_SIGN] = "X > 0.0f ? (float$)(1.0f) : X < 0.0f ? (float$)(-1.0f) : X",
      [TDL_UNARY_FLOOR] = "floor(X)",
      [TDL_UNARY_CEIL] = "ceil(X)",
      [TDL_UNARY_ROUND] = "rint(X)",
      [TDL_UNARY_SIN] = "sin(X)",
      [TDL_UNARY_COS] = "cos(X)",
      [TDL_UNARY_ATAN] = "atan(X)",
      [TDL_UNARY_NOT] = "X == 0.0f ? (float$)(1.0f) : (float$)(0.0f)",
  };
  if (unary->kind == TDL_UNARY_NONE)
    return x;
  const char *alpha = floats(kernel, unary->alpha), *beta = floats(kernel, unary->beta);
  if (unary->kind == TDL_UNARY_CLIP)
    return clip(kernel, x, alpha, beta);
  if (formulas[unary->kind] != NULL)
    return fill(kernel, formulas[unary->kind], x, alpha, beta);
  const char *gate = clip(kernel, fill(kernel, "A * X + B", x, alpha, beta), "0.0f", "1.0f");
  return unary->kind == TDL_UNARY_HARD_SWISH ? LET_FLOAT("%s * %s", x, gate) : gate;
}

static const char *binary(TdlClKernel *kernel, TdlBinaryKind kind, const char *a, const char *b) {
  static const char *const formulas[TDL_N_BINARIES] = {
      [TDL_BINARY_ADD] = "A + B",
      [TDL_BINARY_SUB] = "A - B",
      [TDL_BINARY_MUL] = "A * B",
      [TDL_BINARY_DIV] = "A / B",
      [TDL_BINARY_MIN] = "A < B || A != A ? A : B",
      [TDL_BINARY_MAX] = "A > B || A != A ? A : B",
      [TDL_BINARY_PRELU] = "A < 0.0f ? A * B : A",
      [TDL_BINARY_SQUARED_DIFFERENCE] = "(A - B) * (A - B)",
      [TDL_BINARY_POW] = "pow(A, B)",
      [TDL_BINARY_FLOOR_DIV] = "floor(A / B)",
      [TDL_BINARY_FLOOR_MOD] = "X != 0.0f && (X < 0.0f) != (B < 0.0f) ? X + B : X",
      [TDL_BINARY_FMOD] = "fmod(A, B)",
  };
  const char *rest = kind == TDL_BINARY_FLOOR_MOD ? LET_FLOAT("fmod(%s, %s)", a, b) : "";
  return fill(kernel, formulas[kind], rest, a, b);
}

static const char *rescale(TdlClKernel *kernel, const char *x, double factor) {
  return tdl_cl_rescale_by(kernel, x, tdl_multiplier(factor));
}

static const char *binary_in_fixed_point(TdlClKernel *kernel, const TdlNode *node,
                                         const TdlClValue operands[2]) {
  const TdlBinaryKind kind = node->attrs.binary;
  const float a_scale = operands[0].quant.scale, b_scale = operands[1].quant.scale;
  const float scale = node->outputs[0]->type.quant.scale;
  const char *a = tdl_cl_steps(kernel, operands[0]), *b = tdl_cl_steps(kernel, operands[1]);
  if (kind == TDL_BINARY_MUL || kind == TDL_BINARY_PRELU) {
    const char *product = rescale(kernel, LET_INT("%s * %s", a, b), a_scale * b_scale / scale);
    return kind == TDL_BINARY_MUL
               ? product
               : LET_INT("%s < 0 ? %s : %s", a, product, rescale(kernel, a, a_scale / scale));
  }
  const double common = 2.0 * MAX(a_scale, b_scale);
  a = rescale(kernel, LET_INT("%s * %d", a, SUM_HEADROOM), a_scale / common);
  b = rescale(kernel, LET_INT("%s * %d", b, SUM_HEADROOM), b_scale / common);
  return rescale(kernel, LET_INT("%s %c %s", a, kind == TDL_BINARY_ADD ? '+' : '-', b),
                 common / ((double)SUM_HEADROOM * scale));
}

static TdlClValue apply_binary(TdlClKernel *kernel, const TdlNode *node,
                               const TdlClValue operands[2]) {
  const TdlBinaryKind kind = node->attrs.binary;
  if ((kind <= TDL_BINARY_MUL || kind == TDL_BINARY_PRELU) &&
      tdl_unary_is_clamp(&node->activation) && node->arithmetic == TDL_ARITHMETIC_TFLITE &&
      tdl_all_values(node, tdl_is_quantized_byte))
    return tdl_cl_from_whole_steps(kernel, node, binary_in_fixed_point(kernel, node, operands),
                                   &node->activation);
  const char *a = tdl_cl_real(kernel, operands[0]), *b = tdl_cl_real(kernel, operands[1]);
  return tdl_cl_from_real(kernel, node,
                          tdl_cl_unary(kernel, &node->activation, binary(kernel, kind, a, b)));
}

static TdlClValue look_up(TdlClKernel *kernel, const TdlValue *table, TdlClValue x) {
  const TdlView view = tdl_cl_view(kernel->generator, table);
  const char *entries = tdl_cl_tensor(kernel, &view, &table->type).pointer;
  const char *index = LET_INT("%s & 255", x.text);
  const char *lanes =
      tdl_cl_text(kernel, "%s[%s%s]", entries, index, kernel->width > 1 ? ".s0" : "");
  for (int lane = 1; lane < kernel->width; lane++)
    lanes = tdl_cl_text(kernel, "%s, %s[%s.s%x]", lanes, entries, index, (guint)lane);
  return (TdlClValue){LET_INT("(int$)(%s)", lanes), table->type.dtype, table->type.quant};
}

/* Rounds once: the bits under the top 32 of the magnitude only break ties. */
static const char *float_of_int64(TdlClKernel *kernel, const TdlValue *value) {
  const TdlClTensor x = tdl_cl_operand_tensor(kernel, value);
  const char *first = LET_UINT("as_uint$(%s)", tdl_cl_load_word(kernel, &x, NULL, 0));
  const char *second = LET_INT("%s", tdl_cl_load_word(kernel, &x, NULL, 1));
  const char *low = LET_UINT("%s < 0 ? -%s : %s", second, first, first);
  const char *high = LET_UINT("%s >= 0 ? as_uint$(%s) : %s == 0u ? -as_uint$(%s) : ~as_uint$(%s)",
                              second, second, first, second, second);
  const char *zeros = LET_UINT("clz(%s)", high);
  const char *top = LET_UINT("%s << %s | %s >> 1 >> (31u - %s) | min(%s << %s, (uint$)(1u))", high,
                             zeros, low, zeros, low, zeros);
  const char *size =
      LET_FLOAT("%s == 0u ? convert_float$(%s) : ldexp(convert_float$(%s), 32 - as_int$(%s))", high,
                low, top, zeros);
  return LET_FLOAT("%s < 0 ? -%s : %s", second, size, size);
}

TdlClValue tdl_cl_apply(TdlClKernel *kernel, const TdlNode *node, const TdlValue *known,
                        TdlClValue value) {
  if (node->op == TDL_OP_CAST && node->inputs[0] != known &&
      node->inputs[0]->type.dtype == TDL_I64 && tdl_is_float(node->outputs[0]))
    return (TdlClValue){float_of_int64(kernel, node->inputs[0]), TDL_F32};
  TdlClValue operands[3] = {{NULL}};
  for (guint i = 0; i < tdl_cl_count_operands(node); i++)
    operands[i] = node->inputs[i] == known ? value : tdl_cl_load_operand(kernel, node->inputs[i]);
  if (tdl_cl_is_logic(node))
    return tdl_cl_apply_logic(kernel, node, operands);
  if (node->op == TDL_OP_BINARY)
    return apply_binary(kernel, node, operands);
  if (node->op == TDL_OP_DYNAMIC_QUANTIZE)
    return quantize_dynamically(kernel, node->inputs[1], operands[0].text);
  if (node->op == TDL_OP_LOOKUP)
    return look_up(kernel, node->inputs[1], operands[0]);
  if (node->op == TDL_OP_CAST)
    return (TdlClValue){LET_FLOAT("convert_float$(%s)", tdl_cl_plain(kernel, operands[0])),
                        TDL_F32};
  /* Functions from bytes to bytes have become tables, so none of these is in fixed point. */
  const char *x = tdl_cl_real(kernel, operands[0]);
  return tdl_cl_from_real(
      kernel, node, node->op == TDL_OP_UNARY ? tdl_cl_unary(kernel, &node->attrs.unary, x) : x);
}

void tdl_cl_finish(TdlClKernel *kernel, TdlClValue result) {
  for (guint i = 1; i < kernel->n_nodes; i++)
    result = tdl_cl_apply(kernel, kernel->nodes[i], kernel->nodes[i - 1]->outputs[0], result);
  tdl_cl_store(kernel, result);
}
