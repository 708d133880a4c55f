/* Operators that read, make or change shapes, and those that join and pad. */
#include <math.h>

#include "graph/elements.h"
#include "import/tflite/layer.h"

static TdlValue *translate_reshape(TdlTfliteLayer *layer) {
  TdlValue *x = layer->inputs[0];
  const TdlValue *listed = tdl_tflite_input(layer, 1);
  TdlShape shape;
  if (listed != NULL && listed->type.shape.rank == 1) {
    if (!tdl_tflite_shape_input(layer, 1, &shape))
      return NULL;
  } else {
    if (!tdl_tflite_read_shape(layer->reader, tdl_flat_vector(layer->options, 0, 4), &shape))
      return NULL;
    /* Old files write a scalar's shape so. */
    if (shape.rank == 1 && shape.dims[0] == 0)
      shape.rank = 0;
  }
  int *free_size = NULL;
  gsize rest = tdl_shape_count(&x->type.shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] == -1)
      free_size = &shape.dims[axis];
    else if (shape.dims[axis] > 0)
      rest /= (gsize)shape.dims[axis];
  }
  if (free_size != NULL)
    *free_size = (int)rest;
  return tdl_tflite_reshape(layer->graph, x, shape);
}

static TdlValue *translate_squeeze(TdlTfliteLayer *layer) {
  const TdlShape *shape = &layer->inputs[0]->type.shape;
  TdlShape listed;
  if (!tdl_tflite_read_shape(layer->reader, tdl_flat_vector(layer->options, 0, 4), &listed))
    return NULL;
  guint axes = 0;
  for (int i = 0; i < listed.rank; i++) {
    if (!tdl_tflite_settle_axis(layer, shape->rank, &listed.dims[i]))
      return NULL;
    axes |= 1u << listed.dims[i];
  }
  for (int axis = 0; axis < shape->rank && listed.rank == 0; axis++)
    axes |= (guint)(shape->dims[axis] == 1) << axis;
  return tdl_tflite_squeeze(layer->graph, layer->inputs[0], axes);
}

static TdlValue *insert_axis(TdlGraph *graph, TdlValue *x, int axis) {
  if (x == NULL || axis > x->type.shape.rank || x->type.shape.rank == TDL_MAX_RANK)
    return tdl_tflite_invalid(graph, "an input cannot get a new axis %d", axis);
  TdlShape shape = x->type.shape;
  for (int i = shape.rank++; i > axis; i--)
    shape.dims[i] = shape.dims[i - 1];
  shape.dims[axis] = 1;
  return tdl_tflite_reshape(graph, x, shape);
}

static TdlValue *translate_expand_dims(TdlTfliteLayer *layer) {
  int axis;
  if (!tdl_tflite_axis_input(layer, 1, layer->inputs[0]->type.shape.rank + 1, &axis))
    return NULL;
  return insert_axis(layer->graph, layer->inputs[0], axis);
}

static TdlValue *translate_transpose(TdlTfliteLayer *layer) {
  const int rank = layer->inputs[0]->type.shape.rank;
  TdlTfliteInts perm;
  if (!tdl_tflite_ints(layer, 1, rank, &perm))
    return NULL;
  for (int axis = 0; axis < rank; axis++)
    tdl_tflite_settle_axis(layer, rank, &perm.at[axis]);
  return tdl_add_transpose(layer->graph, layer->inputs[0], perm.at);
}

static TdlValue *join(TdlTfliteLayer *layer, int axis) {
  return tdl_tflite_add(layer->graph, &(TdlNodeSpec){TDL_OP_CONCAT,
                                                     {.axis = axis},
                                                     .inputs = layer->inputs,
                                                     .n_inputs = layer->n_inputs,
                                                     .result = &layer->result});
}

static TdlValue *translate_concatenation(TdlTfliteLayer *layer) {
  int axis = tdl_flat_int(layer->options, 0, 0);
  if (!tdl_tflite_settle_axis(layer, layer->inputs[0]->type.shape.rank, &axis))
    return NULL;
  TdlValue *y = join(layer, axis);
  const TdlUnary activation = tdl_tflite_activation(layer, 1);
  if (activation.kind == TDL_UNARY_NONE)
    return y;
  return tdl_tflite_add(
      layer->graph,
      &(TdlNodeSpec){TDL_OP_UNARY, {.unary = activation}, TDL_INPUTS(y), .result = &layer->result});
}

static TdlValue *translate_pack(TdlTfliteLayer *layer) {
  const int rank = layer->inputs[0]->type.shape.rank + 1;
  int axis = tdl_flat_int(layer->options, 1, 0);
  if (!tdl_tflite_settle_axis(layer, rank, &axis))
    return NULL;
  for (guint i = 0; i < layer->n_inputs; i++)
    layer->inputs[i] = insert_axis(layer->graph, layer->inputs[i], axis);
  return join(layer, axis);
}

static TdlValue *translate_pad(TdlTfliteLayer *layer) {
  const int rank = layer->inputs[0]->type.shape.rank;
  TdlTfliteInts sizes;
  TdlPadAttrs pad = {.mode = (TdlPadMode)layer->variant};
  if (!tdl_tflite_ints(layer, 1, 2 * rank, &sizes) ||
      (tdl_tflite_input(layer, 2) != NULL && !tdl_tflite_scalar(layer, 2, &pad.value)))
    return NULL;
  if (tdl_flat_byte(layer->options, 0) == 1)
    pad.mode = TDL_PAD_SYMMETRIC;
  for (gsize axis = 0; axis < (gsize)rank; axis++) {
    pad.before[axis] = sizes.at[2 * axis];
    pad.after[axis] = sizes.at[2 * axis + 1];
  }
  return tdl_tflite_add(layer->graph,
                        &(TdlNodeSpec){TDL_OP_PAD, {.pad = pad}, TDL_INPUTS(layer->inputs[0])});
}

