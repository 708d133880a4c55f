/* The tensors of the model's main subgraph, and the values that stand for them. */
#pragma once

#include "graph/build.h"
#include "import/tflite/flatbuffer.h"

/* The ids of the fields that more than one file reads. */
enum { TDL_TFLITE_TENSOR_SHAPE = 0, TDL_TFLITE_TENSOR_SHAPE_SIGNATURE = 7 };

/* Errors are recorded in the graph, and a function that fails returns NULL or FALSE. */
typedef struct {
  TdlGraph *graph; /* Its source is the file. */
  TdlFlatBuffer file;
  TdlFlatVector tensors, buffers;
  TdlValue **values; /* By tensor index, in the file's own layout; NULL until written or read. */
  /* Many offsets can name one large object, so the file's size alone bounds no work. */
  guint64 budget;
  /* From the result of a SPACE_TO_BATCH_ND to what it did, for ops/space.c. */
  GHashTable *batched;
} TdlTfliteReader;

#define tdl_tflite_invalid(graph, ...) \
  tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, __VA_ARGS__)
#define tdl_tflite_unsupported(graph, ...) \
  tdl_graph_fail(graph, TIDLINFER_ERROR_UNSUPPORTED, __VA_ARGS__)

/* Takes bytes or steps from the budget. */
gboolean tdl_tflite_spend(TdlTfliteReader *reader, guint64 cost);

/* The bytes of a buffer, which may be none. */
TdlFlatVector tdl_tflite_buffer(TdlTfliteReader *reader, guint32 index);
gboolean tdl_tflite_tensor(TdlTfliteReader *reader, gint64 index, TdlFlatTable *tensor);
char *tdl_tflite_tensor_name(TdlFlatTable tensor);
/* The element type and quantisation. The shape is left empty, since stored ones can be wrong. */
gboolean tdl_tflite_tensor_type(TdlTfliteReader *reader, TdlFlatTable tensor, TdlType *type);
gboolean tdl_tflite_read_shape(TdlTfliteReader *reader, TdlFlatVector dims, TdlShape *shape);
/* The value of a tensor that is a constant or has been written. */
TdlValue *tdl_tflite_value(TdlTfliteReader *reader, gint64 index);

/* Spreads the stored elements of a sparse constant over a tensor of zeros. */
GBytes *tdl_tflite_densify(TdlTfliteReader *reader, TdlFlatTable sparsity, const TdlType *type,
                           TdlFlatVector stored);
