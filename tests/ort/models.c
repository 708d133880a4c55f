/* Models on the real ONNX Runtime. Our importer has no Det, Compress or Loop. */
#include <glib/gstdio.h>
#include <unistd.h>

#include "model/model.h"
#include "ort/rig.h"
#include "support/describing.h"
#include "support/pools.h"

#define FLOATS(...) ((const float[]){__VA_ARGS__})

static TidlInferModel *try_load(const TestOnnx *onnx, const char *settings, GError **error) {
  g_autoptr(TidlInferOptions) options = test_options(settings);
  return tidlinfer_model_load(test_scratch_model("model.onnx", onnx), options, error);
}

static TidlInferModel *load(const TestOnnx *onnx, const char *settings) {
  g_autoptr(GError) error = NULL;
  TidlInferModel *model = try_load(onnx, settings, &error);
  g_assert_no_error(error);
  return model;
}

static void push(TidlInferStream *stream, TidlInferModel *model, const float *values) {
  const TdlType *type = &((TdlValue *)tdl_model_graph(model)->inputs->pdata[0])->type;
  g_autoptr(GBytes) bytes = g_bytes_new(values, tdl_type_bytes(type));
  g_autoptr(TidlInferTensor) tensor =
      tidlinfer_tensor_new(NULL, "float32", type->shape.dims, type->shape.rank, bytes, NULL);
  g_assert_true(tidlinfer_stream_push_tensors(stream, &tensor, 1, NULL));
}

static TidlInferResult *infer_on(TidlInferStream *stream, TidlInferModel *model,
                                 const float *values) {
  push(stream, model, values);
  return tidlinfer_stream_pop(stream);
}

static TidlInferResult *infer(TidlInferModel *model, const char *options, const float *values) {
  g_autoptr(TidlInferStream) stream = test_stream_new(model, options);
  return infer_on(stream, model, values);
}

static void assert_output(const TidlInferResult *result, guint index, TdlDType dtype,
                          const char *numbers) {
  g_assert_no_error((GError *)tidlinfer_result_get_error(result));
  g_autoptr(TdlTensor) wanted = test_tensor_parse(dtype, numbers);
  const TdlTensor actual = test_result_tensor(result, index);
  g_autofree char *type = tdl_type_to_string(&actual.type);
  g_autofree char *wanted_type = tdl_type_to_string(&wanted->type);
  g_assert_cmpstr(type, ==, wanted_type);
  g_assert_cmpfloat(test_tensor_max_difference(&actual, wanted), <, 1e-5);
}

/* The determinant of each channel. */
static TestOnnx *determinants(TdlShape input) {
  TestOnnx *onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, input);
  test_onnx_node(onnx, "y = Det(x)");
  test_onnx_typed_output(onnx, "y", TDL_F32);
  return onnx;
}

static const float matrices[] = {1, 2, 3, 4, 2, 0, 0, 3, 0, 1, 1, 0};

