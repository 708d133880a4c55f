/* The passes that shape a graph for the kernels, and their order. */
#include "compile/passes/passes.h"
#include "backend/cpu/builder.h"
#include "backend/cpu/layers/layer.h"
#include "backend/cpu/rules/rules.h"
#include "compile/match.h"

static void lower_dense(TdlGraph *graph) {
  for (TdlNode *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    if (node->op == TDL_OP_MATMUL && tdl_is_quantized_byte(node->inputs[0]))
      tdl_graph_lower_node(graph, node);
  }
  for (TdlNode *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    if (node->op == TDL_OP_DENSE && tdl_value_is_constant(node->inputs[1]))
      tdl_graph_lower_node(graph, node);
  }
}

static TdlValue *fold_constant(TdlGraph *graph, TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !tdl_value_is_constant(node->inputs[i]))
      return NULL;
  if (node->op == TDL_OP_DEQUANTIZE)
    return tdl_fold_to_constant(graph, node->outputs[0]);
  TdlValue *folded = tdl_add_again(graph, node, node->inputs, &node->outputs[0]->type);
  return folded != NULL && tdl_value_is_constant(folded) ? folded : NULL;
}

static gboolean is_plain(const TdlValue *value) {
  return !tdl_type_is_quantized(&value->type) && value->type.dtype != TDL_F16;
}

static gboolean is_real(const TdlValue *value) {
  return tdl_type_is_quantized(&value->type) || tdl_dtype_is_float(value->type.dtype);
}

/* Float kernels between conversions are far quicker than the reference evaluator. Functions of
 * one byte are left, since they become tables. */
static TdlValue *widen(TdlGraph *graph, TdlNode *node) {
  /* A change of scale or width, to or from 16 bits. */
  if (node->op == TDL_OP_QUANTIZE && tdl_type_is_quantized(&node->inputs[0]->type) &&
      tdl_dtype_size(node->inputs[0]->type.dtype) + tdl_dtype_size(node->outputs[0]->type.dtype) >
          2) {
    TdlValue *real = tdl_add_dequantize(graph, node->inputs[0]);
    return tdl_add_again(graph, node, &real, &node->outputs[0]->type);
  }
  const gboolean computes = node->op <= TDL_OP_BINARY || node->op == TDL_OP_SOFTMAX ||
                            node->op == TDL_OP_NORMALIZE || node->op == TDL_OP_REDUCE ||
                            node->op == TDL_OP_GRID_SAMPLE;
  if (!computes || tdl_cpu_method(node) != TDL_METHOD_REFERENCE || tdl_all_values(node, is_plain) ||
      !is_real(node->outputs[0]) ||
      (node->op == TDL_OP_UNARY && tdl_is_unsigned_byte(node->inputs[0]) &&
       tdl_is_unsigned_byte(node->outputs[0])))
    return NULL;
  return tdl_compute_in_float(graph, node);
}

static TdlValue *dense_as_matmul(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_DENSE || tdl_value_is_constant(node->inputs[1]) ||
      !tdl_all_values(node, tdl_is_float) || tdl_node_macs(node) == 0)
    return NULL;
  TdlValue *x = node->inputs[0], *bias = tdl_node_input(node, 2);
  if (x->type.shape.rank == 1)
    x = tdl_add_reshape(graph, x, TDL_SHAPE(1, x->type.shape.dims[0]));
  TdlValue *weights = tdl_add_transpose(graph, node->inputs[1], (int[]){1, 0});
  x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(x, weights)});
  x = tdl_add_reshape(graph, x, node->outputs[0]->type.shape);
  x = bias != NULL ? tdl_add_binary(graph, TDL_BINARY_ADD, x, bias) : x;
  return node->activation.kind != TDL_UNARY_NONE ? tdl_add_unary(graph, node->activation, x) : x;
}

/* The kernels give int64 and, unless a resize comes before, read floats. */
static TdlValue *plain_arg_max(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_ARG_REDUCE)
    return NULL;
  TdlValue *x = node->inputs[0];
  const TdlType *type = &node->outputs[0]->type;
  if (tdl_is_unsigned_byte(x) &&
      (!tdl_made_only_by(x, TDL_OP_RESIZE) || node->attrs.arg_reduce.axis != 1))
    x = tdl_add_dequantize(graph, x);
  else if (type->dtype == TDL_I64)
    return NULL;
  return tdl_add_cast(graph, tdl_add_again(graph, node, &x, NULL), type->dtype);
}

/* Takes an activation that no kernel applies out of its node. */
static TdlValue *split_activation(TdlGraph *graph, TdlNode *node) {
  if (node->activation.kind == TDL_UNARY_NONE || !tdl_is_float(node->outputs[0]) ||
      tdl_node_input(node, 3) != NULL || tdl_cpu_method(node) != TDL_METHOD_REFERENCE)
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.activation = (TdlUnary){TDL_UNARY_NONE};
  return tdl_add_unary(graph, node->activation, tdl_graph_add_node(graph, &spec));
}

