/* Attention, sampling, ranking and what transformers do with indices, against `ref`. */
#include <math.h>
#include <string.h>

#include "backend/opencl/code.h"
#include "fixture.h"
#include "graph/build.h"
#include "graph/elements.h"

#define FLOATS(...) ((TdlType){TDL_F32, TDL_SHAPE(__VA_ARGS__)})

static void *last_data(const Fixture *f) {
  return ((TdlTensor *)f->inputs->pdata[f->inputs->len - 1])->data;
}

/* Noise that starts with some given elements. */
static TdlValue *input_with(const Fixture *f, TdlType type, const void *data, gsize bytes) {
  TdlValue *x = input(f, type);
  memcpy(last_data(f), data, bytes);
  return x;
}

static TdlValue *add(const Fixture *f, TdlNodeSpec spec) {
  return tdl_graph_add_node(f->graph, &spec);
}

static void give(const Fixture *f, TdlValue *value) {
  tdl_graph_add_output(f->graph, "y", value);
}

static void assert_launches(const Fixture *f, guint count) {
  g_autoptr(TdlGraph) copy = tdl_graph_copy(f->graph);
  g_assert_true(tdl_cl_run_passes(copy, &(TdlCompileOptions){0}, NULL));
  g_autoptr(TdlClCode) code = tdl_cl_generate(copy, (TdlClStyle){TRUE, 4}, NULL);
  g_assert_cmpuint(code->launches->len, ==, count);
}

/* The sizes are just past a tile's, or a vector's. */
static void test_attention(Fixture *f, gconstpointer unused) {
  static const struct {
    int heads, queries, keys, depth, width;
  } sizes[] = {{1, 33, 7, 17, 5}, {2, 2, 67, 3, 19}, {1, 3, 8, 2, 66}};
  f->tolerance = 1e-5;
  for (gsize i = 0; i < G_N_ELEMENTS(sizes); i++) {
    const int heads = sizes[i].heads, keys = sizes[i].keys, depth = sizes[i].depth;
    TdlValue *q = input(f, FLOATS(heads, sizes[i].queries, depth));
    TdlValue *k =
        i == 0 ? input(f, FLOATS(heads, depth, keys))
               : tdl_add_transpose(f->graph, input(f, FLOATS(1, keys, depth)), (int[]){0, 2, 1});
    TdlValue *v = input(f, FLOATS(heads, keys, sizes[i].width));
    TdlValue *bias = i < 2 ? input(f, FLOATS(heads, i == 0 ? sizes[i].queries : 1, keys)) : NULL;
    output(f, (TdlNodeSpec){TDL_OP_ATTENTION, {.attention = {0.25f}}, TDL_INPUTS(q, k, v, bias)});
  }
}

/* Rows in which all keys are masked, all but the last, or one has a score that is not finite. */
static void test_masks(Fixture *f, gconstpointer unused) {
  enum { KEYS = 66 };
  f->tolerance = 1e-5;
  TdlValue *q = input(f, FLOATS(6, 2)), *k = input(f, FLOATS(2, KEYS));
  TdlValue *v = input(f, FLOATS(KEYS, 3)), *mask = input(f, FLOATS(6, KEYS));
  float(*rows)[KEYS] = last_data(f);
  for (int key = 0; key < KEYS; key++) {
    rows[0][key] = -INFINITY;
    rows[1][key] = key < KEYS - 1 ? -INFINITY : 0;
    rows[2][key] = -G_MAXFLOAT;
  }
  rows[3][5] = NAN;
  rows[4][KEYS - 1] = INFINITY;
  for (int guarded = 0; guarded < 2; guarded++)
    output(f,
           (TdlNodeSpec){TDL_OP_ATTENTION, {.attention = {1, guarded}}, TDL_INPUTS(q, k, v, mask)});
  output(f, (TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {1, FALSE, TRUE}}, TDL_INPUTS(mask)});
}

static TdlValue *add_dense(const Fixture *f, TdlValue *x) {
  TdlValue *weights = tdl_add_binary(f->graph, TDL_BINARY_MUL, constant(f, FLOATS(8, 8)),
                                     tdl_add_scalar(f->graph, TDL_F32, 0.125));
  x = add(f, (TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(x, weights)});
  return tdl_add_binary(f->graph, TDL_BINARY_ADD, x, constant(f, FLOATS(8)));
}

