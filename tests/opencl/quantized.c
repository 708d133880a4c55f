/* Products of bytes with float or int32 results, as tuned and dynamically quantised models have. */
#include "backend/opencl/code.h"
#include "fixture.h"
#include "graph/build.h"
#include "import/import.h"
#include "support/onnx_writer.h"

/* Its sums pass float32's 24 bits, so it is imported in int32. */
#define DEEP 1100

static void add_weights(const Fixture *f, TestOnnx *onnx, TdlDType dtype, TdlShape shape) {
  g_autofree guint8 *bytes = g_malloc(tdl_shape_count(&shape));
  for (gsize i = 0; i < tdl_shape_count(&shape); i++)
    bytes[i] = (guint8)g_rand_int(f->rand);
  test_onnx_initializer(onnx, "w", dtype, shape, bytes);
}

/* Takes the model as the fixture's graph, whose products must all stay in 8 bits. */
static void use(Fixture *f, TestOnnx *onnx, TdlType x) {
  input(f, x);
  test_onnx_input(onnx, "x", x.dtype, x.shape);
  test_onnx_output(onnx, "y");
  g_autoptr(GError) error = NULL;
  g_autoptr(GBytes) bytes = test_onnx_bytes(onnx);
  g_autoptr(TdlImported) imported = tdl_import(bytes, NULL, &error);
  g_assert_no_error(error);
  tdl_graph_free(f->graph);
  f->graph = tdl_graph_copy(imported->graph);

  TDL_FOR_EACH_NODE (node, imported->graph)
    g_assert_cmpstr(tdl_cl_refuses(imported->graph, node), ==, NULL);
  g_assert_true(tdl_cl_run_passes(imported->graph, &(TdlCompileOptions){0}, NULL));
  g_autoptr(TdlClCode) code = tdl_cl_generate(imported->graph, (TdlClStyle){TRUE, 4}, NULL);
  for (guint i = 0; i < code->launches->len; i++) {
    const TdlClLaunch *launch = &g_array_index(code->launches, TdlClLaunch, i);
    g_assert_cmpstr(launch->arithmetic, ==, launch->macs > 0 ? "int8" : NULL);
  }
}

/* The inputs run from -4 to 4, but for a shift that keeps them off the ties between steps. */
static void use_dynamic(Fixture *f, TestOnnx *onnx, const char *product, TdlShape x) {
  f->tolerance = 2e-6;
  test_onnx_numbers(onnx, "shift", TDL_F32, "1.13");
  test_onnx_numbers(onnx, "w_scale", TDL_F32, "0.0001");
  test_onnx_node(onnx, "shifted = Add(x, shift)");
  test_onnx_node(onnx, "q, scale, zero = DynamicQuantizeLinear(shifted)");
  test_onnx_node(onnx, "factor = Mul(scale, w_scale)");
  test_onnx_node(onnx, "sums = %s", product);
  test_onnx_node(onnx, "reals = Cast(sums) to=1");
  test_onnx_node(onnx, "y = Mul(reals, factor)");
  use(f, onnx, (TdlType){TDL_F32, x});
}

/* The padding has the computed zero point. */
static void test_dynamic_convolution(Fixture *f, gconstpointer unused) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  add_weights(f, onnx, TDL_U8, TDL_SHAPE(8, 4, 3, 3));
  test_onnx_numbers(onnx, "w_zero", TDL_U8, "99");
  use_dynamic(f, onnx, "ConvInteger(q, w, zero, w_zero) pads=[1,1,1,1]", TDL_SHAPE(1, 4, 2, 3));
}

static void test_dynamic_matrix(Fixture *f, gconstpointer unused) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  add_weights(f, onnx, TDL_I8, TDL_SHAPE(DEEP, 2));
  use_dynamic(f, onnx, "MatMulInteger(q, w, zero)", TDL_SHAPE(4, DEEP));
}

static void test_integer_sums(Fixture *f, gconstpointer unused) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  add_weights(f, onnx, TDL_U8, TDL_SHAPE(DEEP, 8));
  test_onnx_numbers(onnx, "zero", TDL_I8, "-127");
  test_onnx_node(onnx, "y = MatMulInteger(x, w, zero)");
  use(f, onnx, (TdlType){TDL_I8, TDL_SHAPE(1, DEEP)});
}

static void test_float_results(Fixture *f, gconstpointer groups) {
  f->tolerance = 4e-6;
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  add_weights(f, onnx, TDL_I8, TDL_SHAPE(4, 4 / GPOINTER_TO_INT(groups), 3, 3));
  test_onnx_numbers(onnx, "scales", TDL_F32, "[0.001,0.002,0.003,0.004]");
  test_onnx_numbers(onnx, "scale", TDL_F32, "0.01");
  test_onnx_numbers(onnx, "zero", TDL_U8, "31");
  test_onnx_node(onnx, "reals = DequantizeLinear(x, scale, zero)");
  test_onnx_node(onnx, "weights = DequantizeLinear(w, scales) axis=0");
  test_onnx_node(onnx, "y = Conv(reals, weights, scales) pads=[1,1,1,1] group=%d",
                 GPOINTER_TO_INT(groups));
  use(f, onnx, (TdlType){TDL_U8, TDL_SHAPE(1, 4, 2, 3)});
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add("/dynamic-convolution", Fixture, NULL, set_up, test_dynamic_convolution, check);
  g_test_add("/dynamic-matrix", Fixture, NULL, set_up, test_dynamic_matrix, check);
  g_test_add("/integer-sums", Fixture, NULL, set_up, test_integer_sums, check);
  g_test_add("/float-results", Fixture, GINT_TO_POINTER(1), set_up, test_float_results, check);
  g_test_add("/depthwise", Fixture, GINT_TO_POINTER(4), set_up, test_float_results, check);
  return g_test_run();
}
