/* The cpu back end's rewrites: that each fires, that near misses stay, and that `ref` agrees with
 * the result either way. Also the memory planner. */
#include <math.h>
#include <string.h>

#include "compile/memory_plan.h"
#include "import/import.h"
#include "support/data.h"
#include "support/onnx_writer.h"
#include "support/runner.h"

typedef struct {
  const char *name;
  const char *nodes; /* From x to y, joined by semicolons. "~a" quantises and dequantises a. */
  const char *steps; /* What is left after the last pass, but for views. */
  double tolerance;  /* Beyond float32's rounding. */
} Case;

#define STEP 0.0625
#define CONV "c = Conv(x, w, b);"
#define INTEGER_CONV "~x; v = DequantizeLinear(w8, w8_scale); c = Conv(x~, v, b);"
#define GATE "s = Add(x, three); g = Clip(s, zero, six);"
#define ERF "d = Div(x, root2); e = Erf(d); g = Add(e, one);"
#define TANH(factor)                                                                               \
  "p = Pow(x, three); m = Mul(p, " factor "); a = Add(x, m); s = Mul(a, gelu_slope); t = Tanh(s);" \
  "g = Add(t, one);"
#define SPREAD_TO(result)                                                               \
  "d = Sub(x, m); q = Pow(d, two); v = ReduceMean(q) axes=[-1]; e = Add(v, half); s = " \
  "Sqrt(e);" result " = Div(d, s)"
#define SPREAD SPREAD_TO("y")
#define SCORES "q = Mul(x, half); k = Transpose(x) perm=[0,1,3,2]; s = MatMul(q, k);"
#define DENSE "m = Reshape(w, square); d = MatMul(x, m);"
/* The logarithm makes NaN in most rows. */
#define MASKED_ROWS "l = Log(x); s = Softmax(l) axis=-1;"
#define ENLARGED(mode) \
  "s = MaxPool(x) kernel_shape=[2,2] strides=[2,2]; e = Resize(s, , doubles) mode=" mode ";"
#define QUARTERS(last)                                                          \
  "p = Slice(x, at00, ends, hw, twos); q = Slice(x, at10, ends, hw, twos);"     \
  "r = Slice(x, at01, ends, hw, twos); s = Slice(x, " last ", ends, hw, twos);" \
  "j = Concat(p, q, r, s) axis=1; y = Conv(j, w16)"

