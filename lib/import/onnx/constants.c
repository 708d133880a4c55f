#include "import/onnx/constants.h"

#include <string.h>

#include "base/memory.h"

enum {
  TENSOR_DIMS = 1,
  TENSOR_TYPE = 2,
  TENSOR_FLOATS = 4,
  TENSOR_INT32S = 5,
  TENSOR_INT64S = 7,
  TENSOR_RAW = 9,
  TENSOR_DOUBLES = 10,
  TENSOR_LOCATION = 14,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES, SPARSE_DIMS };

gboolean tdl_onnx_dtype(TdlGraph *graph, gint64 type, const char *what, TdlDType *dtype) {
  static const TdlOnnxType ours[TDL_N_DTYPES] = {
      [TDL_F32] = TDL_ONNX_FLOAT, [TDL_F16] = TDL_ONNX_FLOAT16, [TDL_U8] = TDL_ONNX_UINT8,
      [TDL_I8] = TDL_ONNX_INT8,   [TDL_U16] = TDL_ONNX_UINT16,  [TDL_I16] = TDL_ONNX_INT16,
      [TDL_I32] = TDL_ONNX_INT32, [TDL_I64] = TDL_ONNX_INT64,   [TDL_BOOL] = TDL_ONNX_BOOL};
  static const char *const others[] = {
      [8] = "string", [11] = "float64", "uint32", "uint64", "complex64", "complex128",
      "bfloat16",     "float8",         "float8", "float8", "float8",    "uint4",
      "int4",         "float4",         "float8", "uint2",  "int2"};
  for (*dtype = 0; *dtype < TDL_N_DTYPES; (*dtype)++)
    if (ours[*dtype] == type)
      return TRUE;
  *dtype = TDL_F32;
  const gboolean known = type > 0 && type < (gint64)G_N_ELEMENTS(others);
  tdl_graph_fail(graph, TIDLINFER_ERROR_UNSUPPORTED, "%s has the type %s, which is not supported",
                 what, known ? others[type] : "'unknown'");
  return FALSE;
}

int tdl_onnx_narrow(gint64 size) {
  return (int)CLAMP(size, -TDL_MAX_TENSOR_BYTES - 1, TDL_MAX_TENSOR_BYTES + 1);
}

gboolean tdl_onnx_make_shape(TdlGraph *graph, const gint64 *dims, gsize rank, TdlShape *shape) {
  *shape = (TdlShape){0};
  if (rank > TDL_MAX_RANK) {
    tdl_graph_fail(graph, TIDLINFER_ERROR_LIMIT, "a tensor has %zu dimensions; the limit is %d",
                   rank, TDL_MAX_RANK);
    return FALSE;
  }
  for (; (gsize)shape->rank < rank; shape->rank++)
    shape->dims[shape->rank] = tdl_onnx_narrow(dims[shape->rank]);
  return TRUE;
}

static TdlValue *fail_with(TdlGraph *graph, const char *name, const GError *error) {
  return tdl_graph_fail(graph, error->code, "tensor '%s': %s", name, error->message);
}

static TdlValue *fail_damaged(TdlGraph *graph, const char *name) {
  return tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL,
                        "the data of tensor '%s' does not fit its shape", name);
}

/* Fills in the shape of a type whose dtype is set. */
static gboolean read_shape(TdlGraph *graph, const char *name, TdlSpan message, guint field,
                           TdlType *type) {
  g_autoptr(GError) error = NULL;
  gint64 dims[TDL_MAX_RANK];
  const gssize rank =
      tdl_proto_numbers(message, field, TDL_WIRE_VARINT, dims, sizeof *dims, TDL_MAX_RANK);
  if (rank < 0)
    fail_damaged(graph, name);
  else if (tdl_onnx_make_shape(graph, dims, rank, &type->shape) && !tdl_type_check(type, &error))
    fail_with(graph, name, error);
  return graph->error == NULL;
}

