/* Rewrites that save launches. */
#pragma once

#include "graph/graph.h"

/* A TdlRule: an element-wise node moves before the reshapes and transposes that part it from the
 * kernel which makes its operand, so that it can join that kernel. */
TdlValue *tdl_cl_rule_before_views(TdlGraph *graph, TdlNode *node);
/* A TdlRule: a slice that is one part of a concatenation is that part. */
TdlValue *tdl_cl_rule_part_of_concat(TdlGraph *graph, TdlNode *node);
/* Small float dense layers of one input, as those of queries, keys and values, become one. */
void tdl_cl_pass_join_dense(TdlGraph *graph);

/* These TdlRules are in quantized.c. */

/* tdl_rule_integer_products(), for the products that kernels sum in steps. */
TdlValue *tdl_cl_rule_integer_products(TdlGraph *graph, TdlNode *node);
/* A layer reads the scale and zero point that its input was quantised with, and no copy. */
TdlValue *tdl_cl_rule_share_scales(TdlGraph *graph, TdlNode *node);
/* The least or largest of a whole tensor is found in two steps, so that many groups share it. */
TdlValue *tdl_cl_rule_range_in_parts(TdlGraph *graph, TdlNode *node);
