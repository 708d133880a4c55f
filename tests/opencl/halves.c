/* float16 against `ref` in float32: what is stored in it, and values that it cannot hold. */
#include <math.h>
#include <string.h>

#include "backend/opencl/program.h"
#include "compile/half.h"
#include "graph/build.h"
#include "support/data.h"
#include "support/opencl.h"
#include "support/runner.h"

#define CHANNELS 16
/* Of the largest output: a few roundings to 11 bits. */
#define HALF_ERROR 4e-3
#define FLOAT_ERROR 1e-5

/* Four layers and a head. */
typedef struct {
  const char *name;
  float input, gains[5];
  float first_channel; /* Its gain in the second layer, which the third undoes. */
  float mask;          /* Added to half of the second layer's pixels, before its rectifier. */
  enum { IN_HALVES, IN_FLOATS, AGAIN_ON_THE_CPU } outcome;
  float level;    /* The third layer adds it to its results, and the fourth takes it off again. */
  gboolean mixes; /* Other operators lie before the fourth layer. */
} Case;

static const Case cases[] = {
    {"ordinary", 1, {1, 1, 1, 1, 1}, 1},
    {"other-operators", 1, {1, 1, 1, 1, 1}, 1, .mixes = TRUE},
    {"raw-pixels", 255, {1, 1, 1, 1, 1}, 1},
    {"mask", 1, {1, 1, 1, 1, 1}, 1, -3e38f},
    {"cancelling-bias", 1, {1, 1, 1, 1, 1}, 1, .level = 50},
    {"huge-result", 255, {1, 1, 1, 1, 1e6f}, 1},
    {"huge-input", 1e6f, {1, 1, 1, 1, 1}, 1, .outcome = AGAIN_ON_THE_CPU},
    {"growing", 255, {20, 20, 20, 0.01f, 0.01f}, 1, .outcome = AGAIN_ON_THE_CPU},
    {"huge-offset", 1, {1, 1, 1, 1, 1}, 1, 3e30f, AGAIN_ON_THE_CPU},
    {"huge-channel", 1, {1, 1, 1, 1, 1}, 1e6f},
    {"tiny-channel", 1, {1, 1, 1, 1, 1}, 1e-7f},
    {"large-channel", 1, {1, 1, 1, 1, 1}, 2e4f},
    {"tiny-weights", 1, {1e-7f, 1, 1, 1, 1e7f}, 1, .outcome = IN_FLOATS},
    {"shrinking", 1, {0.02f, 0.02f, 0.02f, 0.02f, 50}, 1},
};

static TdlValue *add_layer(TdlGraph *graph, TdlValue *x, const Case *test, int index, GRand *rand) {
  const int inputs = x->type.shape.dims[1], taps = index == 2 ? 3 : 1, size = inputs * taps * taps;
  g_autofree float *weights = g_new(float, (gsize)CHANNELS *size);
  for (int i = 0; i < CHANNELS * size; i++) {
    weights[i] = (float)(g_rand_double_range(rand, -2.4, 2.4) / sqrt(size)) * test->gains[index];
    if (index == 1 && i < size)
      weights[i] *= test->first_channel;
    if (index == 2 && i % size < taps * taps)
      weights[i] /= test->first_channel;
  }
  const TdlConvAttrs conv = {{{1, 1}, {1, 1}, {taps / 2, taps / 2}, {taps / 2, taps / 2}}, 1};
  TdlValue *filters =
      tdl_add_array(graph, TDL_F32, TDL_SHAPE(CHANNELS, inputs, taps, taps), weights);
  float biases[CHANNELS] = {0};
  for (int i = 0; i < CHANNELS * size; i++)
    biases[i / size] = index == 2   ? test->level
                       : index == 3 ? biases[i / size] - weights[i] * test->level
                                    : 0;
  TdlValue *bias = tdl_add_array(graph, TDL_F32, TDL_SHAPE(CHANNELS), biases);
  x = tdl_graph_add_node(graph,
                         &(TdlNodeSpec){TDL_OP_CONV, {.conv = conv}, TDL_INPUTS(x, filters, bias)});
  if (index == 1)
    x = tdl_add_binary(graph, TDL_BINARY_ADD, x,
                       tdl_add_array(graph, TDL_F32, TDL_SHAPE(2, 1), (float[]){0, test->mask}));
  return index < 4 ? tdl_add_unary(graph, (TdlUnary){TDL_UNARY_CLIP, 0, INFINITY}, x) : x;
}

/* A pool, attention among the channels, and their concatenation. */
static TdlValue *add_others(TdlGraph *graph, TdlValue *x) {
  const TdlPoolAttrs pool = {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}, .size = {3, 3}};
  TdlValue *pooled =
      tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_POOL, {.pool = pool}, TDL_INPUTS(x)});
  TdlValue *rows = tdl_add_reshape(graph, x, TDL_SHAPE(1, CHANNELS, 6));
  TdlValue *columns = tdl_add_transpose(graph, rows, (int[]){0, 2, 1});
  TdlValue *y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(rows, columns)});
  y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {2}}, TDL_INPUTS(y)});
  y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(y, rows)});
  return tdl_add_concat(graph, (TdlValue *[]){pooled, tdl_add_reshape(graph, y, x->type.shape)}, 2,
                        1);
}

