/* One ONNX node while it is being converted to the graph's operators.
 *
 * Failures are the graph's sticky error. What is read after one is a harmless default, so a
 * converter need only check before it looks inside a value or indexes with what it has read. */
#pragma once

#include "import/onnx/constants.h"

typedef struct {
  const TdlOnnxAttribute *attribute;
  const char *name;
  gboolean was_read;
} TdlOnnxArgument;

typedef struct {
  TdlGraph *graph;
  const TdlOnnxStore *store;
  const char *type;
  int opset;
  int variant;       /* From the operator's entry. */
  GArray *arguments; /* TdlOnnxArgument */
  guint n_inputs, n_outputs;
  /* The inputs that the operator needs are there; others may be NULL. An output that the
   * converter leaves NULL is refused if anything reads it. */
  TdlValue **inputs, **outputs;
  /* Set by a converter whose outputs have only this many real rows on that axis: see rows.h. */
  TdlValue *count;
  int counted_axis;
  GPtrArray *scratch; /* Freed with the node. */
} TdlOnnxNode;

/* These last as long as the node. */
typedef struct {
  gsize length;
  const gint64 *at;
} TdlOnnxInts;

typedef struct {
  gsize length;
  const float *at;
} TdlOnnxFloats;

/* For a list that is only ever an attribute. */
#define TDL_ONNX_NO_INPUT G_MAXUINT

/* A sound model that we cannot run, and one that is not sound. Both return NULL. */
TdlValue *tdl_onnx_refuse(TdlOnnxNode *node, const char *format, ...) G_GNUC_PRINTF(2, 3);
TdlValue *tdl_onnx_invalid(TdlOnnxNode *node, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline gboolean tdl_onnx_failed(const TdlOnnxNode *node) {
  return node->graph->error != NULL;
}

static inline TdlValue *tdl_onnx_input(const TdlOnnxNode *node, guint index) {
  return index < node->n_inputs ? node->inputs[index] : NULL;
}

static inline void tdl_onnx_set_output(TdlOnnxNode *node, guint index, TdlValue *value) {
  if (index < node->n_outputs)
    node->outputs[index] = value;
}

/* A scalar's for NULL. */
static inline TdlShape tdl_onnx_shape(const TdlValue *value) {
  return value != NULL ? value->type.shape : (TdlShape){0};
}

const TdlOnnxAttribute *tdl_onnx_attribute(TdlOnnxNode *node, const char *name);
gint64 tdl_onnx_int(TdlOnnxNode *node, const char *name, gint64 fallback);
float tdl_onnx_float(TdlOnnxNode *node, const char *name, float fallback);
const char *tdl_onnx_string(TdlOnnxNode *node, const char *name, const char *fallback);
/* The index of a string attribute among `choices`, which end with NULL. The first is the default.
 */
int tdl_onnx_choice(TdlOnnxNode *node, const char *name, const char *const *choices);
#define TDL_ONNX_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A list that is an attribute in some opsets and a constant input in others. Empty if absent. */
TdlOnnxInts tdl_onnx_ints(TdlOnnxNode *node, const char *name, guint input);
TdlOnnxFloats tdl_onnx_floats(TdlOnnxNode *node, const char *name, guint input);
/* The same for one number. */
double tdl_onnx_number(TdlOnnxNode *node, const char *name, guint input, double fallback);
/* An input that must be constant; NULL if it is absent. */
TdlValue *tdl_onnx_constant(TdlOnnxNode *node, const char *name, guint input);

/* Counts a negative axis from the end. */
int tdl_onnx_axis(TdlOnnxNode *node, gint64 axis, int rank);
/* A bit for each of the axes. */
guint tdl_onnx_axes(TdlOnnxNode *node, TdlOnnxInts axes, int rank);
/* The product of the dimensions from `first` up to `end`. */
int tdl_onnx_volume(const TdlShape *shape, int first, int end);

/* What an ordinary operator sees: stored integers, and float32 for float16. */
TdlValue *tdl_onnx_plain(TdlGraph *graph, TdlValue *x);
/* x with a scalar of its own type. */
TdlValue *tdl_onnx_with_scalar(TdlGraph *graph, TdlBinaryKind kind, TdlValue *x, double scalar);
TdlValue *tdl_onnx_where(TdlGraph *graph, TdlValue *condition, TdlValue *a, TdlValue *b);
/* A vector, or a single number, shaped to broadcast along one axis of a tensor of some rank. */
TdlValue *tdl_onnx_along(TdlGraph *graph, TdlValue *vector, int axis, int rank);
/* The int64 vector of 0 to count - 1. */
TdlValue *tdl_onnx_iota(TdlGraph *graph, int count);
/* The places of a vector of bools, those that are set first, and in order. Stores their number. */
TdlValue *tdl_onnx_places_of_set(TdlGraph *graph, TdlValue *flags, TdlValue **count);
/* Reshapes to `split`, transposes, and reshapes to `result`. */
TdlValue *tdl_onnx_shuffle(TdlGraph *graph, TdlValue *x, TdlShape split, const int *perm,
                           TdlShape result);

/* The quantised constant that `value` is the DEQUANTIZE of, or NULL. Weights are rearranged in
 * that form and dequantised again, so that back ends still see them. */
TdlValue *tdl_onnx_quantized_source(const TdlValue *value);
