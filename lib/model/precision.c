#include "model/precision.h"

#include <string.h>

#include "compile/half.h"
#include "model/model.h"
#include "model/options.h"

gboolean tdl_model_apply_precision(TidlInferModel *model, const TidlInferOptions *options,
                                   TdlGraph *graph, GError **error) {
  if (strcmp(tdl_options_word(options, "precision", "auto"), "half") == 0)
    tdl_graph_allow_half(graph);
  return tdl_graph_check(graph, error);
}
