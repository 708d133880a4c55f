/* What the `precision` option does to a model's graph, before any back end sees it. */
#pragma once

#include <tidlinfer/model.h>

#include "graph/graph.h"

/* Stores a new graph to run in place of the model's own, or NULL if that is run as it is. */
gboolean tdl_model_apply_precision(TidlInferModel *model, const TidlInferOptions *options,
                                   TdlGraph **rewritten, GError **error);
