/* Comparisons, logic, selects and casts of one vector, in the types that fit 32 bits. */
#include "backend/opencl/kernel.h"
#include "graph/elements.h"

#define LET_INT(...) tdl_cl_let(kernel, "int$", __VA_ARGS__)

/* A true condition is 1 in a scalar, and -1 in a vector. */
static TdlClValue flag(TdlClKernel *kernel, const char *condition) {
  return (TdlClValue){LET_INT("(%s) & 1", condition), TDL_BOOL};
}

const char *tdl_cl_plain(TdlClKernel *kernel, TdlClValue value) {
  return value.dtype == TDL_BOOL ? flag(kernel, tdl_cl_text(kernel, "%s != 0", value.text)).text
                                 : value.text;
}

TdlClValue tdl_cl_wrap(TdlClKernel *kernel, const char *x, const TdlType *type) {
  const int bits = 8 * (int)tdl_dtype_size(type->dtype);
  const int least = (int)tdl_dtype_min(type->dtype);
  if (type->dtype == TDL_BOOL)
    return flag(kernel, tdl_cl_text(kernel, "%s != 0", x));
  if (bits < 32)
    x = LET_INT("((%s & %d) ^ %d) - %d", x, (1 << bits) - 1, -least, -least);
  return (TdlClValue){x, type->dtype, type->quant};
}

static TdlClValue cast(TdlClKernel *kernel, TdlClValue x, const TdlType *type) {
  if (x.dtype != TDL_F32 || type->dtype == TDL_BOOL)
    return tdl_cl_wrap(kernel, tdl_cl_plain(kernel, x), type);
  /* Drivers differ in what they make of NaN and of the upper limit. */
  const char *inside = tdl_cl_let(kernel, "float$", "%s == %s ? %s : 0.0f", x.text, x.text, x.text);
  const char *whole =
      LET_INT("convert_int$(clamp(%s, (float$)(-0x1p31f), (float$)(0x1.fffffep30f)))", inside);
  whole = LET_INT("%s >= 0x1p31f ? (int$)(INT_MAX) : %s", inside, whole);
  if (type->dtype != TDL_I32)
    whole = LET_INT("clamp(%s, (int$)(%d), (int$)(%d))", whole, (int)tdl_dtype_min(type->dtype),
                    (int)tdl_dtype_max(type->dtype));
  return (TdlClValue){whole, type->dtype, type->quant};
}

static const char *comparable(TdlClKernel *kernel, TdlClValue value) {
  return value.quant.scale != 0 ? tdl_cl_real(kernel, value) : tdl_cl_plain(kernel, value);
}

static TdlClValue compare(TdlClKernel *kernel, TdlBinaryKind kind, const TdlClValue *operands) {
  static const char *const signs[TDL_N_BINARIES] = {
      [TDL_BINARY_EQUAL] = "==",      [TDL_BINARY_NOT_EQUAL] = "!=", [TDL_BINARY_LESS] = "<",
      [TDL_BINARY_LESS_EQUAL] = "<=", [TDL_BINARY_AND] = "&",        [TDL_BINARY_OR] = "|"};
  const char *a = comparable(kernel, operands[0]), *b = comparable(kernel, operands[1]);
  const char *test = kind >= TDL_BINARY_AND ? " != 0" : "";
  return flag(kernel, tdl_cl_text(kernel, "(%s%s) %s (%s%s)", a, test, signs[kind], b, test));
}

static TdlClValue choose(TdlClKernel *kernel, const TdlNode *node, const TdlClValue *operands) {
  const TdlType *type = &node->outputs[0]->type;
  const char *choices[2];
  for (int i = 0; i < 2; i++)
    choices[i] = tdl_same_elements(&node->inputs[1 + i]->type, type)
                     ? operands[1 + i].text
                     : tdl_cl_from_real(kernel, node, tdl_cl_real(kernel, operands[1 + i])).text;
  return (TdlClValue){tdl_cl_let(kernel, tdl_cl_register_type(type->dtype), "%s != 0 ? %s : %s",
                                 operands[0].text, choices[0], choices[1]),
                      type->dtype, type->quant};
}

TdlClValue tdl_cl_apply_logic(TdlClKernel *kernel, const TdlNode *node,
                              const TdlClValue *operands) {
  if (node->op == TDL_OP_WHERE)
    return choose(kernel, node, operands);
  if (node->op == TDL_OP_CAST)
    return cast(kernel, operands[0], &node->outputs[0]->type);
  if (node->op == TDL_OP_BINARY)
    return compare(kernel, node->attrs.binary, operands);
  return flag(kernel, tdl_cl_text(kernel, "%s == 0", operands[0].text));
}
