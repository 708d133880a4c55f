/* libtidl_api.so where there is no TI core. */
#include <dlfcn.h>
#include <glib/gstdio.h>
#include <math.h>

#include "tidl/subgraphs.h"

#define ROUNDING 1e-5
#define FLOATS(...) ((float[]){__VA_ARGS__})
#define BUFFERS(...) ((float *[]){__VA_ARGS__})

static void check_floats(const float *actual, const float *wanted, int count) {
  for (int i = 0; i < count; i++)
    g_assert_cmpfloat_with_epsilon(actual[i], wanted[i], ROUNDING);
}

static void test_a_client_gets_right_results_from_several_threads(void) {
  g_autofree char *trace = test_client_on_colours(2, ROUNDING);
  g_assert_nonnull(strstr(trace, "subgraph 1: loaded on cpu\n"));
  g_assert_nonnull(strstr(trace, "subgraph 0: freed\n"));
}

static void check_jacinto(void) {
  g_free(test_client_on_jacinto());
}

static void test_its_inner_functions_are_hidden(void) {
  g_assert_null(dlsym(api.library, "tdl_subgraph_load"));
  g_assert_null(dlsym(api.library, "tdl_tidl_config_parse"));
}

/* Gives its input as each of its outputs. */
static TestTidl *copying_net(TdlDType dtype, TdlShape shape, int n_outputs) {
  TestTidl *tidl = test_tidl_new();
  TdlTidlLayer *split =
      test_tidl_layer(tidl, TDL_TIDL_SPLIT, test_tidl_input(tidl, dtype, shape), shape);
  for (int i = 1; i < n_outputs; i++)
    test_tidl_add_output(tidl, split, shape);
  for (int i = 0; i < n_outputs; i++)
    test_tidl_output(tidl, &split->outputs[i]);
  return tidl;
}

static void test_outputs_are_found_by_their_own_count(void) {
  test_save_subgraph(0, copying_net(TDL_U8, TDL_SHAPE(1, 1, 1, 1), 2),
                     TEST_SIDE("in", "0", "0", "1", "1")
                         TEST_SIDE("out", "0 0", "0 0", "1 1", "1 1"));
  float in[] = {1, 2, 3}, out[6] = {0};
  api.run(1, 0, 3, 1, 2, BUFFERS(in, in + 1, in + 2),
          BUFFERS(out, out + 1, out + 2, out + 3, out + 4, out + 5));
  check_floats(out, FLOATS(1, 1, 2, 2, 3, 3), 6);
}

static void test_inputs_come_in_the_order_of_the_net(void) {
  TestTidl *tidl = test_tidl_new();
  const TdlTidlTensor *a = test_tidl_input(tidl, TDL_U8, TDL_SHAPE(1, 1, 1, 1));
  const TdlTidlTensor *b = test_tidl_input(tidl, TDL_I8, TDL_SHAPE(1, 1, 1, 2));
  TdlTidlLayer *concat = test_tidl_layer(tidl, TDL_TIDL_CONCAT, b, TDL_SHAPE(1, 1, 1, 3));
  test_tidl_add_input(concat, a);
  test_tidl_output(tidl, concat->outputs);
  test_save_subgraph(
      0, tidl, TEST_SIDE("in", "0 0", "0 1", "1 10", "1 1") TEST_SIDE("out", "0", "1", "1", "1"));
  float out[6] = {0};
  api.run(1, 0, 2, 2, 1, BUFFERS(FLOATS(200), FLOATS(-1, 2), FLOATS(7), FLOATS(3, -4)),
          BUFFERS(out, out + 3));
  check_floats(out, FLOATS(-10, 20, 200, 30, -40, 7), 6);
}

static void test_bytes_cross_unchanged(void) {
  test_save_subgraph(0, copying_net(TDL_I8, TDL_SHAPE(1, 1, 1, 5), 1),
                     TEST_SIDE("in", "2", "1", "9", "1") TEST_SIDE("out", "2", "1", "1", "1"));
  gint8 in[] = {-128, -1, 0, 1, 127, 55}, out[] = {9, 9, 9, 9, 9, 55};
  float *inputs[] = {(float *)in}, *outputs[] = {(float *)out};
  api.run(1, 0, 1, 1, 1, inputs, outputs);
  g_assert_cmpmem(out, sizeof out, in, sizeof in);
  g_assert_true(outputs[0] == (float *)out);
}