static const Case cases[] = {
    {"silu", "g = Sigmoid(x); y = Mul(g, x)", "silu"},
    {"silu-of-another", "n = Neg(x); g = Sigmoid(n); y = Mul(g, x)", "neg sigmoid mul"},
    {"hard-swish", GATE "m = Mul(x, g); y = Div(m, six)", "hard_swish"},
    {"hard-swish-gate-first", GATE "m = Div(g, six); y = Mul(x, m)", "hard_swish"},
    {"hard-swish-other-divisor", GATE "m = Mul(x, g); y = Div(m, three)", "add+clip mul div"},
    {"mish", "s = Softplus(x); g = Tanh(s); y = Mul(x, g)", "mish"},
    {"gelu", ERF "m = Mul(x, g); y = Mul(m, half)", "gelu"},
    {"gelu-halved-first", ERF "m = Mul(x, half); y = Mul(m, g)", "gelu"},
    {"gelu-in-float16",
     "d = Div(x, root2_half); e = Erf(d); g = Add(e, one); m = Mul(x, g); y = Mul(m, half)", "gelu",
     1e-4},
    {"gelu-by-tanh", TANH("gelu_cube") "h = Mul(x, half); y = Mul(h, g)", "gelu_tanh"},
    {"gelu-by-tanh-halved-last", TANH("gelu_cube") "h = Mul(x, g); y = Mul(half, h)", "gelu_tanh"},
    {"gelu-by-another-tanh", TANH("half") "h = Mul(x, half); y = Mul(h, g)",
     "mul mul mul add mul tanh add mul mul"},
    {"gelu-after-dense",
     "m = Reshape(w, square); c = MatMul(x, m); d = Div(c, root2); e = Erf(d);"
     "g = Add(e, one); h = Mul(c, g); y = Mul(h, half)",
     "conv+gelu"},
    {"gelu-doubled", ERF "y = Mul(x, g)", "div erf add mul"},
    {"layer-norm", "m = ReduceMean(x) axes=[-1];" SPREAD, "normalize"},
    {"layer-norm-mixed-axes", "m = ReduceMean(x) axes=[2];" SPREAD,
     "reduce sub mul reduce add sqrt div"},
    {"guard", MASKED_ROWS "n = IsNaN(s); y = Where(n, zero, s)", "log softmax"},
    {"guard-of-ones", MASKED_ROWS "n = IsNaN(s); y = Where(n, one, s)",
     "log softmax not_equal where"},
    {"attention", SCORES "p = Softmax(s) axis=-1; y = MatMul(p, x)", "attention"},
    {"attention-over-queries", SCORES "p = Softmax(s) axis=2; y = MatMul(p, x)",
     "mul matmul softmax matmul"},
    {"attention-shown", SCORES "p = Softmax(s) axis=-1; m = MatMul(p, x); y = Concat(m, p) axis=3",
     "mul matmul softmax matmul concat"},
    {"norm-shifted-first",
     "m = ReduceMean(x) axes=[-1];" SPREAD_TO("n") "; a = Add(n, b); y = Mul(a, b)",
     "normalize add mul"},
    {"norm-by-channel", "m = ReduceMean(x) axes=[-1];" SPREAD_TO("n") "; y = Mul(n, channels)",
     "normalize mul"},
    {"even-gather", "y = Gather(x, even) axis=3", ""},
    {"uneven-gather", "y = Gather(x, uneven) axis=3", "gather"},
    {"mean-as-pool", "y = ReduceMean(x) axes=[2,3]", "pool"},
    {"mean-of-rows", "y = ReduceMean(x) axes=[1,2]", "reduce"},

    {"affine", CONV "m = Mul(c, channels); a = Sub(m, channels); y = Relu(a)", "conv+clip"},
    {"affine-by-column", CONV "y = Mul(c, b)", "conv mul"},
    {"affine-reversed", CONV "y = Sub(channels, c)", "conv sub"},
    {"affine-after-activation", CONV "r = Relu(c); y = Mul(r, channels)", "conv+clip mul"},
    {"enlarged-first",
     ENLARGED("nearest") "j = Concat(e, x) axis=1; c = Conv(j, w8in, b); y = Relu(c)",
     "pool conv resize conv+clip"},
    {"enlarged-second",
     ENLARGED("linear") "j = Concat(x, e) axis=1; p = Conv(j, w8in, b); q = Conv(j, w8in); y = "
                        "Sub(p, q)",
     "pool conv resize conv conv resize conv sub"},
    {"enlarged-for-others",
     ENLARGED("nearest") "j = Concat(e, x) axis=1; c = Conv(j, w8in); y = Concat(c, j) axis=1",
     "pool resize concat conv concat"},
    {"dense-bias", "m = Reshape(w, square); d = MatMul(x, m); y = Add(b, d)", "conv"},
    {"joined-heads",
     CONV
     "d = Conv(x, w); t = Transpose(d) perm=[0,3,2,1]; j = Concat(c, t) axis=2; y = Sigmoid(j)",
     "conv+sigmoid conv+sigmoid concat"},
    {"joined-with-input", CONV "j = Concat(c, x) axis=2; y = Sigmoid(j)", "conv concat sigmoid"},
    {"dense-residual", DENSE "a = Add(x, d); y = Relu(a)", "conv+clip"},
    {"dense-residual-last", DENSE "r = Relu(d); y = Add(r, x)", "conv+clip"},
    {"dense-shared", DENSE "r = Relu(d); y = Add(r, d)", "conv clip add"},
    {"scalars-after-clip", CONV "r = Relu(c); m = Mul(three, r); y = Add(m, half)", "conv+clip"},
    {"negative-after-clip",
     CONV "r = Clip(c, zero, six); n = Neg(two); m = Mul(r, n); y = Add(m, one)", "conv+clip"},
    {"zero-after-clip", CONV "r = Relu(c); y = Mul(r, zero)", "conv+clip mul"},
    {"transposed-affine", "c = ConvTranspose(x, w, b) strides=[2,2]; y = Mul(c, channels)", "conv"},
    {"residual", CONV "a = Add(x, c); y = Relu(a)", "conv+clip"},
    {"residual-after-activation", CONV "r = Relu(c); y = Add(r, x)", "conv+clip"},
    {"shared-result", CONV "r = Relu(c); y = Sub(r, c)", "conv clip sub"},
    {"zero-padding", "p = Pad(x, border); y = Conv(p, w)", "conv"},
    {"other-padding", "p = Pad(x, border, one); y = Conv(p, w)", "concat concat conv"},
    {"padded-max-pool", "p = Pad(x, border); y = MaxPool(p) kernel_shape=[2,2]",
     "concat concat pool"},
    {"space-to-depth", QUARTERS("at11"), "conv"},
    {"repeated-quarter", QUARTERS("at00"), "concat conv"},
    {"transposed", "y = ConvTranspose(x, w, b) strides=[2,2]", "conv"},
    {"transposed-far-apart", "y = ConvTranspose(x, w, b) strides=[5000,1]", "conv_transpose"},

    {"integer-conv", INTEGER_CONV "r = Relu(c); ~r; y = Identity(r~)", "conv+clip", STEP},
    {"real-result", INTEGER_CONV "y = Relu(c)", "conv+clip"},
    {"dynamic",
     "q, s, z = DynamicQuantizeLinear(x); k = Mul(s, w8_scale); c = ConvInteger(q, w8, z);"
     "f = Cast(c) to=1; m = Mul(f, k); a = Add(m, channels); y = Tanh(a)",
     "reduce reduce min max sub div equal where sub div round add clip concat dynamic_quantize "
     "clip "
     "concat conv+tanh"},
    {"table", "~x; g = Sigmoid(x~); ~g; m = Mul(x~, g~); ~m; y = Identity(m~)", "lookup"},
    {"integer-attention",
     "~x; t = Transpose(x~) perm=[0,1,3,2]; p = MatMul(x~, t); ~p; s = Softmax(p~) axis=-1; ~s;"
     "n = IsNaN(s~); g = Where(n, zero, s~); ~g; y = MatMul(g~, x~)",
     "matmul softmax matmul"},
    {"equal-bytes", "~x; u = Sub(b, b); v = Add(u, two); ~v; a = Mul(x~, v~); ~a; y = Identity(a~)",
     "lookup"},
    {"unequal-bytes", "~x; ~b; a = Add(x~, b~); ~a; y = Identity(a~)", "add"},
    {"integer-moves", "~x; p = MaxPool(x~) kernel_shape=[2,2]; ~p; y = Identity(p~)", "pool"},
    {"whole-numbers", "m = Mul(x, six); r = Round(m); c = Cast(r) to=2; y = Cast(c) to=1",
     "mul round clip"},
    {"fractions", "c = Cast(x) to=6; y = Cast(c) to=1", "cast cast"},
    {"fractional-weights", "r = Round(x); v = Conv(r, w); c = Cast(v) to=6; y = Cast(c) to=1",
     "round conv cast cast"},
    {"whole-weights",
     "r = Round(x); u = Round(w); v = Conv(r, u); c = Cast(v) to=6; y = Cast(c) to=1",
     "round conv+clip"},
    /* Too deep for float32 to be sure of an exact sum. */
    {"deep-integer-conv",
     "r = Round(x); t = Tile(r, repeats); c = Cast(t) to=3; v = Tile(w8, repeats); s = "
     "ConvInteger(c, v); y = Cast(s) to=1",
     "round cast lookup conv"},
    {"sixteen-bits",
     "n = Neg(x); q = QuantizeLinear(n, step, point16); d = DequantizeLinear(q, step, point16);"
     "y = Neg(d)",
     "neg quantize dequantize neg"},
    /* Two channels have a bias of about 2^31 steps of their sums. */
    {"dead-channels",
     "~x; v = DequantizeLinear(w8, dead_scales) axis=0; c = Conv(x~, v, large); ~c;"
     "y = Identity(c~)",
     "conv", STEP},
};

