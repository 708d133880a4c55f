/* Moves the conversions between integers and floats, so that a back end sees the form it wants. */
#include "compile/match.h"
#include "compile/passes/passes.h"

static TdlValue *requantize(TdlGraph *graph, TdlValue *x, const TdlType *type) {
  if (x == NULL || (tdl_same_elements(&x->type, type) && x->channels == NULL))
    return x;
  return tdl_add_quantize(graph, x, type->dtype, type->quant);
}

TdlValue *tdl_bytes_behind(const TdlValue *value) {
  const TdlNode *node = tdl_made_by(value, TDL_OP_DEQUANTIZE);
  return node != NULL && tdl_is_float(value) && tdl_is_quantized_byte(node->inputs[0])
             ? node->inputs[0]
             : NULL;
}

static guint count_operands(const TdlNode *node) {
  return node->op == TDL_OP_CONCAT                            ? node->n_inputs
         : node->op == TDL_OP_BINARY || tdl_has_weights(node) ? 2
                                                              : 1;
}

/* The node's inputs with the bytes in place of its dequantised operands, or NULL. */
static TdlValue **byte_inputs(const TdlNode *node) {
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < count_operands(node); i++) {
    inputs[i] = tdl_bytes_behind(inputs[i]);
    if (inputs[i] == NULL || (inputs[i]->channels != NULL && !(i == 1 && tdl_has_weights(node))))
      return NULL;
  }
  return g_steal_pointer(&inputs);
}

static gboolean commutes_with_dequantize(const TdlNode *node) {
  if (node->op == TDL_OP_PAD)
    return node->attrs.pad.mode != TDL_PAD_CONSTANT || node->attrs.pad.value == 0;
  if (node->op == TDL_OP_POOL)
    return !node->attrs.pool.average && node->activation.kind == TDL_UNARY_NONE;
  return tdl_only_moves(node);
}

/* Moves the bytes, and dequantises afterwards. */
static TdlValue *sink_dequantize(TdlGraph *graph, const TdlNode *node) {
  g_autofree TdlValue **inputs = byte_inputs(node);
  if (inputs == NULL || !tdl_is_float(node->outputs[0]))
    return NULL;
  for (guint i = 1; i < count_operands(node); i++)
    if (!tdl_same_elements(&inputs[0]->type, &inputs[i]->type))
      return NULL;
  return tdl_add_dequantize(graph, tdl_add_again(graph, node, inputs, &inputs[0]->type));
}

static gboolean has_integer_form(const TdlNode *node) {
  if (node->op == TDL_OP_BINARY)
    return node->attrs.binary <= TDL_BINARY_MUL;
  if (tdl_has_weights(node))
    return tdl_node_input(node, 3) == NULL;
  return node->op == TDL_OP_POOL || node->op == TDL_OP_RESIZE || node->op == TDL_OP_CONCAT;
}

/* Computes `real` on integers, in the type of `result`, or returns NULL. It looks through a few
 * reshapes and transposes, as those of a channel shuffle. */
static TdlValue *integer_form(TdlGraph *graph, const TdlValue *real, const TdlType *result,
                              int most_moves) {
  const TdlNode *move = tdl_made_only_by(real, TDL_OP_RESHAPE);
  move = move != NULL ? move : tdl_made_only_by(real, TDL_OP_TRANSPOSE);
  if (move != NULL && most_moves > 0) {
    TdlValue *bytes = integer_form(graph, move->inputs[0], result, most_moves - 1);
    return bytes != NULL ? tdl_add_again(graph, move, &bytes, result) : NULL;
  }

  const TdlNode *clip = tdl_made_only_by(real, TDL_OP_UNARY);
  if (clip != NULL && clip->attrs.unary.kind != TDL_UNARY_CLIP)
    return NULL;
  real = clip != NULL ? clip->inputs[0] : real;
  const TdlNode *node = real->producer;
  if (node == NULL || !tdl_is_float(real) || tdl_value_only_user(real) == NULL ||
      !has_integer_form(node) || node->activation.kind != TDL_UNARY_NONE ||
      (clip != NULL && (node->op == TDL_OP_RESIZE || node->op == TDL_OP_CONCAT)))
    return NULL;
  g_autofree TdlValue **inputs = byte_inputs(node);
  if (inputs == NULL)
    return NULL;
  /* The bias stays real, since its own scale need not be that of the sums. */
  if (tdl_has_weights(node) && inputs[2] != NULL &&
      (inputs[2] = tdl_fold_to_constant(graph, inputs[2])) == NULL)
    return NULL;
  for (guint i = 0; node->op == TDL_OP_CONCAT && i < node->n_inputs; i++)
    inputs[i] = requantize(graph, inputs[i], result);

  TdlNodeSpec spec = tdl_node_spec(node);
  spec.inputs = inputs;
  spec.result = result;
  if (clip != NULL)
    spec.activation = clip->attrs.unary;
  tdl_graph_set_origin_node(graph, node);
  return tdl_graph_add_node(graph, &spec);
}

