/* `auto` with an emulated GPU that is right, wrong, slow to compile or crashes. The helper process
 * is the real one, and has the habits of ICD_HABITS. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "emulators/icd.h"
#include "emulators/icd_habits.h"
#include "support/opencl.h"
#include "support/pools.h"

#define ROUNDING 1e-5
#define FRAMES 8
/* Longer than the test may take, so whatever waits for such a build fails. */
#define ENDLESS "3600000"

static const IcdControl *icd;
static TidlInferModel *model;

static TidlInferModel *new_model(const char *folder) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 3, 8, 10));
  test_onnx_noise(onnx, "filters", TDL_SHAPE(8, 3, 1, 1));
  test_onnx_node(onnx, "c = Conv(x, filters)");
  test_onnx_node(onnx, "y = GlobalMaxPool(c)");
  test_onnx_output(onnx, "y");
  g_autofree char *path = g_build_filename(folder, "model.onnx", NULL);
  test_onnx_save(onnx, path);
  return tidlinfer_model_load(path, NULL, NULL);
}

/* Each name is a cache of its own. */
static TidlInferPool *new_pool(const char *cache, const char *habits, const char *join_after) {
  g_autofree char *all_habits = g_strconcat("gpu ", habits, NULL);
  g_setenv("ICD_HABITS", all_habits, TRUE);
  g_autofree char *options = g_strdup_printf(
      "device=auto device-options=opencl-kernels=vector,retry=1,load-deadline=" ENDLESS
      ",opencl-cache=%s/%s%s%s",
      g_get_user_cache_dir(), cache, join_after ? ",join-after=" : "",
      join_after ? join_after : "");
  icd->request(ICD_WORKS, "*", 0);
  return test_pool_new(model, options);
}

static void run_frames(TidlInferPool *pool) {
  static guint seed;
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  for (guint i = 0; i < FRAMES; i++)
    test_push_noise(stream, model, (seed + i) % 64);
  for (guint i = 0; i < FRAMES; i++)
    test_pop_and_check(stream, model, seed++ % 64, ROUNDING);
  /* The helper gives way to any other work. */
  g_usleep(5000);
}

/* -1 if the pool has no GPU. */
static gint64 gpu_requests(TidlInferPool *pool) {
  g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(pool);
  g_autoptr(GVariant) devices = g_variant_lookup_value(stats, "devices", NULL);
  g_autoptr(GVariant) last = g_variant_get_child_value(devices, g_variant_n_children(devices) - 1);
  const char *name = "";
  guint64 requests = 0;
  g_variant_lookup(last, "name", "&s", &name);
  g_variant_lookup(last, "requests", "t", &requests);
  return g_str_equal(name, "gpu.0") ? (gint64)requests : -1;
}

static gboolean has_child(void) {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void wait_until_all_is_released(void) {
  while (has_child() || icd->count_live() > 0)
    g_usleep(1000);
}

static void test_short_run(void) {
  g_autoptr(TidlInferPool) pool = new_pool("short", "", NULL);
  run_frames(pool);
  g_assert_cmpint(gpu_requests(pool), ==, -1);
  g_clear_object(&pool);
  g_assert_cmpuint(icd->count_calls("*"), ==, 0);
}

static void test_joins(void) {
  for (int is_warm = 0; is_warm < 2; is_warm++) {
    /* A helper would be noticed. */
    g_autoptr(TidlInferPool) pool = new_pool("right", is_warm ? "build-crash" : "", "1");
    while (gpu_requests(pool) <= 0) {
      run_frames(pool);
      g_autoptr(GError) warning = tidlinfer_pool_pop_warning(pool);
      g_assert_no_error(warning);
    }
    g_assert_cmpuint(icd->count_calls("clCreateProgramWithSource"), ==, 0);
    g_clear_object(&pool);
    wait_until_all_is_released();
  }
}

static void test_inspecting_hurries(void) {
  g_autoptr(TidlInferPool) pool = new_pool("right", "", NULL);
  test_assert_report(tidlinfer_pool_inspect(pool), "plans/1/kind", "'gpu'");
}

static void expect_to_be_left_out(const char *habits, const char *pattern) {
  g_autoptr(TidlInferPool) pool = new_pool(habits, habits, "0");
  g_autoptr(GError) warning = NULL;
  while ((warning = tidlinfer_pool_pop_warning(pool)) == NULL)
    run_frames(pool);
  g_test_message("%s", warning->message);
  g_assert_true(g_pattern_match_simple(pattern, warning->message));
  wait_until_all_is_released();
  g_assert_cmpuint(icd->count_calls("clCreateProgramWithSource"), ==, 0);

  icd->request(ICD_WORKS, "*", 0);
  for (int i = 0; i < 10; i++)
    run_frames(pool);
  g_assert_cmpint(gpu_requests(pool), ==, 0);
  g_assert_cmpuint(icd->count_calls("*"), ==, 0);
  g_assert_null(tidlinfer_pool_pop_warning(pool));
}

static void test_wrong_kernel(void) {
  wait_until_all_is_released();
  icd_set_habits((IcdHabits){ICD_SLIGHTLY, "conv*"});
  expect_to_be_left_out("wrong=conv*", "gpu.0 is left out: *kernel conv*another version*");
  icd_set_habits((IcdHabits){0});
}

static void test_crash(void) {
  expect_to_be_left_out("build-crash", "gpu.0 is left out: its driver crashed*another version*");
}

static TidlInferPool *start_slow_build(const char *habit) {
  TidlInferPool *pool = new_pool("slow", habit, "0");
  while (!has_child())
    run_frames(pool);
  for (int i = 0; i < 40; i++)
    run_frames(pool);
  g_assert_cmpint(gpu_requests(pool), ==, 0);
  g_assert_null(tidlinfer_pool_pop_warning(pool));
  return pool;
}

static void test_slow_build(gconstpointer habit) {
  g_object_unref(start_slow_build(habit));
  wait_until_all_is_released();
  g_assert_cmpuint(icd->count_calls("clCreateContext"), ==, 0);
}

/* The helper is then an orphan, and comes to this process. */
static void test_exit(void) {
  if (g_test_subprocess()) {
    start_slow_build("build-burn=" ENDLESS);
    test_remove_folder(g_get_user_cache_dir());
    exit(0);
  }
  g_assert_cmpint(prctl(PR_SET_CHILD_SUBREAPER, 1), ==, 0);
  g_test_trap_subprocess(NULL, 0, 0);
  g_test_trap_assert_passed();
  int status;
  g_assert_cmpint(wait(&status), >, 0);
  g_assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void test_skipped(void) {
  g_test_skip("PoCL is not installed");
}

int main(int argc, char **argv) {
  g_setenv("ICD_HABITS", "gpu", TRUE);
  g_autofree char *cache = test_use_new_cache();
  g_test_init(&argc, &argv, NULL);
  icd = icd_control();
  model = new_model(cache);
  g_test_add_func("/short-run", icd != NULL ? test_short_run : test_skipped);
  if (icd != NULL) {
    g_test_add_func("/joins", test_joins);
    g_test_add_func("/inspecting-hurries", test_inspecting_hurries);
    g_test_add_func("/wrong-kernel", test_wrong_kernel);
    g_test_add_func("/crash", test_crash);
    g_test_add_data_func("/build-sleeps", "build-sleep=" ENDLESS, test_slow_build);
    g_test_add_data_func("/build-burns", "build-burn=" ENDLESS, test_slow_build);
    g_test_add_func("/exit", test_exit);
  }
  const int status = g_test_run();
  test_remove_folder(cache);
  return status;
}