static void test_suggestion(void) {
  g_autoptr(TestOnnx) onnx = determinants(TDL_SHAPE(1, 3, 2, 2));
  g_autoptr(GError) error = NULL;
  g_assert_null(try_load(onnx, "device=auto", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_UNSUPPORTED, "Det");
  test_assert_error_has(error, TIDLINFER_ERROR_UNSUPPORTED, "device=ort");
}

static void test_supported_model(void) {
  g_autoptr(TidlInferModel) model = test_small_model();
  g_autoptr(TidlInferStream) stream = test_stream_new(model, "device=ort batch-size=2");
  for (guint i = 0; i < 4; i++)
    test_push_noise(stream, model, i);
  for (guint i = 0; i < 4; i++)
    test_pop_and_check(stream, model, i, 1e-5);
}

static void test_unsupported_model(void) {
  g_autoptr(TestOnnx) onnx = determinants(TDL_SHAPE(-1, 3, -1, -1));
  g_autoptr(TidlInferModel) model = load(onnx, "device=cpu, ORT.0;input-size=2x2");
  g_autoptr(TidlInferResult) result = infer(model, "device=cpu,ort,ref", matrices);
  assert_output(result, 0, TDL_F32, "1x3[-2,6,-1]");

  g_autoptr(GError) error = NULL;
  g_assert_null(test_pool_try(model, "device=auto", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_UNSUPPORTED, "only another runtime");
}

static void test_fixed_batch(void) {
  g_autoptr(TestOnnx) onnx = determinants(TDL_SHAPE(4, 3, 2, 2));
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort");
  g_autoptr(TidlInferResult) result = infer(model, "device=ort", matrices);
  assert_output(result, 0, TDL_F32, "1x3[-2,6,-1]");
}

static void test_description(void) {
  g_autoptr(TestOnnx) onnx = determinants(TDL_SHAPE(1, 3, 8, 8));
  test_onnx_metadata(onnx, "names", "{0: 'red', 1: 'green', 2: 'blue'}");
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort");
  g_autoptr(TidlInferOptions) options = test_options("mean=0;std=255");
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, &error);
  g_assert_no_error(error);
  g_assert_true(g_str_has_prefix(test_described(description, "decoder"), "classification"));
}

/* The values above a threshold, and their places. */
static TestOnnx *above(const char *threshold) {
  TestOnnx *onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(5));
  test_onnx_numbers(onnx, "threshold", TDL_F32, threshold);
  test_onnx_node(onnx, "high = Greater(x, threshold)");
  test_onnx_node(onnx, "values = Compress(x, high)");
  test_onnx_node(onnx, "places = NonZero(high)");
  test_onnx_typed_output(onnx, "values", TDL_F32);
  test_onnx_typed_output(onnx, "places", TDL_I64);
  return onnx;
}

static void test_changing_sizes(void) {
  g_autoptr(TestOnnx) onnx = above("1000.0");
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort;device-options=ort-rows=3");
  g_autoptr(TidlInferResult) few = infer(model, "device=ort", FLOATS(0, 2000, 0, 3000, 0));
  assert_output(few, 0, TDL_F32, "[2000,3000,0]");
  assert_output(few, 1, TDL_I64, "1x3[1,3,-1]");
  g_autoptr(TidlInferResult) none = infer(model, "device=ort", FLOATS(0, 0, 0, 0, 0));
  assert_output(none, 1, TDL_I64, "1x3[-1,-1,-1]");
  g_autoptr(TidlInferResult) many = infer(model, "device=ort", FLOATS(5e3, 4e3, 3e3, 2e3, 2e3));
  assert_output(many, 0, TDL_F32, "[5000,4000,3000]");

  /* Here a trial finds all five. */
  g_autoptr(TestOnnx) low = above("0.0");
  g_autoptr(TidlInferModel) roomy = load(low, "device=ort;device-options=ort-rows=3");
  test_assert_report(tidlinfer_model_inspect(roomy), "outputs/0/shape", "[10]");
}

/* Our importer has these rows too, and the two must agree. */
static void test_rows_as_on_the_cpu(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(4));
  test_onnx_node(onnx, "y = NonZero(x)");
  test_onnx_typed_output(onnx, "y", TDL_I64);
  g_autoptr(TidlInferModel) model = load(onnx, "");
  for (int i = 0; i < 2; i++) {
    g_autoptr(TidlInferResult) result =
        infer(model, i == 0 ? "device=cpu" : "device=ort", FLOATS(0, 7, 0, 1));
    assert_output(result, 0, TDL_I64, "1x4[1,3,-1,-1]");
  }
}