static void test_quantising_rounds_and_saturates(void) {
  const TdlShape row = TDL_SHAPE(1, 1, 1, 10);
  float in[] = {0.999f, -0.999f, 0.0118f, -0.0118f, -1.5f, 1e30f, -1e30f, INFINITY, -INFINITY, NAN};
  float out[10];
  test_save_subgraph(0, copying_net(TDL_I8, row, 1),
                     TEST_SIDE("in", "0", "1", "128", "1") TEST_SIDE("out", "0", "1", "1", "1"));
  api.run(2, 0, 1, 1, 1, BUFFERS(in), BUFFERS(out));
  check_floats(out, FLOATS(127, -128, 2, -2, -128, 127, -128, 127, -128, 0), 10);
  test_save_subgraph(1, copying_net(TDL_U8, row, 1),
                     TEST_SIDE("in", "0", "0", "128", "1") TEST_SIDE("out", "0", "0", "1", "1"));
  api.run(2, 1, 1, 1, 1, BUFFERS(in), BUFFERS(out));
  check_floats(out, FLOATS(128, 0, 2, 0, 0, 255, 0, 255, 0, 0), 10);
}

static void test_either_side_may_have_channels_last(void) {
  const TdlShape shape = TDL_SHAPE(2, 2, 1, 3);
  test_save_subgraph(0, copying_net(TDL_U8, shape, 3),
                     TEST_SIDE("in", "0", "0", "1", "0")
                         TEST_SIDE("out", "0 0 2", "0 0 0", "1 1 2", "1 0 0"));
  float in[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, planar[12], interleaved[12];
  guint8 bytes[12];
  api.run(2, 0, 1, 1, 3, BUFFERS(in), BUFFERS(planar, interleaved, (float *)bytes));
  check_floats(planar, FLOATS(1, 3, 5, 2, 4, 6, 7, 9, 11, 8, 10, 12), 12);
  check_floats(interleaved, in, 12);
  for (int i = 0; i < 12; i++)
    g_assert_cmpfloat(bytes[i], ==, 2 * in[i]);

  /* Each float takes four cells of the net's row. */
  test_save_subgraph(1, copying_net(TDL_U8, TDL_SHAPE(1, 2, 1, 8), 1),
                     TEST_SIDE("in", "1", "0", "1", "0") TEST_SIDE("out", "2", "0", "1", "1"));
  api.run(2, 1, 1, 1, 1, BUFFERS(FLOATS(0.1f, 0.2f, 0.3f, 0.4f)), BUFFERS(planar));
  check_floats(planar, FLOATS(0.1f, 0.3f, 0.2f, 0.4f), 4);
}

static void test_softmax_and_arg_max_have_fixed_scales(void) {
  TestTidl *tidl = test_tidl_new();
  const TdlTidlTensor *x = test_tidl_input(tidl, TDL_U8, TDL_SHAPE(1, 3, 1, 1));
  const TdlTidlLayer *softmax = test_tidl_layer(tidl, TDL_TIDL_SOFTMAX, x, TDL_SHAPE(1, 3, 1, 1));
  const TdlTidlLayer *best = test_tidl_layer(tidl, TDL_TIDL_ARG_MAX, x, TDL_SHAPE(1, 1, 1, 1));
  for (int i = 0; i < 4; i++)
    test_tidl_output(tidl, i < 2 ? softmax->outputs : best->outputs);
  test_save_subgraph(0, tidl,
                     TEST_SIDE("in", "0", "0", "1", "1")
                         TEST_SIDE("out", "0 2 0 2", "0 0 0 0", "127.5 1 4 1", "1 1 1 1"));
  float doubled[3], quarter;
  guint8 bytes[3], index;
  api.run(1, 0, 1, 1, 4, BUFFERS(FLOATS(1, 2, 3)),
          BUFFERS(doubled, (float *)bytes, &quarter, (float *)&index));
  check_floats(doubled, FLOATS(0.180061f, 0.489457f, 1.330482f), 3);
  g_assert_cmpmem(bytes, 3, ((guint8[]){23, 62, 170}), 3);
  g_assert_cmpfloat(quarter, ==, 0.5);
  g_assert_cmpint(index, ==, 2);
}

static void test_detections_cross_as_floats(void) {
  TestTidl *tidl = test_tidl_new();
  const TdlTidlTensor *x = test_tidl_input(tidl, TDL_I8, TDL_SHAPE(1, 1, 1, 4));
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_DETECTION_OUTPUT, x, TDL_SHAPE(1, 1, 1, 28));
  test_tidl_add_input(layer, x);
  layer->detection.n_classes = 4;
  layer->detection.n_prior_values = 15;
  test_tidl_floats(tidl, "1  1 1 1 10 10 10 10 0.5  0 0 0 0  4 2");
  test_tidl_output(tidl, layer->outputs);
  test_save_subgraph(0, tidl,
                     TEST_SIDE("in", "0", "1", "1", "1") TEST_SIDE("out", "1", "0", "1", "0"));
  float row[8] = {[7] = 9};
  api.run(2, 0, 1, 1, 1, BUFFERS(FLOATS(0, 0, 100, 0)), BUFFERS(row));
  check_floats(row, FLOATS(0, 2, 1, 0.3f, 0.4f, 0.7f, 0.6f, 9), 8);

  test_save_subgraph(1, test_tidl_detector(), TEST_PLAIN_LINES);
  api.init(2, 1);
  test_take_warnings("output 0 is a list of floats, so it needs type 1");
}

