/* Keeps the operators between convolutions in NCHW; see layer.h. */
#include <string.h>

#include "import/tflite/layer.h"

/* NCHW axis i is the file's axis TO_NCHW[i], and the file's axis i is NCHW axis FROM_NCHW[i]. */
static const int TO_NCHW[] = {0, 3, 1, 2}, FROM_NCHW[] = {0, 2, 3, 1};

static const TdlNode *produced_by(const TdlValue *x, TdlOp op) {
  return x != NULL && x->producer != NULL && x->producer->op == op ? x->producer : NULL;
}

gboolean tdl_tflite_prefers_nchw(const TdlValue *x) {
  const TdlNode *transpose = produced_by(x, TDL_OP_TRANSPOSE);
  return transpose != NULL && x->type.shape.rank == 4 &&
         memcmp(transpose->attrs.perm, FROM_NCHW, sizeof FROM_NCHW) == 0;
}

/* Whether a transpose moves only axes of size 1. */
static gboolean keeps_order(const TdlShape *shape, const int *perm) {
  int last = -1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[perm[axis]] == 1)
      continue;
    if (perm[axis] < last)
      return FALSE;
    last = perm[axis];
  }
  return TRUE;
}

TdlValue *tdl_tflite_reshape(TdlGraph *graph, TdlValue *x, TdlShape shape) {
  if (x == NULL || tdl_shape_equal(&x->type.shape, &shape))
    return x;
  const TdlNode *transpose = produced_by(x, TDL_OP_TRANSPOSE);
  if (transpose != NULL && keeps_order(&transpose->inputs[0]->type.shape, transpose->attrs.perm))
    x = transpose->inputs[0];
  if (produced_by(x, TDL_OP_RESHAPE) != NULL)
    x = x->producer->inputs[0];
  return tdl_add_reshape(graph, x, shape);
}

TdlValue *tdl_tflite_squeeze(TdlGraph *graph, TdlValue *x, guint axes) {
  TdlShape shape = {0};
  for (int axis = 0; x != NULL && axis < x->type.shape.rank; axis++)
    if ((axes >> axis & 1) == 0)
      shape.dims[shape.rank++] = x->type.shape.dims[axis];
  return tdl_tflite_reshape(graph, x, shape);
}

static void permute_to_nchw(int *values) {
  const int nhwc[] = {values[0], values[1], values[2], values[3]};
  for (int axis = 0; axis < 4; axis++)
    values[axis] = nhwc[TO_NCHW[axis]];
}

TdlValue *tdl_tflite_to_nchw(TdlGraph *graph, TdlValue *x) {
  if (x == NULL || x->type.shape.rank > 4)
    return tdl_tflite_invalid(graph, "an image has more than four dimensions");
  if (x->type.shape.rank == 0)
    return x;
  TdlShape shape;
  tdl_shape_broadcast(&x->type.shape, &TDL_SHAPE(1, 1, 1, 1), &shape);
  if (!keeps_order(&shape, TO_NCHW) || tdl_tflite_prefers_nchw(x))
    return tdl_add_transpose(graph, tdl_tflite_reshape(graph, x, shape), TO_NCHW);
  permute_to_nchw(shape.dims);
  return tdl_tflite_reshape(graph, x, shape);
}

TdlValue *tdl_tflite_from_nchw(TdlGraph *graph, TdlValue *x) {
  return tdl_add_transpose(graph, x, FROM_NCHW);
}

static gboolean works_in_nchw(const TdlNodeSpec *spec) {
  gboolean preferred = FALSE;
  for (guint i = 0; i < spec->n_inputs; i++) {
    const TdlValue *x = spec->inputs[i];
    if (x == NULL || x->type.shape.rank > 4 ||
        (spec->op == TDL_OP_CONCAT && x->type.shape.rank != 4))
      return FALSE;
    preferred |= tdl_tflite_prefers_nchw(x);
  }
  return preferred;
}

/* The axes have been checked against the rank. */
static void move_attrs_to_nchw(TdlOp op, TdlAttrs *attrs) {
  switch (op) {
  case TDL_OP_CONCAT:
    attrs->axis = FROM_NCHW[attrs->axis];
    break;
  case TDL_OP_SOFTMAX:
    attrs->softmax.axis = FROM_NCHW[attrs->softmax.axis];
    break;
  case TDL_OP_ARG_REDUCE:
    attrs->arg_reduce.axis = FROM_NCHW[attrs->arg_reduce.axis];
    break;
  case TDL_OP_SLICE:
    permute_to_nchw(attrs->slice.start);
    permute_to_nchw(attrs->slice.step);
    permute_to_nchw(attrs->slice.size);
    break;
  case TDL_OP_PAD:
    permute_to_nchw(attrs->pad.before);
    permute_to_nchw(attrs->pad.after);
    break;
  case TDL_OP_REDUCE: {
    const guint axes = attrs->reduce.axes;
    attrs->reduce.axes = 0;
    for (int axis = 0; axis < 4; axis++)
      attrs->reduce.axes |= (axes >> axis & 1) << FROM_NCHW[axis];
    break;
  }
  default:
    break;
  }
}

TdlValue *tdl_tflite_add(TdlGraph *graph, const TdlNodeSpec *spec) {
  if (!works_in_nchw(spec))
    return tdl_graph_add_node(graph, spec);
  g_autofree TdlValue **inputs = g_new(TdlValue *, spec->n_inputs);
  for (guint i = 0; i < spec->n_inputs; i++)
    inputs[i] = tdl_tflite_to_nchw(graph, spec->inputs[i]);
  TdlNodeSpec moved = *spec;
  moved.inputs = inputs;
  move_attrs_to_nchw(moved.op, &moved.attrs);
  return tdl_tflite_from_nchw(graph, tdl_graph_add_node(graph, &moved));
}

TdlValue *tdl_tflite_slice(TdlGraph *graph, TdlValue *x, int axis, int start, int size) {
  if (!tdl_tflite_prefers_nchw(x))
    return tdl_add_slice(graph, x, axis, start, size);
  return tdl_tflite_from_nchw(
      graph, tdl_add_slice(graph, tdl_tflite_to_nchw(graph, x), FROM_NCHW[axis], start, size));
}
