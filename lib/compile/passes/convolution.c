/* Rewrites of convolutions and their weights. */
#include <string.h>

#include "base/memory.h"
#include "compile/match.h"
#include "compile/passes/passes.h"

/* Past this, nearly all of a rewritten layer's work would be on zeros. */
#define MOST_PHASE_GROWTH 4096

/* Where an element of new weights comes from. */
typedef struct {
  int output, input, y, x;
} WeightIndex;

/* Turns a new element's index into an old one's, whose y or x is out of range for a zero. */
typedef WeightIndex (*WeightMap)(WeightIndex index, const void *context);

static gboolean can_rewrite(const TdlGraph *graph, const TdlValue *weights) {
  return tdl_graph_can_afford(graph, tdl_type_bytes(&weights->type)) &&
         tdl_value_is_constant(weights) && tdl_type_bytes(&weights->type) > 0 &&
         (tdl_is_float(weights) || tdl_is_quantized_byte(weights)) &&
         (weights->channels == NULL || weights->channels->axis == 0);
}

static TdlValue *remap_weights(TdlGraph *graph, const TdlValue *weights, TdlShape shape,
                               WeightMap map, const void *context) {
  const TdlType type = {weights->type.dtype, shape, weights->type.quant};
  const int *old = weights->type.shape.dims, *dims = shape.dims;
  const gsize size = tdl_dtype_size(type.dtype);
  const guint8 *from = g_bytes_get_data(weights->bytes, NULL);
  guint8 *data = tdl_graph_allocate(graph, tdl_type_bytes(&type)), *to = data;
  if (data == NULL)
    return NULL;
  g_autofree float *scales = g_new(float, dims[0]);
  g_autofree gint32 *zeros = g_new(gint32, dims[0]);

  for (int output = 0; output < dims[0]; output++) {
    const int channel = map((WeightIndex){output}, context).output;
    scales[output] = weights->channels ? weights->channels->scales[channel] : type.quant.scale;
    zeros[output] =
        weights->channels ? weights->channels->zero_points[channel] : type.quant.zero_point;
    for (int i = 0; i < dims[1] * dims[2] * dims[3]; i++, to += size) {
      const WeightIndex at =
          map((WeightIndex){output, i / (dims[2] * dims[3]), i / dims[3] % dims[2], i % dims[3]},
              context);
      if (at.y < 0 || at.y >= old[2] || at.x < 0 || at.x >= old[3])
        memset(to, zeros[output], size);
      else
        memcpy(to,
               from + size * (((at.output * old[1] + at.input) * old[2] + at.y) * old[3] + at.x),
               size);
    }
  }
  g_autoptr(GBytes) bytes = tdl_bytes_take(data, tdl_type_bytes(&type));
  if (weights->channels == NULL)
    return tdl_graph_add_constant(graph, weights->name, &type, bytes);
  return tdl_graph_add_channel_constant(graph, weights->name, &type, bytes,
                                        &(TdlChannelQuant){0, scales, zeros});
}

/* Repeats each of the `outer` runs of a value `times` times along a new axis after them. */
static TdlValue *repeat(TdlGraph *graph, TdlValue *x, int outer, int times, TdlShape result) {
  const int inner = (int)tdl_shape_count(&x->type.shape) / outer;
  x = tdl_add_reshape(graph, x, TDL_SHAPE(outer, 1, inner));
  return tdl_add_reshape(graph, tdl_add_expand(graph, x, TDL_SHAPE(outer, times, inner)), result);
}

/* Each position within a stride of the output sees its own subset of the taps. An ordinary
 * convolution computes all those phases as channels, which are then spread out in space. */
typedef struct {
  TdlWindow window;
  int group_outputs;
  int taps[2];
  /* Not 0 if that many channels are filtered one by one. A phase's channels then lie together, so
   * that pixels are repeated and spread in whole runs. */
  int depthwise_channels;
} Phases;

static WeightIndex phase_weight(WeightIndex index, const void *context) {
  const Phases *phases = context;
  const int *stride = phases->window.stride, *dilation = phases->window.dilation;
  const int channels = phases->depthwise_channels;
  const int phase = index.output / (channels > 0 ? channels : phases->group_outputs);
  const int group = channels > 0 ? index.output % channels : phase / (stride[0] * stride[1]);
  const int y = (phases->taps[0] - 1 - index.y) * stride[0] + phase / stride[1] % stride[0];
  const int x = (phases->taps[1] - 1 - index.x) * stride[1] + phase % stride[1];
  return (WeightIndex){group * phases->group_outputs + index.output % phases->group_outputs,
                       index.input, y % dilation[0] == 0 ? y / dilation[0] : -1,
                       x % dilation[1] == 0 ? x / dilation[1] : -1};
}