static void fill_randomly(TdlTensor *tensor, guint32 seed) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
  for (gsize i = 0; i < tdl_shape_count(&tensor->type.shape); i++)
    ((float *)tensor->data)[i] = (float)g_rand_double_range(rand, -4, 4);
}

static void add_constants(TestOnnx *onnx) {
  static const struct {
    const char *name;
    TdlDType dtype;
    const char *numbers;
  } constants[] = {
      {"zero", TDL_F32, "0"},
      {"half", TDL_F32, "0.5"},
      {"one", TDL_F32, "1"},
      {"root2", TDL_F32, "1.4142135"},
      {"root2_half", TDL_F32, "1.4140625"},
      {"gelu_cube", TDL_F32, "0.044715"},
      {"gelu_slope", TDL_F32, "0.7978846"},
      {"square", TDL_I64, "[4,4]"},
      {"repeats", TDL_I64, "[1,200,1,1]"},
      {"two", TDL_F32, "2"},
      {"three", TDL_F32, "3"},
      {"six", TDL_F32, "6"},
      {"w", TDL_F32, "4x4x1x1[1,-2,3,0.5,0,1,-1,2,0.25,3,-3,1,2,2,-1,0]"},
      {"w16", TDL_F32, "1x16x1x1[1,-2,3,0.5,0,1,-1,2,0.25,3,-3,1,2,2,-1,4]"},
      {"w8in", TDL_F32,
       "4x8x1x1[1,-2,3,0.5,0,1,-1,2,0.25,3,-3,1,2,2,-1,0,1,0,-1,0.5,2,-2,1,0.25,0,1,1,-1,0.5,-0.5,"
       "2,1]"},
      {"doubles", TDL_F32, "[1,1,2,2]"},
      {"b", TDL_F32, "[0.5,-1,2,0.25]"},
      {"channels", TDL_F32, "4x1x1[2,-1,0.5,3]"},
      {"w8", TDL_I8, "4x4x1x1[127,-90,3,50,127,127,127,127,25,30,-127,1,-127,-127,-127,-127]"},
      {"w8_scale", TDL_F32, "0.004"},
      {"dead_scales", TDL_F32, "[0.004,2.2352e-8,0.004,2.2352e-8]"},
      {"large", TDL_F32, "[0.5,3,2,-3]"},
      {"step", TDL_F32, G_STRINGIFY(STEP)},
      {"point", TDL_I8, "-3"},
      {"point16", TDL_U16, "20"},
      {"even", TDL_I64, "[3,1]"},
      {"uneven", TDL_I64, "[0,1,3]"},
      {"border", TDL_I64, "[0,0,1,0,0,0,0,1]"},
      {"at00", TDL_I64, "[0,0]"},
      {"at01", TDL_I64, "[0,1]"},
      {"at10", TDL_I64, "[1,0]"},
      {"at11", TDL_I64, "[1,1]"},
      {"ends", TDL_I64, "[99,99]"},
      {"hw", TDL_I64, "[2,3]"},
      {"twos", TDL_I64, "[2,2]"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(constants); i++)
    test_onnx_numbers(onnx, constants[i].name, constants[i].dtype, constants[i].numbers);
}

static TdlImported *import_case(const Case *tried) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 4, 6, 4));
  add_constants(onnx);
  g_auto(GStrv) nodes = g_strsplit(tried->nodes, ";", -1);
  for (char **node = nodes; *node != NULL; node++) {
    const char *name = g_strstrip(*node) + 1;
    if (**node != '~') {
      test_onnx_node(onnx, "%s", *node);
      continue;
    }
    test_onnx_node(onnx, "%s8 = QuantizeLinear(%s, step, point)", name, name);
    test_onnx_node(onnx, "%s~ = DequantizeLinear(%s8, step, point)", name, name);
  }
  test_onnx_output(onnx, "y");
  g_autoptr(GError) error = NULL;
  g_autoptr(GBytes) bytes = test_onnx_bytes(onnx);
  TdlImported *imported = tdl_import(bytes, NULL, &error);
  g_assert_no_error(error);
  return imported;
}