static TdlValue *add_heads(const Fixture *f, TdlValue *x, const int *perm) {
  x = tdl_add_reshape(f->graph, add_dense(f, x), TDL_SHAPE(1, 5, 2, 4));
  return tdl_add_transpose(f->graph, x, perm);
}

/* As PyTorch exports it. Its kernels are the normalisation, the three projections together,
 * attention, and a dense layer with all that follows it. */
static void test_block(Fixture *f, gconstpointer unused) {
  static const int by_head[] = {0, 2, 1, 3};
  f->tolerance = 2e-5;
  TdlGraph *graph = f->graph;
  TdlValue *x = input(f, FLOATS(1, 5, 8));
  TdlValue *y = add(f, (TdlNodeSpec){TDL_OP_NORMALIZE, {.normalize = {2, 1e-5f}}, TDL_INPUTS(x)});
  y = tdl_add_binary(graph, TDL_BINARY_MUL, y, constant(f, FLOATS(8)));
  y = tdl_add_binary(graph, TDL_BINARY_ADD, y, constant(f, FLOATS(8)));
  TdlValue *q = add_heads(f, y, by_head), *k = add_heads(f, y, (int[]){0, 2, 3, 1});
  TdlValue *v = add_heads(f, y, by_head), *zero = tdl_add_scalar(graph, TDL_F32, 0);
  q = tdl_add_binary(graph, TDL_BINARY_MUL, q, tdl_add_scalar(graph, TDL_F32, 0.03));
  y = add(f, (TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(q, k)});
  y = tdl_add_binary(graph, TDL_BINARY_ADD, y, constant(f, FLOATS(5, 5)));
  y = add(f, (TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {3}}, TDL_INPUTS(y)});
  TdlValue *is_nan = tdl_add_binary(graph, TDL_BINARY_NOT_EQUAL, y, y);
  y = add(f, (TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(is_nan, zero, y)});
  y = tdl_add_transpose(graph, add(f, (TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(y, v)}), by_head);
  y = add_dense(f, tdl_add_reshape(graph, y, x->type.shape));
  y = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_GELU}, y);
  y = tdl_add_binary(graph, TDL_BINARY_MUL, y, input(f, FLOATS(5, 1)));
  give(f, tdl_add_binary(graph, TDL_BINARY_ADD, x, y));
  assert_launches(f, 4);
}

static void test_grid_samples(Fixture *f, gconstpointer unused) {
  static const float odd[] = {NAN, 0, INFINITY, 0.3f, -0.7f, -INFINITY, 1e12f, -3e9f, 0.25f, -1};
  f->tolerance = 1e-5;
  TdlValue *x = input(f, FLOATS(2, 5, 3, 4));
  TdlValue *grid = input_with(f, FLOATS(2, 3, 3, 2), odd, sizeof odd);
  for (int i = G_N_ELEMENTS(odd); i < 36; i++)
    ((float *)last_data(f))[i] *= i % 3 == 0 ? 1 : 0.29f;
  for (int i = 0; i < 9; i++)
    output(f, (TdlNodeSpec){
                  TDL_OP_GRID_SAMPLE, {.grid_sample = {i % 3, i / 3, i % 2}}, TDL_INPUTS(x, grid)});
  TdlValue *bytes = input(f, (TdlType){TDL_I8, TDL_SHAPE(2, 1, 1, 4), {0.1f, 3}});
  TdlValue *places = input(f, (TdlType){TDL_U8, TDL_SHAPE(2, 1, 3, 2), {0.01f, 128}});
  output(f, (TdlNodeSpec){TDL_OP_GRID_SAMPLE,
                          {.grid_sample = {TDL_RESIZE_LINEAR, TDL_PAD_REFLECT, TRUE}},
                          TDL_INPUTS(bytes, places)});
}