/* The elements as raw_data would hold them; a slice of the file where it holds them so. */
static GBytes *read_elements(const TdlOnnxStore *store, TdlSpan message, gint64 type,
                             guint element_size, gsize size, GError **error) {
  const guint field = type == TDL_ONNX_FLOAT    ? TENSOR_FLOATS
                      : type == TDL_ONNX_DOUBLE ? TENSOR_DOUBLES
                      : type == TDL_ONNX_INT64  ? TENSOR_INT64S
                                                : TENSOR_INT32S;
  const TdlWire wire = field == TENSOR_FLOATS    ? TDL_WIRE_FIXED32
                       : field == TENSOR_DOUBLES ? TDL_WIRE_FIXED64
                                                 : TDL_WIRE_VARINT;
  TdlSpan raw = tdl_proto_find(message, TENSOR_RAW).bytes;
  if (raw.size == 0 && wire != TDL_WIRE_VARINT)
    raw = tdl_proto_find(message, field).bytes;
  if (raw.size == size && size > 0) {
    const guint8 *start = g_bytes_get_data(store->file, NULL);
    return g_bytes_new_from_bytes(store->file, raw.data - start, size);
  }
  const gsize count = size / element_size;
  if (tdl_proto_numbers(message, field, wire, NULL, element_size, 0) != (gssize)count)
    return NULL;
  void *data = tdl_try_alloc(size, 1, error);
  if (data == NULL)
    return NULL;
  tdl_proto_numbers(message, field, wire, data, element_size, count);
  return g_bytes_new_take(data, size);
}

static GBytes *read_external(const TdlOnnxStore *store, TdlSpan message, gsize size,
                             GError **error) {
  if ((store->graph->external_bytes += size) <= TDL_MAX_MEMORY_BYTES)
    return tdl_onnx_read_external(store, message, size, error);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
              "the external data is past the limit of %d GiB of memory",
              (int)(TDL_MAX_MEMORY_BYTES >> 30));
  return NULL;
}

static void from_doubles(const guint8 *data, gsize count, float *floats) {
  for (gsize i = 0; i < count; i++) {
    double value;
    memcpy(&value, data + i * sizeof value, sizeof value);
    floats[i] = (float)value;
  }
}

