/* Turns a net's layers into nodes. As with the graph, errors are sticky and values may be NULL. */
#pragma once

#include "graph/build.h"
#include "graph/tidl_net.h"

typedef struct {
  TdlGraph *graph;
  const TdlTidlNet *net;
  const guint8 *params; /* What the earlier layers have not taken. */
  gsize params_left;

  const TdlTidlLayer *layer;
  TdlValue *inputs[TDL_TIDL_MAX_BUFFERS]; /* The layer's, as float32. */
} TdlTidlBuilder;

/* The net is one that tdl_tidl_read_net() gave. */
gboolean tdl_tidl_build(TdlGraph *graph, const TdlTidlNet *net, GBytes *params, GError **error);

#define tdl_tidl_invalid(builder, ...) \
  tdl_graph_fail((builder)->graph, TIDLINFER_ERROR_INVALID_MODEL, __VA_ARGS__)
#define tdl_tidl_unsupported(builder, ...) \
  tdl_graph_fail((builder)->graph, TIDLINFER_ERROR_UNSUPPORTED, __VA_ARGS__)

static inline TdlShape tdl_tidl_shape(const TdlTidlTensor *tensor) {
  return TDL_SHAPE(tensor->dims[0], tensor->dims[1], tensor->dims[2], tensor->dims[3]);
}

/* These take the next array of the params file, and give its real values as a float32 constant. */
TdlValue *tdl_tidl_take_weights(TdlTidlBuilder *builder, TdlShape shape, int zero, int weights_q);
TdlValue *tdl_tidl_take_biases(TdlTidlBuilder *builder, TdlShape shape, int bias_q);
TdlValue *tdl_tidl_take_slopes(TdlTidlBuilder *builder, TdlShape shape, const TdlTidlRelu *relu);
TdlValue *tdl_tidl_take_floats(TdlTidlBuilder *builder, int count);

/* A ReLU block that has no slopes in the params file. */
TdlUnary tdl_tidl_activation(TdlTidlBuilder *builder, gboolean enabled, const TdlTidlRelu *relu);
/* Each image of x as one row. */
TdlValue *tdl_tidl_rows(TdlTidlBuilder *builder, TdlValue *x);
/* x in the shape that the net gives the layer's output. */
TdlValue *tdl_tidl_as_stated(TdlTidlBuilder *builder, TdlValue *x);

/* Adds the nodes for one output of the builder's layer, whose inputs are not NULL. */
typedef TdlValue *TdlTidlLayerFunc(TdlTidlBuilder *builder, int output);

TdlTidlLayerFunc tdl_tidl_convolution, tdl_tidl_pooling;
TdlTidlLayerFunc tdl_tidl_relu, tdl_tidl_eltwise, tdl_tidl_inner_product, tdl_tidl_softmax,
    tdl_tidl_batch_norm, tdl_tidl_bias, tdl_tidl_arg_max;
TdlTidlLayerFunc tdl_tidl_copy, tdl_tidl_concat, tdl_tidl_slice, tdl_tidl_crop, tdl_tidl_flatten;
TdlTidlLayerFunc tdl_tidl_detection_output;