/* A kernel for each image, which weighs and sums its samples. */
static void test_deformable_attention(Fixture *f, gconstpointer unused) {
  f->tolerance = 1e-5;
  TdlValue *parts[2];
  for (int i = 0; i < 2; i++) {
    TdlValue *x = input(f, FLOATS(4, 3 + i, 2, 8)), *grid = input(f, FLOATS(2, 3, 2 + i, 2));
    for (int n = 0; n < 12 * (2 + i); n++)
      ((float *)last_data(f))[n] *= 0.29f;
    x = tdl_add_transpose(f->graph, x, (int[]){2, 3, 0, 1});
    parts[i] =
        add(f, (TdlNodeSpec){
                   TDL_OP_GRID_SAMPLE, {.grid_sample = {TDL_RESIZE_LINEAR}}, TDL_INPUTS(x, grid)});
  }
  TdlValue *y = tdl_add_binary(f->graph, TDL_BINARY_MUL, tdl_add_concat(f->graph, parts, 2, 3),
                               input(f, FLOATS(2, 1, 3, 5)));
  y = tdl_add_reduce(f->graph, TDL_REDUCE_SUM, y, 1u << 3);
  give(f, tdl_add_transpose(f->graph, y, (int[]){2, 3, 0, 1}));
  assert_launches(f, 2);
}

static void give_top_k(const Fixture *f, TdlValue *x, int axis, int k, gboolean smallest) {
  TdlValue *results[TDL_MAX_OUTPUTS];
  tdl_graph_add_node_outputs(
      f->graph, &(TdlNodeSpec){TDL_OP_TOP_K, {.top_k = {axis, k, smallest}}, TDL_INPUTS(x)},
      results);
  give(f, results[0]);
  give(f, results[1]);
}

/* The noise has few values, so there are ties at every rank. */
static void test_top_k(Fixture *f, gconstpointer unused) {
  static const float odd[] = {-0.0f, NAN, -INFINITY, 0, 1e-42f, -NAN, INFINITY, 4.0000005f, -0.0f};
  static const gint32 limits[] = {G_MININT32, G_MAXINT32, G_MININT32, G_MAXINT32};
  TdlValue *x = input_with(f, FLOATS(5, 33), odd, sizeof odd);
  give_top_k(f, x, 1, 33, FALSE);
  give_top_k(f, x, 0, 2, TRUE);
  give_top_k(f, input_with(f, FLOATS(300), odd, sizeof odd), 0, 131, FALSE);
  give_top_k(f, input_with(f, (TdlType){TDL_I32, TDL_SHAPE(129, 2)}, limits, sizeof limits), 0, 5,
             TRUE);
  give_top_k(f, input(f, (TdlType){TDL_I8, TDL_SHAPE(9), {0.1f, 3}}), 0, 1, FALSE);
  /* Only the second byte of an index parts these. */
  give_top_k(f, tdl_add_expand(f->graph, input(f, FLOATS(1)), TDL_SHAPE(260)), 0, 6, FALSE);
}

/* Each score displaces one from the heap, which is the most work that a line can be. */
static void test_rising_scores(Fixture *f, gconstpointer unused) {
  const int length = g_getenv("OCLGRIND_LOG") != NULL ? 40 : 24000;
  TdlValue *x = input(f, FLOATS(length));
  for (int i = 0; i < length; i++)
    ((float *)last_data(f))[i] = (float)i;
  give_top_k(f, x, 0, MIN(length / 5, 300), FALSE);
}

/* Most are out of range, and some only in their high word. */
static TdlValue *indices(const Fixture *f, TdlDType dtype, TdlShape shape) {
  const gint64 word = (gint64)1 << 32;
  const gint64 picks[] = {1, G_MININT64, -1, word + 1, 2, -word - 2, 0, 7, -2, G_MAXINT64, -9};
  TdlValue *x = input(f, (TdlType){dtype, shape});
  for (gsize i = 0; i < tdl_shape_count(&shape); i++)
    tdl_set_int(&(TdlElements){last_data(f), dtype}, i, picks[i % G_N_ELEMENTS(picks)]);
  return x;
}

