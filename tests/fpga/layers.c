/* Layer groups on the emulated card, against `ref`. */
#include <float.h>
#include <math.h>

#include "fpga/rig.h"
#include "graph/build.h"
#include "graph/elements.h"
#include "support/data.h"
#include "support/runner.h"

/* Shares of an output's largest value. One layer keeps about 12 bits, and a chain at least 8. */
#define ONE_LAYER (1.0 / 2048)
#define CHAIN (1.0 / 128)

#define NONE ((TdlUnary){TDL_UNARY_NONE})
#define RELU ((TdlUnary){TDL_UNARY_CLIP, 0, INFINITY})
#define RELU6 ((TdlUnary){TDL_UNARY_CLIP, 0, 6})
#define LEAKY ((TdlUnary){TDL_UNARY_LEAKY_RELU, 0.1f})
#define POINTWISE ((TdlConvAttrs){{{1, 1}, {1, 1}}, 1})

typedef struct {
  TestBoard board;
  gboolean fcn;
  TdlGraph *graph;
  TdlTensor *input;
  gint64 launches, products; /* Of the last run. */
} Fixture;

static void set_up(Fixture *f, gconstpointer design) {
  f->board = rig_use_image(design, design);
  f->fcn = !g_str_equal(design, RIG_GEMM_ONLY);
}

static void tear_down(Fixture *f, gconstpointer design) {
  g_clear_pointer(&f->graph, tdl_graph_free);
  g_clear_pointer(&f->input, test_tensor_free);
}

static TdlTensor *noise(const TdlType *type, double range) {
  static GRand *rand;
  rand = rand != NULL ? rand : g_rand_new_with_seed(1);
  TdlTensor *tensor = test_tensor_new(type);
  const TdlElements elements = {tensor->data, type->dtype, type->quant};
  for (gsize i = 0; i < tdl_shape_count(&type->shape); i++)
    tdl_set_real(&elements, i, g_rand_double_range(rand, -range, range));
  return tensor;
}

static TdlValue *begin(Fixture *f, TdlType type) {
  tear_down(f, NULL);
  f->graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  f->input = noise(&type, 4);
  return tdl_graph_add_input(f->graph, "x", &type);
}

static TdlValue *add_noise(Fixture *f, TdlType type, double range,
                           const TdlChannelQuant *channels) {
  g_autoptr(TdlTensor) tensor = noise(&type, range);
  g_autoptr(GBytes) bytes = g_bytes_new(tensor->data, tdl_type_bytes(&type));
  return channels != NULL ? tdl_graph_add_channel_constant(f->graph, "w", &type, bytes, channels)
                          : tdl_graph_add_constant(f->graph, "w", &type, bytes);
}

static TdlValue *add_layer(Fixture *f, TdlValue *x, TdlShape shape, TdlConvAttrs conv,
                           TdlUnary activation) {
  const double range = sqrt(6.0 * shape.dims[0] / (double)tdl_shape_count(&shape));
  TdlValue *weights = add_noise(f, (TdlType){TDL_F32, shape}, range, NULL);
  TdlValue *bias = add_noise(f, (TdlType){TDL_F32, TDL_SHAPE(shape.dims[0])}, 0.5, NULL);
  x = tdl_graph_add_node(f->graph, &(TdlNodeSpec){shape.rank == 4 ? TDL_OP_CONV : TDL_OP_DENSE,
                                                  {.conv = conv},
                                                  TDL_INPUTS(x, weights, bias)});
  return activation.kind == TDL_UNARY_NONE ? x : tdl_add_unary(f->graph, activation, x);
}

static TdlValue *add_dense(Fixture *f, TdlValue *x, int columns, TdlUnary activation) {
  const TdlShape shape = TDL_SHAPE(columns, x->type.shape.dims[x->type.shape.rank - 1]);
  return add_layer(f, x, shape, POINTWISE, activation);
}

static void end(Fixture *f, TdlValue *y) {
  g_autoptr(GError) error = NULL;
  tdl_graph_check(f->graph, &error);
  g_assert_no_error(error);
  tdl_graph_add_output(f->graph, "y", y);
  TDL_FOR_EACH_NODE (node, f->graph)
    g_assert_cmpstr(tdl_gemx_backend.refuses(f->graph, node), ==, NULL);
}

