/* Puts a tuning into a model's graph, as the quantise and dequantise nodes that a quantised model
 * file would have. */
#pragma once

#include "model/tuning/tuning.h"

/* What a layer of the model file became. Nodes that only move data do not count, since importers
 * add them as they see fit. */
typedef struct {
  TdlValue *result;  /* Of its last node that computes, or NULL. */
  TdlNode *weighted; /* Its convolution or dense layer, if it has just one. */
  guint n_weighted;
} TdlFileLayer;

/* An array of TdlFileLayer, by index. */
GArray *tdl_file_layers(const TdlGraph *graph);

/* The axis of a convolution's or dense layer's input and output that has the channels. */
static inline int tdl_channel_axis(const TdlNode *layer) {
  return layer->op == TDL_OP_DENSE ? layer->outputs[0]->type.shape.rank - 1 : 1;
}

/* `graph` is as it was imported, and is of no use after a failure. */
gboolean tdl_tuning_apply(const TdlTuning *tuning, TdlGraph *graph, GError **error);

/* Adds how many of the layers with multiply-adds have each width, and the share of those that is
 * done in 8 bits. */
void tdl_tuning_report_layers(const TdlTuning *tuning, const TdlGraph *graph, GVariantDict *report);