static void test_gathers(Fixture *f, gconstpointer unused) {
  static const TdlDType types[][2] = {{TDL_F32, TDL_I64}, {TDL_I64, TDL_I32}, {TDL_U8, TDL_I64}};
  for (int i = 0; i < 3; i++) {
    TdlValue *x = input(f, (TdlType){types[i][0], TDL_SHAPE(2, 3, 4, 5 - i / 2)});
    TdlValue *rows = indices(f, types[i][1], TDL_SHAPE(2, 3, 2));
    output(f, (TdlNodeSpec){TDL_OP_GATHER, {.gather = {1 + i, i % 2}}, TDL_INPUTS(x, rows)});
    output(f, (TdlNodeSpec){TDL_OP_GATHER_ND, {.gather = {0, i}}, TDL_INPUTS(x, rows)});
    TdlValue *cells = indices(f, types[i][1], TDL_SHAPE(2, 2, 3, i == 0 ? 1 : 4));
    cells = tdl_add_expand(f->graph, cells, TDL_SHAPE(2, 2, 3, 4));
    output(f, (TdlNodeSpec){TDL_OP_GATHER_ELEMENTS, {.axis = 1 + i}, TDL_INPUTS(x, cells)});
  }
}

static void test_logic(Fixture *f, gconstpointer unused) {
  static const float odd[] = {NAN, INFINITY, -0.0f, 0, 1};
  TdlGraph *graph = f->graph;
  TdlValue *a = input_with(f, FLOATS(5, 1), odd, sizeof odd);
  TdlValue *b = input_with(f, FLOATS(9), odd, sizeof odd), *flags[TDL_N_BINARIES];
  for (TdlBinaryKind kind = TDL_BINARY_EQUAL; kind < TDL_N_BINARIES; kind++)
    give(f, flags[kind] = tdl_add_binary(graph, kind, a, b));
  TdlValue *bytes = input(f, (TdlType){TDL_U8, TDL_SHAPE(5, 9), {0.03f, 128}});
  TdlValue *flag = tdl_add_binary(graph, TDL_BINARY_LESS, bytes, b);
  flag = tdl_add_binary(graph, TDL_BINARY_OR, flag, flags[TDL_BINARY_EQUAL]);
  flag = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_NOT}, flag);
  output(f, (TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(flag, a, bytes)});
  for (TdlDType dtype = TDL_I16; dtype <= TDL_I64; dtype++) {
    TdlValue *x = input(f, (TdlType){dtype, TDL_SHAPE(9)});
    TdlValue *y = input(f, (TdlType){dtype, TDL_SHAPE(5, 1)});
    flag = tdl_add_binary(graph, TDL_BINARY_LESS_EQUAL, x, y);
    output(f, (TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(flag, x, y)});
  }
}

static void test_casts(Fixture *f, gconstpointer unused) {
  static const float odd[] = {NAN,     INFINITY,  -INFINITY, 0x1p31f, -0x1p31f, 0x1.fffffep30f,
                              0x1p63f, -0x1p63f,  -0.9f,     255.9f,  -5e15f,   0x1.fffffep62f,
                              70000,   0x1.8p32f, -0.0f,     -129.5f, 1e-9f,    0x1.234568p55f};
  TdlValue *real = input_with(f, FLOATS(21), odd, sizeof odd);
  TdlValue *wide = indices(f, TDL_I64, TDL_SHAPE(11));
  TdlValue *narrow = input(f, (TdlType){TDL_I32, TDL_SHAPE(9)});
  for (TdlDType dtype = TDL_U8; dtype <= TDL_BOOL; dtype++) {
    give(f, tdl_add_cast(f->graph, real, dtype));
    give(f, tdl_add_cast(f->graph, dtype % 2 == 0 ? wide : narrow, dtype));
  }
}