static TdlValue *without_channel_quant(TdlGraph *graph, TdlValue *bias) {
  if (bias->channels == NULL)
    return bias;
  return tdl_graph_add_constant(graph, bias->name, &(TdlType){bias->type.dtype, bias->type.shape},
                                bias->bytes);
}

/* Whether the rewrite would make nothing absurdly large. */
static gboolean phases_are_modest(const TdlGraph *graph, const TdlNode *node) {
  const TdlWindow *window = &node->attrs.conv.window;
  double growth = 1;
  double output = (double)tdl_type_bytes(&node->outputs[0]->type);
  for (int axis = 0; axis < 2; axis++) {
    const double size = node->inputs[1]->type.shape.dims[2 + axis];
    const double reach = size * window->dilation[axis] + 2.0 * window->stride[axis];
    growth *= reach / size;
    output *= 1 + (reach + abs(window->pad_before[axis])) /
                      MAX(node->outputs[0]->type.shape.dims[2 + axis], 1);
  }
  const double weights = growth * (double)tdl_type_bytes(&node->inputs[1]->type);
  return growth <= MOST_PHASE_GROWTH && MAX(weights, output) < TDL_MAX_TENSOR_BYTES / 2.0 &&
         tdl_graph_can_afford(graph, (guint64)weights) &&
         tdl_type_bytes(&node->inputs[0]->type) > 0 && tdl_type_bytes(&node->outputs[0]->type) > 0;
}

static TdlValue *split_groups(TdlGraph *graph, const TdlNode *node);

static TdlValue *repeat_channels(TdlGraph *graph, TdlValue *x, int times) {
  const int *in = x->type.shape.dims;
  x = tdl_add_transpose(graph, x, (int[]){0, 2, 3, 1});
  x = tdl_add_reshape(graph, x, TDL_SHAPE(in[0], in[2], in[3], 1, in[1]));
  x = tdl_add_expand(graph, x, TDL_SHAPE(in[0], in[2], in[3], times, in[1]));
  x = tdl_add_reshape(graph, x, TDL_SHAPE(in[0], in[2], in[3], times * in[1]));
  return tdl_add_transpose(graph, x, (int[]){0, 3, 1, 2});
}

static TdlValue *spread_depthwise_phases(TdlGraph *graph, TdlValue *x, const Phases *phases) {
  const int *in = x->type.shape.dims, *stride = phases->window.stride;
  const int channels = phases->depthwise_channels;
  x = tdl_add_transpose(graph, x, (int[]){0, 2, 3, 1});
  x = tdl_add_reshape(graph, x, TDL_SHAPE(in[0], in[2], in[3], stride[0], stride[1] * channels));
  x = tdl_add_transpose(graph, x, (int[]){0, 1, 3, 2, 4});
  x = tdl_add_reshape(graph, x, TDL_SHAPE(in[0], in[2] * stride[0], in[3] * stride[1], channels));
  return tdl_add_transpose(graph, x, (int[]){0, 3, 1, 2});
}

static TdlValue *spread_phases(TdlGraph *graph, TdlValue *x, const Phases *phases, int groups) {
  const int *in = x->type.shape.dims, *stride = phases->window.stride;
  const int outputs = phases->group_outputs;
  TdlValue *split = x->producer != NULL ? split_groups(graph, x->producer) : NULL;
  x = tdl_add_reshape(graph, split != NULL ? split : x,
                      TDL_SHAPE(in[0], groups, stride[0], stride[1], outputs, in[2], in[3]));
  x = tdl_add_transpose(graph, x, (int[]){0, 1, 4, 5, 2, 6, 3});
  return tdl_add_reshape(graph, x,
                         TDL_SHAPE(in[0], groups * outputs, in[2] * stride[0], in[3] * stride[1]));
}

