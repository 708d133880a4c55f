/* Arithmetic on plain integers, such as indices. As in the reference evaluator it is done in 64
 * bits, and the result wraps to its type. A number is a uint2, low word first, since not every
 * device has `long`. */
#include "backend/opencl/kernel.h"
#include "graph/elements.h"

#define LET_WIDE(...) tdl_cl_let(kernel, "uint2", __VA_ARGS__)

static const char functions[] =
    "uint2 wide(int a) { return (uint2)(a, a >> 31); }\n"
    "int wide_any(uint2 a) { return (a.x | a.y) != 0u; }\n"
    "int wide_negative(uint2 a) { return a.y >> 31; }\n"
    "int wide_below(uint2 a, uint2 b) { return a.y != b.y ? a.y < b.y : a.x < b.x; }\n"
    "int wide_less(uint2 a, uint2 b) {\n"
    "  return a.y != b.y ? as_int(a.y) < as_int(b.y) : a.x < b.x;\n"
    "}\n"
    "uint2 wide_add(uint2 a, uint2 b) { return a + b + (uint2)(0u, a.x + b.x < a.x); }\n"
    "uint2 wide_sub(uint2 a, uint2 b) { return a - b - (uint2)(0u, a.x < b.x); }\n"
    "uint2 wide_mul(uint2 a, uint2 b) {\n"
    "  return (uint2)(a.x * b.x, mul_hi(a.x, b.x) + a.x * b.y + a.y * b.x);\n"
    "}\n"
    "uint2 wide_negate_if(int test, uint2 a) { return test ? wide_sub(wide(0), a) : a; }\n"
    "uint2 wide_abs(uint2 a) { return wide_negate_if(wide_negative(a), a); }\n"
    "uint2 wide_div(uint2 a, uint2 b) {\n"
    "  if (!wide_any(b)) return b;\n"
    "  const uint2 divisor = wide_abs(b);\n"
    "  uint2 bits = wide_abs(a), rest = 0u;\n"
    "  if ((bits.y | divisor.y) == 0u) {\n"
    "    bits.x /= divisor.x;\n"
    "  } else {\n"
    "    #pragma unroll 1\n"
    "    for (int i = 0; i < 64; i++) {\n"
    "      rest = rest << 1 | (uint2)(bits.y, rest.x) >> 31;\n"
    "      const int fits = !wide_below(rest, divisor);\n"
    "      bits = bits << 1 | (uint2)(fits, bits.x >> 31);\n"
    "      rest = fits ? wide_sub(rest, divisor) : rest;\n"
    "    }\n"
    "  }\n"
    "  return wide_negate_if(wide_negative(a ^ b), bits);\n"
    "}\n"
    "uint2 wide_rest(uint2 a, uint2 b) {\n"
    "  return wide_any(b) ? wide_sub(a, wide_mul(wide_div(a, b), b)) : b;\n"
    "}\n"
    "int wide_rounds_up(uint2 rest, uint2 b) {\n"
    "  return wide_any(rest) && wide_negative(rest ^ b);\n"
    "}\n"
    "uint2 wide_of_float(float x) {\n"
    "  const uint bits = as_uint(x), fraction = (bits & 0x7fffffu) | 0x800000u;\n"
    "  const int shift = (int)(bits >> 23 & 255u) - 150;\n"
    "  if (isnan(x) || shift < -23) return wide(0);\n"
    "  if (shift >= 40) return (uint2)(UINT_MAX, INT_MAX) ^ wide(-(int)(bits >> 31));\n"
    "  return wide_negate_if(bits >> 31, shift <= 0 ? (uint2)(fraction >> -shift, 0u)\n"
    "      : shift < 32 ? (uint2)(fraction << shift, fraction >> (32 - shift))\n"
    "      : (uint2)(0u, fraction << (shift - 32)));\n"
    "}\n\n";

/* Of the variables `a` and `b`. */
static const char *const binaries[TDL_N_BINARIES] = {
    [TDL_BINARY_ADD] = "wide_add(a, b)",
    [TDL_BINARY_SUB] = "wide_sub(a, b)",
    [TDL_BINARY_MUL] = "wide_mul(a, b)",
    [TDL_BINARY_DIV] = "wide_div(a, b)",
    [TDL_BINARY_MIN] = "wide_less(a, b) ? a : b",
    [TDL_BINARY_MAX] = "wide_less(a, b) ? b : a",
    [TDL_BINARY_PRELU] = "wide_negative(a) ? wide_mul(a, b) : a",
    [TDL_BINARY_SQUARED_DIFFERENCE] = "wide_mul(wide_sub(a, b), wide_sub(a, b))",
    [TDL_BINARY_FLOOR_DIV] = "wide_sub(wide_div(a, b), wide(wide_rounds_up(wide_rest(a, b), b)))",
    [TDL_BINARY_FLOOR_MOD] =
        "wide_add(wide_rest(a, b), wide_rounds_up(wide_rest(a, b), b) ? b : wide(0))",
    [TDL_BINARY_FMOD] = "wide_rest(a, b)",
    [TDL_BINARY_EQUAL] = "wide(!wide_any(a ^ b))",
    [TDL_BINARY_NOT_EQUAL] = "wide(wide_any(a ^ b))",
    [TDL_BINARY_LESS] = "wide(wide_less(a, b))",
    [TDL_BINARY_LESS_EQUAL] = "wide(!wide_less(b, a))",
    [TDL_BINARY_AND] = "wide(wide_any(a) && wide_any(b))",
    [TDL_BINARY_OR] = "wide(wide_any(a | b))",
};

