/* Reads the models of TI Deep Learning: a config, which names a net file and a params file.
 * graph/tidl_net.h says what the graph promises. */
#pragma once

#include "graph/graph.h"
#include "graph/tidl_net.h"

/* The graph of a net file, in either layout, and its params file. `config` may be NULL; its paths
 * are not read. The graph is verified but not pruned, so every tensor has its value. */
struct TdlTidlConfig;
TdlGraph *tdl_tidl_import(GBytes *net, GBytes *params, const struct TdlTidlConfig *config,
                          GError **error);
