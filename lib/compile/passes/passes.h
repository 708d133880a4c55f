/* Rewrites of a graph that any back end can use. Each keeps the graph's meaning, up to rounding. */
#pragma once

#include "compile/backend.h"

/* Looks at one node, and returns the value that replaces its only output, or NULL to leave it.
 * Nodes that it adds go before that node. */
typedef TdlValue *(*TdlRule)(TdlGraph *graph, TdlNode *node);

typedef struct {
  const char *name;
  /* One of the two: a rule for every node in running order, or a function of the whole graph. */
  TdlRule rule;
  void (*run)(TdlGraph *graph);
} TdlPass;

/* Verifies the graph after the last pass, and offers it for dumping after each. */
gboolean tdl_run_passes(TdlGraph *graph, const TdlPass *passes, guint n_passes,
                        const TdlCompileOptions *options, GError **error);

/* Replaces a node's only output, and removes the nodes that this leaves unused. */
void tdl_replace_node(TdlGraph *graph, TdlNode *node, TdlValue *replacement);

/* Operators that exporters spell with several: SiLU, hard-swish, GELU, layer normalisation, a
 * square, a slice written as a gather, and global pooling written as a reduction. */
TdlValue *tdl_rule_idioms(TdlGraph *graph, TdlNode *node);

/* PyTorch's Where(IsNaN(softmax), 0, softmax) becomes a guarded softmax. */
TdlValue *tdl_rule_softmax_guard(TdlGraph *graph, TdlNode *node);
/* Two matrix products with scales, biases and a softmax between them become an ATTENTION. */
TdlValue *tdl_rule_attention(TdlGraph *graph, TdlNode *node);
/* The weighted sum of grid samples in deformable attention is taken as they are made. */
TdlValue *tdl_rule_weighted_samples(TdlGraph *graph, TdlNode *node);

/* DEQUANTIZE, an operator and QUANTIZE become the operator on integers. */
TdlValue *tdl_rule_fuse_quantization(TdlGraph *graph, TdlNode *node);
/* Products of bytes that fusing quantisation leaves run on integers too: those of two computed
 * matrices, those with float results, and dynamically quantised layers. */
TdlValue *tdl_rule_integer_products(TdlGraph *graph, TdlNode *node);
/* The 8-bit value that `value` is the DEQUANTIZE of, or NULL. */
TdlValue *tdl_bytes_behind(const TdlValue *value);
/* Operators work on uint8 rather than int8. */
TdlValue *tdl_rule_unsigned(TdlGraph *graph, TdlNode *node);
/* Returns a node's result, computed in float32 between conversions. For the quantised and float16
 * nodes that a back end has no kernel for. */
TdlValue *tdl_compute_in_float(TdlGraph *graph, TdlNode *node);
/* Operators that move data keep one quantisation, and QUANTIZE nodes make the changes. */
TdlValue *tdl_rule_plain_moves(TdlGraph *graph, TdlNode *node);
/* A trip from float32 to integers that have no kernels, and back, becomes rounding and clipping. */
TdlValue *tdl_rule_whole_numbers(TdlGraph *graph, TdlNode *node);
/* Whatever depends element by element on one 8-bit value, and gives 8 bits, becomes a LOOKUP. */
void tdl_pass_tables(TdlGraph *graph);
/* Drops conversions at the graph's boundary, changing the types of its inputs and outputs. */
void tdl_pass_boundary(TdlGraph *graph);

/* Transposed convolutions, and depthwise ones with several outputs for each input, become
 * ordinary and depthwise convolutions. */
TdlValue *tdl_rule_plain_convolutions(TdlGraph *graph, TdlNode *node);
/* A convolution takes over the zero padding, or the space-to-depth slices, before it. */
TdlValue *tdl_rule_absorb_input(TdlGraph *graph, TdlNode *node);
/* A float convolution takes over a per-channel scale or shift after it. */
TdlValue *tdl_rule_fold_affine(TdlGraph *graph, TdlNode *node);
/* Whether a value is a finite constant that, broadcast against the layer's output, varies only by
 * channel. */
gboolean tdl_is_per_channel(const TdlValue *constant, const TdlNode *layer);
/* Adds the layer that makes `result` again, with what `node` does with `constant` in its weights.
 * Returns NULL if that cannot be done. */
TdlValue *tdl_fold_into_layer(TdlGraph *graph, const TdlNode *node, TdlValue *result,
                              TdlValue *constant);
/* PAD becomes concatenations, so that its input can be written in place. */
TdlValue *tdl_rule_pad_as_concat(TdlGraph *graph, TdlNode *node);
