/* An error and a hang at every OpenCL call in turn, with the emulated driver. Every frame must come
 * out in order and as `ref` computes it, and the pool must go while the call still hangs.
 *
 * Devices are found once in a process, and hangs take time but no work. So this program runs copies
 * of itself, all at once: one for each call that finds devices, and a few for the other calls. */
#include <gio/gio.h>
#include <stdlib.h>
#include <string.h>

#include "emulators/icd.h"
#include "support/opencl.h"
#include "support/pools.h"

#define ROUNDING 1e-5
#define SHARES 8
#define FRAMES 3
/* The runtime waits two seconds for a device. The rest is for a loaded machine. */
#define PROMPT (30 * G_TIME_SPAN_SECOND)
#define BOTH "device=opencl,cpu.0 batch-size=1 device-options=join-after=0,retry=1"

static const IcdControl *icd;
static TidlInferModel *model;
static const char *program;

/* Two kernels. */
static TidlInferModel *new_model(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 3, 8, 10));
  test_onnx_noise(onnx, "filters", TDL_SHAPE(8, 3, 1, 1));
  test_onnx_node(onnx, "c = Conv(x, filters)");
  test_onnx_node(onnx, "y = GlobalMaxPool(c)");
  test_onnx_output(onnx, "y");
  return test_model_load(onnx);
}

static void run_frames(TidlInferStream *stream) {
  static guint seed;
  for (guint i = 0; i < FRAMES; i++)
    test_push_noise(stream, model, seed + i);
  for (guint i = 0; i < FRAMES; i++)
    test_pop_and_check(stream, model, seed++, ROUNDING);
}

static void close_stream(TidlInferStream *stream) {
  const gint64 start = g_get_monotonic_time();
  g_object_unref(stream);
  g_assert_cmpint(g_get_monotonic_time() - start, <, PROMPT);
}

static void wait_until_all_is_released(void) {
  icd->request(ICD_WORKS, "*", 0);
  for (const gint64 start = g_get_monotonic_time(); icd->count_live() != 0; g_usleep(1000))
    g_assert_cmpint(g_get_monotonic_time() - start, <, 4 * PROMPT);
}

/* Frames flow until the call has been hit, and some more after that. */
static void hit_while_playing(IcdFault fault, const char *calls, guint nth, const char *options) {
  icd->request(fault, calls, nth);
  TidlInferStream *stream = test_stream_new(model, options);
  for (; icd->count_hits() == 0; g_usleep(2000))
    run_frames(stream);
  run_frames(stream);
  close_stream(stream);
  wait_until_all_is_released();
}

/* A stream whose device has loaded, however long that takes. */
static TidlInferStream *open_loaded(const char *options) {
  g_autoptr(TidlInferPool) pool = test_pool_new(model, options);
  g_variant_unref(tidlinfer_pool_inspect(pool));
  for (;; g_usleep(1000)) {
    g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(pool);
    g_autofree char *text = g_variant_print(stats, FALSE);
    if (strstr(text, "'loading'") == NULL)
      return tidlinfer_stream_new(pool);
  }
}

typedef struct {
  guint load, job, unload;
} Calls;

static Calls count_calls(const char *options) {
  icd->request(ICD_WORKS, "*", 0);
  TidlInferStream *stream = open_loaded(options);
  Calls calls = {icd->count_calls("*")};
  icd->request(ICD_WORKS, "*", 0);
  run_frames(stream);
  calls.job = icd->count_calls("*") / FRAMES;
  icd->request(ICD_WORKS, "*", 0);
  g_object_unref(stream);
  while (icd->count_live() != 0)
    g_usleep(1000);
  calls.unload = icd->count_calls("*");
  return calls;
}

static void hit_in_job(IcdFault fault, guint nth) {
  TidlInferStream *stream = open_loaded(BOTH ",deadline=200");
  icd->request(fault, "*", nth);
  while (icd->count_hits() == 0)
    run_frames(stream);
  run_frames(stream);
  close_stream(stream);
  wait_until_all_is_released();
}

static void hit_in_unload(IcdFault fault, guint nth) {
  TidlInferStream *stream = open_loaded(BOTH);
  run_frames(stream);
  icd->request(fault, "*", nth);
  close_stream(stream);
  while (icd->count_hits() == 0)
    g_usleep(1000);
  wait_until_all_is_released();
}

