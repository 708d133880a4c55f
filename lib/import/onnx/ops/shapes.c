/* Operators that make constants, or change only a shape. */
#include <math.h>

#include "import/onnx/operators.h"

enum { ATTRIBUTE_TENSOR = 5, ATTRIBUTE_SPARSE_TENSOR = 22 };

static TdlValue *tensor_attribute(TdlOnnxNode *node, const char *name, guint field) {
  const TdlOnnxAttribute *attribute = tdl_onnx_attribute(node, name);
  if (attribute == NULL)
    return NULL;
  return (field == ATTRIBUTE_TENSOR ? tdl_onnx_tensor : tdl_onnx_sparse_tensor)(
      node->store, node->graph->origin_name, tdl_proto_find(attribute->message, field).bytes);
}

static TdlValue *convert_constant(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  if (tdl_onnx_attribute(node, "value"))
    return tensor_attribute(node, "value", ATTRIBUTE_TENSOR);
  if (tdl_onnx_attribute(node, "sparse_value"))
    return tensor_attribute(node, "sparse_value", ATTRIBUTE_SPARSE_TENSOR);
  if (tdl_onnx_attribute(node, "value_float"))
    return tdl_add_scalar(graph, TDL_F32, tdl_onnx_float(node, "value_float", 0));
  if (tdl_onnx_attribute(node, "value_int"))
    return tdl_add_array(graph, TDL_I64, (TdlShape){0},
                         &(gint64){tdl_onnx_int(node, "value_int", 0)});
  if (tdl_onnx_attribute(node, "value_floats")) {
    const TdlOnnxFloats list = tdl_onnx_floats(node, "value_floats", TDL_ONNX_NO_INPUT);
    return tdl_add_array(graph, TDL_F32, TDL_SHAPE((int)list.length), list.at);
  }
  if (tdl_onnx_attribute(node, "value_ints")) {
    const TdlOnnxInts list = tdl_onnx_ints(node, "value_ints", TDL_ONNX_NO_INPUT);
    return tdl_add_array(graph, TDL_I64, TDL_SHAPE((int)list.length), list.at);
  }
  return tdl_onnx_refuse(node, "a value that is not numbers");
}

static TdlShape read_shape(TdlOnnxNode *node, guint input) {
  const TdlOnnxInts dims = tdl_onnx_ints(node, "shape", input);
  TdlShape shape;
  tdl_onnx_make_shape(node->graph, dims.at, dims.length, &shape);
  return shape;
}

static TdlValue *convert_constant_of_shape(TdlOnnxNode *node) {
  TdlValue *value = tensor_attribute(node, "value", ATTRIBUTE_TENSOR);
  value = value != NULL ? tdl_add_reshape(node->graph, value, (TdlShape){0})
                        : tdl_add_scalar(node->graph, TDL_F32, 0);
  return tdl_add_expand(node->graph, value, read_shape(node, 0));
}

static TdlValue *convert_range(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  const double start = tdl_onnx_number(node, "start", 0, 0);
  const double limit = tdl_onnx_number(node, "limit", 1, 0);
  const double delta = tdl_onnx_number(node, "delta", 2, 1);
  const double count = ceil((limit - start) / delta);
  if (!isfinite(count))
    return tdl_onnx_invalid(node, "the range has no end");
  TdlValue *y = tdl_onnx_iota(graph, (int)CLAMP(count, 0, TDL_MAX_TENSOR_BYTES));
  y = tdl_add_cast(graph, y, node->inputs[0]->type.dtype);
  y = tdl_onnx_with_scalar(graph, TDL_BINARY_MUL, y, delta);
  return tdl_onnx_with_scalar(graph, TDL_BINARY_ADD, y, start);
}

static TdlValue *convert_shape(TdlOnnxNode *node) {
  const TdlShape shape = node->inputs[0]->type.shape;
  gint64 start = tdl_onnx_int(node, "start", 0), end = tdl_onnx_int(node, "end", shape.rank);
  start = start < 0 ? MAX(start + shape.rank, 0) : start;
  end = end < 0 ? end + shape.rank : MIN(end, shape.rank);
  gint64 dims[TDL_MAX_RANK] = {0};
  int count = 0;
  for (gint64 axis = start; axis < end; axis++)
    dims[count++] = shape.dims[axis];
  return tdl_add_array(node->graph, TDL_I64, TDL_SHAPE(count), dims);
}

static TdlValue *convert_size(TdlOnnxNode *node) {
  return tdl_add_scalar(node->graph, TDL_I64, tdl_shape_count(&node->inputs[0]->type.shape));
}

static TdlValue *convert_identity(TdlOnnxNode *node) {
  return node->inputs[0];
}

static TdlValue *convert_dropout(TdlOnnxNode *node) {
  TdlValue *x = node->inputs[0];
  if (tdl_onnx_number(node, "training_mode", 2, 0) != 0 &&
      tdl_onnx_number(node, "ratio", 1, 0.5) != 0)
    return tdl_onnx_refuse(node, "training mode");
  if (node->n_outputs > 1) {
    TdlValue *kept = tdl_add_scalar(node->graph, node->opset < 10 ? x->type.dtype : TDL_BOOL, 1);
    node->outputs[1] = tdl_add_expand(node->graph, kept, x->type.shape);
  }
  return x;
}

