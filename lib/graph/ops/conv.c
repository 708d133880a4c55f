/* Convolution and transposed convolution. */
#include <string.h>

#include "graph/ops/product.h"
#include "graph/ops/window.h"

static const char *infer_conv(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *x = &spec->inputs[0]->type.shape, *weights = &spec->inputs[1]->type.shape;
  const TdlConvAttrs *conv = &spec->attrs.conv;
  if (x->rank != 4 || weights->rank != 4)
    return "the input and the weights must have four dimensions";
  if (tdl_shape_count(weights) == 0)
    return "the weights are empty";
  if (conv->groups < 1 || weights->dims[0] % conv->groups != 0 ||
      (gint64)weights->dims[1] * conv->groups != x->dims[1])
    return "the channels of the input and the weights do not fit the groups";
  const char *reason = tdl_product_infer(spec, weights->dims[0], result);
  result->shape = TDL_SHAPE(x->dims[0], weights->dims[0], 0, 0);
  for (int axis = 0; axis < 2 && reason == NULL; axis++) {
    const int input = x->dims[2 + axis], taps = weights->dims[2 + axis];
    int *output = &result->shape.dims[2 + axis];
    reason = spec->op == TDL_OP_CONV
                 ? tdl_window_slide(&conv->window, axis, input, taps, FALSE, output)
                 : tdl_window_spread(&conv->window, axis, input, taps, output);
  }
  if (reason != NULL)
    return reason;
  if ((guint64)result->shape.dims[2] * (guint64)result->shape.dims[3] > TDL_MAX_SCRATCH_ELEMENTS)
    return tdl_too_large;
  const TdlValue *residual = tdl_spec_input(spec, 3);
  if (residual != NULL && (!tdl_type_is_real(&residual->type) ||
                           !tdl_shape_equal(&residual->type.shape, &result->shape)))
    return "the residual must be real and have the output's shape";
  return NULL;
}

/* One tap along one axis pairs `count` cells of the input with as many of the output. */
typedef struct {
  int count;
  int input_first, input_step, output_first, output_step;
} Pairing;

static Pairing pair_cells(const TdlNode *node, int axis, int tap, int input, int output) {
  const TdlWindow *window = &node->attrs.conv.window;
  const int origin = tap * window->dilation[axis] - window->pad_before[axis];
  const int stride = window->stride[axis];
  if (node->op == TDL_OP_CONV) {
    const TdlRange range = tdl_range_inside(origin, stride, output, input);
    return (Pairing){range.end - range.first, origin + range.first * stride, stride, range.first,
                     1};
  }
  const TdlRange range = tdl_range_inside(origin, stride, input, output);
  return (Pairing){range.end - range.first, range.first, 1, origin + range.first * stride, stride};
}

static void add_tap(double *sums, gsize output_width, const double *plane, gsize input_width,
                    const Pairing *rows, const Pairing *columns, double weight) {
  const gsize count = (gsize)columns->count;
  const gsize from_step = (gsize)columns->input_step, to_step = (gsize)columns->output_step;
  for (int row = 0; row < rows->count && count > 0; row++) {
    const double *from =
        plane + (rows->input_first + row * rows->input_step) * input_width + columns->input_first;
    double *to = sums + (rows->output_first + row * rows->output_step) * output_width +
                 columns->output_first;
    for (gsize i = 0; i < count; i++)
      to[i * to_step] += weight * from[i * from_step];
  }
}

/* Sums one output channel from the input planes of its group. */
static void convolve_channel(const TdlProduct *product, const TdlTensor *inputs, const int *out,
                             int channel, const double *planes, double *sums) {
  const int *in = inputs[0].type.shape.dims, *kernel = inputs[1].type.shape.dims;
  const gsize plane = (gsize)in[2] * in[3], taps = (gsize)kernel[2] * kernel[3];
  memset(sums, 0, sizeof(double) * out[2] * out[3]);
  for (int ky = 0; ky < kernel[2]; ky++) {
    const Pairing rows = pair_cells(product->node, 0, ky, in[2], out[2]);
    for (int kx = 0; kx < kernel[3]; kx++) {
      const Pairing columns = pair_cells(product->node, 1, kx, in[3], out[3]);
      for (int c = 0; c < kernel[1]; c++) {
        const gsize index = ((gsize)channel * kernel[1] + c) * taps + (gsize)ky * kernel[3] + kx;
        add_tap(sums, out[3], planes + c * plane, in[3], &rows, &columns,
                tdl_product_operand(product, &product->weights, index));
      }
    }
  }
}

static gboolean evaluate_conv(const TdlNode *node, const TdlTensor *inputs,
                              const TdlTensor *output) {
  const TdlProduct product = tdl_product_begin(node, inputs, output, 0);
  const int *out = output->type.shape.dims;
  const int groups = node->attrs.conv.groups, group_outputs = out[1] / groups;
  const gsize group_size = tdl_shape_span(&inputs[0].type.shape, 1, 4) / groups;
  const gsize plane = (gsize)out[2] * out[3];
  g_autofree double *planes = tdl_try_alloc(group_size, sizeof *planes, NULL);
  g_autofree double *sums = tdl_try_alloc(plane, sizeof *sums, NULL);
  if (planes == NULL || sums == NULL)
    return FALSE;
  gsize read = 0, written = 0;
  for (int image = 0; image < out[0]; image++) {
    for (int channel = 0; channel < out[1]; channel++, written += plane) {
      if (channel % group_outputs == 0)
        for (gsize i = 0; i < group_size; i++)
          planes[i] = tdl_product_operand(&product, &product.x, read++);
      convolve_channel(&product, inputs, out, channel, planes, sums);
      tdl_product_store(&product, channel, sums, written, plane);
    }
  }
  return TRUE;
}

static guint64 conv_macs(const TdlNode *node) {
  const TdlValue *image = node->op == TDL_OP_CONV ? node->outputs[0] : node->inputs[0];
  const int *dims = image->type.shape.dims;
  return (guint64)dims[0] * dims[2] * dims[3] * tdl_shape_count(&node->inputs[1]->type.shape);
}

const TdlOpInfo tdl_op_conv = {
    .name = "conv",
    .min_inputs = 2,
    .max_inputs = 5,
    .n_outputs = 1,
    .infer = infer_conv,
    .try_evaluate = evaluate_conv,
    .takes_activation = TRUE,
    .macs = conv_macs,
};

const TdlOpInfo tdl_op_conv_transpose = {
    .name = "conv_transpose",
    .min_inputs = 2,
    .max_inputs = 3,
    .n_outputs = 1,
    .infer = infer_conv,
    .try_evaluate = evaluate_conv,
    .takes_activation = TRUE,
    .macs = conv_macs,
};
