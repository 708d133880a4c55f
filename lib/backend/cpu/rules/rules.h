/* Rewrites whose results only this back end has kernels for. Each is a TdlRule. */
#pragma once

#include "graph/graph.h"

/* PyTorch's Where(IsNaN(softmax), 0, softmax) becomes a guarded softmax. */
TdlValue *tdl_rule_softmax_guard(TdlGraph *graph, TdlNode *node);