static TdlGraph *new_graph(const Case *test, GRand *rand) {
  TdlGraph *graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x = tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(1, 3, 2, 3)});
  for (int i = 0; i < 5; i++)
    x = add_layer(graph, i == 3 && test->mixes ? add_others(graph, x) : x, test, i, rand);
  tdl_graph_add_output(graph, "y", x);
  g_assert_no_error(graph->error);
  tdl_graph_allow_half(graph);
  return graph;
}

static double error_of(const TdlTensor *got, const TdlTensor *expected) {
  double largest = 0, worst = 0;
  for (gsize i = 0; i < tdl_shape_count(&got->type.shape); i++) {
    g_assert_true(isfinite(test_tensor_real(got, i)));
    largest = MAX(largest, fabs(test_tensor_real(expected, i)));
    worst = MAX(worst, fabs(test_tensor_real(got, i) - test_tensor_real(expected, i)));
  }
  return worst / largest;
}

static void check(const Case *test, const char *kernels, const char *features) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(3);
  g_autoptr(TdlGraph) graph = new_graph(test, rand);
  g_autoptr(TdlTensor) x = test_tensor_new(&((TdlValue *)graph->inputs->pdata[0])->type);
  for (gsize i = 0; i < tdl_shape_count(&x->type.shape); i++)
    ((float *)x->data)[i] = (float)g_rand_double(rand) * test->input;
  g_autoptr(GPtrArray) expected = test_run_graph(&tdl_ref_backend, graph, &x, 1, NULL);
  g_autoptr(GError) error = NULL;
  if (test->outcome == AGAIN_ON_THE_CPU)
    g_test_expect_message(G_LOG_DOMAIN, G_LOG_LEVEL_MESSAGE, "*range of float16*");
  g_autoptr(GPtrArray) got =
      test_run_graph(test_opencl_with_features(kernels, features), graph, &x, 1, &error);
  g_assert_no_error(error);
  g_test_assert_expected_messages();
  g_assert_cmpstr(test_oclgrind_report(), ==, NULL);
  const double off = error_of(got->pdata[0], expected->pdata[0]);
  g_test_message("%s: off by %g", kernels, off);
  g_assert_cmpfloat(off, <, test->outcome == IN_HALVES ? HALF_ERROR : FLOAT_ERROR);
  g_assert_true(test->outcome != IN_HALVES || off > FLOAT_ERROR);
}

static void test_tiled(gconstpointer test) {
  if (test_need_opencl())
    check(test, "tiled", "auto");
}

static void test_vector(gconstpointer test) {
  if (!test_need_opencl())
    return;
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_assert_true(tdl_opencl_backend.list_devices(devices, NULL));
  if (((const TdlClDevice *)g_array_index(devices, TdlDevice, 0).handle)->traits.has_halves)
    check(test, "vector", "fp16");
  else
    g_test_skip("vector kernels store halves only on a device with cl_khr_fp16");
  for (guint i = 0; i < devices->len; i++)
    g_free(g_array_index(devices, TdlDevice, i).description);
}

static TdlClCode *generate(TdlClStyle style) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(3);
  g_autoptr(TdlGraph) graph = new_graph(&cases[0], rand);
  g_assert_true(tdl_cl_run_passes(graph, &(TdlCompileOptions){0}, NULL));
  return tdl_cl_generate(graph, style, NULL);
}

static void test_names_its_arithmetic(void) {
  g_autoptr(TdlClCode) plain = generate((TdlClStyle){TRUE, 4});
  g_autoptr(TdlClCode) stored = generate((TdlClStyle){TRUE, 4, .stores_halves = TRUE});
  g_autoptr(TdlClCode) both =
      generate((TdlClStyle){TRUE, 4, .halves = TRUE, .stores_halves = TRUE});
  g_assert_null(strstr(plain->source->str, "half"));
  g_assert_null(strstr(stored->source->str, "cl_khr_fp16"));
  g_assert_cmpuint(stored->constants->len, <, plain->constants->len * 2 / 3);
  for (guint i = 0; i < 5; i++) {
    g_assert_cmpstr(g_array_index(stored->launches, TdlClLaunch, i).arithmetic, ==, "float32");
    g_assert_cmpstr(g_array_index(both->launches, TdlClLaunch, i).arithmetic, ==,
                    i == 0 || i == 4 ? "float32" : "float16");
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/tiled/names-its-arithmetic", test_names_its_arithmetic);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *tiled = g_strconcat("/tiled/", cases[i].name, NULL);
    g_autofree char *vector = g_strconcat("/vector/", cases[i].name, NULL);
    g_test_add_data_func(tiled, &cases[i], test_tiled);
    g_test_add_data_func(vector, &cases[i], test_vector);
  }
  return g_test_run();
}
