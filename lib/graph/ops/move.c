/* Operators that move elements to places that are known beforehand. */
#include "graph/ops/op.h"

/* Bytes and floats, which weights are, get loops of their own. */
static void copy_strided(const TdlElements *y, gsize to, const TdlElements *x, gssize from,
                         gssize stride, gssize count) {
  if (x->dtype == TDL_F32) {
    for (gssize i = 0; i < count; i++)
      ((float *)y->data)[to + i] = ((const float *)x->data)[from + i * stride];
  } else {
    for (gssize i = 0; i < count; i++)
      ((guint8 *)y->data)[to + i] = ((const guint8 *)x->data)[from + i * stride];
  }
}

/* Fills the output in order from the first track of a walk over its shape. */
static void copy_along(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output,
                       TdlWalk *walk) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  gsize run = 1, index = 0;
  while (walk->shape.rank > 0 && walk->strides[0][walk->shape.rank - 1] == (gssize)run)
    run *= (gsize)walk->shape.dims[--walk->shape.rank];
  const gboolean strided = run == 1 && walk->shape.rank > 0 && tdl_elements_alike(&x, &y) &&
                           (x.dtype == TDL_F32 || tdl_dtype_size(x.dtype) == 1);
  if (strided)
    run = (gsize)walk->shape.dims[--walk->shape.rank];
  do {
    if (strided)
      copy_strided(&y, index, &x, walk->offset[0], walk->strides[0][walk->shape.rank], (gssize)run);
    else
      tdl_copy_elements(&y, index, &x, walk->offset[0], run);
    index += run;
  } while (tdl_walk_next(walk));
}

static const char *infer_new_shape(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *x = &spec->inputs[0]->type.shape;
  *result = tdl_moved_type(spec->inputs[0]);
  result->shape = spec->attrs.shape;
  if (!tdl_type_check(result, NULL))
    return NULL; /* The caller's check of the result says why. */
  if (spec->op == TDL_OP_RESHAPE)
    return tdl_shape_count(x) == tdl_shape_count(&result->shape)
               ? NULL
               : "the new shape has another number of elements";
  TdlShape both;
  return tdl_shape_broadcast(x, &result->shape, &both) && tdl_shape_equal(&both, &result->shape)
             ? NULL
             : "the input does not broadcast to the new shape";
}

static void evaluate_reshape(const TdlNode *node, const TdlTensor *inputs,
                             const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  tdl_copy_elements(&y, 0, &x, 0, tdl_shape_count(&output->type.shape));
}

static void evaluate_expand(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  TdlWalk walk = {output->type.shape};
  tdl_walk_track(&walk, &inputs[0].type.shape);
  copy_along(node, inputs, output, &walk);
}

static const char *infer_transpose(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *x = &spec->inputs[0]->type.shape;
  *result = tdl_moved_type(spec->inputs[0]);
  guint taken = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    const int from = spec->attrs.perm[axis];
    if (!tdl_shape_has_axis(x, from) || (taken >> from & 1) != 0)
      return "the order must name each axis once";
    taken |= 1u << from;
    result->shape.dims[axis] = x->dims[from];
  }
  return NULL;
}

static void evaluate_transpose(const TdlNode *node, const TdlTensor *inputs,
                               const TdlTensor *output) {
  gssize strides[TDL_MAX_RANK];
  tdl_shape_strides(&inputs[0].type.shape, strides);
  TdlWalk walk = {output->type.shape, .n_tracks = 1};
  for (int axis = 0; axis < walk.shape.rank; axis++)
    walk.strides[0][axis] = strides[node->attrs.perm[axis]];
  copy_along(node, inputs, output, &walk);
}

static const char *infer_slice(const TdlNodeSpec *spec, TdlType *result) {
  const TdlSliceAttrs *slice = &spec->attrs.slice;
  *result = tdl_moved_type(spec->inputs[0]);
  for (int axis = 0; axis < result->shape.rank; axis++) {
    const int size = slice->size[axis], available = result->shape.dims[axis];
    const gint64 first = slice->start[axis], last = first + ((gint64)size - 1) * slice->step[axis];
    if (size < 0 || size > available ||
        (size > 0 && (MIN(first, last) < 0 || MAX(first, last) >= available)))
      return "the slice reaches outside the input";
    result->shape.dims[axis] = size;
  }
  return NULL;
}

static void evaluate_slice(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlSliceAttrs *slice = &node->attrs.slice;
  TdlWalk walk = {output->type.shape, .n_tracks = 1};
  tdl_shape_strides(&inputs[0].type.shape, walk.strides[0]);
  for (int axis = 0; axis < walk.shape.rank; axis++) {
    walk.offset[0] += slice->start[axis] * walk.strides[0][axis];
    walk.strides[0][axis] *= slice->size[axis] > 1 ? slice->step[axis] : 1;
  }
  copy_along(node, inputs, output, &walk);
}