static TdlValue *fuse_with_quantize(TdlGraph *graph, const TdlNode *quantize) {
  const TdlType *result = &quantize->outputs[0]->type;
  TdlValue *bytes = tdl_bytes_behind(quantize->inputs[0]);
  if (bytes == NULL)
    return integer_form(graph, quantize->inputs[0], result, 4);
  return tdl_same_elements(&bytes->type, result) && bytes->channels == NULL ? bytes : NULL;
}

TdlValue *tdl_rule_fuse_quantization(TdlGraph *graph, TdlNode *node) {
  if (node->op == TDL_OP_QUANTIZE && tdl_is_quantized_byte(node->outputs[0]))
    return fuse_with_quantize(graph, node);
  return commutes_with_dequantize(node) ? sink_dequantize(graph, node) : NULL;
}

static gboolean is_signed_byte(const TdlValue *value) {
  return value != NULL && value->type.dtype == TDL_I8 && tdl_type_is_quantized(&value->type) &&
         value->channels == NULL;
}

static TdlType unsigned_twin(const TdlType *type) {
  return (TdlType){TDL_U8, type->shape, {type->quant.scale, type->quant.zero_point + 128}};
}

static TdlValue *make_unsigned(TdlGraph *graph, TdlValue *value) {
  const TdlType twin = unsigned_twin(&value->type);
  const TdlNode *quantize = tdl_made_by(value, TDL_OP_QUANTIZE);
  if (quantize != NULL && tdl_same_elements(&quantize->inputs[0]->type, &twin))
    return quantize->inputs[0];
  return requantize(graph, value, &twin);
}

TdlValue *tdl_rule_unsigned(TdlGraph *graph, TdlNode *node) {
  /* These two see stored values rather than real ones. */
  if (node->op == TDL_OP_CAST || node->op == TDL_OP_REINTERPRET)
    return NULL;
  const TdlValue *output = node->outputs[0];
  gboolean changed = is_signed_byte(output);
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < node->n_inputs; i++) {
    if (is_signed_byte(inputs[i]) &&
        !(i == 1 && tdl_has_weights(node) && tdl_value_is_constant(inputs[i]))) {
      inputs[i] = make_unsigned(graph, inputs[i]);
      changed = TRUE;
    }
  }
  if (!changed || graph->error != NULL)
    return NULL;
  const TdlType result = is_signed_byte(output) ? unsigned_twin(&output->type) : output->type;
  TdlValue *value = node->op == TDL_OP_QUANTIZE ? requantize(graph, inputs[0], &result)
                                                : tdl_add_again(graph, node, inputs, &result);
  return requantize(graph, value, &output->type);
}

static TdlValue *make_float(TdlGraph *graph, TdlValue *value) {
  if (value == NULL || value->type.dtype == TDL_F16)
    return value != NULL ? tdl_add_cast(graph, value, TDL_F32) : NULL;
  if (!tdl_type_is_quantized(&value->type))
    return value;
  TdlValue *real = tdl_add_dequantize(graph, value);
  return real != NULL && tdl_value_is_constant(value) ? tdl_fold_to_constant(graph, real) : real;
}

/* The scale of an integer bias is that of the sums, whatever it is labelled with. */
static TdlValue *real_bias(TdlGraph *graph, const TdlNode *node) {
  const TdlValue *weights = node->inputs[1];
  TdlValue *bias =
      tdl_add_cast(graph, tdl_add_reinterpret(graph, node->inputs[2], (TdlQuant){0}), TDL_F32);
  const int channels = weights->type.shape.dims[0];
  g_autofree float *scales = g_new(float, channels);
  for (int i = 0; i < channels; i++)
    scales[i] = node->inputs[0]->type.quant.scale *
                (weights->channels && weights->channels->axis == 0 ? weights->channels->scales[i]
                                                                   : weights->type.quant.scale);
  return tdl_add_binary(graph, TDL_BINARY_MUL, bias,
                        tdl_add_array(graph, TDL_F32, TDL_SHAPE(channels), scales));
}