static TdlValue *transposed_as_plain(TdlGraph *graph, const TdlNode *node) {
  const TdlValue *weights = node->inputs[1];
  const int *in = node->inputs[0]->type.shape.dims, *kernel = weights->type.shape.dims;
  const TdlType *result = &node->outputs[0]->type;
  const int groups = node->attrs.conv.groups;
  Phases phases = {node->attrs.conv.window, kernel[0] / groups};
  const int *stride = phases.window.stride, n_phases = stride[0] * stride[1];
  if (groups > 1 && groups == in[1] && groups == kernel[0] &&
      (gint64)tdl_type_bytes(&node->inputs[0]->type) * n_phases <= TDL_MAX_TENSOR_BYTES)
    phases.depthwise_channels = groups;

  TdlConvAttrs conv = {{.stride = {1, 1}, .dilation = {1, 1}}, groups};
  int cells[2], skipped[2];
  for (int axis = 0; axis < 2; axis++) {
    const int before = phases.window.pad_before[axis];
    phases.taps[axis] = (kernel[2 + axis] - 1) * phases.window.dilation[axis] / stride[axis] + 1;
    const int extra = before < 0 ? (stride[axis] - 1 - before) / stride[axis] : 0;
    skipped[axis] = before + extra * stride[axis];
    const int needed = (skipped[axis] + result->shape.dims[2 + axis] - 1) / stride[axis] + 1;
    cells[axis] = MAX(needed, in[2 + axis] + extra);
    conv.window.pad_before[axis] = phases.taps[axis] - 1 + extra;
    conv.window.pad_after[axis] = cells[axis] - in[2 + axis] - extra;
  }

  const TdlShape shape = TDL_SHAPE(kernel[0] * n_phases, kernel[1], phases.taps[0], phases.taps[1]);
  const gboolean depthwise = phases.depthwise_channels > 0;
  TdlValue *x = node->inputs[0], *bias = tdl_node_input(node, 2);
  if (bias != NULL)
    bias = repeat(graph, without_channel_quant(graph, bias), depthwise ? 1 : groups, n_phases,
                  TDL_SHAPE(shape.dims[0]));
  if (depthwise) {
    x = repeat_channels(graph, x, n_phases);
    conv.groups *= n_phases;
  }
  TdlValue *phase_weights = remap_weights(graph, weights, shape, phase_weight, &phases);
  x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV,
                                               {.conv = conv},
                                               node->activation,
                                               TDL_INPUTS(x, phase_weights, bias),
                                               .result = result});
  if (x == NULL)
    return NULL;
  x = depthwise ? spread_depthwise_phases(graph, x, &phases)
                : spread_phases(graph, x, &phases, groups);
  x = tdl_add_slice(graph, x, 2, skipped[0], result->shape.dims[2]);
  return tdl_add_slice(graph, x, 3, skipped[1], result->shape.dims[3]);
}

/* Repeats the input's channels, so that each has one output. */
static TdlValue *split_groups(TdlGraph *graph, const TdlNode *node) {
  const int *in = node->inputs[0]->type.shape.dims;
  const int groups = node->attrs.conv.groups, outputs = node->outputs[0]->type.shape.dims[1];
  const gint64 bytes = (gint64)tdl_type_bytes(&node->inputs[0]->type) * (outputs / groups);
  if (groups == 1 || groups != in[1] || outputs == groups || bytes > TDL_MAX_TENSOR_BYTES ||
      bytes == 0)
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  TdlValue *x = tdl_add_reshape(graph, inputs[0], TDL_SHAPE(in[0], groups, 1, in[2], in[3]));
  x = tdl_add_expand(graph, x, TDL_SHAPE(in[0], groups, outputs / groups, in[2], in[3]));
  inputs[0] = tdl_add_reshape(graph, x, TDL_SHAPE(in[0], outputs, in[2], in[3]));
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.inputs = inputs;
  spec.attrs.conv.groups = outputs;
  return tdl_graph_add_node(graph, &spec);
}

TdlValue *tdl_rule_plain_convolutions(TdlGraph *graph, TdlNode *node) {
  if (node->op == TDL_OP_CONV_TRANSPOSE && can_rewrite(graph, node->inputs[1]) &&
      phases_are_modest(graph, node))
    return transposed_as_plain(graph, node);
  return node->op == TDL_OP_CONV ? split_groups(graph, node) : NULL;
}

