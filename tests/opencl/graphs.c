/* Compares both styles of kernel with `ref` on random graphs.
 *
 * TIDLINFER_TEST_SEEDS=100 runs that many seeds of each kind, and 12-14 those. With OCLGRIND_LOG
 * set the driver is Oclgrind: heavy graphs are passed over, and its log must stay empty. With
 * TIDLINFER_TEST_VERIFY set, each must also pass a pool's check against `cpu`. */
#include "support/opencl.h"
#include "support/random_graph.h"
#include "support/runner.h"

#define DEFAULT_SEEDS 2
#define MOST_WORK_SIMULATED 20000

typedef struct {
  const char *kernels;
  TestGraphKind kind;
} Case;

static guint64 work_of(const TdlGraph *graph) {
  guint64 work = 0;
  TDL_FOR_EACH_NODE (node, graph)
    work += tdl_node_macs(node) + 2 * tdl_shape_count(&node->outputs[0]->type.shape);
  return work;
}

static char *find_fault(const Case *test, const TestRandomGraph *random) {
  TdlTensor **inputs = (TdlTensor **)random->inputs->pdata;
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) expected = test_run_graph(&tdl_ref_backend, random->graph, inputs, 1, NULL);
  g_autoptr(GPtrArray) outputs =
      test_run_graph(test_opencl_with_kernels(test->kernels), random->graph, inputs, 1, &error);
  return outputs != NULL ? test_random_graph_judge(random, outputs, expected)
                         : g_strdup(error->message);
}

static void test_graphs(gconstpointer data) {
  const Case *test = data;
  if (!test_need_opencl())
    return;
  const gboolean simulated = g_getenv("OCLGRIND_LOG") != NULL;
  guint32 first, last, ran = 0;
  test_chosen_seeds(DEFAULT_SEEDS, &first, &last);
  for (guint32 seed = first; ran <= last - first; seed++) {
    g_autoptr(TestRandomGraph) random =
        test_random_graph_new(test->kind, seed, TEST_GRAPH_MOST_STEPS);
    if (simulated && work_of(random->graph) > MOST_WORK_SIMULATED)
      continue;
    ran++;
    g_autofree char *fault = find_fault(test, random);
    fault = fault != NULL ? fault : test_oclgrind_report();
    if (fault != NULL) {
      g_autofree char *dump = tdl_graph_dump(random->graph, FALSE);
      g_printerr("seed %u: %.2000s\n%s\n", seed, fault, dump);
      g_test_fail_printf("seed %u is wrong", seed);
    }
  }
}

int main(int argc, char **argv) {
  static const char *const styles[] = {"vector", "tiled"};
  static Case cases[G_N_ELEMENTS(styles) * TEST_N_GRAPH_KINDS];
  g_test_init(&argc, &argv, NULL);
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    cases[i] = (Case){styles[i / TEST_N_GRAPH_KINDS], i % TEST_N_GRAPH_KINDS};
    g_autofree char *path =
        g_strdup_printf("/%s/%s", cases[i].kernels, test_graph_kind_name(cases[i].kind));
    g_test_add_data_func(path, &cases[i], test_graphs);
  }
  return g_test_run();
}