/* Loading is hit with the program in the cache, and then in the calls that only a build makes. */
static void hit_share(IcdFault fault, guint share) {
  count_calls("device=opencl batch-size=1");
  const Calls calls = count_calls("device=opencl batch-size=1");
  g_assert_cmpuint(MIN(calls.load, calls.unload), >, 10);
  g_assert_cmpuint(calls.job, >=, 5);
  const char *options = fault == ICD_HANGS ? BOTH ",load-deadline=50" : BOTH;
  for (guint nth = 1 + share; nth <= calls.load; nth += SHARES)
    hit_while_playing(fault, "*", nth, options);
  for (guint nth = 1 + share; nth <= 2 * calls.job; nth += SHARES)
    hit_in_job(fault, nth);
  for (guint nth = 1 + share; nth <= calls.unload; nth += SHARES)
    hit_in_unload(fault, nth);

  static const struct {
    const char *calls;
    guint nth;
  } building[SHARES] = {
      {"clCreateProgramWithSource", 1}, {"clBuildProgram", 1},     {"clGetProgramInfo", 1},
      {"clGetProgramInfo", 2},          {"clCreateKernel", 3},     {"clSetKernelArg", 2},
      {"clWaitForEvents", 1},           {"clEnqueueReadBuffer", 1}};
  g_autofree char *uncached = g_strdup_printf("%s,opencl-cache=%s/cold-%u-%u", options,
                                              g_get_user_cache_dir(), fault, share);
  hit_while_playing(fault, building[share].calls, building[share].nth, uncached);

  /* The check against cpu comes after the calls of any load. */
  static const char *const checking[] = {"clEnqueueWriteBuffer", "clEnqueueNDRangeKernel",
                                         "clWaitForEvents", "clEnqueueReadBuffer"};
  if (share < G_N_ELEMENTS(checking)) {
    g_autofree char *unchecked = g_strconcat(options, ",opencl-cache=off", NULL);
    hit_while_playing(fault, checking[share], 4, unchecked);
  }
}

static void hit_listing(IcdFault fault, guint nth) {
  icd->request(fault, "*", nth);
  TidlInferStream *stream = test_stream_new(model, BOTH);
  while (icd->count_hits() == 0)
    run_frames(stream);
  run_frames(stream);
  close_stream(stream);
  g_assert_cmpuint(icd->count_hits(), ==, 1);
}

static void run_copies(const char *job, IcdFault fault, guint first, guint count) {
  g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_object_unref);
  g_autoptr(GError) error = NULL;
  for (guint i = first; i < first + count; i++) {
    g_autofree char *number = g_strdup_printf("%u", i);
    g_ptr_array_add(copies, g_subprocess_new(0, &error, program, job,
                                             fault == ICD_HANGS ? "hang" : "fail", number, NULL));
    g_assert_no_error(error);
  }
  for (guint i = 0; i < count; i++)
    if (!g_subprocess_wait_check(copies->pdata[i], NULL, NULL))
      g_test_fail_printf("%s %u failed", job, first + i);
}

static guint listing_calls;

static void test_listing(gconstpointer fault) {
  g_assert_cmpuint(listing_calls, >, 5);
  run_copies("--listing", GPOINTER_TO_UINT(fault), 1, listing_calls);
}

static void test_the_rest(gconstpointer fault) {
  run_copies("--share", GPOINTER_TO_UINT(fault), 0, SHARES);
}

static void test_skipped(void) {
  g_test_skip("PoCL is not installed");
}

static int run_tests(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  if (icd == NULL) {
    g_test_add_func("/faults", test_skipped);
    return g_test_run();
  }
  /* This also builds the kernels once, for all the copies. */
  g_autofree char *cache = test_use_new_cache();
  test_need_opencl();
  listing_calls = icd->count_calls("*");
  count_calls("device=opencl batch-size=1");

  g_test_add_data_func("/errors/listing", GUINT_TO_POINTER(ICD_FAILS), test_listing);
  g_test_add_data_func("/errors/load-run-unload", GUINT_TO_POINTER(ICD_FAILS), test_the_rest);
  g_test_add_data_func("/hangs/listing", GUINT_TO_POINTER(ICD_HANGS), test_listing);
  g_test_add_data_func("/hangs/load-run-unload", GUINT_TO_POINTER(ICD_HANGS), test_the_rest);
  const int status = g_test_run();
  test_remove_folder(cache);
  return status;
}

int main(int argc, char **argv) {
  program = argv[0];
  icd = icd_control();
  model = new_model();
  const gboolean lists = argc == 4 && g_str_equal(argv[1], "--listing");
  if (!lists && !(argc == 4 && g_str_equal(argv[1], "--share")))
    return run_tests(argc, argv);
  const IcdFault fault = g_str_equal(argv[2], "hang") ? ICD_HANGS : ICD_FAILS;
  (lists ? hit_listing : hit_share)(fault, (guint)g_ascii_strtoull(argv[3], NULL, 10));
  /* A thread may still be inside the driver, whose destructors would not expect that. */
  _Exit(0);
}
