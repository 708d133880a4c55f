/* One operator of the file, and what the functions that translate operators share.
 *
 * Values are passed in the file's layout. The result of a convolution is therefore a transpose of
 * an NCHW value. An operator that can work in any layout looks through that transpose, works in
 * NCHW and transposes its own result; the next convolution cancels it, and pruning removes it. */
#pragma once

#include "import/tflite/tensors.h"

typedef struct {
  TdlTfliteReader *reader;
  TdlGraph *graph;
  int variant; /* Of its TdlTfliteOperator. */
  TdlFlatTable options;
  TdlFlatBuffer custom_options;
  guint n_inputs, n_outputs;
  TdlValue **inputs; /* Those that the operator needs are not NULL. */
  /* Where an operator with several outputs stores all but the first. */
  TdlValue **outputs;
  TdlType result; /* The element type and quantisation that the file gives the first output. */
} TdlTfliteLayer;

typedef struct {
  const char *name; /* A built-in operator's name in the schema, or a custom one's code. */
  /* Adds nodes and returns the first output, or fails the graph. */
  TdlValue *(*translate)(TdlTfliteLayer *layer);
  guint needed_inputs;
  int options_type; /* In the BuiltinOptions union; 0 if it reads none. */
  int variant;      /* Tells apart the operators that share a function. */
} TdlTfliteOperator;

/* Each ends with an entry that has no name. */
extern const TdlTfliteOperator tdl_tflite_image_operators[], tdl_tflite_math_operators[],
    tdl_tflite_reduce_operators[], tdl_tflite_shape_operators[], tdl_tflite_slice_operators[],
    tdl_tflite_space_operators[], tdl_tflite_detect_operators[], tdl_tflite_unpool_operators[];

static inline TdlValue *tdl_tflite_input(const TdlTfliteLayer *layer, guint index) {
  return index < layer->n_inputs ? layer->inputs[index] : NULL;
}

/* Constant inputs. Each returns FALSE if it fails the graph. */
typedef struct {
  int count;
  int at[2 * TDL_MAX_RANK];
} TdlTfliteInts;

gboolean tdl_tflite_check_constant(TdlTfliteLayer *layer, guint index);
/* `count` is how many there must be, or -1. Those past the range of an int saturate. */
gboolean tdl_tflite_ints(TdlTfliteLayer *layer, guint index, int count, TdlTfliteInts *ints);
gboolean tdl_tflite_shape_input(TdlTfliteLayer *layer, guint index, TdlShape *shape);
gboolean tdl_tflite_scalar(TdlTfliteLayer *layer, guint index, double *value);
/* Makes a negative axis count from the start, and checks it. */
gboolean tdl_tflite_settle_axis(TdlTfliteLayer *layer, int rank, int *axis);
gboolean tdl_tflite_axis_input(TdlTfliteLayer *layer, guint index, int rank, int *axis);
/* A bit for each axis that an input lists. */
gboolean tdl_tflite_axes_input(TdlTfliteLayer *layer, guint index, int rank, guint *axes);

/* The fused activation in field `id` of the options. */
TdlUnary tdl_tflite_activation(TdlTfliteLayer *layer, int id);
/* For operators that become several nodes: into float, and into the layer's result. */
TdlValue *tdl_tflite_to_float(TdlTfliteLayer *layer, TdlValue *x);
TdlValue *tdl_tflite_to_result(TdlTfliteLayer *layer, TdlValue *x);

/* Layout. Like those of graph/build.h, these may be given NULL once the graph has an error. */
gboolean tdl_tflite_prefers_nchw(const TdlValue *x);
/* An operand of lower rank first gets leading axes, as in broadcasting. */
TdlValue *tdl_tflite_to_nchw(TdlGraph *graph, TdlValue *x);
TdlValue *tdl_tflite_from_nchw(TdlGraph *graph, TdlValue *x);
/* Adds a node that works in any layout, in NCHW if an operand prefers that. The attributes speak
 * of the file's axes, and so does the result. */
TdlValue *tdl_tflite_add(TdlGraph *graph, const TdlNodeSpec *spec);
/* Reshapes the earliest value that has the same elements in the same order. */
TdlValue *tdl_tflite_reshape(TdlGraph *graph, TdlValue *x, TdlShape shape);
TdlValue *tdl_tflite_squeeze(TdlGraph *graph, TdlValue *x, guint axes);
/* `size` cells of one axis, from `start` on. */
TdlValue *tdl_tflite_slice(TdlGraph *graph, TdlValue *x, int axis, int start, int size);