/* Each number meets each. */
static void test_integers(Fixture *f, gconstpointer unused) {
  static const gint64 edges[] = {0,          -1,          7,           -80,        G_MININT64,
                                 G_MAXINT64, G_MAXUINT32, 0x100000000, G_MININT32, -0x123456789ab};
  TdlValue *a = input_with(f, (TdlType){TDL_I64, TDL_SHAPE(11, 1)}, edges, sizeof edges);
  TdlValue *b = tdl_add_reshape(f->graph, a, TDL_SHAPE(11));
  for (TdlBinaryKind kind = 0; kind < TDL_N_BINARIES; kind++)
    if (kind != TDL_BINARY_POW)
      give(f, tdl_add_binary(f->graph, kind, a, b));
  const TdlUnaryKind kinds[] = {TDL_UNARY_CLIP, TDL_UNARY_NEG, TDL_UNARY_ABS, TDL_UNARY_SIGN,
                                TDL_UNARY_NOT};
  for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
    give(f, tdl_add_unary(f->graph, (TdlUnary){kinds[i], -3, 5e12f}, a));
  /* The activation sees the product before it wraps. */
  for (TdlDType dtype = TDL_I16; dtype <= TDL_I32; dtype++) {
    TdlValue *x = input(f, (TdlType){dtype, TDL_SHAPE(9)});
    TdlValue *y = input(f, (TdlType){dtype, TDL_SHAPE(3, 1)});
    const TdlUnary activation = {dtype == TDL_I32 ? TDL_UNARY_CLIP : TDL_UNARY_NONE, 0, INFINITY};
    give(f, tdl_add_cast(f->graph,
                         add(f, (TdlNodeSpec){TDL_OP_BINARY,
                                              {.binary = TDL_BINARY_MUL},
                                              activation,
                                              TDL_INPUTS(x, y)}),
                         TDL_F32));
  }
}

/* Teams of each size, along and across memory, with a last work-group that is not full. */
static void test_teams(Fixture *f, gconstpointer unused) {
  static const int shapes[][3] = {{17, 12, 1}, {3, 140, 1}, {1, 1030, 1}, {1, 90, 9}, {1, 300, 2}};
  f->tolerance = 4e-6;
  for (gsize i = 0; i < G_N_ELEMENTS(shapes); i++) {
    TdlValue *x = input(f, FLOATS(shapes[i][0], shapes[i][1], shapes[i][2], 1, 1));
    output(f, (TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {1}}, TDL_INPUTS(x)});
    output(f, (TdlNodeSpec){TDL_OP_ARG_REDUCE, {.arg_reduce = {1, FALSE, i % 2}}, TDL_INPUTS(x)});
  }
  for (int average = 0; average < 2; average++) {
    const TdlPoolAttrs pool = {{{1, 1}, {1, 1}}, {5, 7}, average};
    TdlValue *x = input(f, average ? (TdlType){TDL_I8, TDL_SHAPE(2, 9, 5, 7), {0.1f, 3}}
                                   : FLOATS(1, 19, 5, 7));
    output(f, (TdlNodeSpec){TDL_OP_POOL, {.pool = pool}, TDL_INPUTS(x), .result = &x->type});
  }
}

static void test_part_of_concat(Fixture *f, gconstpointer unused) {
  TdlValue *parts[3];
  for (int i = 0; i < 3; i++)
    parts[i] = tdl_add_unary(f->graph, (TdlUnary){TDL_UNARY_ABS}, input(f, FLOATS(2, 3)));
  give(f, tdl_add_slice(f->graph, tdl_add_concat(f->graph, parts, 3, 1), 1, 3, 3));
  assert_launches(f, 1);
  give(f, tdl_add_slice(f->graph, tdl_add_concat(f->graph, parts, 3, 1), 1, 2, 3));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add("/attention", Fixture, NULL, set_up, test_attention, check);
  g_test_add("/masks", Fixture, NULL, set_up, test_masks, check);
  g_test_add("/block", Fixture, NULL, set_up, test_block, check);
  g_test_add("/grid-samples", Fixture, NULL, set_up, test_grid_samples, check);
  g_test_add("/deformable-attention", Fixture, NULL, set_up, test_deformable_attention, check);
  g_test_add("/top-k", Fixture, NULL, set_up, test_top_k, check);
  g_test_add("/rising-scores", Fixture, NULL, set_up, test_rising_scores, check);
  g_test_add("/gathers", Fixture, NULL, set_up, test_gathers, check);
  g_test_add("/logic", Fixture, NULL, set_up, test_logic, check);
  g_test_add("/casts", Fixture, NULL, set_up, test_casts, check);
  g_test_add("/integers", Fixture, NULL, set_up, test_integers, check);
  g_test_add("/teams", Fixture, NULL, set_up, test_teams, check);
  g_test_add("/part-of-concat", Fixture, NULL, set_up, test_part_of_concat, check);
  return g_test_run();
}
