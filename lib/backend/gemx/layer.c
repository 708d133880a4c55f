#include "backend/gemx/layer.h"

#include <string.h>

#include "backend/gemx/instruction.h"
#include "compile/match.h"

/* Groups run as one matrix that is zero between them, so many of them waste the array. */
#define MOST_GROUPS 8
#define LONGEST_ROW ((guint64)1 << 20)
#define MOST_ELEMENTS ((guint64)1 << 27)
/* A scale, a shift and an activation. */
#define LONGEST_EPILOGUE 3

/* The constant that a value is, or is the DEQUANTIZE of; or NULL. */
static const TdlValue *constant_behind(const TdlValue *value) {
  const TdlNode *dequantize = tdl_made_by(value, TDL_OP_DEQUANTIZE);
  value = dequantize != NULL ? dequantize->inputs[0] : value;
  return tdl_value_is_constant(value) ? value : NULL;
}

static gboolean is_real(const TdlValue *value) {
  return tdl_dtype_is_float(value->type.dtype) || tdl_type_is_quantized(&value->type);
}

static int groups_of(const TdlNode *node) {
  return node->op == TDL_OP_CONV ? node->attrs.conv.groups : 1;
}

TdlGemxSizes tdl_gemx_sizes(const TdlNode *node) {
  const TdlShape *weights = &node->inputs[1]->type.shape;
  const gsize columns = weights->dims[0];
  return (TdlGemxSizes){tdl_shape_count(&node->outputs[0]->type.shape) / columns,
                        tdl_shape_count(weights) / columns * groups_of(node), columns};
}

static gboolean is_too_large(const TdlNode *node) {
  if (tdl_shape_count(&node->inputs[1]->type.shape) > MOST_ELEMENTS)
    return TRUE;
  const TdlGemxSizes sizes = tdl_gemx_sizes(node);
  const guint64 m = tdl_gemx_round_up(sizes.rows, TDL_GEMX_USUAL_BLOCK),
                k = tdl_gemx_round_up(sizes.depth, TDL_GEMX_USUAL_BLOCK),
                n = tdl_gemx_round_up(sizes.columns, TDL_GEMX_USUAL_BLOCK);
  return MAX(k, n) > LONGEST_ROW || MAX(m * MAX(k, n), k * n) > MOST_ELEMENTS;
}

static const char *refuses_layer(const TdlNode *node) {
  const TdlValue *x = node->inputs[0], *weights = node->inputs[1], *bias = tdl_node_input(node, 2);
  if (constant_behind(weights) == NULL || (bias != NULL && constant_behind(bias) == NULL))
    return "the weights are not constant";
  if (!is_real(x) || !is_real(node->outputs[0]))
    return "GEMX does not give exact integer sums";
  if (constant_behind(x) != NULL || tdl_node_input(node, 3) != NULL || tdl_node_macs(node) == 0 ||
      tdl_type_bytes(&x->type) == 0)
    return "the layer has a residual, or no input that changes";
  if (groups_of(node) > MOST_GROUPS || (groups_of(node) > 1 && weights->type.shape.dims[1] == 1))
    return "a depthwise convolution, or one with many groups, is no matrix product";
  return is_too_large(node) ? "its matrices are too large" : NULL;
}

/* The input of a node that may become part of a layer's weights or activation; or NULL.
 * `constants` rises to the number of elements that it scales or shifts by. */
static const TdlValue *epilogue_input(const TdlNode *node, gsize *constants) {
  if (!tdl_all_values(node, tdl_is_float))
    return NULL;
  if (node->op == TDL_OP_UNARY) {
    const TdlUnaryKind kind = node->attrs.unary.kind;
    return kind == TDL_UNARY_CLIP || kind == TDL_UNARY_LEAKY_RELU ? node->inputs[0] : NULL;
  }
  if (node->op != TDL_OP_BINARY || node->attrs.binary > TDL_BINARY_MUL)
    return NULL;
  const int side = tdl_value_is_constant(node->inputs[0]);
  const TdlValue *x = node->inputs[side], *constant = node->inputs[!side];
  *constants = MAX(*constants, tdl_shape_count(&constant->type.shape));
  return tdl_value_is_constant(constant) &&
                 tdl_shape_equal(&x->type.shape, &node->outputs[0]->type.shape)
             ? x
             : NULL;
}

static gboolean can_fold(const TdlNode *layer, gsize constants) {
  const TdlValue *weights = layer->inputs[1];
  return tdl_value_is_constant(weights) && tdl_is_float(weights) &&
         (constants == 1 || constants == tdl_gemx_sizes(layer).columns);
}

