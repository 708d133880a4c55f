/* Rewrites that spare passes over 8-bit tensors. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/rules/rules.h"
#include "compile/match.h"

static gboolean has_equal_bytes(const TdlValue *value) {
  gsize size = 0;
  const guint8 *bytes = tdl_value_is_constant(value) ? g_bytes_get_data(value->bytes, &size) : NULL;
  return size > 1 && tdl_is_unsigned_byte(value) && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* As an attention mask that hides nothing. */
static TdlValue *with_scalar(TdlGraph *graph, const TdlNode *node, int side) {
  TdlValue *inputs[] = {node->inputs[0], node->inputs[1]}, *constant = inputs[side];
  const TdlType *result = &node->outputs[0]->type;
  if (!has_equal_bytes(constant) || !tdl_shape_equal(&inputs[!side]->type.shape, &result->shape))
    return NULL;
  inputs[side] = tdl_add_reinterpret(
      graph, tdl_add_array(graph, TDL_U8, (TdlShape){0}, g_bytes_get_data(constant->bytes, NULL)),
      constant->type.quant);
  return tdl_add_again(graph, node, inputs, result);
}

/* The enlargement can then write straight into a concatenation. */
static TdlValue *rescale_before_resize(TdlGraph *graph, const TdlNode *quantize) {
  const TdlValue *x = quantize->inputs[0];
  const TdlNode *dequantize = tdl_made_only_by(x, TDL_OP_DEQUANTIZE);
  const TdlNode *resize =
      tdl_made_only_by(dequantize != NULL ? dequantize->inputs[0] : x, TDL_OP_RESIZE);
  const TdlType *result = &quantize->outputs[0]->type;
  if (resize == NULL || !tdl_only_moves(resize) || !tdl_all_values(resize, tdl_is_unsigned_byte) ||
      !tdl_same_elements(&resize->inputs[0]->type, &resize->outputs[0]->type) ||
      !tdl_is_unsigned_byte(quantize->outputs[0]) || (dequantize != NULL && !tdl_is_float(x)) ||
      tdl_type_bytes(&resize->inputs[0]->type) > tdl_type_bytes(result))
    return NULL;
  TdlValue *small = resize->inputs[0];
  small = dequantize != NULL ? tdl_add_dequantize(graph, small) : small;
  small = tdl_add_again(graph, quantize, &small, result);
  tdl_graph_set_origin_node(graph, resize);
  return tdl_add_again(graph, resize, &small, result);
}

TdlValue *tdl_rule_smaller_tables(TdlGraph *graph, TdlNode *node) {
  if (node->op == TDL_OP_QUANTIZE)
    return rescale_before_resize(graph, node);
  if (node->op != TDL_OP_BINARY)
    return NULL;
  TdlValue *result = with_scalar(graph, node, 1);
  return result != NULL ? result : with_scalar(graph, node, 0);
}

static gboolean works_along_axes(const TdlNode *node) {
  return node != NULL &&
         (node->op == TDL_OP_SOFTMAX || node->op == TDL_OP_NORMALIZE || node->op == TDL_OP_REDUCE);
}

/* The node with another first input and result, if it then has a kernel. */
static TdlValue *converting(TdlGraph *graph, const TdlNode *node, TdlValue *x, TdlValue *result) {
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[0] = x;
  TdlNode trial = *node;
  trial.inputs = inputs;
  trial.outputs[0] = result;
  if (tdl_cpu_method(&trial) != TDL_METHOD_ALONG_AXES)
    return NULL;
  tdl_graph_set_origin_node(graph, node);
  return tdl_add_again(graph, node, inputs, &result->type);
}

TdlValue *tdl_rule_absorb_conversions(TdlGraph *graph, TdlNode *node) {
  if (works_along_axes(node)) {
    const TdlNode *dequantize = tdl_made_only_by(node->inputs[0], TDL_OP_DEQUANTIZE);
    return dequantize != NULL && tdl_is_float(node->inputs[0])
               ? converting(graph, node, dequantize->inputs[0], node->outputs[0])
               : NULL;
  }
  if (node->op != TDL_OP_QUANTIZE || tdl_value_only_user(node->inputs[0]) == NULL)
    return NULL;
  const TdlNode *before = node->inputs[0]->producer;
  return works_along_axes(before) && tdl_is_float(node->inputs[0])
             ? converting(graph, before, before->inputs[0], node->outputs[0])
             : NULL;
}
