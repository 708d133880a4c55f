/* A model's weights are held once, and read again for each pool but the first. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/resident.h"
#include "support/describing.h"
#include "support/pools.h"

#define SIDE 512
#define LAYER_BYTES (sizeof(float) * SIDE * SIDE)

/* It moves each element of a row one place on, and the last to the front. */
static float *shift_matrix(void) {
  float *matrix = g_malloc0(LAYER_BYTES);
  for (int i = 0; i < SIDE; i++)
    matrix[i * SIDE + (i + 1) % SIDE] = 1;
  return matrix;
}

typedef enum { INLINE, TIED, EXTERNAL } Storage;

/* MatMul's weights are transposed when they are read, and Gemm's stay in the file. The latter
 * shift twice as often, the other way. */
static const char *save_model(const char *name, int blocks, Storage storage) {
  g_autofree float *matrix = shift_matrix();
  g_autoptr(TestOnnx) onnx = test_onnx_new(17);
  test_onnx_input(onnx, "x0", TDL_F32, TDL_SHAPE(2, SIDE));
  test_scratch_file("weights.data", (const char *)matrix, LAYER_BYTES);
  for (int i = 0; i < 3 * blocks; i++) {
    g_autofree char *weights = g_strdup_printf("w%d", storage == TIED ? 0 : i);
    if (storage == EXTERNAL)
      test_onnx_external(onnx, weights, TDL_F32, TDL_SHAPE(SIDE, SIDE), "weights.data", NULL, NULL);
    else if (storage == INLINE || i == 0)
      test_onnx_initializer(onnx, weights, TDL_F32, TDL_SHAPE(SIDE, SIDE), matrix);
    if (i % 3 == 0)
      test_onnx_node(onnx, "x%d = MatMul(x%d, %s)", i + 1, i, weights);
    else
      test_onnx_node(onnx, "x%d = Gemm(x%d, %s) transB=1", i + 1, i, weights);
  }
  g_autofree char *output = g_strdup_printf("x%d", 3 * blocks);
  test_onnx_output(onnx, output);
  return test_scratch_model(name, onnx);
}

static void assert_shifts_back(TidlInferModel *model, const char *options, int places) {
  float counting[2 * SIDE];
  for (int i = 0; i < 2 * SIDE; i++)
    counting[i] = (float)i;
  g_autoptr(GBytes) bytes = g_bytes_new(counting, sizeof counting);
  g_autoptr(TidlInferTensor) input =
      tidlinfer_tensor_new(NULL, "float32", (int[]){2, SIDE}, 2, bytes, NULL);
  g_autoptr(TidlInferStream) stream = test_stream_new(model, options);
  g_assert_true(tidlinfer_stream_push_tensors(stream, &input, 1, NULL));
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
  const float *shifted = test_result_tensor(result, 0).data;
  for (int i = 0; i < 2 * SIDE; i++)
    g_assert_cmpfloat(shifted[i], ==, counting[i - i % SIDE + (i + places) % SIDE]);
}

static void test_many_pools(gconstpointer storage) {
  const char *path = save_model("model.onnx", 1, GPOINTER_TO_INT(storage));
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  assert_shifts_back(model, "device=cpu.0", 1);
  assert_shifts_back(model, "device=ref", 1);
  g_assert_cmpint(g_rename(save_model("other.onnx", 2, INLINE), path), ==, 0);
  if (GPOINTER_TO_INT(storage) == EXTERNAL)
    return;
  assert_shifts_back(model, "device=cpu.0", 1);
  g_assert_cmpint(g_unlink(path), ==, 0);
  assert_shifts_back(model, "device=cpu.0,ref", 1);
}

static void overwrite(const char *path) {
  const int fd = open(path, O_WRONLY);
  g_assert_cmpint(pwrite(fd, "changed!", 8, LAYER_BYTES / 2), ==, 8);
  /* The clock may not have ticked since the file was made. */
  g_assert_cmpint(futimens(fd, (struct timespec[]){{1}, {1}}), ==, 0);
  close(fd);
}

static void test_changed_file(gconstpointer name) {
  const Storage storage = g_str_has_suffix(name, ".data") ? EXTERNAL : INLINE;
  g_autoptr(TidlInferModel) model =
      tidlinfer_model_load(save_model("model.onnx", 1, storage), NULL, NULL);
  g_autofree char *path = test_scratch_path(name);
  overwrite(path);
  assert_shifts_back(model, "device=cpu.0", 1);
  g_autoptr(GError) error = NULL;
  g_assert_null(test_pool_try(model, "device=cpu.0", &error));
  g_autofree char *cause = g_strdup_printf("'%s' has changed", (const char *)name);
  test_assert_error_has(error, TIDLINFER_ERROR_FILE, cause);
}

static void link_data_to(const char *name) {
  g_autofree float *matrix = shift_matrix();
  g_autofree char *link = test_scratch_path("weights.data");
  g_assert_cmpint(g_unlink(link), ==, 0);
  g_assert_cmpint(symlink(test_scratch_file(name, (const char *)matrix, LAYER_BYTES), link), ==, 0);
}

static void test_changed_link(void) {
  const char *path = save_model("model.onnx", 1, EXTERNAL);
  link_data_to("old.data");
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  assert_shifts_back(model, "device=cpu.0", 1);
  assert_shifts_back(model, "device=ref", 1);
  link_data_to("new.data");
  g_autoptr(GError) error = NULL;
  g_assert_null(test_pool_try(model, "device=cpu.0", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_FILE, "has changed");
}

static void test_held_once(gconstpointer storage) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  g_test_skip("a sanitizer keeps freed memory");
#else
  enum { BLOCKS = 8, WEIGHT_KIB = LAYER_BYTES * 3 * BLOCKS / 1024 };
  const char *path = save_model("large.onnx", BLOCKS, GPOINTER_TO_INT(storage));
  mallopt(M_PERTURB, 0); /* Meson has freed memory written over, which brings its pages back. */
  malloc_trim(0);
  const long before = resident_kib("VmRSS:");
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  g_autoptr(TidlInferPool) pool = test_pool_new(model, "device=cpu.0");
  g_assert_cmpint(resident_kib("VmRSS:") - before, <, WEIGHT_KIB * 5 / 4);
#endif
}

int main(int argc, char **argv) {
  test_describing_init(&argc, &argv);
  g_test_add_data_func("/weights/many-pools/inline", GINT_TO_POINTER(INLINE), test_many_pools);
  g_test_add_data_func("/weights/many-pools/tied", GINT_TO_POINTER(TIED), test_many_pools);
  g_test_add_data_func("/weights/many-pools/external", GINT_TO_POINTER(EXTERNAL), test_many_pools);
  g_test_add_data_func("/weights/changed/model", "model.onnx", test_changed_file);
  g_test_add_data_func("/weights/changed/external", "weights.data", test_changed_file);
  g_test_add_func("/weights/changed/link", test_changed_link);
  g_test_add_data_func("/weights/held-once/inline", GINT_TO_POINTER(INLINE), test_held_once);
  g_test_add_data_func("/weights/held-once/external", GINT_TO_POINTER(EXTERNAL), test_held_once);
  return g_test_run();
}
