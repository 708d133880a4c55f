/* The layers that compute without a window. */
#include <math.h>

#include "import/tidl/builder.h"

TdlUnary tdl_tidl_activation(TdlTidlBuilder *builder, gboolean enabled, const TdlTidlRelu *relu) {
  if (!enabled)
    return (TdlUnary){TDL_UNARY_NONE};
  if (relu->type != TDL_TIDL_RELU_PLAIN && relu->type != TDL_TIDL_RELU_6)
    tdl_tidl_unsupported(builder, "this type of layer cannot have reluType %d", relu->type);
  return (TdlUnary){TDL_UNARY_CLIP, 0, relu->type == TDL_TIDL_RELU_6 ? 6 : INFINITY};
}

static TdlShape per_channel(const TdlTidlBuilder *builder) {
  return TDL_SHAPE(1, builder->inputs[0]->type.shape.dims[TDL_TIDL_C], 1, 1);
}

static TdlValue *add_prelu(TdlTidlBuilder *builder, const TdlTidlRelu *relu, TdlValue *x) {
  return tdl_add_binary(builder->graph, TDL_BINARY_PRELU, x,
                        tdl_tidl_take_slopes(builder, per_channel(builder), relu));
}

static TdlValue *add_relu(TdlTidlBuilder *builder, gboolean enabled, const TdlTidlRelu *relu,
                          TdlValue *x) {
  return enabled ? tdl_add_unary(builder->graph, tdl_tidl_activation(builder, TRUE, relu), x) : x;
}

TdlValue *tdl_tidl_relu(TdlTidlBuilder *builder, int output) {
  const TdlTidlRelu *relu = &builder->layer->relu;
  return builder->layer->type == TDL_TIDL_PRELU || relu->type == TDL_TIDL_RELU_SLOPES
             ? add_prelu(builder, relu, builder->inputs[0])
             : add_relu(builder, TRUE, relu, builder->inputs[0]);
}

static TdlValue *add_bias(TdlTidlBuilder *builder, int bias_q, TdlValue *x) {
  return tdl_add_binary(builder->graph, TDL_BINARY_ADD, x,
                        tdl_tidl_take_biases(builder, per_channel(builder), bias_q));
}

TdlValue *tdl_tidl_bias(TdlTidlBuilder *builder, int output) {
  return add_bias(builder, builder->layer->bias.bias_q, builder->inputs[0]);
}

TdlValue *tdl_tidl_batch_norm(TdlTidlBuilder *builder, int output) {
  const TdlTidlBatchNorm *norm = &builder->layer->batch_norm;
  TdlValue *weights =
      tdl_tidl_take_weights(builder, per_channel(builder), norm->zero_weight, norm->weights_q);
  TdlValue *y =
      add_bias(builder, norm->bias_q,
               tdl_add_binary(builder->graph, TDL_BINARY_MUL, builder->inputs[0], weights));
  /* Slopes apply although `enable_relu` is 0. */
  return norm->relu.type == TDL_TIDL_RELU_SLOPES
             ? add_prelu(builder, &norm->relu, y)
             : add_relu(builder, norm->enable_relu, &norm->relu, y);
}

TdlValue *tdl_tidl_eltwise(TdlTidlBuilder *builder, int output) {
  static const TdlBinaryKind kinds[] = {[TDL_TIDL_ELTWISE_PRODUCT] = TDL_BINARY_MUL,
                                        [TDL_TIDL_ELTWISE_SUM] = TDL_BINARY_ADD,
                                        [TDL_TIDL_ELTWISE_MAX] = TDL_BINARY_MAX};
  const TdlTidlEltWise *eltwise = &builder->layer->eltwise;
  if (eltwise->type < 0 || eltwise->type >= (int)G_N_ELEMENTS(kinds))
    return tdl_tidl_unsupported(builder, "its eltWiseType is %d, not 0, 1 or 2", eltwise->type);
  TdlValue *y = builder->inputs[0];
  for (int i = 1; i < builder->layer->n_inputs; i++) {
    if (!tdl_shape_equal(&builder->inputs[i]->type.shape, &builder->inputs[0]->type.shape))
      return tdl_tidl_invalid(builder, "its inputs differ in shape");
    y = tdl_add_binary(builder->graph, kinds[eltwise->type], y, builder->inputs[i]);
  }
  return add_relu(builder, eltwise->enable_relu, &eltwise->relu, y);
}

TdlValue *tdl_tidl_inner_product(TdlTidlBuilder *builder, int output) {
  const TdlTidlInnerProduct *product = &builder->layer->inner_product;
  TdlValue *weights =
      tdl_tidl_take_weights(builder, TDL_SHAPE(product->n_out_nodes, product->n_in_nodes),
                            product->zero_weight, product->weights_q);
  TdlValue *bias = tdl_tidl_take_biases(builder, TDL_SHAPE(product->n_out_nodes), product->bias_q);
  TdlValue *rows = tdl_tidl_rows(builder, builder->inputs[0]);
  const TdlNodeSpec spec = {TDL_OP_DENSE,
                            .activation =
                                tdl_tidl_activation(builder, product->enable_relu, &product->relu),
                            TDL_INPUTS(rows, weights, bias)};
  return tdl_tidl_as_stated(builder, tdl_graph_add_node(builder->graph, &spec));
}

TdlValue *tdl_tidl_softmax(TdlTidlBuilder *builder, int output) {
  TdlValue *rows = tdl_tidl_rows(builder, builder->inputs[0]);
  const TdlNodeSpec spec = {TDL_OP_SOFTMAX, {.softmax = {TDL_TIDL_W}}, TDL_INPUTS(rows)};
  return tdl_tidl_as_stated(builder, tdl_graph_add_node(builder->graph, &spec));
}

TdlValue *tdl_tidl_arg_max(TdlTidlBuilder *builder, int output) {
  TdlValue *x = builder->inputs[0];
  if (x->type.shape.dims[TDL_TIDL_C] > G_MAXUINT8 + 1)
    return tdl_tidl_invalid(builder, "it has more channels than its 8-bit output can number");
  const TdlNodeSpec spec = {TDL_OP_ARG_REDUCE, {.arg_reduce = {TDL_TIDL_C}}, TDL_INPUTS(x)};
  return tdl_add_cast(builder->graph, tdl_graph_add_node(builder->graph, &spec), TDL_U8);
}