static TdlValue *absorb_padding(TdlGraph *graph, const TdlNode *node, const TdlNode *pad) {
  const TdlPadAttrs *attrs = &pad->attrs.pad;
  if (attrs->mode != TDL_PAD_CONSTANT || attrs->value != 0 ||
      !tdl_same_elements(&pad->inputs[0]->type, &pad->outputs[0]->type) ||
      tdl_type_bytes(&pad->inputs[0]->type) == 0 ||
      attrs->before[0] + attrs->after[0] + attrs->before[1] + attrs->after[1] != 0)
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[0] = pad->inputs[0];
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.inputs = inputs;
  TdlWindow *window = node->op == TDL_OP_POOL ? &spec.attrs.pool.window : &spec.attrs.conv.window;
  for (int axis = 0; axis < 2; axis++) {
    if (node->op == TDL_OP_POOL) {
      /* The new padding counts as zeros, so the old must too; a window must reach a real cell. */
      const TdlPoolAttrs *pool = &node->attrs.pool;
      const int before = window->pad_before[axis], after = window->pad_after[axis];
      if (!pool->average || pool->ceil_mode || (!pool->count_padding && before + after > 0) ||
          MAX(before + attrs->before[2 + axis], after + attrs->after[2 + axis]) >= pool->size[axis])
        return NULL;
      spec.attrs.pool.count_padding = TRUE;
    }
    window->pad_before[axis] += attrs->before[2 + axis];
    window->pad_after[axis] += attrs->after[2 + axis];
  }
  return tdl_graph_add_node(graph, &spec);
}

/* The four ways to take every second row and column, side by side as channels. */
typedef struct {
  int channels;
  int part[2][2]; /* By first row and column. */
} SpaceToDepth;

static WeightIndex spread_weight(WeightIndex index, const void *context) {
  const SpaceToDepth *parts = context;
  return (WeightIndex){index.output,
                       parts->part[index.y % 2][index.x % 2] * parts->channels + index.input,
                       index.y / 2, index.x / 2};
}

/* Returns the image of which `part` is every second row and column, and where that starts. */
static TdlValue *trace_slices(TdlValue *part, int start[4]) {
  const int *size = part->type.shape.dims;
  int step[4] = {1, 1, 1, 1};
  memset(start, 0, 4 * sizeof(int));
  for (int depth = 0; depth < 2 && (step[2] != 2 || step[3] != 2); depth++) {
    const TdlNode *slice = tdl_made_by(part, TDL_OP_SLICE);
    if (slice == NULL || !tdl_same_elements(&part->type, &slice->inputs[0]->type))
      return NULL;
    for (int axis = 0; axis < 4; axis++) {
      const int slice_step = slice->attrs.slice.step[axis];
      if (slice_step != 1 && slice_step != 2)
        return NULL;
      start[axis] = slice->attrs.slice.start[axis] + start[axis] * slice_step;
      step[axis] *= slice_step;
    }
    part = slice->inputs[0];
  }
  const TdlShape whole = TDL_SHAPE(size[0], size[1], 2 * size[2], 2 * size[3]);
  return step[2] == 2 && step[3] == 2 && start[2] < 2 && start[3] < 2 &&
                 tdl_shape_equal(&part->type.shape, &whole)
             ? part
             : NULL;
}

static TdlValue *absorb_space_to_depth(TdlGraph *graph, const TdlNode *node,
                                       const TdlNode *concat) {
  TdlNodeSpec spec = tdl_node_spec(node);
  TdlWindow *window = &spec.attrs.conv.window;
  if (concat->n_inputs != 4 || concat->attrs.axis != 1 || spec.attrs.conv.groups != 1 ||
      window->dilation[0] != 1 || window->dilation[1] != 1 || !can_rewrite(graph, node->inputs[1]))
    return NULL;
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  SpaceToDepth parts = {concat->inputs[0]->type.shape.dims[1], {{-1, -1}, {-1, -1}}};
  for (int i = 0; i < 4; i++) {
    int start[4];
    TdlValue *image = trace_slices(concat->inputs[i], start);
    if (image == NULL || (i > 0 && image != inputs[0]) || parts.part[start[2]][start[3]] >= 0 ||
        !tdl_same_elements(&image->type, &concat->outputs[0]->type))
      return NULL;
    inputs[0] = image;
    parts.part[start[2]][start[3]] = i;
  }
  const int *kernel = node->inputs[1]->type.shape.dims;
  inputs[1] = remap_weights(graph, node->inputs[1],
                            TDL_SHAPE(kernel[0], parts.channels, 2 * kernel[2], 2 * kernel[3]),
                            spread_weight, &parts);
  for (int axis = 0; axis < 2; axis++) {
    window->stride[axis] *= 2;
    window->pad_before[axis] *= 2;
    window->pad_after[axis] *= 2;
  }
  spec.inputs = inputs;
  return tdl_graph_add_node(graph, &spec);
}

