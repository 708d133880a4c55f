/* The check of a device against `cpu`, and its verdicts, with the emulated driver. */
#include <string.h>

#include "breaking.h"
#include "emulators/icd.h"
#include "support/opencl.h"
#include "support/pools.h"

static const IcdControl *icd;

/* Its outputs hide much of what it computes, and some of that is ill-conditioned or no number. */
static TidlInferModel *awkward_model(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(17);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 4, 4, 16));
  test_onnx_noise(onnx, "first", TDL_SHAPE(4, 4, 1, 1));
  test_onnx_noise(onnx, "second", TDL_SHAPE(4, 4, 1, 1));
  test_onnx_numbers(onnx, "far_down", TDL_F32, "[-20,-30,5,-25]");
  test_onnx_numbers(onnx, "far_up", TDL_F32, "30000");
  test_onnx_numbers(onnx, "step", TDL_F32, "0.01");
  test_onnx_numbers(onnx, "zero", TDL_I8, "3");
  test_onnx_noise(onnx, "gain", TDL_SHAPE(16));
  test_onnx_node(onnx, "roots = Sqrt(x)");
  test_onnx_node(onnx, "mixed = Conv(roots, first)");
  test_onnx_node(onnx, "best = ArgMax(mixed) axis=3");
  test_onnx_node(onnx, "logits = Conv(x, second, far_down)");
  test_onnx_node(onnx, "scores = Sigmoid(logits)");
  test_onnx_node(onnx, "offset = Add(x, far_up)");
  test_onnx_node(onnx, "normal = LayerNormalization(offset, gain)");
  test_onnx_node(onnx, "steps = QuantizeLinear(x, step, zero)");
  test_onnx_node(onnx, "reals = DequantizeLinear(steps, step, zero)");
  test_onnx_node(onnx, "bent = Tanh(reals)");
  test_onnx_node(onnx, "looked_up = QuantizeLinear(bent, step, zero)");
  test_onnx_output(onnx, "looked_up");
  test_onnx_output(onnx, "best");
  test_onnx_output(onnx, "scores");
  test_onnx_output(onnx, "normal");
  return test_model_load(onnx);
}

static void test_every_launch(void) {
  g_autoptr(TidlInferModel) model = awkward_model();
  g_auto(TestLoaded) loaded = test_loaded_new(model, "");
  TdlClExecutable *executable = loaded.executables->pdata[0];
  g_autoptr(GError) error = NULL;
  test_check_agreement(executable, &error);
  g_assert_no_error(error);
  g_assert_cmpuint(executable->code->launches->len, >=, 6);
  for (guint i = 0; i < executable->code->launches->len; i++) {
    const char *kernel = tdl_cl_launch_at(executable, i)->kernel;
    g_test_message("%s", kernel);
    g_assert_true(test_catches(executable, i, ICD_NOT_AT_ALL, 1));
    g_assert_true(test_catches(executable, i, ICD_NOT_AT_ALL, 2));
    g_assert_true(test_catches(executable, i, ICD_FIRST_FRAME_ONLY, 1));
    /* One of these is a score of 1e-11, beside others near 1. */
    if (g_str_has_prefix(kernel, "conv"))
      g_assert_true(test_catches(executable, i, ICD_ONE_WORD, 1));
  }
}

static TidlInferModel *model_with(const char *weights) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 3, 8, 10));
  test_onnx_noise(onnx, weights, TDL_SHAPE(8, 3, 1, 1));
  test_onnx_node(onnx, "c = Conv(x, %s)", weights);
  test_onnx_node(onnx, "y = GlobalMaxPool(c)");
  test_onnx_output(onnx, "y");
  return test_model_load(onnx);
}

/* Returns the launches that a start takes. `error` may be NULL if it should succeed. */
static guint start(const char *weights, const char *settings, GError **error) {
  g_autoptr(TidlInferModel) model = model_with(weights);
  g_autofree char *options = g_strconcat("device=opencl.0 ", settings, NULL);
  icd->request(ICD_WORKS, "*", 0);
  g_autoptr(TidlInferPool) pool = test_pool_try(model, options, error);
  for (gboolean is_loading = pool != NULL; is_loading; g_usleep(1000)) {
    g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(pool);
    g_autofree char *state = test_report_text(stats, "devices/0/state");
    is_loading = g_str_equal(state, "'loading'");
    if (g_str_equal(state, "'failed'"))
      g_propagate_error(error, tidlinfer_pool_pop_warning(pool));
  }
  g_assert_true(pool != NULL || error != NULL);
  return icd->count_calls("clEnqueueNDRangeKernel");
}

static void test_verdicts_are_kept(void) {
  const guint cold = start("filters", "", NULL), warm = start("filters", "", NULL);
  g_assert_cmpuint(warm, <, cold);
  g_assert_cmpuint(start("other_filters", "", NULL), ==, cold);
  g_assert_cmpuint(start("filters", "batch-size=3", NULL), ==, cold);
  g_assert_cmpuint(start("filters", "device-options=opencl-cache=off", NULL), ==, cold);

  icd->disguise(FALSE, "a worse driver");
  icd_set_habits((IcdHabits){ICD_SLIGHTLY, "pool*"});
  for (int again = 0; again < 2; again++) {
    g_autoptr(GError) error = NULL;
    g_assert_true((start("filters", "", &error) == warm) == again);
    g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE);
    g_assert_true(g_pattern_match_simple(
        "*opencl.0*kernel pool* gives * where cpu gives *another version of its driver*",
        error->message));
  }
  icd->disguise(FALSE, "a mended driver");
  icd_set_habits((IcdHabits){0});
  g_assert_cmpuint(start("filters", "", NULL), ==, cold);
}

static void test_weights_are_not_held_twice(void) {
  g_autoptr(TidlInferModel) model = model_with("filters");
  g_auto(TestLoaded) loaded = test_loaded_new(model, "device-options=opencl-cache=off");
  TdlExecutable *executable = loaded.executables->pdata[0];
  const TdlClProgram *program = (const TdlClProgram *)executable->program;
  g_assert_nonnull(program->graph);
  /* The second time is that of a device which is loaded again after a failure. */
  for (int again = 0; again < 2; again++) {
    g_assert_cmpint(program->base.backend->verify(executable, NULL, NULL), ==, TDL_VERDICT_RIGHT);
    g_assert_null(program->graph);
  }
}

static void test_skipped(void) {
  g_test_skip("PoCL is not installed");
}

int main(int argc, char **argv) {
  g_autofree char *cache = test_use_new_cache();
  g_test_init(&argc, &argv, NULL);
  icd = icd_control();
  g_test_add_func("/every-launch", icd != NULL ? test_every_launch : test_skipped);
  if (icd != NULL) {
    g_test_add_func("/verdicts-are-kept", test_verdicts_are_kept);
    g_test_add_func("/weights-are-not-held-twice", test_weights_are_not_held_twice);
  }
  const int status = g_test_run();
  test_remove_folder(cache);
  return status;
}