static void test_lists_need_an_entry_for_each_tensor(void) {
  static const char *const cases[][2] = {
      {"inIsSigned = 0 0", "inIsSigned needs an entry for each input, of which the net has 1"},
      {"inScaleF2Q = 1 1", "inScaleF2Q needs an entry"},
      {"outScaleF2Q = 1 1", "outScaleF2Q needs an entry"},
      {"outIsNCHW = 1 1 1", "but it has 3"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *lines = g_strconcat(TEST_PLAIN_LINES, cases[i][0], NULL);
    test_save_subgraph(0, test_colour_net(), lines);
    test_run_colours_in_vain(1, 0);
    test_take_warnings(cases[i][1]);
  }
}

static void test_the_callers_counts_and_pointers_are_checked(void) {
  test_save_subgraph(0, copying_net(TDL_U8, TDL_SHAPE(1, 1, 1, 1), 2),
                     TEST_SIDE("in", "0", "0", "1", "1")
                         TEST_SIDE("out", "0 2", "0 0", "1 1", "1 1"));
  float real[2] = {0};
  api.run(1, 0, 2, 1, 1, BUFFERS(FLOATS(1), FLOATS(2)), BUFFERS(real, real + 1));
  test_take_warnings("given 1 inputs and 1 outputs, but its net has 1 and 2");
  g_assert_true(isnan(real[0]) && isnan(real[1]));

  guint8 bytes[] = {7, 7};
  api.run(1, 0, 1, 1, 2, BUFFERS(NULL), BUFFERS(NULL, (float *)bytes));
  test_take_warnings("null pointer");
  g_assert_cmpmem(bytes, 2, ((guint8[]){0, 7}), 2);
  api.run(1, 0, 1, 1, 2, NULL, NULL);
  test_take_warnings("null pointer");
  api.run(1, 0, -1, 1, 2, NULL, NULL);
  test_take_warnings("batch_size is -1");
  api.run(1, 0, 0, 1, 2, NULL, NULL);
}

static void test_bad_ids_are_logged(void) {
  g_assert_cmpint(api.preferred_batch(0), ==, 1);
  test_take_warnings("total_subgraphs is 0");
  api.init(-3, 0);
  test_take_warnings("total_subgraphs is -3");
  g_assert_cmpint(api.preferred_batch(2), >=, 1);
  api.init(5, 2);
  test_take_warnings("no subgraph 2: ids start at 0, and total_subgraphs is 2");
  api.run(2, -1, 1, 1, 1, NULL, NULL);
  test_take_warnings("no subgraph -1");
  api.free(2, G_MAXINT);
  test_take_warnings("no subgraph 2147483647");
  api.free(2, 1);
}

static void test_bad_files_are_logged_and_tried_again(void) {
  float untouched = 5;
  api.run(1, 0, 1, 1, 1, BUFFERS(&untouched), BUFFERS(&untouched));
  test_take_warnings("subgraph0.cfg: No such file");
  g_assert_cmpfloat(untouched, ==, 5);
  test_save_subgraph(0, test_colour_net(), TEST_PLAIN_LINES "inScaleF2Q = 0");
  api.init(1, 0);
  test_take_warnings("line 11: inScaleF2Q is \"0\"");

  g_autofree char *params =
      g_strconcat(test_save_subgraph(0, test_colour_net(), TEST_PLAIN_LINES), ".params", NULL);
  g_assert_true(g_file_set_contents(params, "short", -1, NULL));
  test_run_colours_in_vain(1, 0);
  test_take_warnings("the params file ends");
  g_assert_cmpint(g_remove(params), ==, 0);
  test_run_colours_in_vain(1, 0);
  test_take_warnings("paramsBinFile \"subgraph0.cfg.params\" was not found");

  test_save_subgraph(0, test_colour_net(), TEST_PLAIN_LINES "inIsSigned = 1");
  api.init(1, 0);
  test_take_warnings("inIsSigned disagrees with the net");
}

static void test_the_working_directory_is_the_default_folder(void) {
  test_save_subgraph(10, test_colour_net(), TEST_PLAIN_LINES);
  g_unsetenv("TIDL_SUBGRAPH_DIR");
  g_assert_cmpint(g_chdir(g_get_user_cache_dir()), ==, 0);
  test_run_colours(11, 10, 100, 1, ROUNDING);
}

static gpointer run_large_batches(gpointer seed) {
  for (int i = 0; i < 20; i++)
    test_run_colours(1, 0, 2 * api.preferred_batch(1) + i, GPOINTER_TO_INT(seed) * 100 + i,
                     ROUNDING);
  return NULL;
}

static void test_freeing_does_not_disturb_other_threads(void) {
  test_save_subgraph(0, test_colour_net(), TEST_PLAIN_LINES);
  GThread *threads[3];
  for (gsize i = 0; i < G_N_ELEMENTS(threads); i++)
    threads[i] = g_thread_new("caller", run_large_batches, GINT_TO_POINTER(i));
  for (int i = 0; i < 20; i++) {
    api.init(1, 0);
    api.free(1, 0);
  }
  for (gsize i = 0; i < G_N_ELEMENTS(threads); i++)
    g_thread_join(threads[i]);
}

int main(int argc, char **argv) {
  test_describing_init(&argc, &argv);
  g_test_add_func("/tidl-api/a-client-gets-tis-output-for-jacintonet", check_jacinto);
  test_add_fresh("/tidl-api/a-client-gets-right-results-from-several-threads",
                 test_a_client_gets_right_results_from_several_threads);
  test_add_fresh("/tidl-api/its-inner-functions-are-hidden", test_its_inner_functions_are_hidden);
  test_add_fresh("/tidl-api/outputs-are-found-by-their-own-count",
                 test_outputs_are_found_by_their_own_count);
  test_add_fresh("/tidl-api/inputs-come-in-the-order-of-the-net",
                 test_inputs_come_in_the_order_of_the_net);
  test_add_fresh("/tidl-api/bytes-cross-unchanged", test_bytes_cross_unchanged);
  test_add_fresh("/tidl-api/quantising-rounds-and-saturates", test_quantising_rounds_and_saturates);
  test_add_fresh("/tidl-api/either-side-may-have-channels-last",
                 test_either_side_may_have_channels_last);
  test_add_fresh("/tidl-api/softmax-and-arg-max-have-fixed-scales",
                 test_softmax_and_arg_max_have_fixed_scales);
  test_add_fresh("/tidl-api/detections-cross-as-floats", test_detections_cross_as_floats);
  test_add_fresh("/tidl-api/lists-need-an-entry-for-each-tensor",
                 test_lists_need_an_entry_for_each_tensor);
  test_add_fresh("/tidl-api/the-callers-counts-and-pointers-are-checked",
                 test_the_callers_counts_and_pointers_are_checked);
  test_add_fresh("/tidl-api/bad-ids-are-logged", test_bad_ids_are_logged);
  test_add_fresh("/tidl-api/bad-files-are-logged-and-tried-again",
                 test_bad_files_are_logged_and_tried_again);
  test_add_fresh("/tidl-api/the-working-directory-is-the-default-folder",
                 test_the_working_directory_is_the_default_folder);
  test_add_fresh("/tidl-api/freeing-does-not-disturb-other-threads",
                 test_freeing_does_not_disturb_other_threads);
  return g_test_run();
}
