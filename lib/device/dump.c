/* tidlinfer_model_dump(). It loads nothing on a device, so it works beside a running pool. */
#include <string.h>
#include <tidlinfer/pool.h>

#include "device/planning.h"
#include "model/model.h"

typedef struct {
  const char *wanted;
  gboolean graphviz;
  GPtrArray *stages; /* The names of all that were seen. */
  GPtrArray *graphs; /* The text of each group at the wanted stage. */
} Dump;

static gboolean note_stage(Dump *dump, const char *stage) {
  if (!g_ptr_array_find_with_equal_func(dump->stages, stage, g_str_equal, NULL))
    g_ptr_array_add(dump->stages, g_strdup(stage));
  return strcmp(stage, dump->wanted) == 0;
}

static void dump_stage(const char *stage, const TdlGraph *graph, gpointer user_data) {
  Dump *dump = user_data;
  if (note_stage(dump, stage))
    g_ptr_array_add(dump->graphs, tdl_graph_dump(graph, dump->graphviz));
}

static void dump_text(const char *stage, const char *text, gpointer user_data) {
  Dump *dump = user_data;
  if (note_stage(dump, stage))
    g_ptr_array_add(dump->graphs, g_strdup(text));
}

static char *join(GPtrArray *strings, const char *separator) {
  g_ptr_array_add(strings, NULL);
  return g_strjoinv(separator, (char **)strings->pdata);
}

char *tidlinfer_model_dump(TidlInferModel *model, const TidlInferOptions *options,
                           const char *stage, gboolean graphviz, GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_MODEL(model) && stage != NULL, NULL);
  g_autoptr(GPtrArray) stages = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) graphs = g_ptr_array_new_with_free_func(g_free);
  Dump dump = {stage, graphviz, stages, graphs};
  dump_stage("import", tdl_model_graph(model), &dump);
  if (graphs->len == 0) {
    const TdlCompileOptions dumping = {
        .dump = dump_stage, .dump_text = dump_text, .user_data = &dump};
    g_autoptr(TdlPlanning) planning =
        tdl_planning_new(model, options, TDL_KINDS_ALL, &dumping, error);
    if (planning == NULL)
      return NULL;
  }
  if (graphs->len > 0)
    return join(graphs, "\n");
  g_autofree char *asked = g_utf8_make_valid(stage, -1);
  g_autofree char *known = join(stages, ", ");
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "there is no stage \"%s\"; choose from %s", asked, known);
  return NULL;
}