static void from_nibbles(const guint8 *data, gsize count, gboolean is_signed, gint8 *bytes) {
  for (gsize i = 0; i < count; i++) {
    const int nibble = (data[i / 2] >> (i % 2 * 4)) & 15;
    bytes[i] = (gint8)(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
}

/* The elements as the graph holds them. */
static GBytes *convert_elements(GBytes *raw, gint64 stored, const TdlType *type, GError **error) {
  const gboolean is_nibble = stored == TDL_ONNX_UINT4 || stored == TDL_ONNX_INT4;
  if (stored != TDL_ONNX_DOUBLE && stored != TDL_ONNX_BOOL && !is_nibble)
    return g_bytes_ref(raw);
  const guint8 *data = g_bytes_get_data(raw, NULL);
  const gsize count = tdl_shape_count(&type->shape);
  void *converted = tdl_try_alloc(tdl_type_bytes(type), 1, error);
  if (converted == NULL)
    return NULL;
  if (stored == TDL_ONNX_DOUBLE)
    from_doubles(data, count, converted);
  else if (is_nibble)
    from_nibbles(data, count, stored == TDL_ONNX_INT4, converted);
  for (gsize i = 0; stored == TDL_ONNX_BOOL && i < count; i++)
    ((guint8 *)converted)[i] = data[i] != 0;
  return g_bytes_new_take(converted, tdl_type_bytes(type));
}

TdlValue *tdl_onnx_tensor(const TdlOnnxStore *store, const char *name, TdlSpan message) {
  TdlGraph *graph = store->graph;
  const gint64 stored = (gint64)tdl_proto_find(message, TENSOR_TYPE).value;
  const gboolean is_double = stored == TDL_ONNX_DOUBLE;
  const gboolean is_nibble = stored == TDL_ONNX_UINT4 || stored == TDL_ONNX_INT4;
  TdlType type = {is_double ? TDL_F32 : stored == TDL_ONNX_INT4 ? TDL_I8 : TDL_U8};
  if (!is_double && !is_nibble)
    tdl_onnx_dtype(graph, stored, "a tensor", &type.dtype);
  if (!read_shape(graph, name, message, TENSOR_DIMS, &type))
    return NULL;

  const gsize count = tdl_shape_count(&type.shape);
  const guint element_size = is_double ? sizeof(double) : tdl_dtype_size(type.dtype);
  const gsize size = is_nibble ? (count + 1) / 2 : count * element_size;
  g_autoptr(GError) error = NULL;
  g_autoptr(GBytes) raw = tdl_proto_find(message, TENSOR_LOCATION).value == 1
                              ? read_external(store, message, size, &error)
                              : read_elements(store, message, stored, element_size, size, &error);
  g_autoptr(GBytes) bytes = raw != NULL ? convert_elements(raw, stored, &type, &error) : NULL;
  if (bytes == NULL)
    return error != NULL ? fail_with(graph, name, error) : fail_damaged(graph, name);
  TdlValue *value = tdl_graph_add_constant(graph, name, &type, bytes);
  if (is_nibble && value != NULL)
    g_hash_table_add(store->nibbles, value);
  return value;
}

/* The place of a sparse tensor's element, whose index is either flat or a row of coordinates. */
static gssize sparse_place(const TdlShape *shape, const TdlTensor *indices, gsize element) {
  const TdlShape flat = TDL_SHAPE((int)tdl_shape_count(shape));
  const TdlShape *space = indices->type.shape.rank == 1 ? &flat : shape;
  const gint64 *index = (const gint64 *)indices->data + element * space->rank;
  gssize place = 0;
  for (int axis = 0; axis < space->rank; axis++) {
    if (index[axis] < 0 || index[axis] >= space->dims[axis])
      return -1;
    place = place * space->dims[axis] + (gssize)index[axis];
  }
  return place;
}

TdlValue *tdl_onnx_sparse_tensor(const TdlOnnxStore *store, const char *name, TdlSpan message) {
  TdlGraph *graph = store->graph;
  TdlValue *values = tdl_onnx_tensor(store, name, tdl_proto_find(message, SPARSE_VALUES).bytes);
  TdlValue *places = tdl_onnx_tensor(store, name, tdl_proto_find(message, SPARSE_INDICES).bytes);
  if (values == NULL || places == NULL || !tdl_value_align(places, &graph->error))
    return NULL;
  TdlType type = {values->type.dtype};
  if (!read_shape(graph, name, message, SPARSE_DIMS, &type))
    return NULL;
  const TdlTensor indices = tdl_value_tensor(places);
  const int count = (int)tdl_shape_count(&values->type.shape);
  if (indices.type.dtype != TDL_I64 ||
      !(tdl_shape_equal(&indices.type.shape, &TDL_SHAPE(count)) ||
        tdl_shape_equal(&indices.type.shape, &TDL_SHAPE(count, type.shape.rank))))
    return fail_damaged(graph, name);

  guint8 *dense = tdl_graph_allocate(graph, tdl_type_bytes(&type));
  if (dense == NULL)
    return NULL;
  g_autoptr(GBytes) bytes = g_bytes_new_take(dense, tdl_type_bytes(&type));
  const gsize size = tdl_dtype_size(type.dtype);
  const guint8 *elements = g_bytes_get_data(values->bytes, NULL);
  for (int i = 0; i < count; i++) {
    const gssize place = sparse_place(&type.shape, &indices, i);
    if (place < 0)
      return fail_damaged(graph, name);
    memcpy(dense + place * size, elements + i * size, size);
  }
  return tdl_graph_add_constant(graph, name, &type, bytes);
}
