/* The operators and forms that random graphs lack or seldom reach, against `ref`. */
#include <math.h>
#include <string.h>

#include "fixture.h"
#include "graph/build.h"
#include "support/data.h"

static void test_unaries(Fixture *f, gconstpointer unused) {
  f->tolerance = 4e-6;
  TdlValue *x = input(f, (TdlType){TDL_F32, TDL_SHAPE(37)});
  for (TdlUnaryKind kind = 0; kind < TDL_N_UNARIES; kind++)
    output(f, (TdlNodeSpec){TDL_OP_UNARY, {.unary = {kind, 0.25f, 1.5f}}, TDL_INPUTS(x)});
}

static void test_binaries(Fixture *f, gconstpointer unused) {
  f->tolerance = 4e-6;
  TdlValue *a = input(f, (TdlType){TDL_F32, TDL_SHAPE(5, 1, 9)});
  TdlValue *b = input(f, (TdlType){TDL_F32, TDL_SHAPE(3, 9)});
  for (TdlBinaryKind kind = 0; kind < TDL_BINARY_EQUAL; kind++)
    output(f, (TdlNodeSpec){TDL_OP_BINARY, {.binary = kind}, TDL_INPUTS(a, b)});
}

static void test_fixed_point(Fixture *f, gconstpointer unused) {
  for (TdlDType dtype = TDL_U8; dtype <= TDL_I8; dtype++) {
    TdlValue *a = input(f, (TdlType){dtype, TDL_SHAPE(1, 21, 4, 5), {0.02f, 9}});
    TdlValue *b = input(f, (TdlType){dtype, TDL_SHAPE(21, 1, 1), {0.013f, 100}});
    const TdlType result = {dtype, .quant = {0.0171f, 60}};
    const TdlBinaryKind kinds[] = {TDL_BINARY_SUB, TDL_BINARY_MUL, TDL_BINARY_PRELU};
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
      output(f, (TdlNodeSpec){
                    TDL_OP_BINARY, {.binary = kinds[i]}, TDL_INPUTS(a, b), .result = &result});
    output(f,
           (TdlNodeSpec){
               TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MEAN, 12}}, TDL_INPUTS(a), .result = &result});
    output(f,
           (TdlNodeSpec){
               TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MEAN, 15}}, TDL_INPUTS(a), .result = &result});
    output(f, (TdlNodeSpec){TDL_OP_RESIZE,
                            {.resize = {{7, 3}, .mode = TDL_RESIZE_LINEAR}},
                            TDL_INPUTS(a),
                            .result = &a->type});
  }
}

/* These sums are too large for float32 to hold exactly. */
static void test_deep_sums(Fixture *f, gconstpointer unused) {
  enum { DEPTH = 700 };
  TdlValue *x = input(f, (TdlType){TDL_U8, TDL_SHAPE(1, DEPTH, 1, 2), {0.01f, 0}});
  TdlValue *weights = constant(f, (TdlType){TDL_U8, TDL_SHAPE(5, DEPTH, 1, 1), {0.01f, 0}});
  const TdlType result = {TDL_I16, .quant = {0.05f, 0}};
  output(f, (TdlNodeSpec){TDL_OP_CONV,
                          {.conv = {{.stride = {1, 1}, .dilation = {1, 1}}, 1}},
                          TDL_INPUTS(x, weights),
                          .result = &result});
}

/* Multiplied in float32 these scales give a quarter, and in float64 a little less. The weights
 * are ones, so a quarter of the sums are ties. */
static void test_matrix_rounding(Fixture *f, gconstpointer unused) {
  TdlValue *x = input(f, (TdlType){TDL_I8, TDL_SHAPE(40, 1), {0.1f, 0}});
  const TdlType one = {TDL_I8, TDL_SHAPE(1, 1), {0.75f, 0}}, result = {TDL_I8, .quant = {0.3f, 0}};
  g_autoptr(GBytes) bytes = g_bytes_new_static("\1", 1);
  TdlValue *weights = tdl_graph_add_constant(f->graph, "c", &one, bytes);
  output(f, (TdlNodeSpec){TDL_OP_DENSE, TDL_INPUTS(x, weights), .result = &result});
  output(f, (TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(x, weights), .result = &result});
}

