/* What the rest of the runtime may know about a model. */
#pragma once

#include <tidlinfer/model.h>

#include "graph/graph.h"

/* The path or name as the user gave it, in UTF-8, for messages. */
const char *tdl_model_name(TidlInferModel *model);
const TdlGraph *tdl_model_graph(TidlInferModel *model);
