/* Rewrites whose results only this back end has kernels for. Each is a TdlRule. */
#pragma once

#include "graph/graph.h"

/* A NORMALIZE takes over the scale and shift after it. */
TdlValue *tdl_rule_normalize_affine(TdlGraph *graph, TdlNode *node);
/* A convolution takes over a scalar scale or shift after its clip. */
TdlValue *tdl_rule_affine_after_clip(TdlGraph *graph, TdlNode *node);
/* An activation after the joined results of convolutions moves to each, where it can fuse. */
TdlValue *tdl_rule_before_concat(TdlGraph *graph, TdlNode *node);
/* An activation or residual after a lowered dense layer moves before the reshapes that lowering
 * made, where it can fuse. */
TdlValue *tdl_rule_beside_dense(TdlGraph *graph, TdlNode *node);

/* Prepares for tables: a constant of equal bytes becomes a scalar, and a change of scale moves
 * before an enlargement. */
TdlValue *tdl_rule_smaller_tables(TdlGraph *graph, TdlNode *node);
/* A softmax, normalisation or reduction takes over the conversions from and to bytes around it. */
TdlValue *tdl_rule_absorb_conversions(TdlGraph *graph, TdlNode *node);
/* A 1x1 convolution of an enlarged image and another, side by side, takes the first one's products
 * before it is enlarged. */
TdlValue *tdl_rule_convolve_before_resize(TdlGraph *graph, TdlNode *node);