/* Quantised weights stay in sight of the operator that reads them. */
static TdlValue *reshape(TdlOnnxNode *node, TdlShape shape) {
  TdlValue *source = tdl_onnx_quantized_source(node->inputs[0]);
  if (source != NULL && source->channels == NULL)
    return tdl_add_dequantize(node->graph, tdl_add_reshape(node->graph, source, shape));
  return tdl_add_reshape(node->graph, node->inputs[0], shape);
}

static TdlValue *convert_reshape(TdlOnnxNode *node) {
  const TdlShape from = node->inputs[0]->type.shape;
  const gboolean allows_zero = tdl_onnx_int(node, "allowzero", 0) != 0;
  TdlShape shape = read_shape(node, 1);
  int inferred = -1;
  gint64 known = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] == 0 && !allows_zero && axis < from.rank)
      shape.dims[axis] = from.dims[axis];
    if (shape.dims[axis] == -1 && inferred < 0)
      inferred = axis;
    else
      known = tdl_onnx_narrow(known * shape.dims[axis]);
  }
  if (inferred >= 0 && known > 0)
    shape.dims[inferred] = (int)((gint64)tdl_shape_count(&from) / known);
  return reshape(node, shape);
}

static TdlValue *convert_flatten(TdlOnnxNode *node) {
  const TdlShape from = node->inputs[0]->type.shape;
  const gint64 given = tdl_onnx_int(node, "axis", 1);
  const int axis = given == from.rank ? from.rank : tdl_onnx_axis(node, given, from.rank);
  return reshape(
      node, TDL_SHAPE(tdl_onnx_volume(&from, 0, axis), tdl_onnx_volume(&from, axis, from.rank)));
}

static TdlValue *convert_squeeze(TdlOnnxNode *node) {
  const TdlShape from = node->inputs[0]->type.shape;
  const guint axes = tdl_onnx_axes(node, tdl_onnx_ints(node, "axes", 1), from.rank);
  TdlShape shape = {0};
  for (int axis = 0; axis < from.rank; axis++) {
    if (axes != 0 ? !(axes & (1u << axis)) : from.dims[axis] != 1)
      shape.dims[shape.rank++] = from.dims[axis];
    else if (from.dims[axis] != 1)
      return tdl_onnx_invalid(node, "axis %d has size %d", axis, from.dims[axis]);
  }
  return reshape(node, shape);
}

static TdlValue *convert_unsqueeze(TdlOnnxNode *node) {
  const TdlShape from = node->inputs[0]->type.shape;
  const TdlOnnxInts listed = tdl_onnx_ints(node, "axes", 1);
  if (from.rank + listed.length > TDL_MAX_RANK)
    return tdl_onnx_refuse(node, "a tensor of more than %d dimensions", TDL_MAX_RANK);
  TdlShape shape = {from.rank + (int)listed.length};
  const guint axes = tdl_onnx_axes(node, listed, shape.rank);
  if ((gsize)__builtin_popcount(axes) != listed.length)
    return tdl_onnx_invalid(node, "an axis is given twice");
  for (int axis = 0, next = 0; axis < shape.rank; axis++)
    shape.dims[axis] = axes & (1u << axis) ? 1 : from.dims[next++];
  return reshape(node, shape);
}

static TdlValue *convert_expand(TdlOnnxNode *node) {
  const TdlShape wanted = read_shape(node, 1);
  TdlShape shape;
  if (!tdl_shape_broadcast(&node->inputs[0]->type.shape, &wanted, &shape))
    return tdl_onnx_invalid(node, "the shape does not fit the input");
  return tdl_add_expand(node->graph, node->inputs[0], shape);
}

static const TdlOnnxOperator operators[] = {
    {"Constant", convert_constant, 0, .limits = "Strings"},
    {"ConstantOfShape", convert_constant_of_shape, 1},
    {"Dropout", convert_dropout, 1, TDL_ONNX_KEEPS_FIRST, .limits = "Training mode"},
    {"Expand", convert_expand, 2, TDL_ONNX_MOVE},
    {"Flatten", convert_flatten, 1, TDL_ONNX_MOVE},
    {"Identity", convert_identity, 1, TDL_ONNX_MOVE},
    {"Range", convert_range, 3},
    {"Reshape", convert_reshape, 1, TDL_ONNX_MOVE},
    {"Shape", convert_shape, 1, TDL_ONNX_KEEPS_FIRST},
    {"Size", convert_size, 1, TDL_ONNX_KEEPS_FIRST},
    {"Squeeze", convert_squeeze, 1, TDL_ONNX_MOVE},
    {"Unsqueeze", convert_unsqueeze, 1, TDL_ONNX_MOVE},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_shapes = {"Shapes and constants", operators};