/* The node that makes `value` for one user, if it has a float kernel of this kind. */
static const TdlNode *fusable(const TdlValue *value, TdlOp op) {
  const TdlNode *node = tdl_made_only_by(value, op);
  return node != NULL && tdl_is_float(value) && tdl_cpu_method(node) != TDL_METHOD_REFERENCE ? node
                                                                                             : NULL;
}

static TdlValue *add_fused(TdlGraph *graph, const TdlNode *node, const TdlNodeSpec *spec) {
  /* Where the first node was, so that it stays beside the layer that feeds it. */
  if (spec->n_inputs == node->n_inputs)
    tdl_graph_insert_before(graph, (TdlNode *)node);
  tdl_graph_set_origin_node(graph, node);
  return tdl_graph_add_node(graph, spec);
}

static TdlValue *fuse_activation(TdlGraph *graph, const TdlValue *value, TdlUnary activation) {
  const TdlNode *node = fusable(value, TDL_OP_CONV);
  node = node != NULL ? node : fusable(value, TDL_OP_BINARY);
  if (node == NULL || node->activation.kind != TDL_UNARY_NONE)
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.activation = activation;
  if (node->op == TDL_OP_CONV)
    spec.attrs.conv.residual_first = TRUE;
  return add_fused(graph, node, &spec);
}

static TdlValue *fuse_residual(TdlGraph *graph, const TdlNode *add, int side) {
  const TdlNode *conv = fusable(add->inputs[side], TDL_OP_CONV);
  TdlValue *residual = add->inputs[1 - side];
  if (conv == NULL || tdl_node_input(conv, 3) != NULL || tdl_is_depthwise(conv) ||
      !tdl_shape_equal(&residual->type.shape, &conv->outputs[0]->type.shape) ||
      (conv->activation.kind != TDL_UNARY_NONE && add->activation.kind != TDL_UNARY_NONE))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(conv);
  inputs[3] = residual;
  TdlNodeSpec spec = {TDL_OP_CONV, conv->attrs, conv->activation, inputs, MAX(conv->n_inputs, 4)};
  spec.attrs.conv.residual_first = conv->activation.kind == TDL_UNARY_NONE;
  if (spec.attrs.conv.residual_first)
    spec.activation = add->activation;
  tdl_graph_set_origin_node(graph, conv);
  return tdl_graph_add_node(graph, &spec);
}

static TdlValue *fuse_epilogue(TdlGraph *graph, TdlNode *node) {
  if (tdl_cpu_method(node) != TDL_METHOD_ELEMENT_WISE || !tdl_all_values(node, tdl_is_float))
    return NULL;
  /* An integer layer applies any function that has a kernel. */
  const TdlNode *layer = tdl_made_by(node->inputs[0], TDL_OP_CONV);
  if (node->op == TDL_OP_UNARY && (tdl_activation_fuses(node->attrs.unary.kind) ||
                                   (layer != NULL && !tdl_is_float(layer->inputs[0]))))
    return fuse_activation(graph, node->inputs[0], node->attrs.unary);
  if (node->op != TDL_OP_BINARY || node->attrs.binary != TDL_BINARY_ADD)
    return NULL;
  /* The side that is made later loses less by moving here. */
  const int later =
      node->inputs[1]->producer != NULL && node->inputs[1]->producer == node->previous;
  TdlValue *fused = fuse_residual(graph, node, later);
  return fused != NULL ? fused : fuse_residual(graph, node, !later);
}

gboolean tdl_cpu_run_passes(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  static const TdlPass passes[] = {
      {"idioms", tdl_rule_idioms},
      {"softmax-guard", tdl_rule_softmax_guard},
      {"fuse-quantization", tdl_rule_fuse_quantization},
      {"integer-products", tdl_rule_integer_products},
      {"fold-weights", fold_constant},
      {"unsigned", tdl_rule_unsigned},
      {"fold-bias", tdl_rule_fold_affine},
      {"lower-dense", .run = lower_dense},
      {"plain-convolutions", tdl_rule_plain_convolutions},
      {"plain-moves", tdl_rule_plain_moves},
      {"absorb-input", tdl_rule_absorb_input},
      {"widen", widen},
      {"computed-weights", dense_as_matmul},
      {"whole-numbers", tdl_rule_whole_numbers},
      {"plain-arg-max", plain_arg_max},
      {"split-activations", split_activation},
      {"attention", tdl_rule_attention},
      {"weighted-samples", tdl_rule_weighted_samples},
      {"normalize-affine", tdl_rule_normalize_affine},
      {"fold-affine", tdl_rule_fold_affine},
      {"affine-after-clip", tdl_rule_affine_after_clip},
      {"before-concat", tdl_rule_before_concat},
      {"beside-dense", tdl_rule_beside_dense},
      {"fuse-epilogues", fuse_epilogue},
      {"convolve-before-resize", tdl_rule_convolve_before_resize},
      {"pad-as-concat", tdl_rule_pad_as_concat},
      {"boundary", .run = tdl_pass_boundary},
      {"smaller-tables", tdl_rule_smaller_tables},
      {"tables", .run = tdl_pass_tables},
      {"absorb-conversions", tdl_rule_absorb_conversions},
  };
  return tdl_run_passes(graph, passes, G_N_ELEMENTS(passes), options, error);
}
