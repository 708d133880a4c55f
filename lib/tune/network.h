/* What a tuner must know of a graph's structure: which layers could run in 8 bits, and which values
 * are then rounded between them. */
#pragma once

#include "graph/graph.h"

/* A convolution or dense layer with constant weights, and the scales and shifts after it. */
typedef struct {
  const TdlNode *node;
  TdlValue *result;   /* After those. */
  int outputs, depth; /* Each output has `depth` weights. */
  /* If set, one for each channel: the layer's result is multiplied by these, */
  float *output_factors;
  float *input_factors; /* and its input comes multiplied by these. */
  /* Likewise, what is taken from the result before its factor, and so is missing from an input. */
  float *output_centres, *input_centres;
  /* No layer before it can do that, so it multiplies its input itself if it runs in 8 bits. */
  gboolean applies_factors;
} TdlNetworkLayer;

/* How a layer runs, from the quickest to the most exact. */
typedef enum {
  TDL_LAYER_BYTES,
  TDL_LAYER_FLOAT_RESULT, /* It multiplies bytes, and is activated before anything is rounded. */
  TDL_LAYER_FLOAT,
} TdlLayerMode;

typedef struct {
  TdlNetworkLayer *layer; /* Whose result it is, or NULL. */
  gboolean is_named;      /* A tuning can speak of it. */
  /* It can be had in 8 bits with no conversion, if the layers before it run in them. */
  gboolean is_within_reach;
  TdlValue *root;  /* What it is an element-wise function of, or NULL. */
  TdlValue *range; /* Leads to the value whose range it shares, or is NULL. */
} TdlNetworkValue;

typedef struct {
  const TdlGraph *graph;
  GArray *layers;          /* TdlNetworkLayer, in running order. */
  TdlNetworkValue *values; /* By id. */
  /* TdlValue: the results of the last layers before an output or a ranking. */
  GPtrArray *heads;
  GArray *half_layers; /* The int index of each layer of the file that may run in 16 bits. */
} TdlNetwork;

/* It marks the nodes of `graph`, which must outlive it. */
TdlNetwork *tdl_network_new(TdlGraph *graph);
void tdl_network_free(TdlNetwork *network);

static inline TdlNetworkLayer *tdl_network_layer(const TdlNetwork *network, guint index) {
  return &g_array_index(network->layers, TdlNetworkLayer, index);
}

/* Whether each element of the node's result is one of its inputs', or zero. */
gboolean tdl_keeps_values(const TdlNode *node);
/* The one value that stands for all that share a range with `value`. */
TdlValue *tdl_network_range_of(const TdlNetwork *network, TdlValue *value);
/* The activation that alone reads `value`, as its last value; or NULL. */
TdlValue *tdl_network_activation_of(const TdlNetwork *network, const TdlValue *value);
/* What that last value is where `value` is x. */
float tdl_activation_at(const TdlValue *activated, const TdlValue *value, float x);

/* The same mode for each layer, for g_free(). */
TdlLayerMode *tdl_network_modes(const TdlNetwork *network, TdlLayerMode mode);
/* For a mode for each layer, returns for each value whether it is rounded. */
gboolean *tdl_network_round(const TdlNetwork *network, const TdlLayerMode *modes);
/* Puts in float the layers that would gain less than their conversions cost. */
void tdl_network_prune_modes(const TdlNetwork *network, TdlLayerMode *modes);

/* A layer's weights and biases with its scales, shifts and factors folded in, for g_free(). */
float *tdl_layer_weights(const TdlNetworkLayer *layer, float **biases, GError **error);
/* The factors that the layer must apply to its input itself, or NULL. */
GBytes *tdl_layer_own_factors(const TdlNetworkLayer *layer);
gboolean tdl_layer_is_depthwise(const TdlNetworkLayer *layer);
int tdl_layer_input_channels(const TdlNetworkLayer *layer);