TdlValue *tdl_compute_in_float(TdlGraph *graph, TdlNode *node) {
  if (tdl_has_weights(node) && tdl_node_input(node, TDL_COMPUTED_QUANT) != NULL)
    return NULL;
  const gboolean has_integer_bias = tdl_has_weights(node) && tdl_node_input(node, 2) != NULL &&
                                    !tdl_dtype_is_float(node->inputs[2]->type.dtype) &&
                                    tdl_dtype_size(node->inputs[2]->type.dtype) >= sizeof(gint32) &&
                                    tdl_type_is_quantized(&node->inputs[0]->type);
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = i == 2 && has_integer_bias ? real_bias(graph, node) : make_float(graph, inputs[i]);

  const TdlType *type = &node->outputs[0]->type;
  if (tdl_type_is_quantized(type))
    return requantize(graph, tdl_add_again(graph, node, inputs, NULL), type);
  if (type->dtype == TDL_F16)
    return tdl_add_cast(graph, tdl_add_again(graph, node, inputs, NULL), TDL_F16);
  return tdl_add_again(graph, node, inputs, type);
}

TdlValue *tdl_rule_plain_moves(TdlGraph *graph, TdlNode *node) {
  const gboolean is_linear_resize = node->op == TDL_OP_RESIZE && !tdl_only_moves(node);
  if (!tdl_only_moves(node) && node->op != TDL_OP_PAD && !is_linear_resize)
    return NULL;
  const TdlType *result = &node->outputs[0]->type;
  gboolean plain = TRUE;
  for (guint i = 0; i < count_operands(node); i++)
    plain =
        plain && tdl_same_elements(&node->inputs[i]->type, result) && !node->inputs[i]->channels;
  if (plain)
    return NULL;
  if (is_linear_resize || node->op == TDL_OP_PAD || !tdl_type_is_quantized(result))
    return tdl_compute_in_float(graph, node);

  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  for (guint i = 0; i < count_operands(node); i++)
    inputs[i] = tdl_same_elements(&inputs[i]->type, result) && inputs[i]->channels == NULL
                    ? inputs[i]
                    : requantize(graph, make_float(graph, inputs[i]), result);
  return tdl_add_again(graph, node, inputs, result);
}

/* Whether the caller's own conversion between these types does what the node does. */
static gboolean is_plain_conversion(const TdlNode *node) {
  const TdlType *from = &node->inputs[0]->type, *to = &node->outputs[0]->type;
  if (node->op == TDL_OP_CAST)
    return tdl_dtype_is_float(from->dtype) && tdl_dtype_is_float(to->dtype);
  if (node->op != TDL_OP_QUANTIZE && node->op != TDL_OP_DEQUANTIZE)
    return FALSE;
  const TdlType from_twin = unsigned_twin(from), to_twin = unsigned_twin(to);
  return from->dtype == TDL_F32 || to->dtype == TDL_F32 ||
         (from->dtype == TDL_I8 && tdl_same_elements(&from_twin, to)) ||
         (to->dtype == TDL_I8 && tdl_same_elements(&to_twin, from));
}

/* Gives the input the type that all its users convert it to, if they do. */
static void retype_input(TdlGraph *graph, TdlValue *input) {
  if (input->users->len == 0 || input->output_uses > 0)
    return;
  const TdlType type = ((TdlNode *)input->users->pdata[0])->outputs[0]->type;
  for (guint i = 0; i < input->users->len; i++) {
    const TdlNode *user = input->users->pdata[i];
    if (!is_plain_conversion(user) || !tdl_same_elements(&user->outputs[0]->type, &type) ||
        user->op == TDL_OP_DEQUANTIZE || tdl_dtype_size(type.dtype) == 2)
      return;
  }
  input->type = type;
  g_autoptr(GPtrArray) conversions = g_ptr_array_new();
  for (guint i = 0; i < input->users->len; i++)
    g_ptr_array_add(conversions, input->users->pdata[i]);
  for (guint i = 0; i < conversions->len; i++)
    tdl_replace_node(graph, conversions->pdata[i], input);
}

void tdl_pass_boundary(TdlGraph *graph) {
  for (guint i = 0; i < graph->inputs->len; i++)
    retype_input(graph, graph->inputs->pdata[i]);
  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlValue *output = g_array_index(graph->outputs, TdlOutput, i).value;
    TdlNode *node = output->producer;
    /* A caller wants real values, so a narrowing conversion must stay. */
    if (node != NULL && output->users->len == 0 && is_plain_conversion(node) &&
        !tdl_is_float(node->inputs[0]) && !tdl_value_is_constant(node->inputs[0]))
      tdl_replace_node(graph, node, node->inputs[0]);
  }
}