static void test_external_data(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_scratch_file("weights.bin", (const char *)matrices, sizeof matrices);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1));
  test_onnx_external(onnx, "w", TDL_F32, TDL_SHAPE(3, 2, 2), "weights.bin", NULL, NULL);
  test_onnx_node(onnx, "scaled = Mul(x, w)");
  test_onnx_node(onnx, "y = Det(scaled)");
  test_onnx_typed_output(onnx, "y", TDL_F32);
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort");
  g_autoptr(TidlInferResult) result = infer(model, "device=ort", FLOATS(0.5f));
  assert_output(result, 0, TDL_F32, "[-0.5,1.5,-0.25]");

  /* As in Hugging Face's cache. */
  g_autofree char *folder = test_scratch_path("snapshot");
  g_autofree char *model_link = g_build_filename(folder, "model.onnx", NULL);
  g_autofree char *data_link = g_build_filename(folder, "weights.bin", NULL);
  g_assert_cmpint(g_mkdir(folder, 0700), ==, 0);
  g_assert_cmpint(symlink("../model.onnx", model_link) + symlink("../weights.bin", data_link), ==,
                  0);
  g_autoptr(TidlInferOptions) options = test_options("device=ort");
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferModel) linked = tidlinfer_model_load(model_link, options, &error);
  g_assert_no_error(error);
  g_autoptr(TidlInferResult) again = infer(linked, "device=ort", FLOATS(0.5f));
  assert_output(again, 0, TDL_F32, "[-0.5,1.5,-0.25]");
  g_assert_cmpint(g_remove(model_link) + g_remove(data_link) + g_rmdir(folder), ==, 0);
}

static void test_refusals(void) {
  static const char *const cases[][2] = {{"y = NoSuchOperator(x)", "ONNX Runtime says"},
                                         {"y = SequenceConstruct(x)", "is a sequence or a map"},
                                         {"y = Cast(x) to=8", "holds text"}};
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(TestOnnx) onnx = test_onnx_new(13);
    test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(4));
    test_onnx_node(onnx, "%s", cases[i][0]);
    test_onnx_output(onnx, "y");
    g_autoptr(GError) error = NULL;
    g_assert_null(try_load(onnx, "device=ort", &error));
    test_assert_error_has(error, error->code, cases[i][1]);
  }
}

/* The library rejects an index that is out of range. */
static void test_failed_frame(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(2));
  test_onnx_node(onnx, "indices = Cast(x) to=7");
  test_onnx_node(onnx, "y = Gather(x, indices)");
  test_onnx_typed_output(onnx, "y", TDL_F32);
  g_autoptr(TidlInferModel) model = load(onnx, "");
  g_autoptr(TidlInferResult) result = infer(model, "device=ort", FLOATS(0, 9));
  const GError *error = tidlinfer_result_get_error(result);
  test_assert_error_has(error, TIDLINFER_ERROR_DEVICE, "ONNX Runtime says");
}

/* It gives its input back, after looping for ever if that is above the threshold. */
static TestOnnx *endless_above(const char *threshold) {
  g_autoptr(TestOnnx) body = test_onnx_new(13);
  test_onnx_input(body, "turn", TDL_I64, (TdlShape){0});
  test_onnx_input(body, "going", TDL_BOOL, TDL_SHAPE(1));
  test_onnx_input(body, "carried", TDL_F32, TDL_SHAPE(1));
  test_onnx_node(body, "next = Identity(carried)");
  test_onnx_node(body, "go_on = Identity(going)");
  test_onnx_typed_output(body, "go_on", TDL_BOOL);
  test_onnx_typed_output(body, "next", TDL_F32);

  TestOnnx *onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1));
  test_onnx_numbers(onnx, "threshold", TDL_F32, threshold);
  test_onnx_node(onnx, "high = Greater(x, threshold)");
  test_onnx_subgraph(onnx, "body", body);
  test_onnx_node(onnx, "y = Loop(, high, x)");
  test_onnx_typed_output(onnx, "y", TDL_F32);
  return onnx;
}

