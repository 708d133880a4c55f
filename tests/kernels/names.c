/* Checks the kernel names that `tidlinfer bench --profile` prints: with a vector instruction set,
 * no family of kernels may be left to plain C. */
#include <string.h>

#include "backend/cpu/program.h"
#include "support/random_graph.h"
#include "support/runner.h"
#include "vision/preprocess/pixel_kernels.h"

#define MOST_GRAPHS 400

static TdlBackend watched;
static GString *names;
static TestRandomGraph *graphs[MOST_GRAPHS];

static TdlProgram *compile_watched(TdlGraph *graph, const TdlCompileOptions *options,
                                   GError **error) {
  TdlProgram *program = tdl_cpu_backend.compile(graph, options, error);
  if (program != NULL)
    program->backend = &watched;
  return program;
}

static void note_kernel(TdlJob *job, const TdlTraceEvent *event) {
  g_autofree char *word = g_strdup_printf(" %s ", event->kernel);
  if (strstr(names->str, word) == NULL)
    g_string_append(names, word);
}

static void run_watched(TdlExecutable *executable, TdlJob *job) {
  job->trace = note_kernel;
  tdl_cpu_backend.run(executable, job);
}

static gboolean every_family_ran(void) {
  static const char *const families[] = {
      " conv\\w*_f32_", " conv\\w*_u8_", " depthwise\\w*_f32_",      " depthwise\\w*_u8_",
      " add_f32_",      " add_u8_",      " (max|average)_[uif]\\d+_"};
  for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
    if (!g_regex_match_simple(families[i], names->str, 0, 0))
      return FALSE;
  return TRUE;
}

static void collect_names(TdlIsa isa) {
  g_setenv("TIDLINFER_CPU_ISA", tdl_isa_name(isa), TRUE);
  g_string_truncate(names, 0);
  for (int i = 0; !every_family_ran(); i++) {
    g_assert_cmpint(i, <, MOST_GRAPHS);
    if (graphs[i] == NULL)
      graphs[i] = test_random_graph_new((i + 1) % TEST_N_GRAPH_KINDS, i + 1, TEST_GRAPH_MOST_STEPS);
    const TestRandomGraph *random = graphs[i];
    g_autoptr(GPtrArray) outputs =
        test_run_graph(&watched, random->graph, (TdlTensor **)random->inputs->pdata, 1, NULL);
    g_assert_nonnull(outputs);
  }
  g_test_message("%s", names->str);
}

static void test_names(gconstpointer data) {
  const TdlIsa isa = GPOINTER_TO_INT(data);
  collect_names(isa);
  /* Pooling's fallback is ORC. Quantising, which names no type, is ORC with every set. */
#ifdef __x86_64__
  /* There the portable kernels are SSE2, and SSE4.1 adds only to preprocessing. */
  const gboolean is_plain = isa <= TDL_ISA_SSE41;
#else
  const gboolean is_plain = isa == TDL_ISA_C;
#endif
  g_assert_cmpint(g_regex_match_simple("_c ", names->str, 0, 0), ==, is_plain);
  g_assert_cmpint(g_regex_match_simple("\\d_orc ", names->str, 0, 0), ==, is_plain);
  g_assert_cmpint(tdl_pixel_kernels(isa) == &tdl_pixel_kernels_c, ==, isa == TDL_ISA_C);
}

/* A set that is not detected would otherwise just go untested. */
static void test_best_set(gconstpointer expected) {
  g_unsetenv("TIDLINFER_CPU_ISA");
  g_assert_cmpstr(tdl_isa_name(tdl_isa_best()), ==, expected);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  watched = tdl_cpu_backend;
  watched.compile = compile_watched;
  watched.run = run_watched;
  names = g_string_new(NULL);
  /* Set where the processor is an emulator's, and so is known. */
  const char *best = g_getenv("TIDLINFER_TEST_BEST_ISA");
  if (best != NULL)
    g_test_add_data_func("/names/best-set", best, test_best_set);
  for (TdlIsa isa = 0; isa < TDL_N_ISAS; isa++) {
    g_autofree char *path = g_strdup_printf("/names/%s", tdl_isa_name(isa));
    if (tdl_isa_supported(isa))
      g_test_add_data_func(path, GINT_TO_POINTER(isa), test_names);
  }
  return g_test_run();
}
