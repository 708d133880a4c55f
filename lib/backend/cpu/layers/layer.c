#include "backend/cpu/layers/layer.h"

#include <string.h>

#include "backend/cpu/half_kernels.h"
#include "compile/match.h"

gboolean tdl_is_plain_arg_max(const TdlNode *node) {
  /* The kernel counts in float32. */
  return node->op == TDL_OP_ARG_REDUCE && !node->attrs.arg_reduce.smallest &&
         !node->attrs.arg_reduce.last_index && node->outputs[0]->type.dtype == TDL_I64 &&
         node->inputs[0]->type.shape.dims[node->attrs.arg_reduce.axis] < 1 << 24;
}

gboolean tdl_is_depthwise(const TdlNode *conv) {
  const int *kernel = conv->inputs[1]->type.shape.dims;
  return kernel[1] == 1 && kernel[0] == conv->attrs.conv.groups && kernel[0] > 1;
}

gboolean tdl_conv_allows_half(const TdlNode *node) {
  return node->allows_half && node->op == TDL_OP_CONV && node->attrs.conv.groups == 1 &&
         tdl_is_float(node->inputs[0]) &&
         node->inputs[1]->type.shape.dims[1] <= TDL_MAX_HALF_INPUTS;
}

TdlLayer tdl_convolving_layer(const TdlNode *conv,
                              void (*run)(const TdlLayer *, const TdlLayerJob *)) {
  const TdlWindow *window = &conv->attrs.conv.window;
  return (TdlLayer){.run = run,
                    .arithmetic = tdl_is_float(conv->inputs[0]) ? "float32" : "int8",
                    .stride = window->stride[0],
                    .pad = window->pad_before[0],
                    .extent = (conv->inputs[1]->type.shape.dims[2] - 1) * window->dilation[0] + 1};
}

TdlEpilogue tdl_conv_epilogue(const TdlNode *conv) {
  if (tdl_is_float(conv->outputs[0]))
    return (TdlEpilogue){conv->activation, conv->attrs.conv.residual_first};
  return tdl_byte_epilogue(conv);
}

gboolean tdl_layer_takes_table(const TdlNode *node, const TdlNode *follower) {
  return follower->op == TDL_OP_LOOKUP && tdl_value_is_constant(follower->inputs[1]);
}

const guint8 *tdl_layer_table(TdlBuilder *builder, const TdlLayerSpec *spec) {
  guint8 *table = spec->follower != NULL ? tdl_builder_allocate(builder, 256) : NULL;
  return table ? memcpy(table, tdl_value_tensor(spec->follower->inputs[1]).data, 256) : NULL;
}

void tdl_layer_translate(const TdlRowKernels *kernels, const guint8 *table, guint8 *data,
                         gssize pixel_stride, int pixels, int channels) {
  const gboolean dense = pixel_stride == channels;
  kernels->look_up(&(TdlRowArgs){.a = data,
                                 .output = data,
                                 .a_stride = pixel_stride,
                                 .output_stride = pixel_stride,
                                 .rows = dense ? 1 : pixels,
                                 .columns = dense ? pixels * channels : channels},
                   table);
}
