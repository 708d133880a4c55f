#include "support/tunable.h"

#include <math.h>

#include "support/onnx_writer.h"

/* From a generator of our own, which no release of GLib can change. */
static void add_weights(TestOnnx *onnx, const char *name, TdlShape shape, float scale) {
  const gsize count = tdl_shape_count(&shape);
  g_autofree float *weights = g_new(float, count);
  guint32 state = (guint32)count + (guint8)name[0];
  for (gsize i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    weights[i] = (float)((int)(state >> 20) - 2048) / 2048 * scale;
  }
  test_onnx_initializer(onnx, name, TDL_F32, shape, weights);
}

GBytes *test_tunable_model(void) {
  static const char *const nodes[] = {"stem = Conv(x, a) pads=[1,1,1,1]",
                                      "uneven = BatchNormalization(stem, gains, b, b, ones)",
                                      "rectified = Relu(uneven)",
                                      "filtered = Conv(rectified, c) group=8 pads=[1,1,1,1]",
                                      "mixed = Conv(filtered, d)",
                                      "gate = Sigmoid(mixed)",
                                      "gated = Mul(mixed, gate)",
                                      "branch = Conv(gated, e, b)",
                                      "sum = Add(branch, gated)",
                                      "both = Concat(sum, gated) axis=1",
                                      "pooled = MaxPool(both) kernel_shape=[2,2] strides=[2,2]",
                                      "flat = Reshape(pooled, shape)",
                                      "tokens = Transpose(flat) perm=[0,2,1]",
                                      "normal = LayerNormalization(tokens, outliers)",
                                      "product = MatMul(normal, f)",
                                      "shifted = Add(product, g)",
                                      "hidden = Relu(shifted)",
                                      "y = MatMul(hidden, h)"};
  g_autoptr(TestOnnx) onnx = test_onnx_new(17);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 3, TEST_TUNABLE_SIDE, TEST_TUNABLE_SIDE));
  add_weights(onnx, "a", TDL_SHAPE(8, 3, 3, 3), 0.5f);
  add_weights(onnx, "b", TDL_SHAPE(8), 0.0625f);
  add_weights(onnx, "c", TDL_SHAPE(8, 1, 3, 3), 0.5f);
  add_weights(onnx, "d", TDL_SHAPE(8, 8, 1, 1), 1);
  add_weights(onnx, "e", TDL_SHAPE(8, 8, 1, 1), 0.5f);
  add_weights(onnx, "f", TDL_SHAPE(16, 40), 0.5f);
  add_weights(onnx, "g", TDL_SHAPE(40), 0.5f);
  add_weights(onnx, "h", TDL_SHAPE(40, 40), 0.25f);
  test_onnx_numbers(onnx, "gains", TDL_F32, "[4,1,0.25,2,0.5,1,0.125,1]");
  test_onnx_numbers(onnx, "ones", TDL_F32, "[1,1,1,1,1,1,1,1]");
  test_onnx_numbers(onnx, "outliers", TDL_F32, "[1,1,1,8,1,1,1,1,1,1,1,1,1,1,1,1]");
  test_onnx_numbers(onnx, "shape", TDL_I64, "[1,16,64]");
  for (gsize i = 0; i < G_N_ELEMENTS(nodes); i++)
    test_onnx_node(onnx, "%s", nodes[i]);
  test_onnx_output(onnx, "y");
  return test_onnx_bytes(onnx);
}

TidlInferImage *test_tunable_picture(guint seed) {
  enum { ROW = 3 * TEST_TUNABLE_SIDE };
  guint8 *pixels = g_malloc((gsize)ROW * TEST_TUNABLE_SIDE);
  for (int y = 0; y < TEST_TUNABLE_SIDE; y++)
    for (int i = 0; i < ROW; i++)
      pixels[y * ROW + i] =
          (guint8)(128 + 120 * sin(i * sin(seed + 1.0) / 3 + y * cos(seed * 1.7) + i % 3 * seed));
  return tidlinfer_image_new("RGB", TEST_TUNABLE_SIDE, TEST_TUNABLE_SIDE,
                             (const guint8 *[]){pixels}, (int[]){ROW}, g_free, pixels, NULL);
}
