#include "graph/ops/table.h"

static const TdlOpInfo *const operators[TDL_N_OPS] = {
    [TDL_OP_CONV] = &tdl_op_conv,
    [TDL_OP_CONV_TRANSPOSE] = &tdl_op_conv_transpose,
    [TDL_OP_DENSE] = &tdl_op_dense,
    [TDL_OP_MATMUL] = &tdl_op_matmul,
    [TDL_OP_POOL] = &tdl_op_pool,
    [TDL_OP_RESIZE] = &tdl_op_resize,
    [TDL_OP_UNARY] = &tdl_op_unary,
    [TDL_OP_BINARY] = &tdl_op_binary,
    [TDL_OP_WHERE] = &tdl_op_where,
    [TDL_OP_CAST] = &tdl_op_cast,
    [TDL_OP_QUANTIZE] = &tdl_op_quantize,
    [TDL_OP_DEQUANTIZE] = &tdl_op_dequantize,
    [TDL_OP_DYNAMIC_QUANTIZE] = &tdl_op_dynamic_quantize,
    [TDL_OP_REINTERPRET] = &tdl_op_reinterpret,
    [TDL_OP_LOOKUP] = &tdl_op_lookup,
    [TDL_OP_RESHAPE] = &tdl_op_reshape,
    [TDL_OP_TRANSPOSE] = &tdl_op_transpose,
    [TDL_OP_SLICE] = &tdl_op_slice,
    [TDL_OP_EXPAND] = &tdl_op_expand,
    [TDL_OP_CONCAT] = &tdl_op_concat,
    [TDL_OP_PAD] = &tdl_op_pad,
    [TDL_OP_GATHER] = &tdl_op_gather,
    [TDL_OP_GATHER_ELEMENTS] = &tdl_op_gather_elements,
    [TDL_OP_GATHER_ND] = &tdl_op_gather_nd,
    [TDL_OP_SCATTER_ND] = &tdl_op_scatter_nd,
    [TDL_OP_SOFTMAX] = &tdl_op_softmax,
    [TDL_OP_NORMALIZE] = &tdl_op_normalize,
    [TDL_OP_REDUCE] = &tdl_op_reduce,
    [TDL_OP_ARG_REDUCE] = &tdl_op_arg_reduce,
    [TDL_OP_TOP_K] = &tdl_op_top_k,
    [TDL_OP_GRID_SAMPLE] = &tdl_op_grid_sample,
    [TDL_OP_ATTENTION] = &tdl_op_attention,
    [TDL_OP_RECURRENT] = &tdl_op_recurrent,
    [TDL_OP_OPAQUE] = &tdl_op_opaque,
    [TDL_OP_NMS] = &tdl_op_nms,
    [TDL_OP_SSD_POSTPROCESS] = &tdl_op_ssd_postprocess,
};

const TdlOpInfo *tdl_op_info(TdlOp op) {
  return operators[op];
}

const char *tdl_op_name(TdlOp op) {
  return operators[op]->name;
}

static const char *check_arity(const TdlOpInfo *info, const TdlNodeSpec *spec) {
  if (spec->n_inputs > info->max_inputs)
    return "there are too many inputs";
  /* An operator that takes any number of inputs has no optional ones. */
  const guint needed = info->max_inputs == G_MAXUINT ? MAX(spec->n_inputs, 1) : info->min_inputs;
  for (guint i = 0; i < needed; i++)
    if (tdl_spec_input(spec, i) == NULL)
      return "an input is missing";
  return NULL;
}

static const char *infer_types(const TdlOpInfo *info, const TdlNodeSpec *spec, TdlType *outputs) {
  const char *reason = check_arity(info, spec);
  if (reason != NULL)
    return reason;
  if ((guint)spec->activation.kind >= TDL_N_UNARIES ||
      (spec->activation.kind != TDL_UNARY_NONE && !info->takes_activation))
    return "it cannot have that activation";
  reason = info->infer(spec, outputs);
  if (reason != NULL || spec->result == NULL || info->converts)
    return reason;
  if (!tdl_same_elements(spec->result, outputs) &&
      !(tdl_type_is_real(spec->result) && tdl_type_is_real(outputs)))
    return "it cannot give the element type that is asked for";
  outputs->dtype = spec->result->dtype;
  outputs->quant = spec->result->quant;
  return NULL;
}

static char *describe_inputs(const TdlNodeSpec *spec) {
  enum { MOST = 4 };
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < MIN(spec->n_inputs, MOST); i++) {
    const TdlValue *input = spec->inputs[i];
    g_autofree char *type = input != NULL ? tdl_type_to_string(&input->type) : g_strdup("none");
    g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", type);
  }
  return g_string_free(g_string_append(text, spec->n_inputs > MOST ? ", ..." : ""), FALSE);
}

gboolean tdl_op_infer(const TdlNodeSpec *spec, TdlType *outputs, GError **error) {
  const TdlOpInfo *info = operators[spec->op];
  const char *reason = infer_types(info, spec, outputs);
  if (reason != NULL) {
    g_autofree char *inputs = describe_inputs(spec);
    g_set_error(error, TIDLINFER_ERROR,
                reason == tdl_too_large ? TIDLINFER_ERROR_LIMIT : TIDLINFER_ERROR_INVALID_MODEL,
                "%s(%s): %s", info->name, inputs, reason);
    return FALSE;
  }
  for (guint i = 0; i < info->n_outputs; i++)
    if (!tdl_type_check(&outputs[i], error))
      return FALSE;
  return TRUE;
}

gboolean tdl_node_evaluate(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *outputs) {
  const TdlOpInfo *info = operators[node->op];
  gboolean all_empty = TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    all_empty = all_empty && tdl_shape_count(&outputs[i].type.shape) == 0;
  if (all_empty)
    return TRUE;
  if (info->try_evaluate != NULL)
    return info->try_evaluate(node, inputs, outputs);
  info->evaluate(node, inputs, outputs);
  return TRUE;
}

guint64 tdl_node_macs(const TdlNode *node) {
  return operators[node->op]->macs != NULL ? operators[node->op]->macs(node) : 0;
}

guint64 tdl_node_work(const TdlNode *node) {
  const TdlOpInfo *info = operators[node->op];
  guint64 work = tdl_node_macs(node) + (info->steps != NULL ? info->steps(node) : 0);
  for (guint i = 0; i < node->n_inputs; i++)
    work += node->inputs[i] != NULL ? tdl_shape_count(&node->inputs[i]->type.shape) : 0;
  for (guint i = 0; i < node->n_outputs; i++)
    work += tdl_shape_count(&node->outputs[i]->type.shape);
  return work;
}