/* Each channel has a multiplier and a bias, which put its sums around a tie or a limit of int32. */
static void test_rescaling_edges(Fixture *f, gconstpointer unused) {
  static const float mantissas[] = {0.5f, 0.75f, 0x1.fffffep-1f, 0x1.000002p-1f};
  static const double aims[] = {0, 0.5, -0.5, 1.5, -1.5, 32766.5, -2047.5, 1e30, -1e30};
  enum { EXPONENTS = 62, CHANNELS = EXPONENTS * G_N_ELEMENTS(mantissas) * G_N_ELEMENTS(aims) };
  static float scales[CHANNELS];
  static gint32 biases[CHANNELS], zero_points[CHANNELS];
  static gint8 ones[CHANNELS];
  for (gsize i = 0; i < CHANNELS; i++) {
    const gsize rest = i / EXPONENTS;
    scales[i] = ldexpf(mantissas[rest % G_N_ELEMENTS(mantissas)], (int)(i % EXPONENTS) - 32);
    const double sum = aims[rest / G_N_ELEMENTS(mantissas)] / scales[i];
    biases[i] = (gint32)CLAMP(sum, G_MININT32 + 1.0, G_MAXINT32 - 1.0);
    ones[i] = 1;
  }
  TdlValue *x = input(f, (TdlType){TDL_I8, TDL_SHAPE(3, 1), {1, 0}});
  memcpy(((TdlTensor *)f->inputs->pdata[0])->data, (gint8[]){-1, 0, 1}, 3);
  g_autoptr(GBytes) bytes = g_bytes_new(ones, sizeof ones);
  TdlValue *weights =
      tdl_graph_add_channel_constant(f->graph, "c", &(TdlType){TDL_I8, TDL_SHAPE(CHANNELS, 1)},
                                     bytes, &(TdlChannelQuant){0, scales, zero_points});
  TdlValue *bias = tdl_add_array(f->graph, TDL_I32, TDL_SHAPE(CHANNELS), biases);
  for (int rounds_twice = 0; rounds_twice < 2; rounds_twice++)
    output(f, (TdlNodeSpec){TDL_OP_DENSE, .attrs.was_matmul = rounds_twice,
                            TDL_INPUTS(x, weights, bias),
                            .result = &(TdlType){TDL_I16, .quant = {1, 0}}});
}

static void test_int64_edges(Fixture *f, gconstpointer unused) {
  const gint64 word = (gint64)1 << 32, tie = ((gint64)1 << 40) + (1 << 16);
  const gint64 edges[] = {0,        -1,  G_MININT64, G_MAXINT64, word,     -word,    word - 1,
                          1 - word, tie, -tie,       tie + 1,    -tie - 1, word / 2, -word / 2};
  TdlValue *x = input(f, (TdlType){TDL_I64, TDL_SHAPE(2, G_N_ELEMENTS(edges) / 2)});
  memcpy(((TdlTensor *)f->inputs->pdata[0])->data, edges, sizeof edges);
  output(f, (TdlNodeSpec){TDL_OP_TRANSPOSE, {.perm = {1, 0}}, TDL_INPUTS(x)});
  tdl_graph_add_output(f->graph, "y", tdl_add_cast(f->graph, x, TDL_F32));
}

/* Each way to stage, pair and slide, with channels and columns that do not divide evenly. */
static void test_byte_convolutions(Fixture *f, gconstpointer unused) {
  static const struct {
    int inputs, outputs, groups, taps, stride, dilation;
  } layers[] = {{3, 16, 1, 3, 2, 1}, {5, 24, 1, 1, 1, 1},  {24, 17, 1, 3, 2, 1},
                {23, 8, 1, 3, 2, 1}, {4, 128, 2, 1, 1, 1}, {1, 1, 19, 3, 1, 1},
                {1, 1, 8, 5, 2, 1},  {1, 1, 8, 3, 1, 2}};
  for (gsize i = 0; i < G_N_ELEMENTS(layers); i++) {
    const TdlDType dtype = i % 3 == 0 ? TDL_U8 : TDL_I8;
    const int groups = layers[i].groups, taps = layers[i].taps, inputs = layers[i].inputs;
    const int stride = layers[i].stride, dilation = layers[i].dilation, pad = taps / 2;
    const int zero = dtype == TDL_U8 ? 120 : -9;
    TdlValue *x = input(f, (TdlType){dtype, TDL_SHAPE(1, groups * inputs, 3, 11), {0.02f, zero}});
    TdlValue *weights = constant(
        f,
        (TdlType){dtype, TDL_SHAPE(groups * layers[i].outputs, inputs, taps, taps), {0.01f, zero}});
    const TdlWindow window = {{stride, stride}, {dilation, dilation}, {pad, pad}, {pad + 1, pad}};
    const TdlType result = {dtype, .quant = {0.03f * sqrtf((float)inputs) * (float)taps, zero}};
    output(f, (TdlNodeSpec){TDL_OP_CONV,
                            {.conv = {window, groups}},
                            {i % 2 == 0 ? TDL_UNARY_NONE : TDL_UNARY_CLIP, 0, INFINITY},
                            TDL_INPUTS(x, weights),
                            .result = &result});
  }
}