static void list_steps(const char *stage, const TdlGraph *graph, gpointer data) {
  GString *steps = g_string_truncate(data, 0);
  TDL_FOR_EACH_NODE (node, graph) {
    if (node->op == TDL_OP_REINTERPRET || (node->op >= TDL_OP_RESHAPE && node->op <= TDL_OP_EXPAND))
      continue;
    g_string_append_printf(steps, "%s%s", steps->len > 0 ? " " : "",
                           node->op == TDL_OP_UNARY    ? tdl_unary_name(node->attrs.unary.kind)
                           : node->op == TDL_OP_BINARY ? tdl_binary_name(node->attrs.binary)
                                                       : tdl_op_name(node->op));
    if (node->activation.kind != TDL_UNARY_NONE)
      g_string_append_printf(steps, "+%s", tdl_unary_name(node->activation.kind));
  }
}

static void test_case(gconstpointer data) {
  const Case *tried = data;
  const TdlBackend *cpu = tdl_backend_host();
  g_autoptr(TdlImported) imported = import_case(tried);
  g_autoptr(GString) steps = g_string_new(NULL);
  TdlProgram *program = cpu->compile(tdl_graph_copy(imported->graph),
                                     &(TdlCompileOptions){1, list_steps, steps}, NULL);
  g_assert_nonnull(program);
  cpu->free_program(program);
  if (strcmp(steps->str, tried->steps) != 0)
    g_test_fail_printf("the steps are \"%s\", not \"%s\"", steps->str, tried->steps);

  g_autoptr(TdlTensor) x = test_tensor_new(&((TdlValue *)imported->graph->inputs->pdata[0])->type);
  fill_randomly(x, 1);
  g_autoptr(GPtrArray) expected = test_run_graph(&tdl_ref_backend, imported->graph, &x, 1, NULL);
  g_autoptr(GPtrArray) found = test_run_graph(cpu, imported->graph, &x, 1, NULL);
  g_assert_cmpfloat(test_tensor_max_difference(found->pdata[0], expected->pdata[0]), <=,
                    tried->tolerance + 1e-4);
}

