/* Pools on PoCL, through the emulated driver, which counts its calls. */
#include <json-glib/json-glib.h>
#include <string.h>

#include "emulators/icd.h"
#include "support/describing.h"
#include "support/opencl.h"
#include "support/pools.h"

#define ROUNDING 1e-5
/* The driver has four compute units, which this makes two devices. */
#define UNITS "2"

static const IcdControl *icd;
static TidlInferModel *model;

static void run_frames(TidlInferPool *pool, guint count) {
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  for (guint i = 0; i < count; i++)
    test_push_noise(stream, model, i);
  tidlinfer_stream_drain(stream);
  for (guint i = 0; i < count; i++)
    test_pop_and_check(stream, model, i, ROUNDING);
  g_assert_null(tidlinfer_pool_pop_warning(pool));
}

static void run_once(const char *options, guint frames) {
  icd->request(ICD_WORKS, "*", 0);
  g_autoptr(TidlInferPool) pool = test_pool_new(model, options);
  run_frames(pool, frames);
}

static void test_batch_is_one_launch(gconstpointer kernels) {
  g_autofree char *options = g_strdup_printf(
      "device=opencl.0 batch-size=5 batch-timeout=3600000 device-options=opencl-kernels=%s",
      (const char *)kernels);
  g_autoptr(TidlInferPool) pool = test_pool_new(model, options);
  run_frames(pool, 1);
  icd->request(ICD_WORKS, "*", 0);
  run_frames(pool, 1);
  const guint launches = icd->count_calls("clEnqueueNDRangeKernel");
  g_assert_cmpuint(launches, >, 0);
  icd->request(ICD_WORKS, "*", 0);
  run_frames(pool, 5 + 5 + 3);
  g_assert_cmpuint(icd->count_calls("clEnqueueNDRangeKernel"), ==, (guint64)3 * launches);
  g_assert_cmpuint(icd->count_calls("clCreate*") + icd->count_calls("clSet*"), ==, 0);
}

/* While one job is stuck in its download, the other context uploads and computes the next. */
static void test_contexts_overlap(void) {
  g_autoptr(TidlInferPool) pool =
      test_pool_new(model, "device=opencl.0 batch-size=1 device-options=deadline=600000");
  run_frames(pool, 1);
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  icd->request(ICD_HANGS, "clEnqueueReadBuffer", 1);
  for (guint i = 0; i < 2; i++)
    test_push_noise(stream, model, i);
  while (icd->count_calls("clWaitForEvents") < 1)
    g_usleep(1000);
  icd->request(ICD_WORKS, "*", 0);
  for (guint i = 0; i < 2; i++)
    test_pop_and_check(stream, model, i, ROUNDING);
}

static void test_sub_devices(void) {
  g_autoptr(TidlInferPool) pool = test_pool_new(model, "device=opencl batch-size=1");
  test_assert_report(tidlinfer_pool_get_stats(pool), "devices/1/name", "'opencl.1'");
  while (test_report_number(tidlinfer_pool_get_stats(pool), "devices/0/requests") == 0 ||
         test_report_number(tidlinfer_pool_get_stats(pool), "devices/1/requests") == 0)
    run_frames(pool, 16);
}

/* Returns how many programs were built from source. */
static guint count_builds(const char *cache) {
  g_autofree char *options =
      g_strconcat("device=opencl.0 device-options=opencl-cache=", cache, NULL);
  run_once(options, 2);
  return icd->count_calls("clCreateProgramWithSource");
}

static void damage_file(const char *folder, const char *name) {
  g_autofree char *path = g_build_filename(folder, name, NULL);
  g_autofree char *contents = NULL;
  gsize size;
  g_assert_true(g_file_get_contents(path, &contents, &size, NULL));
  contents[size / 2] ^= 1;
  g_assert_true(g_file_set_contents(path, contents, (gssize)size, NULL));
}

/* The program and its verdict. */
static void damage_both_files(const char *folder) {
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  g_autofree char *first = g_strdup(g_dir_read_name(dir));
  g_autofree char *second = g_strdup(g_dir_read_name(dir));
  g_assert_null(g_dir_read_name(dir));
  damage_file(folder, first);
  damage_file(folder, second);
}

static void test_cache(void) {
  g_autofree char *folder = g_build_filename(g_get_user_cache_dir(), "own", NULL);
  g_assert_cmpuint(count_builds(folder), ==, 1);
  g_assert_cmpuint(count_builds(folder), ==, 0);
  g_assert_cmpuint(count_builds("off"), ==, 1);
  g_assert_cmpuint(icd->count_calls("clGetProgramInfo"), ==, 0);

  damage_both_files(folder);
  g_assert_cmpuint(count_builds(folder), ==, 1);
  g_assert_cmpuint(icd->count_calls("clCreateProgramWithBinary"), ==, 0);
  g_assert_cmpuint(count_builds(folder), ==, 0);

  icd->disguise(FALSE, "a newer driver");
  g_assert_cmpuint(count_builds(folder), ==, 1);
  g_assert_cmpuint(count_builds(folder), ==, 0);
  icd->disguise(FALSE, NULL);
}

static gboolean slices_overlap(JsonObject *a, JsonObject *b) {
  const double a_start = json_object_get_double_member(a, "ts");
  const double b_start = json_object_get_double_member(b, "ts");
  return a_start < b_start + json_object_get_double_member(b, "dur") &&
         b_start < a_start + json_object_get_double_member(a, "dur");
}

