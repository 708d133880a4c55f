/* Convolution, deconvolution and pooling. */
#include "import/tidl/builder.h"

/* Keeps the sums below in an int; the operators have their own limits. */
#define MAX_WINDOW_VALUE (1 << 14)

/* One axis of a window, as the net gives it. */
typedef struct {
  int kernel, stride, dilation, pad;
} Axis;

static gboolean axes_are_sound(TdlTidlBuilder *builder, const Axis axes[2]) {
  for (const Axis *axis = axes; axis < axes + 2; axis++)
    if (MIN(MIN(axis->kernel, axis->stride), axis->dilation) < 1 || axis->pad < 0 ||
        MAX(MAX(axis->kernel, axis->stride), MAX(axis->dilation, axis->pad)) > MAX_WINDOW_VALUE)
      tdl_tidl_invalid(builder, "a window has size %d, stride %d, dilation %d and padding %d",
                       axis->kernel, axis->stride, axis->dilation, axis->pad);
  const int method = builder->layer->stride_offset_method;
  if (method != TDL_TIDL_OFFSET_TOP_LEFT && method != TDL_TIDL_OFFSET_CENTRE)
    tdl_tidl_invalid(builder, "its strideOffsetMethod is %d, not 0 or 1", method);
  return builder->graph->error == NULL;
}

/* Imports from TensorFlow state the same padding for both sides, but mean its "SAME" rule, which
 * uses only as much as it needs and puts the odd cell last. */
static int leading_pad(const TdlTidlLayer *layer, const Axis *axis, int size) {
  if (layer->stride_offset_method != TDL_TIDL_OFFSET_CENTRE ||
      layer->type == TDL_TIDL_DECONVOLUTION)
    return axis->pad;
  const int extent = (axis->kernel - 1) * axis->dilation + 1;
  const int needed = extent - 1 - (size - 1) % axis->stride;
  return CLAMP(needed / 2, 0, axis->pad);
}

static TdlWindow window_over(const TdlTidlLayer *layer, const Axis axes[2], const TdlValue *x) {
  TdlWindow window;
  for (int i = 0; i < 2; i++) {
    window.stride[i] = axes[i].stride;
    window.dilation[i] = axes[i].dilation;
    window.pad_before[i] = leading_pad(layer, &axes[i], x->type.shape.dims[TDL_TIDL_H + i]);
    window.pad_after[i] = 2 * axes[i].pad - window.pad_before[i];
  }
  return window;
}

/* The net says whether sizes round up. The trailing padding then covers the last window, because an
 * average always divides by the whole kernel. */
static void fit_to_output(TdlTidlBuilder *builder, TdlPoolAttrs *pool, const TdlValue *x) {
  for (int i = 0; i < 2; i++) {
    const int size = x->type.shape.dims[TDL_TIDL_H + i], before = pool->window.pad_before[i];
    const gint64 last_start =
        (gint64)(builder->layer->outputs[0].dims[TDL_TIDL_H + i] - 1) * pool->window.stride[i] -
        before;
    if (before >= pool->size[i] || last_start >= size)
      tdl_tidl_invalid(builder, "a pooling window lies outside the image");
    else
      pool->window.pad_after[i] = (int)MAX(last_start + pool->size[i] - size, 0);
  }
}

static TdlValue *add_pooling(TdlTidlBuilder *builder, const TdlTidlPooling *pooling, TdlValue *x) {
  if (pooling->type != TDL_TIDL_POOL_MAX && pooling->type != TDL_TIDL_POOL_AVERAGE)
    return tdl_tidl_unsupported(builder, "its poolingType is %d, not 0 or 1", pooling->type);
  TdlNodeSpec spec = {TDL_OP_POOL, TDL_INPUTS(x)};
  TdlPoolAttrs *pool = &spec.attrs.pool;
  *pool = (TdlPoolAttrs){.window = {{1, 1}, {1, 1}},
                         .size = {x->type.shape.dims[TDL_TIDL_H], x->type.shape.dims[TDL_TIDL_W]},
                         .average = pooling->type == TDL_TIDL_POOL_AVERAGE};
  if (pooling->kernel_w == 0)
    return tdl_tidl_as_stated(builder, tdl_graph_add_node(builder->graph, &spec));

  const Axis axes[] = {{pooling->kernel_h, pooling->stride_h, 1, pooling->pad_h},
                       {pooling->kernel_w, pooling->stride_w, 1, pooling->pad_w}};
  if (!axes_are_sound(builder, axes))
    return NULL;
  pool->window = window_over(builder->layer, axes, x);
  pool->size[0] = pooling->kernel_h;
  pool->size[1] = pooling->kernel_w;
  pool->count_padding = pool->average;
  fit_to_output(builder, pool, x);
  return tdl_graph_add_node(builder->graph, &spec);
}

TdlValue *tdl_tidl_pooling(TdlTidlBuilder *builder, int output) {
  return add_pooling(builder, &builder->layer->pooling, builder->inputs[0]);
}

TdlValue *tdl_tidl_convolution(TdlTidlBuilder *builder, int output) {
  const TdlTidlLayer *layer = builder->layer;
  const TdlTidlConvolution *conv = &layer->convolution;
  TdlValue *x = builder->inputs[0];
  const Axis axes[] = {{conv->kernel_h, conv->stride_h, conv->dilation_h, conv->pad_h},
                       {conv->kernel_w, conv->stride_w, conv->dilation_w, conv->pad_w}};
  if (!axes_are_sound(builder, axes))
    return NULL;
  if (conv->n_groups < 1 || conv->n_in_channels != x->type.shape.dims[TDL_TIDL_C])
    return tdl_tidl_invalid(builder, "it takes %d channels in %d groups, but its input has %d",
                            conv->n_in_channels, conv->n_groups, x->type.shape.dims[TDL_TIDL_C]);

  TdlValue *weights =
      tdl_tidl_take_weights(builder,
                            TDL_SHAPE(conv->n_out_channels, conv->n_in_channels / conv->n_groups,
                                      conv->kernel_h, conv->kernel_w),
                            conv->zero_weight, conv->weights_q);
  TdlValue *bias =
      conv->enable_bias
          ? tdl_tidl_take_biases(builder, TDL_SHAPE(conv->n_out_channels), conv->bias_q)
          : NULL;
  const TdlNodeSpec spec = {layer->type == TDL_TIDL_DECONVOLUTION ? TDL_OP_CONV_TRANSPOSE
                                                                  : TDL_OP_CONV,
                            {.conv = {window_over(layer, axes, x), conv->n_groups}},
                            tdl_tidl_activation(builder, conv->enable_relu, &conv->relu),
                            TDL_INPUTS(x, weights, bias)};
  TdlValue *y = tdl_graph_add_node(builder->graph, &spec);
  return y != NULL && conv->enable_pooling ? add_pooling(builder, &conv->pooling, y) : y;
}
