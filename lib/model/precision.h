/* What the `precision` option does to a model's graph, before any back end sees it. */
#pragma once

#include <tidlinfer/model.h>

#include "graph/graph.h"

/* What it comes to: "model", "half" or "tuned". */
const char *tdl_model_precision(TidlInferModel *model, const TidlInferOptions *options);
/* Changes `graph`, which is one that was taken from the model. */
gboolean tdl_model_apply_precision(TidlInferModel *model, const TidlInferOptions *options,
                                   TdlGraph *graph, GError **error);
