/* Turns ONNX's tensors into constants of a graph. Failures become the graph's error. */
#pragma once

#include "graph/build.h"
#include "import/onnx/schema.h"

/* TensorProto.DataType */
typedef enum {
  TDL_ONNX_FLOAT = 1,
  TDL_ONNX_UINT8,
  TDL_ONNX_INT8,
  TDL_ONNX_UINT16,
  TDL_ONNX_INT16,
  TDL_ONNX_INT32,
  TDL_ONNX_INT64,
  TDL_ONNX_BOOL = 9,
  TDL_ONNX_FLOAT16,
  TDL_ONNX_DOUBLE,
  TDL_ONNX_UINT4 = 21,
  TDL_ONNX_INT4,
} TdlOnnxType;

/* Where tensors' data lies. */
typedef struct {
  TdlGraph *graph;
  GBytes *file;
  const char *folder;         /* Of external data, or NULL. */
  GHashTable *nibbles;        /* The TdlValues that were widened from 4 bits to 8. */
  GHashTable *external_paths; /* Gets each file that is read. */
  const char *path;           /* Of the model's file, or NULL. */
} TdlOnnxStore;

/* Refuses a type that we have no equal of, naming it and `what` has it. */
gboolean tdl_onnx_dtype(TdlGraph *graph, gint64 type, const char *what, TdlDType *dtype);
/* Saturates a size, so that the graph's checks see it as too large rather than wrapped. */
int tdl_onnx_narrow(gint64 size);
gboolean tdl_onnx_make_shape(TdlGraph *graph, const gint64 *dims, gsize rank, TdlShape *shape);

/* float64 becomes float32. */
TdlValue *tdl_onnx_tensor(const TdlOnnxStore *store, const char *name, TdlSpan message);
TdlValue *tdl_onnx_sparse_tensor(const TdlOnnxStore *store, const char *name, TdlSpan message);

/* Reads the `size` bytes that a TensorProto's external_data points to. */
GBytes *tdl_onnx_read_external(const TdlOnnxStore *store, TdlSpan message, gsize size,
                               GError **error);
