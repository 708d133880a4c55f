#include "model/precision.h"

#include <string.h>

#include "compile/half.h"
#include "model/model.h"
#include "model/options.h"

const char *tdl_model_precision(TidlInferModel *model, const TidlInferOptions *options) {
  if (tdl_model_tuning(model, options) != NULL)
    return "tuned";
  return strcmp(tdl_options_word(options, "precision", "auto"), "half") == 0 ? "half" : "model";
}

gboolean tdl_model_apply_precision(TidlInferModel *model, const TidlInferOptions *options,
                                   TdlGraph *graph, GError **error) {
  TdlLoadedTuning *tuning = tdl_model_tuning(model, options);
  if (tuning != NULL)
    return tdl_loaded_tuning_apply(tuning, graph, error);
  if (strcmp(tdl_model_precision(model, options), "half") == 0)
    tdl_graph_allow_half(graph);
  return tdl_graph_check(graph, error);
}