/* Nothing may wrap. Listing the device is three launches, with two products. */
static GPtrArray *run(Fixture *f) {
  const gint64 launches = f->board.count("*:ran:*"), products = f->board.count("*:products");
  g_autoptr(GError) error = NULL;
  GPtrArray *outputs = test_run_graph(&tdl_gemx_backend, f->graph, &f->input, 1, &error);
  g_assert_no_error(error);
  f->launches = f->board.count("*:ran:*") - launches - 3;
  f->products = f->board.count("*:products") - products - 2;
  g_assert_cmpint(f->board.count("*:wraps") + f->board.count("*:skipped"), ==, 0);
  g_assert_cmpint(f->board.count("live:buffer") + f->board.count("live:event"), ==, 0);
  return outputs;
}

/* A quantised output may instead be one step off. */
static void check(Fixture *f, double tolerance) {
  g_autoptr(GPtrArray) outputs = run(f);
  g_autoptr(GPtrArray) wanted = test_run_graph(&tdl_ref_backend, f->graph, &f->input, 1, NULL);
  for (guint i = 0; i < wanted->len; i++) {
    const TdlTensor *tensor = wanted->pdata[i];
    double largest = 0;
    for (gsize n = 0; n < tdl_shape_count(&tensor->type.shape); n++)
      largest = MAX(largest, fabs(test_tensor_real(tensor, n)));
    const double difference = test_tensor_max_difference(outputs->pdata[i], tensor);
    g_test_message("%g of %g", difference, largest);
    g_assert_cmpfloat(largest, >, 0);
    g_assert_cmpfloat(difference, <=, MAX(tolerance * largest, 1.001 * tensor->type.quant.scale));
  }
}

static void test_convolutions(Fixture *f, gconstpointer design) {
  const struct {
    TdlShape input, weights;
    TdlConvAttrs conv;
    TdlUnary activation;
  } cases[] = {
      {TDL_SHAPE(1, 130, 9, 15), TDL_SHAPE(129, 130, 1, 1), POINTWISE, RELU6},
      {TDL_SHAPE(2, 3, 9, 8), TDL_SHAPE(5, 3, 3, 3), {{{2, 2}, {1, 1}, {1, 1}, {0, 1}}, 1}, RELU},
      {TDL_SHAPE(1, 4, 9, 8), TDL_SHAPE(5, 4, 2, 3), {{{1, 3}, {3, 2}, {4, 0}, {1, 2}}, 1}, LEAKY},
      {TDL_SHAPE(1, 8, 5, 6), TDL_SHAPE(12, 2, 3, 3), {{{1, 1}, {1, 1}}, 4}, NONE},
      {TDL_SHAPE(1, 8, 5, 6), TDL_SHAPE(6, 4, 1, 1), {{{1, 1}, {1, 1}}, 2}, NONE},
      {TDL_SHAPE(1, 7, 5, 6), TDL_SHAPE(1, 7, 1, 1), {{{2, 2}, {1, 1}}, 1}, NONE},
      {TDL_SHAPE(2, 3, 4, 70), TDL_SHAPE(9, 70), POINTWISE, LEAKY},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    TdlValue *x = begin(f, (TdlType){TDL_F32, cases[i].input});
    end(f, add_layer(f, x, cases[i].weights, cases[i].conv, cases[i].activation));
    check(f, cases[i].activation.beta == 6 ? 4 * ONE_LAYER : ONE_LAYER);
    g_assert_cmpint(f->products, ==, 1);
  }
}

static void test_eight_bits(Fixture *f, gconstpointer design) {
  const TdlChannelQuant channels = {0, (float[]){0.001f, 0.004f, 0.0002f}, (gint32[]){0, 0, 0}};
  const TdlType result = {TDL_I8, .quant = {0.02f, -5}};
  TdlValue *x = begin(f, (TdlType){TDL_U8, TDL_SHAPE(1, 6, 7, 7), {0.03f, 120}});
  TdlValue *weights =
      add_noise(f, (TdlType){TDL_I8, TDL_SHAPE(3, 6, 3, 3), {0.001f}}, 0.127, &channels);
  TdlValue *bias = add_noise(f, (TdlType){TDL_I32, TDL_SHAPE(3)}, 9000, NULL);
  x = tdl_graph_add_node(f->graph, &(TdlNodeSpec){TDL_OP_CONV,
                                                  {.conv = {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1}},
                                                  TDL_INPUTS(x, weights, bias),
                                                  .result = &result});
  end(f, x);
  /* The first result saturates, which only the host can do. */
  weights = add_noise(f, (TdlType){TDL_U8, TDL_SHAPE(4, 3, 1, 1), {0.004f, 130}}, 0.3, NULL);
  end(f, tdl_graph_add_node(f->graph, &(TdlNodeSpec){TDL_OP_CONV,
                                                     {.conv = POINTWISE},
                                                     RELU6,
                                                     TDL_INPUTS(x, weights),
                                                     .result = &result}));
  check(f, 0);
  g_assert_cmpint(f->launches, ==, 2);
}