static const char *infer_concat(const TdlNodeSpec *spec, TdlType *result) {
  const int axis = spec->attrs.axis;
  *result = tdl_moved_type(spec->inputs[0]);
  if (!tdl_shape_has_axis(&result->shape, axis))
    return "the axis is out of range";
  for (guint i = 1; i < spec->n_inputs; i++) {
    TdlType part = tdl_moved_type(spec->inputs[i]);
    const int size = part.shape.dims[axis];
    part.shape.dims[axis] = result->shape.dims[axis];
    if (!tdl_shape_equal(&part.shape, &result->shape))
      return "the shapes differ on another axis";
    if (!tdl_type_widen(result, &part))
      return "the element types differ";
    if (size > G_MAXINT - result->shape.dims[axis])
      return tdl_too_large;
    result->shape.dims[axis] += size;
  }
  return NULL;
}

/* TensorFlow Lite brings the parts to one scale in this way, which decides the ties. */
static void copy_part(const TdlElements *y, gsize to, const TdlElements *x, gsize from,
                      gsize count) {
  if (tdl_elements_alike(x, y) || !tdl_elements_are_fixed_point(x) ||
      !tdl_elements_are_fixed_point(y)) {
    tdl_copy_elements(y, to, x, from, count);
    return;
  }
  const float factor = x->quant.scale * (1 / y->quant.scale);
  const float offset = (float)-x->quant.zero_point * factor;
  for (gsize i = 0; i < count; i++)
    tdl_set_steps(y, to + i, (float)tdl_get_int(x, from + i) * factor + offset);
}

static void evaluate_concat(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlShape *shape = &output->type.shape;
  const TdlElements y = tdl_output_elements(node, output);
  const gsize rows = tdl_shape_span(shape, 0, node->attrs.axis);
  const gsize row_length = tdl_shape_span(shape, node->attrs.axis, shape->rank);
  gsize column = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlElements x = tdl_input_elements(node, inputs, i);
    const gsize run = tdl_shape_span(&inputs[i].type.shape, node->attrs.axis, shape->rank);
    for (gsize row = 0; row < rows && run > 0; row++)
      copy_part(&y, row * row_length + column, &x, row * run, run);
    column += run;
  }
}

static const char *infer_pad(const TdlNodeSpec *spec, TdlType *result) {
  const TdlPadAttrs *pad = &spec->attrs.pad;
  *result = tdl_moved_type(spec->inputs[0]);
  if ((guint)pad->mode > TDL_PAD_WRAP)
    return "the mode is unknown";
  for (int axis = 0; axis < result->shape.rank; axis++) {
    int *size = &result->shape.dims[axis];
    const gint64 padded = (gint64)pad->before[axis] + *size + pad->after[axis];
    if (pad->before[axis] < 0 || pad->after[axis] < 0)
      return "the padding is negative";
    if (*size == 0 && padded > 0 && pad->mode != TDL_PAD_CONSTANT)
      return "an empty axis can only be padded with a constant";
    if (padded > G_MAXINT)
      return tdl_too_large;
    *size = (int)padded;
  }
  return NULL;
}

/* The input cell that fills position i of an axis, or -1 for the constant. */
static int padded_cell(TdlPadMode mode, gint64 i, gint64 size) {
  if (i >= 0 && i < size)
    return (int)i;
  if (mode == TDL_PAD_CONSTANT)
    return -1;
  if (mode == TDL_PAD_EDGE || size == 1)
    return (int)CLAMP(i, 0, size - 1);
  const gint64 period = mode == TDL_PAD_WRAP ? size : 2 * size - (mode == TDL_PAD_REFLECT ? 2 : 0);
  const gint64 phase = (i % period + period) % period;
  return (int)(phase < size ? phase : period - phase - (mode == TDL_PAD_SYMMETRIC));
}

static void evaluate_pad(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlPadAttrs *pad = &node->attrs.pad;
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const TdlShape *shape = &inputs[0].type.shape;
  TdlWalk walk = {output->type.shape};
  gsize index = 0;
  do {
    gssize from = 0;
    for (int axis = 0; axis < shape->rank && from >= 0; axis++) {
      const int cell =
          padded_cell(pad->mode, walk.cell[axis] - pad->before[axis], shape->dims[axis]);
      from = cell < 0 ? -1 : from * shape->dims[axis] + cell;
    }
    if (from < 0)
      tdl_set_real(&y, index++, pad->value);
    else
      tdl_copy_elements(&y, index++, &x, from, 1);
  } while (tdl_walk_next(&walk));
}

const TdlOpInfo tdl_op_reshape = {
    .name = "reshape",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_new_shape,
    .evaluate = evaluate_reshape,
};

const TdlOpInfo tdl_op_expand = {
    .name = "expand",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_new_shape,
    .evaluate = evaluate_expand,
};

const TdlOpInfo tdl_op_transpose = {
    .name = "transpose",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_transpose,
    .evaluate = evaluate_transpose,
};

const TdlOpInfo tdl_op_slice = {
    .name = "slice",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_slice,
    .evaluate = evaluate_slice,
};

const TdlOpInfo tdl_op_concat = {
    .name = "concat",
    .min_inputs = 1,
    .max_inputs = G_MAXUINT,
    .n_outputs = 1,
    .infer = infer_concat,
    .evaluate = evaluate_concat,
};

const TdlOpInfo tdl_op_pad = {
    .name = "pad",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_pad,
    .evaluate = evaluate_pad,
};
