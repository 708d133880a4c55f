/* Short forms of tdl_graph_add_node(), for importers and passes. Like it, each returns NULL once
 * the graph has an error, and may then be given NULL values. */
#pragma once

#include "graph/graph.h"

/* Constants; the data is copied. */
TdlValue *tdl_add_array(TdlGraph *graph, TdlDType dtype, TdlShape shape, const void *data);
TdlValue *tdl_add_scalar(TdlGraph *graph, TdlDType dtype, double value);

TdlValue *tdl_add_unary(TdlGraph *graph, TdlUnary unary, TdlValue *x);
TdlValue *tdl_add_binary(TdlGraph *graph, TdlBinaryKind kind, TdlValue *a, TdlValue *b);
TdlValue *tdl_add_cast(TdlGraph *graph, TdlValue *x, TdlDType dtype);
TdlValue *tdl_add_quantize(TdlGraph *graph, TdlValue *x, TdlDType dtype, TdlQuant quant);
TdlValue *tdl_add_dequantize(TdlGraph *graph, TdlValue *x);
TdlValue *tdl_add_reinterpret(TdlGraph *graph, TdlValue *x, TdlQuant quant);
TdlValue *tdl_add_reshape(TdlGraph *graph, TdlValue *x, TdlShape shape);
TdlValue *tdl_add_expand(TdlGraph *graph, TdlValue *x, TdlShape shape);
/* A transpose of a transpose becomes one, or none. */
TdlValue *tdl_add_transpose(TdlGraph *graph, TdlValue *x, const int *perm);
/* `size` cells of one axis, from `start` on. */
TdlValue *tdl_add_slice(TdlGraph *graph, TdlValue *x, int axis, int start, int size);
TdlValue *tdl_add_concat(TdlGraph *graph, TdlValue *const *parts, guint n_parts, int axis);
TdlValue *tdl_add_reduce(TdlGraph *graph, TdlReduceKind kind, TdlValue *x, guint axes);
/* Takes the axes in the mask, which have size 1, out of the shape. */
TdlValue *tdl_add_squeeze(TdlGraph *graph, TdlValue *x, guint axes);

/* If `value` is a constant, or the DEQUANTIZE of one, returns it as a constant; else NULL. */
TdlValue *tdl_fold_to_constant(TdlGraph *graph, TdlValue *value);