TdlValue *tdl_rule_absorb_input(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_CONV && node->op != TDL_OP_POOL)
    return NULL;
  const TdlNode *pad = tdl_made_by(node->inputs[0], TDL_OP_PAD);
  if (pad != NULL)
    return absorb_padding(graph, node, pad);
  const TdlNode *concat = tdl_made_only_by(node->inputs[0], TDL_OP_CONCAT);
  return concat && node->op == TDL_OP_CONV ? absorb_space_to_depth(graph, node, concat) : NULL;
}

gboolean tdl_is_per_channel(const TdlValue *constant, const TdlNode *layer) {
  const TdlShape *shape = &constant->type.shape, *output = &layer->outputs[0]->type.shape;
  const int axis = shape->rank - (layer->op == TDL_OP_DENSE ? 1 : 3);
  const gsize count = tdl_shape_count(shape);
  if (!tdl_value_is_constant(constant) || !tdl_is_float(constant) || shape->rank > output->rank)
    return FALSE;
  for (gsize i = 0; i < count && count <= (gsize)layer->inputs[1]->type.shape.dims[0]; i++)
    if (!isfinite(tdl_value_real(constant, i)))
      return FALSE;
  return count == 1 || (axis >= 0 && count == (gsize)shape->dims[axis] &&
                        shape->dims[axis] == layer->inputs[1]->type.shape.dims[0]);
}

static TdlValue *scale_weights(TdlGraph *graph, const TdlValue *weights, const TdlValue *scales) {
  const gsize count = tdl_shape_count(&weights->type.shape), outputs = weights->type.shape.dims[0];
  float *data = tdl_graph_allocate(graph, count * sizeof(float));
  if (data == NULL)
    return NULL;
  memcpy(data, g_bytes_get_data(weights->bytes, NULL), count * sizeof(float));
  for (gsize output = 0, i = 0; output < outputs; output++) {
    const float scale = (float)tdl_value_real(scales, output);
    for (const gsize end = i + count / outputs; i < end; i++)
      data[i] *= scale;
  }
  g_autoptr(GBytes) bytes = tdl_bytes_take(data, count * sizeof(float));
  return tdl_graph_add_constant(graph, weights->name, &weights->type, bytes);
}

TdlValue *tdl_fold_into_layer(TdlGraph *graph, const TdlNode *node, TdlValue *result,
                              TdlValue *constant) {
  const TdlNode *layer = result->producer;
  if (layer == NULL || !tdl_has_weights(layer) || tdl_value_only_user(result) == NULL ||
      !tdl_is_float(result) || !tdl_is_float(layer->inputs[0]) || !tdl_is_float(layer->inputs[1]) ||
      !can_rewrite(graph, layer->inputs[1]) || layer->activation.kind != TDL_UNARY_NONE ||
      tdl_node_input(layer, 3) != NULL || !tdl_is_per_channel(constant, layer))
    return NULL;
  const TdlShape channels = TDL_SHAPE(layer->inputs[1]->type.shape.dims[0]);
  constant =
      tdl_add_reshape(graph, constant, TDL_SHAPE((int)tdl_shape_count(&constant->type.shape)));
  constant = tdl_add_expand(graph, constant, channels);
  TdlValue *weights = layer->inputs[1], *bias = tdl_node_input(layer, 2);
  if (constant == NULL || !tdl_value_is_constant(constant) || (bias != NULL && !tdl_is_float(bias)))
    return NULL;
  if (bias == NULL)
    bias = tdl_add_expand(graph, tdl_add_scalar(graph, TDL_F32, 0), channels);
  bias = tdl_add_binary(graph, node->attrs.binary, bias, constant);
  if (!can_rewrite(graph, weights))
    return NULL;
  if (node->attrs.binary == TDL_BINARY_MUL)
    weights = scale_weights(graph, weights, constant);
  tdl_graph_set_origin_node(graph, layer);
  return tdl_graph_add_node(graph, &(TdlNodeSpec){layer->op, layer->attrs, node->activation,
                                                  TDL_INPUTS(layer->inputs[0], weights, bias)});
}

TdlValue *tdl_rule_fold_affine(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_BINARY || node->attrs.binary > TDL_BINARY_MUL ||
      !tdl_is_float(node->outputs[0]))
    return NULL;
  TdlValue *folded = tdl_fold_into_layer(graph, node, node->inputs[0], node->inputs[1]);
  if (folded != NULL || node->attrs.binary == TDL_BINARY_SUB)
    return folded;
  return tdl_fold_into_layer(graph, node, node->inputs[1], node->inputs[0]);
}