static void test_lines(Fixture *f, gconstpointer unused) {
  f->tolerance = 4e-6;
  TdlValue *x = input(f, (TdlType){TDL_F32, TDL_SHAPE(2, 70, 2)});
  TdlValue *bytes = input(f, (TdlType){TDL_I8, TDL_SHAPE(2, 70, 2), {0.1f, 3}});
  for (int i = 0; i < 8; i++)
    output(f, (TdlNodeSpec){TDL_OP_ARG_REDUCE,
                            {.arg_reduce = {1, i & 1, i >> 1 & 1}},
                            TDL_INPUTS(i < 4 ? x : bytes),
                            .result = &(TdlType){i % 3 == 0 ? TDL_I32 : TDL_I64}});
  for (TdlReduceKind kind = 0; kind <= TDL_REDUCE_PROD; kind++)
    output(f, (TdlNodeSpec){TDL_OP_REDUCE,
                            {.reduce = {kind, kind == TDL_REDUCE_PROD ? 5 : 3}},
                            TDL_INPUTS(x)});
  for (int log = 0; log < 2; log++)
    output(f, (TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {1, log}}, TDL_INPUTS(x)});
  output(f, (TdlNodeSpec){TDL_OP_NORMALIZE, {.normalize = {1, 1e-3f}}, TDL_INPUTS(x)});
}

static void test_other_types(Fixture *f, gconstpointer unused) {
  for (TdlDType dtype = TDL_U8; dtype <= TDL_I64; dtype++) {
    TdlValue *x = input(f, (TdlType){dtype, TDL_SHAPE(6, 7)});
    output(f, (TdlNodeSpec){TDL_OP_TRANSPOSE, {.perm = {1, 0}}, TDL_INPUTS(x)});
    tdl_graph_add_output(f->graph, "y", tdl_add_cast(f->graph, x, TDL_F32));
  }
  TdlValue *x = input(f, (TdlType){TDL_F32, TDL_SHAPE(2, 3)});
  for (TdlPadMode mode = 0; mode <= TDL_PAD_WRAP; mode++)
    output(f, (TdlNodeSpec){TDL_OP_PAD, {.pad = {{0, 7}, {5, 8}, mode, 2}}, TDL_INPUTS(x)});
}

/* Nothing is built or launched. */
static void test_no_work(Fixture *f, gconstpointer unused) {
  tdl_graph_add_output(f->graph, "y", input(f, (TdlType){TDL_F32, TDL_SHAPE(0, 3)}));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add("/unaries", Fixture, NULL, set_up, test_unaries, check);
  g_test_add("/binaries", Fixture, NULL, set_up, test_binaries, check);
  g_test_add("/fixed-point", Fixture, NULL, set_up, test_fixed_point, check);
  g_test_add("/deep-sums", Fixture, NULL, set_up, test_deep_sums, check);
  g_test_add("/matrix-rounding", Fixture, NULL, set_up, test_matrix_rounding, check);
  g_test_add("/rescaling-edges", Fixture, NULL, set_up, test_rescaling_edges, check);
  g_test_add("/int64-edges", Fixture, NULL, set_up, test_int64_edges, check);
  g_test_add("/byte-convolutions", Fixture, NULL, set_up, test_byte_convolutions, check);
  g_test_add("/lines", Fixture, NULL, set_up, test_lines, check);
  g_test_add("/other-types", Fixture, NULL, set_up, test_other_types, check);
  g_test_add("/no-work", Fixture, NULL, set_up, test_no_work, check);
  return g_test_run();
}
