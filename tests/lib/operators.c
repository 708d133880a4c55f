#include "graph/build.h"
#include "support/data.h"
#include "support/runner.h"

static void test_conv(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlTensor input = {{TDL_F32, TDL_SHAPE(1, 1, 2, 2)}, (float[]){1, 2, 3, 4}};
  TdlValue *x = tdl_graph_add_input(graph, "x", &input.type);
  TdlValue *w = tdl_add_array(graph, TDL_F32, TDL_SHAPE(1, 1, 1, 2), (float[]){10, 1});
  const TdlConvAttrs conv = {{{1, 1}, {1, 1}, {0, 1}, {0, 0}}, 1};
  TdlValue *y =
      tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV, {.conv = conv}, TDL_INPUTS(x, w)});
  tdl_graph_add_output(graph, "y", tdl_add_transpose(graph, y, (int[]){0, 1, 3, 2}));
  g_autoptr(GPtrArray) outputs =
      test_run_graph(&tdl_ref_backend, graph, (TdlTensor *[]){&input}, 1, NULL);
  const TdlTensor expected = {input.type, (float[]){1, 3, 12, 34}};
  g_assert_cmpfloat(test_tensor_max_difference(outputs->pdata[0], &expected), ==, 0);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/operators/conv", test_conv);
  return g_test_run();
}