static void test_endless_trial(void) {
  g_autoptr(TestOnnx) onnx = endless_above("-1000.0");
  g_autoptr(GError) error = NULL;
  g_assert_null(try_load(onnx, "device=ort;device-options=load-deadline=100", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_DEVICE, "did not end within 100 ms");
}

/* The device comes back only once its overdue run has been stopped. */
static void test_endless_frame(void) {
  g_autoptr(TestOnnx) onnx = endless_above("1000.0");
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort");
  g_autoptr(TidlInferStream) stream =
      test_stream_new(model, "device=ort device-options=deadline=200,retry=10");
  g_autoptr(TidlInferResult) result = infer_on(stream, model, FLOATS(2000));
  test_assert_error_has(tidlinfer_result_get_error(result), TIDLINFER_ERROR_DEVICE,
                        "did not answer within 200 ms");
  while (tidlinfer_result_get_error(result) != NULL) {
    g_usleep(10000);
    tidlinfer_result_unref(result);
    result = infer_on(stream, model, FLOATS(7));
  }
  assert_output(result, 0, TDL_F32, "[7]");
}

/* A stream that is given up stops its run, and that is no failure of the device. */
static void test_cancelled_frame(void) {
  g_autoptr(TestOnnx) onnx = endless_above("1000.0");
  g_autoptr(TidlInferModel) model = load(onnx, "device=ort");
  g_autoptr(TidlInferPool) pool = test_pool_new(model, "device=ort device-options=deadline=600000");
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  TidlInferStream *given_up = tidlinfer_stream_new(pool);
  push(given_up, model, FLOATS(2000));
  g_usleep(100000); /* For the run to start, though all that follows holds if it has not. */
  g_object_unref(given_up);
  g_autoptr(TidlInferResult) result = infer_on(stream, model, FLOATS(7));
  assert_output(result, 0, TDL_F32, "[7]");
  g_assert_null(tidlinfer_pool_pop_warning(pool));
}

static void test_reference_model(gconstpointer name) {
  g_autofree char *folder = rig_use_library() ? test_data_path("models/%s", (char *)name) : NULL;
  if (folder == NULL)
    return;
  g_autofree char *path = g_build_filename(folder, "model.onnx", NULL);
  g_autofree char *input_path = g_build_filename(folder, "ref/input.npy.gz", NULL);
  g_autofree char *output_path = g_build_filename(folder, "ref/output_0.npy.gz", NULL);
  g_autoptr(TdlTensor) input = test_read_npy(input_path), wanted = test_read_npy(output_path);
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  g_autoptr(TidlInferResult) result = infer(model, "device=ort", input->data);
  const TdlTensor actual = test_result_tensor(result, 0);
  g_assert_cmpfloat(test_tensor_max_difference(&actual, wanted), <, 1e-4);
}

typedef struct {
  const char *path;
  void (*test)(void);
} Case;

static void with_library(gconstpointer test) {
  if (rig_use_library())
    ((const Case *)test)->test();
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      {"/ort/models/supported", test_supported_model},
      {"/ort/models/unsupported", test_unsupported_model},
      {"/ort/models/fixed-batch", test_fixed_batch},
      {"/ort/models/description", test_description},
      {"/ort/models/changing-sizes", test_changing_sizes},
      {"/ort/models/rows-as-on-the-cpu", test_rows_as_on_the_cpu},
      {"/ort/models/external-data", test_external_data},
      {"/ort/models/refusals", test_refusals},
      {"/ort/models/failed-frame", test_failed_frame},
      {"/ort/models/endless-trial", test_endless_trial},
      {"/ort/models/endless-frame", test_endless_frame},
      {"/ort/models/cancelled-frame", test_cancelled_frame},
  };
  test_describing_init(&argc, &argv);
  g_test_add_func("/ort/models/suggestion", test_suggestion);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
    g_test_add_data_func(cases[i].path, &cases[i], with_library);
  g_test_add_data_func("/ort/models/mobilenet", "mobilenet_v2_f32_onnx", test_reference_model);
  return g_test_run();
}