static void test_weights_and_epilogues(Fixture *f, gconstpointer design) {
  TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(5, 20)});
  TdlValue *bytes = add_noise(f, (TdlType){TDL_I8, TDL_SHAPE(7, 20), {0.01f}}, 1, NULL);
  TdlValue *bias = add_noise(f, (TdlType){TDL_I32, TDL_SHAPE(7), {0.001f}}, 3, NULL);
  end(f,
      tdl_graph_add_node(
          f->graph, &(TdlNodeSpec){TDL_OP_DENSE, TDL_INPUTS(x, tdl_add_dequantize(f->graph, bytes),
                                                            tdl_add_dequantize(f->graph, bias))}));
  TdlValue *channels = add_noise(f, (TdlType){TDL_F32, TDL_SHAPE(9)}, 2, NULL);
  TdlValue *y = tdl_add_binary(f->graph, TDL_BINARY_MUL, add_dense(f, x, 9, NONE), channels);
  end(f, tdl_add_unary(f->graph, RELU, tdl_add_binary(f->graph, TDL_BINARY_ADD, channels, y)));
  /* This one cannot be folded into the weights. */
  end(f, tdl_add_binary(f->graph, TDL_BINARY_SUB, channels, add_dense(f, x, 9, NONE)));
  check(f, ONE_LAYER);
  g_assert_cmpint(f->launches, ==, 1);
  g_assert_cmpint(f->products, ==, 3);
}

static void test_chains(Fixture *f, gconstpointer design) {
  TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(3, 100)});
  end(f, add_dense(f, add_dense(f, add_dense(f, x, 70, RELU), 40, LEAKY), 10, NONE));
  check(f, CHAIN);
  g_assert_cmpint(f->launches, ==, f->fcn ? 1 : 3);

  /* The inner result is wanted too, twice; and the kernel has no upper clamp. */
  x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(1, 5, 9, 9)});
  x = add_layer(f, x, TDL_SHAPE(24, 5, 3, 3), POINTWISE, NONE);
  end(f, x);
  end(f, x);
  x = add_layer(f, x, TDL_SHAPE(40, 24, 1, 1), POINTWISE, RELU6);
  end(f, add_dense(f, add_layer(f, x, TDL_SHAPE(8, 40, 1, 1), POINTWISE, NONE), 3, NONE));
  check(f, CHAIN);
  g_assert_cmpint(f->launches, ==, 3);
}

static void test_many_layers(Fixture *f, gconstpointer design) {
  TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(2, 30)});
  for (int i = 0; i < 20; i++)
    end(f, add_dense(f, x, 10, NONE));
  check(f, ONE_LAYER);
  g_assert_cmpint(f->launches, ==, 2);

  /* The host takes over before a chain has lost too much. */
  x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(2, 30)});
  for (int i = 0; i < 20; i++)
    x = add_dense(f, x, 30, NONE);
  end(f, x);
  check(f, 4 * CHAIN);
  g_assert_cmpint(f->products, ==, 20);
  g_assert_cmpint(f->launches, <=, 10);
}

static TdlValue *add_flat_layer(Fixture *f, TdlValue *x, int columns, double weight, double bias) {
  const TdlShape shape = TDL_SHAPE(columns, x->type.shape.dims[1]);
  TdlValue *weights = tdl_add_expand(f->graph, tdl_add_scalar(f->graph, TDL_F32, weight), shape);
  TdlValue *biases =
      tdl_add_expand(f->graph, tdl_add_scalar(f->graph, TDL_F32, bias), TDL_SHAPE(columns));
  return tdl_graph_add_node(f->graph, &(TdlNodeSpec){TDL_OP_DENSE, TDL_INPUTS(x, weights, biases)});
}

/* With equal weights and equal inputs every bound is reached, and all roundings go one way. The
 * rows are of both signs, and range from far below the bias to far above. */
static void test_worst_case(Fixture *f, gconstpointer design) {
  enum { ROWS = 80 };
  static const int depths[] = {1, 2, 7, 128, 1000};
  for (gsize i = 0; i < G_N_ELEMENTS(depths); i++) {
    TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(ROWS, depths[i])});
    for (int n = 0; n < ROWS * depths[i]; n++) {
      const int row = n / depths[i];
      ((float *)f->input->data)[n] = ldexpf(row % 2 == 0 ? 1 : -1, (row - ROWS / 2) / 2);
    }
    end(f, add_flat_layer(f, x, 3, -0.3, 0));
    x = add_flat_layer(f, x, 1 + (int)i * 9, 0.7, 5);
    end(f, x);
    end(f, add_flat_layer(f, add_flat_layer(f, x, 1 + (int)i, 3, 1000), 2, -1, 0));
    check(f, CHAIN);
    g_assert_cmpint(f->launches, <=, depths[i] < 1000 ? 1 : 2);
  }
}

