/* The constant inputs and the options that many operators have. */
#include "import/tflite/layer.h"

#include <math.h>

gboolean tdl_tflite_check_constant(TdlTfliteLayer *layer, guint index) {
  if (!tdl_value_is_constant(layer->inputs[index]))
    tdl_tflite_unsupported(layer->graph,
                           "input %u is not a constant; export the model with fixed shapes", index);
  return layer->graph->error == NULL;
}

gboolean tdl_tflite_ints(TdlTfliteLayer *layer, guint index, int count, TdlTfliteInts *ints) {
  if (!tdl_tflite_check_constant(layer, index))
    return FALSE;
  const TdlValue *value = layer->inputs[index];
  const gsize found = tdl_shape_count(&value->type.shape);
  if ((value->type.dtype != TDL_I32 && value->type.dtype != TDL_I64) ||
      found > G_N_ELEMENTS(ints->at) || (count >= 0 && found != (gsize)count)) {
    tdl_tflite_invalid(layer->graph, "input %u is not a list of integers of the right length",
                       index);
    return FALSE;
  }
  *ints = (TdlTfliteInts){(int)found};
  for (gsize i = 0; i < found; i++)
    ints->at[i] = (int)fmax(fmin(tdl_value_real(value, i), G_MAXINT), -G_MAXINT);
  return TRUE;
}

gboolean tdl_tflite_shape_input(TdlTfliteLayer *layer, guint index, TdlShape *shape) {
  TdlTfliteInts dims;
  if (!tdl_tflite_ints(layer, index, -1, &dims))
    return FALSE;
  if (dims.count > TDL_MAX_RANK) {
    tdl_graph_fail(layer->graph, TIDLINFER_ERROR_LIMIT, "a shape has more than %d dimensions",
                   TDL_MAX_RANK);
    return FALSE;
  }
  *shape = (TdlShape){dims.count};
  for (int axis = 0; axis < dims.count; axis++)
    shape->dims[axis] = dims.at[axis];
  return TRUE;
}

gboolean tdl_tflite_scalar(TdlTfliteLayer *layer, guint index, double *value) {
  if (!tdl_tflite_check_constant(layer, index))
    return FALSE;
  if (tdl_shape_count(&layer->inputs[index]->type.shape) != 1) {
    tdl_tflite_invalid(layer->graph, "input %u is not one number", index);
    return FALSE;
  }
  *value = tdl_value_real(layer->inputs[index], 0);
  return TRUE;
}

gboolean tdl_tflite_settle_axis(TdlTfliteLayer *layer, int rank, int *axis) {
  if (*axis < -rank || *axis >= rank) {
    tdl_tflite_invalid(layer->graph, "axis %d is out of range", *axis);
    return FALSE;
  }
  *axis += *axis < 0 ? rank : 0;
  return TRUE;
}

gboolean tdl_tflite_axis_input(TdlTfliteLayer *layer, guint index, int rank, int *axis) {
  TdlTfliteInts ints;
  if (!tdl_tflite_ints(layer, index, 1, &ints))
    return FALSE;
  *axis = ints.at[0];
  return tdl_tflite_settle_axis(layer, rank, axis);
}

gboolean tdl_tflite_axes_input(TdlTfliteLayer *layer, guint index, int rank, guint *axes) {
  TdlTfliteInts ints;
  if (!tdl_tflite_ints(layer, index, -1, &ints))
    return FALSE;
  *axes = 0;
  for (int i = 0; i < ints.count && rank > 0; i++) {
    if (!tdl_tflite_settle_axis(layer, rank, &ints.at[i]))
      return FALSE;
    *axes |= 1u << ints.at[i];
  }
  return TRUE;
}

TdlUnary tdl_tflite_activation(TdlTfliteLayer *layer, int id) {
  static const TdlUnary activations[] = {{TDL_UNARY_NONE},
                                         {TDL_UNARY_CLIP, 0, INFINITY},
                                         {TDL_UNARY_CLIP, -1, 1},
                                         {TDL_UNARY_CLIP, 0, 6},
                                         {TDL_UNARY_TANH}};
  const guint code = (guint)tdl_flat_byte(layer->options, id);
  if (code < G_N_ELEMENTS(activations))
    return activations[code];
  tdl_tflite_unsupported(layer->graph, "fused activation %u is not supported", code);
  return activations[0];
}

TdlValue *tdl_tflite_to_float(TdlTfliteLayer *layer, TdlValue *x) {
  if (x == NULL || !tdl_type_is_quantized(&x->type))
    return x;
  return tdl_tflite_add(layer->graph, &(TdlNodeSpec){TDL_OP_DEQUANTIZE, TDL_INPUTS(x)});
}

TdlValue *tdl_tflite_to_result(TdlTfliteLayer *layer, TdlValue *x) {
  if (!tdl_type_is_quantized(&layer->result))
    return x;
  return tdl_tflite_add(layer->graph,
                        &(TdlNodeSpec){TDL_OP_QUANTIZE, TDL_INPUTS(x), .result = &layer->result});
}
