#include "import/tflite/tensors.h"

#include <float.h>

/* Field ids of the schema. */
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum {
  TENSOR_TYPE = 1,
  TENSOR_BUFFER,
  TENSOR_NAME,
  TENSOR_QUANTIZATION,
  TENSOR_IS_VARIABLE,
  TENSOR_SPARSITY,
  TENSOR_EXTERNAL_BUFFER = 10
};
enum { QUANT_SCALES = 2, QUANT_ZERO_POINTS, QUANT_DETAILS_TYPE, QUANT_AXIS = 6 };

#define MAX_NAME_BYTES 512
#define NO_DTYPE TDL_N_DTYPES

static const struct {
  const char *name;
  TdlDType dtype;
} element_types[] = {
    {"float32", TDL_F32},   {"float16", TDL_F16},   {"int32", TDL_I32},
    {"uint8", TDL_U8},      {"int64", TDL_I64},     {"string", NO_DTYPE},
    {"bool", TDL_BOOL},     {"int16", TDL_I16},     {"complex64", NO_DTYPE},
    {"int8", TDL_I8},       {"float64", NO_DTYPE},  {"complex128", NO_DTYPE},
    {"uint64", NO_DTYPE},   {"resource", NO_DTYPE}, {"variant", NO_DTYPE},
    {"uint32", NO_DTYPE},   {"uint16", TDL_U16},    {"int4", NO_DTYPE},
    {"bfloat16", NO_DTYPE}, {"int2", NO_DTYPE},     {"uint4", NO_DTYPE},
    {"float8", NO_DTYPE},   {"float8", NO_DTYPE},
};

gboolean tdl_tflite_spend(TdlTfliteReader *reader, guint64 cost) {
  if (cost > reader->budget)
    tdl_graph_fail(reader->graph, TIDLINFER_ERROR_LIMIT,
                   "the model unpacks to far more than a file of its size can hold, and is past "
                   "the limit for that");
  reader->budget -= MIN(cost, reader->budget);
  return reader->graph->error == NULL;
}

TdlFlatVector tdl_tflite_buffer(TdlTfliteReader *reader, guint32 index) {
  const TdlFlatVector none = {&reader->file, 0, 1, 0};
  if (index == 0 && reader->buffers.length == 0)
    return none;
  const TdlFlatTable buffer = tdl_flat_table_at(reader->buffers, index);
  const guint64 offset = tdl_flat_long(buffer, BUFFER_OFFSET);
  const guint64 size = tdl_flat_long(buffer, BUFFER_SIZE);
  if (offset <= 1)
    return tdl_flat_vector(buffer, BUFFER_DATA, 1);
  if (offset <= reader->file.size && size <= MIN(reader->file.size - offset, G_MAXUINT))
    return (TdlFlatVector){&reader->file, (gsize)offset, 1, (guint)size};
  reader->file.broken = TRUE;
  return none;
}

gboolean tdl_tflite_tensor(TdlTfliteReader *reader, gint64 index, TdlFlatTable *tensor) {
  if (index < 0 || index >= reader->tensors.length) {
    tdl_tflite_invalid(reader->graph, "there is no tensor %" G_GINT64_FORMAT, index);
    return FALSE;
  }
  *tensor = tdl_flat_table_at(reader->tensors, (guint64)index);
  return TRUE;
}

char *tdl_tflite_tensor_name(TdlFlatTable tensor) {
  return tdl_flat_string(tensor, TENSOR_NAME, MAX_NAME_BYTES);
}

/* Only narrow integers are quantised: the scale of a bias follows from its operator, and files
 * leave scales on float tensors too. */
static TdlFlatVector scales_of(TdlFlatTable tensor, TdlDType dtype) {
  TdlFlatVector scales =
      tdl_flat_vector(tdl_flat_table(tensor, TENSOR_QUANTIZATION), QUANT_SCALES, 4);
  if (dtype != TDL_U8 && dtype != TDL_I8 && dtype != TDL_I16 && dtype != TDL_U16)
    scales.length = 0;
  return scales;
}

static gint32 zero_point_of(TdlFlatTable tensor, guint channel) {
  const TdlFlatVector all =
      tdl_flat_vector(tdl_flat_table(tensor, TENSOR_QUANTIZATION), QUANT_ZERO_POINTS, 8);
  const gint64 value = all.length > 0 ? tdl_flat_int_at(all, all.length > 1 ? channel : 0) : 0;
  return (gint32)CLAMP(value, G_MININT32, G_MAXINT32);
}