/* Each row is a column of the weights, which is the direction that gives that channel most. */
static void test_aligned_input(Fixture *f, gconstpointer design) {
  TdlValue *x = add_dense(f, begin(f, (TdlType){TDL_F32, TDL_SHAPE(50, 300)}), 50, NONE);
  for (gsize i = 0; i < (gsize)50 * 300; i++)
    ((float *)f->input->data)[i] = (float)tdl_value_real(x->producer->inputs[1], i) * 1e30f;
  end(f, x);
  check(f, ONE_LAYER);
}

static void test_rows_are_independent(Fixture *f, gconstpointer design) {
  enum { DEPTH = 16, COLUMNS = 4 };
  static const float odd[] = {NAN, INFINITY, FLT_MAX, FLT_TRUE_MIN, 0};
  TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(1 + G_N_ELEMENTS(odd), DEPTH)});
  end(f, add_dense(f, add_dense(f, x, 12, NONE), COLUMNS, NONE));
  g_autoptr(GPtrArray) before = run(f);
  for (gsize i = 0; i < G_N_ELEMENTS(odd) * DEPTH; i++)
    ((float *)f->input->data)[DEPTH + i] = odd[i / DEPTH];
  g_autoptr(GPtrArray) after = run(f);
  g_autoptr(GPtrArray) wanted = test_run_graph(&tdl_ref_backend, f->graph, &f->input, 1, NULL);
  for (gsize i = 0; i < COLUMNS; i++) {
    g_assert_cmpfloat(test_tensor_real(after->pdata[0], i), ==,
                      test_tensor_real(before->pdata[0], i));
    g_assert_true(isnan(test_tensor_real(after->pdata[0], COLUMNS + i)));
    for (gsize n = (gsize)4 * COLUMNS + i; n < (gsize)6 * COLUMNS; n += COLUMNS)
      g_assert_cmpfloat_with_epsilon(test_tensor_real(after->pdata[0], n),
                                     test_tensor_real(wanted->pdata[0], n), CHAIN);
  }
}

static void test_refusals(Fixture *f, gconstpointer design) {
  TdlValue *x = begin(f, (TdlType){TDL_F32, TDL_SHAPE(1, 4, 4, 4)});
  add_layer(f, x, TDL_SHAPE(4, 1, 3, 3), (TdlConvAttrs){POINTWISE.window, 4}, RELU);
  tdl_graph_add_node(f->graph, &(TdlNodeSpec){TDL_OP_CONV, {.conv = POINTWISE}, TDL_INPUTS(x, x)});
  x = tdl_graph_add_input(f->graph, "large", &(TdlType){TDL_F32, TDL_SHAPE(1, 1, 2000, 2000)});
  add_layer(f, x, TDL_SHAPE(1, 1, 3, 3), POINTWISE, NONE);
  g_assert_cmpuint(f->graph->n_nodes, ==, 4);
  TDL_FOR_EACH_NODE (node, f->graph)
    g_assert_nonnull(tdl_gemx_backend.refuses(f->graph, node));
}

int main(int argc, char **argv) {
  static const char *const designs[][2] = {
      {"published", ""}, {"awkward", RIG_AWKWARD}, {"gemm-only", RIG_GEMM_ONLY}};
  static const struct {
    const char *name;
    void (*test)(Fixture *, gconstpointer);
  } tests[] = {{"convolutions", test_convolutions},
               {"eight-bits", test_eight_bits},
               {"weights-and-epilogues", test_weights_and_epilogues},
               {"chains", test_chains},
               {"many-layers", test_many_layers},
               {"worst-case", test_worst_case},
               {"aligned-input", test_aligned_input},
               {"rows-are-independent", test_rows_are_independent}};
  g_test_init(&argc, &argv, NULL);
  for (gsize d = 0; d < G_N_ELEMENTS(designs); d++) {
    for (gsize t = 0; t < G_N_ELEMENTS(tests); t++) {
      g_autofree char *path = g_strdup_printf("/fpga/layers/%s/%s", designs[d][0], tests[t].name);
      g_test_add(path, Fixture, designs[d][1], set_up, tests[t].test, tear_down);
    }
  }
  g_test_add("/fpga/layers/refusals", Fixture, "", set_up, test_refusals, tear_down);
  return g_test_run();
}
