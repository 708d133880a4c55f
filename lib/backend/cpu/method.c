/* Decides how each node is run. */
#include "backend/cpu/builder.h"
#include "backend/cpu/layers/layer.h"
#include "compile/match.h"

const TdlLayerKind *tdl_layer_kind(const TdlNode *node) {
  static const TdlLayerKind *const kinds[] = {
      &tdl_dense_layer, &tdl_winograd_layer, &tdl_depthwise_layer, &tdl_conv_layer,
      &tdl_pool_layer,  &tdl_nearest_layer,  &tdl_bilinear_layer,  &tdl_resample_layer};
  for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
    if (kinds[i]->takes(node))
      return kinds[i];
  return NULL;
}

static gboolean has_elements(const TdlValue *value) {
  return tdl_type_bytes(&value->type) > 0;
}

static gboolean moves_plainly(const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (!tdl_same_elements(&node->inputs[i]->type, &node->outputs[0]->type) ||
        node->inputs[i]->channels != NULL)
      return FALSE;
  return TRUE;
}

static gboolean has_binary_kernel(const TdlNode *node) {
  if (tdl_all_values(node, tdl_is_float))
    return tdl_binary_has_kernel(node->attrs.binary) && tdl_activation_fuses(node->activation.kind);
  float min, max;
  if (!tdl_all_values(node, tdl_is_unsigned_byte) || node->attrs.binary > TDL_BINARY_MUL ||
      !tdl_clamp_range(&node->activation, &min, &max))
    return FALSE;
  /* The result must fit an int32 before it saturates. */
  const float a = node->inputs[0]->type.quant.scale, b = node->inputs[1]->type.quant.scale;
  return (node->attrs.binary == TDL_BINARY_MUL ? a * b : a + b) <
         node->outputs[0]->type.quant.scale * 30000;
}

static gboolean converts_to_float(const TdlValue *value) {
  return tdl_is_unsigned_byte(value) ||
         (tdl_type_is_quantized(&value->type) && !value->channels &&
          (value->type.dtype == TDL_U16 || value->type.dtype == TDL_I16));
}

static gboolean has_element_wise_kernel(const TdlNode *node) {
  switch (node->op) {
  case TDL_OP_UNARY:
    return tdl_all_values(node, tdl_is_float);
  case TDL_OP_BINARY:
    return has_binary_kernel(node);
  case TDL_OP_QUANTIZE:
    return tdl_is_float(node->inputs[0]) && converts_to_float(node->outputs[0]);
  case TDL_OP_DYNAMIC_QUANTIZE:
    return TRUE;
  case TDL_OP_DEQUANTIZE:
    return converts_to_float(node->inputs[0]) && tdl_is_float(node->outputs[0]);
  default:
    return node->op == TDL_OP_LOOKUP && tdl_value_is_constant(node->inputs[1]);
  }
}

static gboolean has_convertible_rows(const TdlNode *node) {
  const TdlValue *x = node->inputs[0], *y = node->outputs[0];
  gsize length = 1;
  for (int axis = 0; axis < x->type.shape.rank; axis++)
    length *= tdl_inner_axes(node) >> axis & 1 ? x->type.shape.dims[axis] : 1;
  return (tdl_is_float(x) || tdl_is_unsigned_byte(x)) &&
         (tdl_is_float(y) || tdl_is_unsigned_byte(y)) && length <= TDL_LONGEST_CONVERTED_ROW;
}

static gboolean has_kernel_along_axes(const TdlNode *node) {
  if (node->op == TDL_OP_ARG_REDUCE)
    return tdl_is_plain_arg_max(node) && tdl_is_float(node->inputs[0]);
  return (node->op == TDL_OP_NORMALIZE || node->op == TDL_OP_SOFTMAX ||
          (node->op == TDL_OP_REDUCE && node->attrs.reduce.kind != TDL_REDUCE_PROD)) &&
         (tdl_all_values(node, tdl_is_float) || has_convertible_rows(node));
}

TdlMethod tdl_cpu_method(const TdlNode *node) {
  if (node->n_outputs > 1)
    return tdl_top_k_has_kernel(node) ? TDL_METHOD_TOP_K : TDL_METHOD_REFERENCE;
  if (!has_elements(node->outputs[0]))
    return TDL_METHOD_NOTHING;
  if (node->op == TDL_OP_CONCAT && moves_plainly(node))
    return TDL_METHOD_CONCAT;
  if (!tdl_all_values(node, has_elements))
    return TDL_METHOD_REFERENCE;

  const gboolean is_view = node->op == TDL_OP_RESHAPE || node->op == TDL_OP_TRANSPOSE ||
                           node->op == TDL_OP_SLICE || node->op == TDL_OP_EXPAND;
  if (node->op == TDL_OP_REINTERPRET || (is_view && moves_plainly(node)))
    return TDL_METHOD_VIEW;
  if (tdl_layer_kind(node) != NULL)
    return TDL_METHOD_LAYER;
  if (tdl_is_integer_matmul(node))
    return TDL_METHOD_MATMUL;
  if (has_element_wise_kernel(node))
    return TDL_METHOD_ELEMENT_WISE;
  if (tdl_has_typed_kernel(node) || tdl_gather_has_kernel(node))
    return TDL_METHOD_ELEMENT_WISE;
  if (node->op == TDL_OP_ATTENTION && tdl_all_values(node, tdl_is_float))
    return TDL_METHOD_ATTENTION;
  if (node->op == TDL_OP_GRID_SAMPLE && tdl_all_values(node, tdl_is_float))
    return TDL_METHOD_GRID_SAMPLE;
  if (has_kernel_along_axes(node))
    return TDL_METHOD_ALONG_AXES;
  return node->op == TDL_OP_MATMUL && tdl_all_values(node, tdl_is_float) ? TDL_METHOD_MATMUL
                                                                         : TDL_METHOD_REFERENCE;
}
