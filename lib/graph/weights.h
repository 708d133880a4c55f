/* What lets a graph's weights be held once, and freed layer by layer while they are packed. */
#pragma once

#include "graph/graph.h"

/* The size of the constants that tdl_graph_outline() leaves out. */
guint64 tdl_graph_weight_bytes(const TdlGraph *graph);
/* A copy without the file and the layers' weights, which shares no memory with the graph. Such
 * weights are still constants, of no bytes. It can be inspected, but not run. Returns NULL if that
 * would save nothing, or if there is no memory. */
TdlGraph *tdl_graph_outline(const TdlGraph *graph);

/* Makes the graph do without its `source`, whose memory then goes back to the system with each
 * constant that lies in it. Nothing else may hold a part of the source. */
void tdl_graph_split_source(TdlGraph *graph);