static gboolean ends_layer(const TdlNode *node) {
  gsize constants = 0;
  for (int i = 0; i < LONGEST_EPILOGUE; i++) {
    const TdlValue *x = epilogue_input(node, &constants);
    node = x != NULL && tdl_value_only_user(x) != NULL ? x->producer : NULL;
    if (node == NULL || node->op == TDL_OP_UNARY || node->activation.kind != TDL_UNARY_NONE)
      return FALSE;
    if (tdl_gemx_is_layer(node))
      return refuses_layer(node) == NULL && (constants == 0 || can_fold(node, constants));
  }
  return FALSE;
}

const char *tdl_gemx_refuses(const TdlGraph *graph, const TdlNode *node) {
  if (tdl_gemx_is_layer(node))
    return refuses_layer(node);
  const gboolean gives_weights = node->op == TDL_OP_DEQUANTIZE &&
                                 tdl_value_is_constant(node->inputs[0]) &&
                                 node->outputs[0]->output_uses == 0;
  return gives_weights || ends_layer(node) ? NULL : "GEMX only multiplies matrices";
}

gboolean tdl_gemx_is_pointwise(const TdlNode *node) {
  const TdlWindow *window = &node->attrs.conv.window;
  for (int axis = 0; axis < 2 && node->op == TDL_OP_CONV; axis++)
    if (node->inputs[1]->type.shape.dims[2 + axis] != 1 || window->stride[axis] != 1 ||
        window->pad_before[axis] != 0 || window->pad_after[axis] != 0)
      return FALSE;
  return TRUE;
}

void tdl_gemx_read_column(const TdlNode *node, gsize column, double *weights) {
  const TdlValue *constant = constant_behind(node->inputs[1]);
  const TdlGemxSizes sizes = tdl_gemx_sizes(node);
  const gsize groups = groups_of(node), inputs = constant->type.shape.dims[1];
  const gsize taps = sizes.depth / groups / inputs;
  const gsize first = column / (sizes.columns / groups) * inputs;
  memset(weights, 0, sizes.depth * sizeof(double));
  for (gsize input = 0, index = column * inputs * taps; input < inputs; input++)
    for (gsize tap = 0; tap < taps; tap++)
      weights[tap * groups * inputs + first + input] = tdl_value_real(constant, index++);
}

double tdl_gemx_read_bias(const TdlNode *node, gsize column) {
  const TdlValue *x = node->inputs[0], *weights = node->inputs[1], *bias = tdl_node_input(node, 2);
  if (bias == NULL)
    return 0;
  const TdlChannelQuant *channels = weights->channels;
  if (tdl_dtype_is_float(bias->type.dtype) || !tdl_type_is_quantized(&x->type) ||
      !tdl_type_is_quantized(&weights->type) || (channels != NULL && channels->axis != 0))
    return tdl_value_real(constant_behind(bias), column);
  /* An integer bias has the scale of the sums, whatever it is labelled with. */
  const TdlElements steps = {tdl_value_tensor(bias).data, bias->type.dtype};
  return (double)tdl_get_int(&steps, column) * x->type.quant.scale *
         (channels != NULL ? channels->scales[column] : weights->type.quant.scale);
}

const float *tdl_gemx_gather_row(const TdlNode *node, const float *input, gsize row, float *patch) {
  const int *in = node->inputs[0]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const int *kernel = node->inputs[1]->type.shape.dims;
  if (tdl_gemx_is_pointwise(node))
    return input + row * kernel[1] * groups_of(node);
  const TdlWindow *window = &node->attrs.conv.window;
  const gsize channels = in[1], image = row / out[3] / out[2];
  const gint64 top = (gint64)(row / out[3] % out[2]) * window->stride[0] - window->pad_before[0];
  const gint64 left = (gint64)(row % out[3]) * window->stride[1] - window->pad_before[1];
  float *to = patch;
  for (gint64 ky = 0; ky < kernel[2]; ky++) {
    for (gint64 kx = 0; kx < kernel[3]; kx++, to += channels) {
      const gint64 y = top + ky * window->dilation[0], x = left + kx * window->dilation[1];
      if (y < 0 || y >= in[2] || x < 0 || x >= in[3])
        memset(to, 0, channels * sizeof(float));
      else
        memcpy(to, input + ((image * in[2] + y) * in[3] + x) * channels, channels * sizeof(float));
    }
  }
  return patch;
}
