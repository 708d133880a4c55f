/* Which nodes may compute in 16 bits. */
#pragma once

#include "graph/graph.h"

/* Sets `allows_half` on every node but the heads: the last layers before an output or a ranking,
 * whose results are read as boxes and scores. */
void tdl_graph_allow_half(TdlGraph *graph);