static TdlValue *translate_tile(TdlTfliteLayer *layer) {
  TdlGraph *graph = layer->graph;
  TdlValue *x = layer->inputs[0];
  TdlShape shape = x->type.shape;
  TdlTfliteInts times;
  if (!tdl_tflite_ints(layer, 1, shape.rank, &times))
    return NULL;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (times.at[axis] == 1)
      continue;
    const int outer = (int)tdl_shape_span(&shape, 0, axis);
    const int inner = (int)tdl_shape_span(&shape, axis, shape.rank);
    x = tdl_add_expand(graph, tdl_tflite_reshape(graph, x, TDL_SHAPE(outer, 1, inner)),
                       TDL_SHAPE(outer, times.at[axis], inner));
    shape.dims[axis] = (int)CLAMP((gint64)shape.dims[axis] * times.at[axis], -1, G_MAXINT);
    x = tdl_add_reshape(graph, x, shape);
    if (x == NULL)
      return NULL;
  }
  return x;
}

/* The variant says which input is the shape. */
static TdlValue *translate_expand(TdlTfliteLayer *layer) {
  TdlShape shape;
  if (!tdl_tflite_shape_input(layer, (guint)layer->variant, &shape))
    return NULL;
  return tdl_add_expand(layer->graph, layer->inputs[1 - layer->variant], shape);
}

static TdlValue *translate_zeros_like(TdlTfliteLayer *layer) {
  const TdlType *type = &layer->inputs[0]->type;
  return tdl_add_expand(layer->graph,
                        tdl_add_scalar(layer->graph, type->dtype, layer->result.quant.zero_point),
                        type->shape);
}

static TdlValue *add_dims(TdlTfliteLayer *layer, const TdlShape *shape) {
  return tdl_add_cast(layer->graph,
                      tdl_add_array(layer->graph, TDL_I32, TDL_SHAPE(shape->rank), shape->dims),
                      layer->result.dtype);
}

static TdlValue *translate_shape(TdlTfliteLayer *layer) {
  return add_dims(layer, &layer->inputs[0]->type.shape);
}

static TdlValue *translate_rank(TdlTfliteLayer *layer) {
  return tdl_add_scalar(layer->graph, TDL_I32, layer->inputs[0]->type.shape.rank);
}

static TdlValue *translate_broadcast_args(TdlTfliteLayer *layer) {
  TdlShape a, b;
  if (!tdl_tflite_shape_input(layer, 0, &a) || !tdl_tflite_shape_input(layer, 1, &b))
    return NULL;
  if (!tdl_shape_broadcast(&a, &b, &a))
    return tdl_tflite_invalid(layer->graph, "the shapes do not broadcast");
  return add_dims(layer, &a);
}

static TdlValue *translate_range(TdlTfliteLayer *layer) {
  double start, limit, delta;
  if (!tdl_tflite_scalar(layer, 0, &start) || !tdl_tflite_scalar(layer, 1, &limit) ||
      !tdl_tflite_scalar(layer, 2, &delta))
    return NULL;
  const TdlDType dtype = layer->inputs[0]->type.dtype;
  const double count =
      ceil(dtype == TDL_F32 ? (float)(limit - start) / (float)delta : (limit - start) / delta);
  if (!(count >= 0 && count <= G_MAXINT))
    return tdl_tflite_invalid(layer->graph, "the range never reaches its limit");
  /* More than the array takes, so that the graph's own allowance for it stays modest too. */
  if (!tdl_tflite_spend(layer->reader, (guint64)count * 64))
    return NULL;
  g_autofree gint64 *data = g_new0(gint64, (gsize)count + 1);
  for (gsize i = 0; i < (gsize)count; i++)
    tdl_set_real(&(TdlElements){data, dtype}, i, start + (double)i * delta);
  return tdl_add_array(layer->graph, dtype, TDL_SHAPE((int)count), data);
}

const TdlTfliteOperator tdl_tflite_shape_operators[] = {
    {"BROADCAST_ARGS", translate_broadcast_args, 2},
    {"BROADCAST_TO", translate_expand, 2, 0, 1},
    {"CONCATENATION", translate_concatenation, 1, 10},
    {"EXPAND_DIMS", translate_expand_dims, 2},
    {"FILL", translate_expand, 2, 0, 0},
    {"MIRROR_PAD", translate_pad, 2, 77, TDL_PAD_REFLECT},
    {"PACK", translate_pack, 1, 59},
    {"PAD", translate_pad, 2, 0, TDL_PAD_CONSTANT},
    {"PADV2", translate_pad, 2, 0, TDL_PAD_CONSTANT},
    {"RANGE", translate_range, 3},
    {"RANK", translate_rank, 1},
    {"RESHAPE", translate_reshape, 1, 17},
    {"SHAPE", translate_shape, 1},
    {"SQUEEZE", translate_squeeze, 1, 30},
    {"TILE", translate_tile, 2},
    {"TRANSPOSE", translate_transpose, 2},
    {"ZEROS_LIKE", translate_zeros_like, 1},
    {NULL},
};
