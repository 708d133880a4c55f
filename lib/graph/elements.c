#include "graph/elements.h"

#include <string.h>

static TdlElements elements_of(const TdlTensor *tensor, const TdlChannelQuant *channels,
                               TdlArithmetic arithmetic) {
  const TdlType *type = &tensor->type;
  TdlElements elements = {tensor->data, type->dtype, type->quant, arithmetic, channels};
  if (channels != NULL) {
    elements.channel_stride = tdl_shape_span(&type->shape, channels->axis + 1, type->shape.rank);
    elements.n_channels = (gsize)type->shape.dims[channels->axis];
  }
  return elements;
}

TdlElements tdl_input_elements(const TdlNode *node, const TdlTensor *inputs, guint index) {
  const TdlValue *value = tdl_node_input(node, index);
  if (value == NULL)
    return (TdlElements){NULL};
  return elements_of(&inputs[index], value->channels, node->arithmetic);
}

TdlElements tdl_output_elements(const TdlNode *node, const TdlTensor *output) {
  return elements_of(output, NULL, node->arithmetic);
}

double tdl_value_real(const TdlValue *value, gsize index) {
  if (g_bytes_get_size(value->bytes) == 0)
    return NAN;
  const TdlTensor tensor = tdl_value_tensor(value);
  const TdlElements elements = elements_of(&tensor, value->channels, TDL_ARITHMETIC_ONNX);
  return tdl_get_real(&elements, index);
}

gint64 tdl_saturate(double value, TdlDType dtype) {
  const gint64 min = tdl_dtype_min(dtype), max = tdl_dtype_max(dtype);
  if (isnan(value))
    return 0;
  return value <= (double)min ? min : value >= (double)max ? max : (gint64)value;
}

void tdl_set_steps(const TdlElements *y, gsize index, double steps) {
  const double whole = y->arithmetic == TDL_ARITHMETIC_TFLITE ? round(steps) : rint(steps);
  tdl_set_int(y, index, tdl_saturate((isnan(whole) ? 0 : whole) + y->quant.zero_point, y->dtype));
}

void tdl_set_clamped_steps(const TdlElements *y, gsize index, double steps, const TdlUnary *clamp) {
  if (clamp->kind == TDL_UNARY_CLIP) {
    const double min = clamp->alpha / y->quant.scale, max = clamp->beta / y->quant.scale;
    steps = MIN(MAX(steps, min), max);
  }
  tdl_set_steps(y, index, steps);
}

void tdl_copy_elements(const TdlElements *y, gsize to, const TdlElements *x, gsize from,
                       gsize count) {
  if (!tdl_elements_alike(x, y)) {
    for (gsize i = 0; i < count; i++)
      tdl_set_real(y, to + i, tdl_get_real(x, from + i));
  } else if (count == 1 && x->dtype == TDL_F32) {
    ((float *)y->data)[to] = ((const float *)x->data)[from];
  } else if (count > 0) {
    const gsize size = tdl_dtype_size(x->dtype);
    memmove((char *)y->data + to * size, (const char *)x->data + from * size, count * size);
  }
}

void tdl_walk_track(TdlWalk *walk, const TdlShape *shape) {
  gssize strides[TDL_MAX_RANK];
  tdl_shape_strides(shape, strides);
  const int track = walk->n_tracks++, missing = walk->shape.rank - shape->rank;
  for (int axis = 0; axis < shape->rank; axis++)
    walk->strides[track][missing + axis] = shape->dims[axis] == 1 ? 0 : strides[axis];
}

gsize tdl_shape_span(const TdlShape *shape, int first, int end) {
  gsize count = 1;
  for (int axis = first; axis < end; axis++)
    count *= (gsize)shape->dims[axis];
  return count;
}