static GPtrArray *slices_of(JsonArray *events, const char *stage, const char *kind) {
  GPtrArray *slices = g_ptr_array_new();
  for (guint i = 0; i < json_array_get_length(events); i++) {
    JsonObject *event = json_array_get_object_element(events, i);
    if (!g_str_equal(json_object_get_string_member(event, "name"), stage))
      continue;
    g_assert_true(g_str_has_prefix(json_object_get_string_member(event, "cat"), kind));
    g_ptr_array_add(slices, event);
  }
  return slices;
}

/* One frame is stuck in its download until a second has been through both groups. A third reaching
 * the device shows that it has. */
static void run_past_a_stuck_frame(const char *options, guint frames) {
  g_autoptr(TidlInferPool) pool = test_pool_new(model, options);
  run_frames(pool, 1);
  icd->request(ICD_WORKS, "*", 0);
  run_frames(pool, 1);
  const guint reads = icd->count_calls("clEnqueueReadBuffer");
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  icd->request(ICD_HANGS, "clEnqueueReadBuffer", 1);
  for (guint i = 2; i < frames; i++)
    test_push_noise(stream, model, i);
  while (icd->count_calls("clEnqueueReadBuffer") <= 1 + reads)
    g_usleep(1000);
  icd->request(ICD_WORKS, "*", 0);
  for (guint i = 2; i < frames; i++)
    test_pop_and_check(stream, model, i, ROUNDING);
  g_assert_null(tidlinfer_pool_pop_warning(pool));
}

static void test_cut_in_two(void) {
  enum { FRAMES = 20 };
  g_autofree char *path = g_build_filename(g_get_user_cache_dir(), "trace.json", NULL);
  g_autofree char *options = g_strconcat(
      "device=opencl.0 batch-size=1 layer-map=0-1=opencl,2-=cpu device-options=deadline=600000 "
      "trace-file=",
      path, NULL);
  run_past_a_stuck_frame(options, FRAMES);

  g_autoptr(JsonParser) parser = json_parser_new();
  g_assert_true(json_parser_load_from_file(parser, path, NULL));
  JsonNode *root = json_parser_get_root(parser);
  JsonArray *events = JSON_NODE_HOLDS_ARRAY(root)
                          ? json_node_get_array(root)
                          : json_object_get_array_member(json_node_get_object(root), "traceEvents");
  g_autoptr(GPtrArray) first = slices_of(events, "group 0", "opencl");
  g_autoptr(GPtrArray) second = slices_of(events, "group 1", "cpu");
  g_assert_cmpuint(first->len, ==, FRAMES);
  g_assert_cmpuint(second->len, ==, FRAMES);
  guint overlaps = 0;
  for (guint i = 0; i < FRAMES * FRAMES; i++)
    overlaps += slices_overlap(first->pdata[i / FRAMES], second->pdata[i % FRAMES]);
  g_test_message("%u pairs of slices overlap", overlaps);
  g_assert_cmpuint(overlaps, >, 0);
}

static void test_profile_and_dumps(void) {
  g_autoptr(TidlInferPool) pool = test_pool_new(model, "device=opencl.0");
  g_autoptr(GVariant) profile = tidlinfer_pool_profile(pool, 0.01, NULL);
  g_autofree char *text = g_variant_print(profile, FALSE);
  g_assert_nonnull(strstr(text, "conv3x3_0"));

  g_autoptr(TidlInferOptions) options = test_options("device=opencl");
  const char *const stages[][2] = {
      {"lower-dense", "conv("}, {"launches", "conv3x3_0: "}, {"kernels", "void conv3x3_0(global"}};
  for (gsize i = 0; i < G_N_ELEMENTS(stages); i++) {
    g_autofree char *dump = tidlinfer_model_dump(model, options, stages[i][0], FALSE, NULL);
    g_assert_nonnull(strstr(dump, stages[i][1]));
  }
}

static void test_wrong_setting(void) {
  g_autoptr(GError) error = NULL;
  g_assert_null(test_pool_try(model, "device=opencl device-options=opencl-kernels=fast", &error));
  g_assert_nonnull(strstr(error->message, "opencl-kernels must be auto, tiled or vector"));
  g_clear_error(&error);
  g_assert_null(test_pool_try(model, "device=opencl device-options=opencl-memory=fast", &error));
  g_assert_nonnull(strstr(error->message, "opencl-memory must be auto, shared or separate"));
}

static void test_nothing_is_left(void) {
  if (icd == NULL)
    g_test_skip("PoCL is not installed");
  else
    g_assert_cmpint(icd->count_live(), ==, 0);
}

int main(int argc, char **argv) {
  g_setenv("POCL_MAX_PTHREAD_COUNT", "4", TRUE);
  g_setenv("TIDLINFER_OPENCL_UNITS", UNITS, TRUE);
  g_autofree char *cache = test_use_new_cache();
  g_test_init(&argc, &argv, NULL);
  icd = icd_control();
  model = test_small_model();
  if (icd != NULL) {
    g_test_add_data_func("/batch-is-one-launch-vector", "vector", test_batch_is_one_launch);
    g_test_add_data_func("/batch-is-one-launch-tiled", "tiled", test_batch_is_one_launch);
    g_test_add_func("/contexts-overlap", test_contexts_overlap);
    g_test_add_func("/sub-devices", test_sub_devices);
    g_test_add_func("/cache", test_cache);
    g_test_add_func("/cut-in-two", test_cut_in_two);
    g_test_add_func("/profile-and-dumps", test_profile_and_dumps);
    g_test_add_func("/wrong-setting", test_wrong_setting);
  }
  g_test_add_func("/nothing-is-left", test_nothing_is_left);
  const int status = g_test_run();
  test_remove_folder(cache);
  return status;
}
