/* A convolution or dense node as a matrix product: a row for each output cell, which holds the
 * inputs that it sees, times a column of weights for each output channel. */
#pragma once

#include "graph/graph.h"

typedef struct {
  gsize rows; /* Of one frame. */
  gsize depth, columns;
} TdlGemxSizes;

static inline gboolean tdl_gemx_is_layer(const TdlNode *node) {
  return node->op == TDL_OP_CONV || node->op == TDL_OP_DENSE;
}

/* TdlBackend's refuses(). */
const char *tdl_gemx_refuses(const TdlGraph *graph, const TdlNode *node);

/* The rest are for layers that are not refused. */
TdlGemxSizes tdl_gemx_sizes(const TdlNode *node);
/* Whether the rows are the input's own, as they lie with the channels last. */
gboolean tdl_gemx_is_pointwise(const TdlNode *node);
/* Stores `depth` real weights. */
void tdl_gemx_read_column(const TdlNode *node, gsize column, double *weights);
double tdl_gemx_read_bias(const TdlNode *node, gsize column);
/* A row of an input whose channels are last: where it lies, or else in `patch`. */
const float *tdl_gemx_gather_row(const TdlNode *node, const float *input, gsize row, float *patch);
