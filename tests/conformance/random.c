/* Compares each back end with `ref` on random graphs, for every instruction set.
 *
 * TIDLINFER_TEST_SEEDS=5000 runs that many seeds of each kind, and 120-130 or 125-125 those. */
#include <stdlib.h>

#include "simd/isa.h"
#include "support/data.h"
#include "support/random_graph.h"
#include "support/runner.h"

#define DEFAULT_SEEDS 150
#define MOST_FAULTS_SHOWN 5

static char *compare(const TestRandomGraph *random, const GPtrArray *expected,
                     const TdlBackend *backend, guint gang) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) outputs =
      test_run_graph(backend, random->graph, (TdlTensor **)random->inputs->pdata, gang, &error);
  return outputs != NULL ? test_random_graph_judge(random, outputs, expected)
                         : g_strdup(error->message);
}

static GPtrArray *run_reference(const TestRandomGraph *random) {
  return test_run_graph(&tdl_ref_backend, random->graph, (TdlTensor **)random->inputs->pdata, 1,
                        NULL);
}

/* Returns NULL, or a report with the graph. */
static char *find_fault(TestGraphKind kind, guint32 seed, int steps) {
  g_autoptr(TestRandomGraph) random = test_random_graph_new(kind, seed, steps);
  g_autoptr(GPtrArray) expected = run_reference(random);
  const TdlBackend *backend = tdl_backend_host();
  for (TdlIsa isa = 0; isa < TDL_N_ISAS; isa++) {
    /* g_setenv() would log a line each time. */
    setenv("TIDLINFER_CPU_ISA", tdl_isa_name(isa), TRUE);
    for (guint gang = 1; tdl_isa_supported(isa) && gang <= (backend->gangs ? 2 : 1); gang++) {
      g_autofree char *fault = compare(random, expected, backend, gang);
      if (fault == NULL)
        continue;
      g_autofree char *dump = tdl_graph_dump(random->graph, FALSE);
      return g_strdup_printf("seed %u, %d steps, %s on %s, gang %u: %s\n%s", seed, steps,
                             backend->kind, tdl_isa_name(isa), gang, fault, dump);
    }
  }
  return NULL;
}

static void report_shortest(TestGraphKind kind, guint32 seed) {
  g_autofree char *report = NULL;
  for (int steps = 0; report == NULL && steps <= TEST_GRAPH_MOST_STEPS; steps++)
    report = find_fault(kind, seed, steps);
  g_printerr("%s\n", report != NULL ? report : "the fault did not come again");
  g_test_fail_printf("seed %u differs from ref", seed);
}

static void test_kind(gconstpointer data) {
  const TestGraphKind kind = GPOINTER_TO_UINT(data);
  guint32 first, last;
  test_chosen_seeds(DEFAULT_SEEDS, &first, &last);
  for (guint32 seed = first, faults = 0; seed <= last && faults < MOST_FAULTS_SHOWN; seed++) {
    /* So that a crash can be traced to its seed. */
    if (g_test_verbose())
      g_printerr("seed %u\n", seed);
    g_autofree char *fault = find_fault(kind, seed, TEST_GRAPH_MOST_STEPS);
    if (fault != NULL) {
      report_shortest(kind, seed);
      faults++;
    }
  }
}

/* The tolerances must not be so wide that a wrong result passes, nor the graphs trivial. */
static void test_sharpness(gconstpointer data) {
  const TestGraphKind kind = GPOINTER_TO_UINT(data);
  enum { SEEDS = 40 };
  gsize elements = 0, loose = 0, nodes = 0;
  for (guint32 seed = 1; seed <= SEEDS; seed++) {
    g_autoptr(TestRandomGraph) random = test_random_graph_new(kind, seed, TEST_GRAPH_MOST_STEPS);
    nodes += random->graph->n_nodes;
    for (guint output = 0; output < random->tolerances->len; output++) {
      const TdlTensor *tolerances = random->tolerances->pdata[output];
      for (gsize i = 0; i < tdl_shape_count(&tolerances->type.shape); i++, elements++)
        loose += test_tensor_real(tolerances, i) > 1e-3;
    }
  }
  g_test_message("%zu nodes; %zu of %zu elements may be off by 0.001", nodes, loose, elements);
  g_assert_cmpuint(nodes, >, (gsize)SEEDS * 5);
  g_assert_cmpuint(loose, <, elements / 20);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  for (guint kind = 0; kind < TEST_N_GRAPH_KINDS; kind++) {
    g_autofree char *graphs = g_strdup_printf("/graphs/%s", test_graph_kind_name(kind));
    g_autofree char *sharpness = g_strdup_printf("/sharpness/%s", test_graph_kind_name(kind));
    g_test_add_data_func(graphs, GUINT_TO_POINTER(kind), test_kind);
    g_test_add_data_func(sharpness, GUINT_TO_POINTER(kind), test_sharpness);
  }
  return g_test_run();
}
