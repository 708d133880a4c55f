#include <string.h>

#include "check.h"
#include "support/runner.h"

/* A mutation can make a sound model of any size. */
#define MOST_BYTES_RUN 100000
#define MOST_BYTES_DAMAGED 4000

static gboolean is_small(const TdlGraph *graph) {
  for (guint i = 0; i < graph->values->len; i++)
    if (tdl_type_bytes(&((TdlValue *)graph->values->pdata[i])->type) > MOST_BYTES_RUN)
      return FALSE;
  return TRUE;
}

static void run_on_zeros(const TdlGraph *graph) {
  g_autoptr(GPtrArray) inputs = new_tensor_array();
  for (guint i = 0; i < graph->inputs->len; i++)
    g_ptr_array_add(inputs, test_tensor_new(&((TdlValue *)graph->inputs->pdata[i])->type));
  const TdlBackend *backends[] = {&tdl_ref_backend, &tdl_cpu_backend};
  for (gsize i = 0; i < G_N_ELEMENTS(backends); i++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) outputs =
        test_run_graph(backends[i], graph, (TdlTensor **)inputs->pdata, 1, &error);
    if (outputs == NULL)
      g_test_fail_printf("%s cannot run an accepted graph: %s", backends[i]->kind, error->message);
  }
}

static GBytes *damage(GBytes *file, GRand *rand) {
  static const guint8 telling[] = {0, 1, 2, 3, 4, 9, 0x7f, 0x80, 0xff};
  gsize size = g_bytes_get_size(file);
  if (g_rand_int_range(rand, 0, 10) == 0)
    size = g_rand_int_range(rand, 1, (gint32)size);
  guint8 *data = memcpy(g_malloc(size), g_bytes_get_data(file, NULL), size);
  for (int n = size < g_bytes_get_size(file) ? 0 : g_rand_int_range(rand, 1, 3); n > 0; n--) {
    /* Letters mostly spell names, and a wrong name ends the import early. */
    guint8 *byte = data + g_rand_int_range(rand, 0, (gint32)size);
    for (int attempt = 0; attempt < 3 && g_ascii_isalpha(*byte); attempt++)
      byte = data + g_rand_int_range(rand, 0, (gint32)size);
    *byte = g_rand_boolean(rand) ? telling[g_rand_int_range(rand, 0, sizeof telling)]
                                 : *byte ^ (1 << g_rand_int_range(rand, 0, 8));
  }
  return g_bytes_new_take(data, size);
}

void check_damage(GBytes *file, const TdlImportOptions *options, guint mutations) {
  const char *chosen = g_getenv("TIDLINFER_TEST_MUTATIONS");
  mutations = chosen != NULL ? g_ascii_strtoull(chosen, NULL, 10) : mutations;
  g_autoptr(GRand) rand = g_rand_new_with_seed(g_bytes_hash(file));
  for (guint i = 0; i < mutations && g_bytes_get_size(file) <= MOST_BYTES_DAMAGED; i++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) damaged = damage(file, rand);
    g_autoptr(TdlImported) imported = tdl_import(damaged, options, &error);
    if (imported == NULL)
      g_assert_true(error != NULL && g_utf8_validate(error->message, -1, NULL));
    else if (is_small(imported->graph))
      run_on_zeros(imported->graph);
  }
}
