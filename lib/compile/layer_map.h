/* The `layer-map` option: layers that are pinned to kinds of device. */
#pragma once

#include "graph/graph.h"

typedef struct _TdlLayerMap TdlLayerMap;

/* Parses a comma list of LAYERS=KIND. LAYERS is an index, a range such as "0-20" or "21-", or a
 * name in which * and ? are wild. Where entries overlap, the last one counts. */
TdlLayerMap *tdl_layer_map_parse(const char *text, GError **error);
/* What the model's own file asks for, or NULL. */
TdlLayerMap *tdl_layer_map_of_graph(const TdlGraph *graph);
void tdl_layer_map_free(TdlLayerMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlLayerMap, tdl_layer_map_free)

/* Fails if an entry matches no node. */
gboolean tdl_layer_map_check(const TdlLayerMap *map, const TdlGraph *graph, GError **error);
/* The kind that a node is pinned to, or NULL. `map` may be NULL. */
const char *tdl_layer_map_find(const TdlLayerMap *map, const TdlNode *node);
/* Each kind that it names, once, ending with NULL. */
const char *const *tdl_layer_map_kinds(const TdlLayerMap *map);
