/* One node of a graph, compiled for `cpu` or `ref`, with row-major inputs and outputs. */
#pragma once

#include "compile/backend.h"

typedef struct _TdlHostNode TdlHostNode;

/* The node must outlive it. It computes in the node's own types, even if that allows float16. */
TdlHostNode *tdl_host_node_new(const TdlBackend *backend, const TdlGraph *graph,
                               const TdlNode *node, GError **error);
void tdl_host_node_free(TdlHostNode *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlHostNode, tdl_host_node_free)

/* `inputs` has an entry for each of the node's; that of a constant is not read. */
gboolean tdl_host_node_run(TdlHostNode *self, const void *const *inputs, void *const *outputs,
                           GError **error);
