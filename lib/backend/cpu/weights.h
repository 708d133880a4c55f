/* A convolution's constants, read into the form from which its kernels' are packed. */
#pragma once

#include "backend/cpu/kernels.h"
#include "graph/graph.h"

/* Whether the convolution kernels can run the node, in float or in integers. */
gboolean tdl_conv_has_kernel(const TdlNode *node);

typedef struct {
  int outputs, depth; /* `depth` weights for each output, in the graph's order. */
  gboolean is_float;

  /* Float. They may not be aligned. */
  const guint8 *floats;

  /* Integer: for each output, the factor from a sum to the output's steps or value. Less their zero
   * point and then `offset`, the weights fit int8 if `fit_bytes` is set. */
  const TdlNode *node;
  gint16 *centred; /* Room for one output's weights. */
  float *scales;
  gboolean fit_bytes;
  int offset;

  /* A float or an int32 for each output. An integer one makes up for the input's zero point. */
  guint32 *biases;
  /* Where an integer layer gives floats, those of TdlRealResults; else NULL. */
  guint32 *sums;
  float *real_biases;
  gint32 *offsets; /* One for each output, only where no single `offset` would do. */
} TdlWeights;

/* Fails only for want of memory. The weights are to be cleared either way. */
gboolean tdl_weights_read(TdlWeights *weights, const TdlNode *node, GError **error);
void tdl_weights_clear(TdlWeights *weights);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlWeights, tdl_weights_clear)

/* Makes the biases up for a set's `input_shift`, where the shifted inputs are multiplied by the
 * weights less `offset`. */
void tdl_weights_shift_inputs(TdlWeights *weights, const TdlConvKernels *set, int offset);

/* Stores each weight i of one output as input `places[i]` of a packed lane. A lane holds a word of
 * `dot` inputs every `stride` bytes. */
void tdl_weights_pack(const TdlWeights *weights, int output, const int *places, int dot,
                      guint8 *lane, gsize stride);
/* The same where weight i is input i, and the words are adjacent. */
void tdl_weights_pack_in_order(const TdlWeights *weights, int output, int dot,
                               guint8 *restrict words);
/* Rearranges packed vectors of weights, if the set `splits_words`. */
void tdl_weights_split_words(const TdlConvKernels *set, guint8 *vectors, gsize bytes);
/* Rearranges a panel's rows of weights, each of `row_bytes`, as the set wants them. */
void tdl_weights_arrange_panel(const TdlConvKernels *set, guint8 *rows, gsize row_bytes, int taps,
                               int depth);