gboolean tdl_tflite_tensor_type(TdlTfliteReader *reader, TdlFlatTable tensor, TdlType *type) {
  TdlGraph *graph = reader->graph;
  const guint code = (guint)tdl_flat_byte(tensor, TENSOR_TYPE);
  const gboolean known = code < G_N_ELEMENTS(element_types);
  if (!known || element_types[code].dtype == NO_DTYPE)
    tdl_tflite_unsupported(
        graph, "tensors of type %s are not supported; export the model with float or 8-bit ones",
        known ? element_types[code].name : "unknown");
  else if (tdl_flat_byte(tensor, TENSOR_IS_VARIABLE))
    tdl_tflite_unsupported(graph, "variable tensors, which keep state, are not supported");
  else if (tdl_flat_int(tensor, TENSOR_EXTERNAL_BUFFER, 0) != 0)
    tdl_tflite_unsupported(graph, "weights in an external file are not supported");
  else if (tdl_flat_byte(tdl_flat_table(tensor, TENSOR_QUANTIZATION), QUANT_DETAILS_TYPE) != 0)
    tdl_tflite_unsupported(graph,
                           "custom, blockwise and multi-axis quantisation are not supported");
  if (graph->error != NULL)
    return FALSE;
  *type = (TdlType){element_types[code].dtype};
  const TdlFlatVector scales = scales_of(tensor, type->dtype);
  if (scales.length > 0 && tdl_flat_float_at(scales, 0) != 0)
    type->quant = (TdlQuant){tdl_flat_float_at(scales, 0), zero_point_of(tensor, 0)};
  return TRUE;
}

gboolean tdl_tflite_read_shape(TdlTfliteReader *reader, TdlFlatVector dims, TdlShape *shape) {
  if (dims.length > TDL_MAX_RANK) {
    tdl_graph_fail(reader->graph, TIDLINFER_ERROR_LIMIT,
                   "a tensor has %u dimensions; the limit is %d", dims.length, TDL_MAX_RANK);
    return FALSE;
  }
  *shape = (TdlShape){(int)dims.length};
  for (guint axis = 0; axis < dims.length; axis++)
    shape->dims[axis] = (int)tdl_flat_int_at(dims, axis);
  return TRUE;
}

static TdlValue *add_channel_constant(TdlTfliteReader *reader, TdlFlatTable tensor,
                                      const char *name, const TdlType *type, GBytes *bytes) {
  const TdlFlatVector stored = scales_of(tensor, type->dtype);
  const int axis = tdl_flat_int(tdl_flat_table(tensor, TENSOR_QUANTIZATION), QUANT_AXIS, 0);
  if (axis < 0 || axis >= type->shape.rank || (guint)type->shape.dims[axis] != stored.length)
    return tdl_tflite_invalid(reader->graph, "'%s' has %u scales, which fit no axis", name,
                              stored.length);
  if (!tdl_tflite_spend(reader, (guint64)stored.length * sizeof(TdlQuant)))
    return NULL;
  g_autofree float *scales = g_new(float, stored.length);
  g_autofree gint32 *zero_points = g_new(gint32, stored.length);
  for (guint i = 0; i < stored.length; i++) {
    /* Some converters give a channel of zeros a scale of 0. */
    scales[i] = tdl_flat_float_at(stored, i) != 0 ? tdl_flat_float_at(stored, i) : FLT_MIN;
    zero_points[i] = zero_point_of(tensor, i);
  }
  return tdl_graph_add_channel_constant(reader->graph, name, type, bytes,
                                        &(TdlChannelQuant){axis, scales, zero_points});
}

static TdlValue *add_constant(TdlTfliteReader *reader, TdlFlatTable tensor) {
  g_autofree char *name = tdl_tflite_tensor_name(tensor);
  TdlType type;
  if (!tdl_tflite_tensor_type(reader, tensor, &type) ||
      !tdl_tflite_read_shape(reader, tdl_flat_vector(tensor, TDL_TFLITE_TENSOR_SHAPE, 4),
                             &type.shape))
    return NULL;
  g_autoptr(GError) error = NULL;
  if (!tdl_type_check(&type, &error))
    return tdl_graph_fail(reader->graph, (TidlInferError)error->code, "%s", error->message);

  const TdlFlatVector data =
      tdl_tflite_buffer(reader, (guint32)tdl_flat_int(tensor, TENSOR_BUFFER, 0));
  const TdlFlatTable sparsity = tdl_flat_table(tensor, TENSOR_SPARSITY);
  if (data.length == 0 && sparsity.position == 0 && tdl_type_bytes(&type) > 0)
    return tdl_tflite_invalid(reader->graph, "'%s' is read before anything writes it", name);
  g_autoptr(GBytes) bytes =
      sparsity.position != 0
          ? tdl_tflite_densify(reader, sparsity, &type, data)
          : g_bytes_new_from_bytes(reader->graph->source, data.position, data.length);
  if (bytes == NULL)
    return NULL;
  return scales_of(tensor, type.dtype).length > 1
             ? add_channel_constant(reader, tensor, name, &type, bytes)
             : tdl_graph_add_constant(reader->graph, name, &type, bytes);
}

TdlValue *tdl_tflite_value(TdlTfliteReader *reader, gint64 index) {
  TdlFlatTable tensor;
  if (!tdl_tflite_tensor(reader, index, &tensor))
    return NULL;
  if (reader->values[index] == NULL)
    reader->values[index] = add_constant(reader, tensor);
  return reader->values[index];
}
