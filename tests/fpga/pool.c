/* The emulated card in a pool: batches, contexts, kernels and faults. */
#include "fpga/rig.h"
#include "support/pools.h"

#define DESIGN RIG_AWKWARD " GEMX_numKernels=2"
#define TOLERANCE (1.0 / 128)
#define DEPTH 300
#define HIDDEN 60

static TestBoard board;

static TidlInferModel *perceptron(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, DEPTH));
  test_onnx_noise(onnx, "w1", TDL_SHAPE(DEPTH, HIDDEN));
  test_onnx_noise(onnx, "b1", TDL_SHAPE(HIDDEN));
  test_onnx_noise(onnx, "w2", TDL_SHAPE(HIDDEN, 10));
  test_onnx_node(onnx, "p = MatMul(x, w1)");
  test_onnx_node(onnx, "s = Add(p, b1)");
  test_onnx_node(onnx, "h = Relu(s)");
  test_onnx_node(onnx, "y = MatMul(h, w2)");
  test_onnx_output(onnx, "y");
  return test_model_load(onnx);
}

static void run_frames(TidlInferStream *stream, TidlInferModel *model, guint count) {
  for (guint i = 0; i < count; i++)
    test_push_noise(stream, model, i);
  tidlinfer_stream_drain(stream);
  for (guint i = 0; i < count; i++)
    test_pop_and_check(stream, model, i, TOLERANCE);
  g_assert_cmpint(board.count("*:wraps"), ==, 0);
}

static void test_one_launch_a_batch(void) {
  g_autoptr(TidlInferModel) model = perceptron();
  g_autoptr(TidlInferStream) stream =
      test_stream_new(model, "device=fpga.0 batch-size=4 batch-timeout=60000");
  for (guint frames = 4; frames >= 3; frames--) {
    const gint64 launches = board.count("*:ran:*"), products = board.count("*:products");
    const gint64 sent = board.count("*:bytes-in");
    run_frames(stream, model, frames);
    g_assert_cmpint(board.count("*:ran:*") - launches, ==, 1);
    g_assert_cmpint(board.count("*:products") - products, ==, 2);
    /* Less than the first layer's weights. */
    g_assert_cmpint(board.count("*:bytes-in") - sent, <, (gint64)320 * 96 * 2);
  }
}

static void test_beside_the_host(void) {
  g_autoptr(TidlInferModel) model = test_small_model();
  g_autoptr(TidlInferStream) stream = test_stream_new(model, "device=fpga batch-size=3");
  const gint64 products = board.count("*:products");
  run_frames(stream, model, 6);
  g_assert_cmpint(board.count("*:products"), >, products);
}

/* While one launch hangs, three more arrive: two on each kernel. It then fails, and its frame runs
 * on the other kernel. */
static void test_contexts_and_kernels(void) {
  g_autoptr(TidlInferModel) model = perceptron();
  g_autoptr(TidlInferStream) stream =
      test_stream_new(model, "device=fpga batch-size=1 device-options=deadline=600000");
  board.request("fpga.0:hang:times=1");
  for (guint i = 0; i < 4; i++)
    test_push_noise(stream, model, i);
  test_board_wait_for(&board, "*:in-flight", 4);
  test_board_wait_for(&board, "*:hanging", 1);
  board.request("");
  for (guint i = 0; i < 4; i++)
    test_pop_and_check(stream, model, i, TOLERANCE);
}

/* A kernel that does nothing leaves the last frame's result in its memory. */
static void test_fault(gconstpointer request) {
  g_autoptr(TidlInferModel) model = perceptron();
  g_autoptr(TidlInferStream) stream = test_stream_new(model, "device=fpga.0 batch-size=1");
  run_frames(stream, model, 2);
  board.request(request);
  test_push_noise(stream, model, 5);
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
  g_assert_error((GError *)tidlinfer_result_get_error(result), TIDLINFER_ERROR,
                 TIDLINFER_ERROR_DEVICE);
  board.request("");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  board = rig_use_image(DESIGN, DESIGN);
  g_test_add_func("/fpga/pool/one-launch-a-batch", test_one_launch_a_batch);
  g_test_add_func("/fpga/pool/beside-the-host", test_beside_the_host);
  g_test_add_func("/fpga/pool/contexts-and-kernels", test_contexts_and_kernels);
  g_test_add_data_func("/fpga/pool/fails", "fpga.0:fail", test_fault);
  g_test_add_data_func("/fpga/pool/does-nothing", "fpga.0:error", test_fault);
  return g_test_run();
}
