/* Small runs of graph operators that several converters share. */
#include "graph/elements.h"
#include "import/onnx/node.h"

int tdl_onnx_volume(const TdlShape *shape, int first, int end) {
  return (int)tdl_shape_span(shape, first, end);
}

TdlValue *tdl_onnx_plain(TdlGraph *graph, TdlValue *x) {
  if (x != NULL && x->type.dtype == TDL_F16)
    return tdl_add_cast(graph, x, TDL_F32);
  if (x != NULL && tdl_type_is_quantized(&x->type))
    return tdl_add_reinterpret(graph, x, (TdlQuant){0});
  return x;
}

TdlValue *tdl_onnx_with_scalar(TdlGraph *graph, TdlBinaryKind kind, TdlValue *x, double scalar) {
  return x ? tdl_add_binary(graph, kind, x, tdl_add_scalar(graph, x->type.dtype, scalar)) : NULL;
}

TdlValue *tdl_onnx_where(TdlGraph *graph, TdlValue *condition, TdlValue *a, TdlValue *b) {
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(condition, a, b)});
}

TdlValue *tdl_onnx_along(TdlGraph *graph, TdlValue *vector, int axis, int rank) {
  const TdlShape given = tdl_onnx_shape(vector);
  TdlShape shape = {rank};
  for (int i = 0; i < rank; i++)
    shape.dims[i] = i == axis ? (int)tdl_shape_count(&given) : 1;
  return tdl_add_reshape(graph, vector, shape);
}

TdlValue *tdl_onnx_iota(TdlGraph *graph, int count) {
  gint64 *numbers = tdl_graph_allocate(graph, (guint64)count * sizeof *numbers);
  if (numbers == NULL)
    return NULL;
  for (int i = 0; i < count; i++)
    numbers[i] = i;
  g_autoptr(GBytes) bytes = g_bytes_new_take(numbers, count * sizeof *numbers);
  return tdl_graph_add_constant(graph, "range", &(TdlType){TDL_I64, TDL_SHAPE(count)}, bytes);
}

TdlValue *tdl_onnx_shuffle(TdlGraph *graph, TdlValue *x, TdlShape split, const int *perm,
                           TdlShape result) {
  return tdl_add_reshape(graph, tdl_add_transpose(graph, tdl_add_reshape(graph, x, split), perm),
                         result);
}

TdlValue *tdl_onnx_quantized_source(const TdlValue *value) {
  const TdlNode *producer = value != NULL ? value->producer : NULL;
  return producer != NULL && producer->op == TDL_OP_DEQUANTIZE &&
                 tdl_value_is_constant(producer->inputs[0])
             ? producer->inputs[0]
             : NULL;
}

TdlValue *tdl_onnx_places_of_set(TdlGraph *graph, TdlValue *flags, TdlValue **count) {
  TdlValue *sorted[TDL_MAX_OUTPUTS] = {0};
  const TdlAttrs all = {.top_k.k = tdl_onnx_shape(flags).dims[0]};
  tdl_graph_add_node_outputs(graph, &(TdlNodeSpec){TDL_OP_TOP_K, all, TDL_INPUTS(flags)}, sorted);
  TdlValue *sum = tdl_add_reduce(graph, TDL_REDUCE_SUM, tdl_add_cast(graph, flags, TDL_I32), 1);
  *count = tdl_add_cast(graph, tdl_add_squeeze(graph, sum, 1), TDL_I64);
  return sorted[1];
}
