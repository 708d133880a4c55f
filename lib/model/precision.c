#include "model/precision.h"

#include <string.h>

#include "compile/half.h"
#include "model/model.h"
#include "model/options.h"

gboolean tdl_model_apply_precision(TidlInferModel *model, const TidlInferOptions *options,
                                   TdlGraph **rewritten, GError **error) {
  *rewritten = NULL;
  if (strcmp(tdl_options_word(options, "precision", "auto"), "half") != 0)
    return TRUE;
  g_autoptr(TdlGraph) graph = tdl_graph_copy(tdl_model_graph(model));
  if (!tdl_graph_check(graph, error))
    return FALSE;
  tdl_graph_allow_half(graph);
  *rewritten = g_steal_pointer(&graph);
  return TRUE;
}
