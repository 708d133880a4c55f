/* Runs a whole graph on one back end, without a pool. */
#pragma once

#include "backend/backends.h"

/* `inputs` has a tensor for each of the graph's, holding stored values of that input's type.
 * Returns a TdlTensor for each output, in the type that the graph gives it. `gang` is how many
 * threads work on the frame; use 1 unless the back end gangs. */
GPtrArray *test_run_graph(const TdlBackend *backend, const TdlGraph *graph,
                          TdlTensor *const *inputs, guint gang, GError **error);