static gboolean collide(const TdlLifetime *a, const TdlLifetime *b) {
  return a->first_step <= b->last_step && b->first_step <= a->last_step &&
         a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static void test_memory_plan(gconstpointer data) {
  enum { ALIGNMENT = 64, MOST_BYTES = 5000, MOST_STEPS = 6 };
  const int count = GPOINTER_TO_INT(data);
  g_autoptr(GRand) rand = g_rand_new_with_seed(count);
  g_autofree TdlLifetime *buffers = g_new(TdlLifetime, count);
  g_autofree TdlLifetime **pointers = g_new(TdlLifetime *, count);
  for (int i = 0; i < count; i++) {
    buffers[i] = (TdlLifetime){g_rand_int_range(rand, 1, MOST_BYTES), i,
                               i + g_rand_int_range(rand, 0, MOST_STEPS)};
    pointers[count - 1 - i] = &buffers[i];
  }
  const guint64 size = tdl_plan_memory(pointers, count, ALIGNMENT);
  /* No more than MOST_STEPS are ever live, and each can leave a gap too small for another. */
  g_assert_cmpuint(size, <=, (guint64)2 * MOST_STEPS * (MOST_BYTES + ALIGNMENT));
  for (int i = 0; i < count; i++) {
    g_assert_cmpuint(buffers[i].offset % ALIGNMENT, ==, 0);
    g_assert_cmpuint(buffers[i].offset + buffers[i].bytes, <=, size);
    for (int j = MAX(i - MOST_STEPS, 0); j < i; j++)
      g_assert_false(collide(&buffers[i], &buffers[j]));
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *path = g_strconcat("/passes/", cases[i].name, NULL);
    g_test_add_data_func(path, &cases[i], test_case);
  }
  g_test_add_data_func("/memory/largest-first", GINT_TO_POINTER(300), test_memory_plan);
  g_test_add_data_func("/memory/running-order", GINT_TO_POINTER(3000), test_memory_plan);
  return g_test_run();
}
