/* What is left of dynamic quantisation takes floats to integers and straight back. Rounding
 * and clipping give the same numbers, and have fast kernels. */
#include "compile/match.h"
#include "compile/passes/passes.h"

/* How many values a search may look at; enough for a dynamically quantised layer. */
#define MOST_VISITS 32

static gboolean is_integer(const TdlValue *value) {
  return !tdl_dtype_is_float(value->type.dtype) && value->type.dtype != TDL_BOOL;
}

static gboolean constant_is_whole(const TdlValue *value) {
  const float *data = tdl_value_tensor(value).data;
  const gsize count = tdl_shape_count(&value->type.shape);
  for (gsize i = 0; i < count; i++)
    if (data[i] != rintf(data[i]))
      return FALSE;
  return TRUE;
}

static gboolean keeps_whole(const TdlUnary *unary) {
  return unary->kind == TDL_UNARY_NONE ||
         (unary->kind == TDL_UNARY_CLIP && unary->alpha == rintf(unary->alpha) &&
          unary->beta == rintf(unary->beta));
}

/* Whether the node only adds, multiplies or rearranges. */
static gboolean is_arithmetic(const TdlNode *node) {
  return node->op == TDL_OP_CONV || node->op == TDL_OP_MATMUL || node->op == TDL_OP_RESHAPE ||
         node->op == TDL_OP_TRANSPOSE || node->op == TDL_OP_EXPAND ||
         (node->op == TDL_OP_BINARY && node->attrs.binary <= TDL_BINARY_MUL);
}

/* Whether the float value is known to have no fractions. */
static gboolean is_whole(const TdlValue *value, int *visits) {
  const TdlNode *node = value->producer;
  if (!tdl_is_float(value) || ++*visits > MOST_VISITS)
    return FALSE;
  if (node == NULL)
    return tdl_value_is_constant(value) && constant_is_whole(value);
  if (node->op == TDL_OP_CAST)
    return is_integer(node->inputs[0]);
  if (node->op == TDL_OP_UNARY && node->attrs.unary.kind == TDL_UNARY_ROUND)
    return TRUE;
  const gboolean is_closed =
      is_arithmetic(node) || (node->op == TDL_OP_UNARY && keeps_whole(&node->attrs.unary));
  if (!is_closed || !keeps_whole(&node->activation))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !is_whole(node->inputs[i], visits))
      return FALSE;
  return TRUE;
}

static TdlValue *saturate(TdlGraph *graph, TdlValue *x, TdlDType dtype) {
  return tdl_add_unary(
      graph, (TdlUnary){TDL_UNARY_CLIP, (float)tdl_dtype_min(dtype), (float)tdl_dtype_max(dtype)},
      x);
}

/* The float that stands for plain integers, if they were cast from one with no fractions. */
static TdlValue *before_cast(TdlGraph *graph, const TdlValue *integers) {
  const TdlNode *cast = tdl_made_by(integers, TDL_OP_CAST);
  return cast != NULL && is_integer(integers) && is_whole(cast->inputs[0], &(int){0})
             ? saturate(graph, cast->inputs[0], integers->type.dtype)
             : NULL;
}

static gboolean is_small_constant(const TdlValue *value) {
  const gint32 *data = tdl_value_tensor(value).data;
  const gsize count = tdl_shape_count(&value->type.shape);
  for (gsize i = 0; i < count; i++)
    if (data[i] < -G_MAXUINT8 || data[i] > G_MAXUINT8)
      return FALSE;
  return TRUE;
}

/* Sums of products of bytes that may pass 24 bits are imported in int32, which has no kernels. If
 * they end as floats they are rounded anyway. Returns NULL for any other value. */
static TdlValue *sums_in_float(TdlGraph *graph, TdlValue *value, int *visits) {
  const TdlNode *node = value->producer;
  if (tdl_value_is_constant(value) && tdl_is_quantized_byte(value))
    return tdl_fold_to_constant(graph, tdl_add_dequantize(graph, value));
  if (value->type.dtype != TDL_I32 || tdl_type_is_quantized(&value->type) ||
      ++*visits > MOST_VISITS)
    return NULL;
  if (node == NULL)
    return tdl_value_is_constant(value) && is_small_constant(value)
               ? tdl_add_cast(graph, value, TDL_F32)
               : NULL;
  if (node->op == TDL_OP_CAST && tdl_dtype_size(node->inputs[0]->type.dtype) == 1) {
    TdlValue *real = before_cast(graph, node->inputs[0]);
    return real != NULL ? real : tdl_add_cast(graph, node->inputs[0], TDL_F32);
  }
  if (!is_arithmetic(node) || node->activation.kind != TDL_UNARY_NONE ||
      (node->op == TDL_OP_BINARY && node->attrs.binary != TDL_BINARY_SUB))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < node->n_inputs; i++)
    if (inputs[i] != NULL && (inputs[i] = sums_in_float(graph, inputs[i], visits)) == NULL)
      return NULL;
  return tdl_add_again(graph, node, inputs, NULL);
}

TdlValue *tdl_rule_whole_numbers(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_CAST || !tdl_is_float(node->outputs[0]))
    return NULL;
  TdlValue *real = before_cast(graph, node->inputs[0]);
  return real != NULL ? real : sums_in_float(graph, node->inputs[0], &(int){0});
}