/* Of the variable `x`, and of a clip's `low` and `high`. */
static const char *const unaries[TDL_N_UNARIES] = {
    [TDL_UNARY_NONE] = "x",
    [TDL_UNARY_CLIP] =
        "wide_less(high, x) || wide_less(high, low) ? high : wide_less(x, low) ? low : x",
    [TDL_UNARY_NEG] = "wide_sub(wide(0), x)",
    [TDL_UNARY_ABS] = "wide_abs(x)",
    [TDL_UNARY_SIGN] = "wide(wide_negative(x) ? -1 : wide_any(x))",
    [TDL_UNARY_FLOOR] = "x",
    [TDL_UNARY_CEIL] = "x",
    [TDL_UNARY_ROUND] = "x",
    [TDL_UNARY_NOT] = "wide(!wide_any(x))",
};

static const char *load_wide(TdlClKernel *kernel, const TdlValue *value) {
  const TdlClTensor x = tdl_cl_operand_tensor(kernel, value);
  if (x.dtype == TDL_I64)
    return LET_WIDE("(uint2)(%s, %s)", tdl_cl_load_word(kernel, &x, NULL, 0),
                    tdl_cl_load_word(kernel, &x, NULL, 1));
  return LET_WIDE("%s(%s)", x.dtype == TDL_F32 ? "wide_of_float" : "wide",
                  tdl_cl_plain(kernel, tdl_cl_load(kernel, &x, NULL)));
}

static void declare_limit(TdlClKernel *kernel, const char *name, float limit) {
  const guint64 bits = (guint64)tdl_saturate(limit, kernel->nodes[0]->outputs[0]->type.dtype);
  const char *low = tdl_cl_int(kernel, (gint32)(guint32)bits);
  tdl_cl_line(kernel, "const uint2 %s = (uint2)(%s, %s);", name, low,
              tdl_cl_int(kernel, (gint32)(guint32)(bits >> 32)));
}

static const char *compute(TdlClKernel *kernel, const TdlNode *node) {
  const char *operands[3] = {NULL};
  for (guint i = 0; i < node->n_inputs; i++)
    operands[i] = load_wide(kernel, node->inputs[i]);
  if (node->op == TDL_OP_WHERE)
    return LET_WIDE("wide_any(%s) ? %s : %s", operands[0], operands[1], operands[2]);
  if (node->op == TDL_OP_CAST)
    return operands[0];
  const gboolean is_binary = node->op == TDL_OP_BINARY;
  if (is_binary)
    tdl_cl_line(kernel, "const uint2 a = %s, b = %s;", operands[0], operands[1]);
  tdl_cl_line(kernel, "const uint2 x = %s;",
              is_binary ? binaries[node->attrs.binary] : operands[0]);
  const TdlUnary *unary = is_binary ? &node->activation : &node->attrs.unary;
  if (unary->kind == TDL_UNARY_CLIP) {
    declare_limit(kernel, "low", unary->alpha);
    declare_limit(kernel, "high", unary->beta);
  }
  return LET_WIDE("%s", unaries[unary->kind]);
}

void tdl_cl_write_integer_arithmetic(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlType *type = &node->outputs[0]->type;
  GString *source = kernel->generator->code->source;
  if (!kernel->generator->has_wide)
    g_string_append(source, functions);
  kernel->generator->has_wide = TRUE;
  tdl_cl_split(kernel, &type->shape, tdl_view_order(&kernel->target), 0, 1);
  tdl_cl_for_vectors(kernel, 32);
  const char *result = compute(kernel, node);
  const char *low = tdl_cl_let(kernel, "int", "as_int(%s.x)", result);
  const char *high = tdl_cl_let(kernel, "int", "as_int(%s.y)", result);
  if (type->dtype == TDL_I64)
    tdl_cl_store_words(kernel, low, high);
  else
    tdl_cl_finish(
        kernel,
        tdl_cl_wrap(kernel,
                    type->dtype == TDL_BOOL ? tdl_cl_let(kernel, "int", "%s | %s", low, high) : low,
                    type));
}
