/* Which layers `precision=half` allows in 16 bits, once the cpu back end has rewritten them. */
#include <string.h>
#include <tidlinfer/tidlinfer.h>

#include "support/describing.h"
#include "support/onnx_writer.h"

typedef struct {
  const char *name;
  const char *nodes;  /* From x, 1x16x4x4, to y; joined by semicolons. */
  const char *layers; /* The bits of each layer with multiply-adds, in order. */
} Case;

#define BODY "a = Conv(x, w); b = Relu(a);"
#define TOKENS "s = Reshape(x, rows); h = MatMul(s, m);"

static const Case cases[] = {
    {"classifier", BODY "c = Conv(b, w); p = GlobalAveragePool(c); f = Flatten(p); y = Gemm(f, m)",
     "16 16 32"},
    {"two-heads", BODY "c = Conv(b, w); s = Sigmoid(c); d = Conv(b, w4); y = Concat(s, d) axis=1",
     "16 32 32"},
    {"fused-away",
     "a = Conv(x, w); n = Mul(a, two); r = Relu(n); c = Conv(r, w); s = Add(c, x);"
     "d = Conv(s, w); y = Mul(d, two)",
     "16 16 32"},
    {"box-distribution",
     BODY "c = Conv(b, w); s = Softmax(c) axis=1; t = Transpose(s) perm=[0,1,3,2]; y = Conv(t, w1)",
     "16 32 32"},
    {"one-score", BODY "c = Conv(b, w); y = Conv(c, w1)", "16 16 32"},
    {"residual-stream", TOKENS "r = Add(h, s); g = MatMul(r, m); y = Add(g, r)", "16 16"},
    {"refined-boxes",
     TOKENS "g = MatMul(h, m); p = MatMul(h, m4); q = MatMul(g, m4); y = Add(p, q)", "16 16 32 32"},
    {"ranked-queries",
     TOKENS "c = MatMul(h, m); v, i = TopK(c, four); g = GatherElements(h, i) axis=1;"
            "y = MatMul(g, from4)",
     "16 32 32"},
};

static const char *save_case(const Case *tried) {
  float weights[16 * 16];
  for (gsize i = 0; i < G_N_ELEMENTS(weights); i++)
    weights[i] = (float)(i % 7) - 3;
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 16, 4, 4));
  test_onnx_initializer(onnx, "w", TDL_F32, TDL_SHAPE(16, 16, 1, 1), weights);
  test_onnx_initializer(onnx, "w4", TDL_F32, TDL_SHAPE(4, 16, 1, 1), weights);
  test_onnx_initializer(onnx, "w1", TDL_F32, TDL_SHAPE(1, 16, 1, 1), weights);
  test_onnx_initializer(onnx, "m", TDL_F32, TDL_SHAPE(16, 16), weights);
  test_onnx_initializer(onnx, "m4", TDL_F32, TDL_SHAPE(16, 4), weights);
  test_onnx_initializer(onnx, "from4", TDL_F32, TDL_SHAPE(4, 16), weights);
  test_onnx_numbers(onnx, "rows", TDL_I64, "[16,16]");
  test_onnx_numbers(onnx, "four", TDL_I64, "[4]");
  test_onnx_numbers(onnx, "two", TDL_F32, "2");
  g_auto(GStrv) nodes = g_strsplit(tried->nodes, ";", -1);
  for (char **node = nodes; *node != NULL; node++)
    test_onnx_node(onnx, "%s", g_strstrip(*node));
  test_onnx_output(onnx, "y");
  return test_scratch_model("model.onnx", onnx);
}

static char *layers_at(const char *path, const char *precision) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  tidlinfer_options_set(options, "device", "cpu", NULL);
  g_assert_true(tidlinfer_options_set(options, "precision", precision, NULL));
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, options, &error);
  g_assert_no_error(error);
  g_autofree char *dump = tidlinfer_model_dump(model, options, "tables", FALSE, &error);
  g_assert_no_error(error);
  GString *layers = g_string_new(NULL);
  g_auto(GStrv) lines = g_strsplit(dump, "\n", -1);
  for (char **line = lines; *line != NULL; line++)
    if (strstr(*line, "= conv(") != NULL)
      g_string_append(layers, strstr(*line, " half ") != NULL ? "16 " : "32 ");
  return g_strchomp(g_string_free(layers, FALSE));
}

static void test_case(gconstpointer data) {
  const Case *tried = data;
  const char *path = save_case(tried);
  g_autofree char *half = layers_at(path, "half"), *own = layers_at(path, "model");
  g_autofree char *unset = layers_at(path, NULL);
  g_assert_cmpstr(half, ==, tried->layers);
  g_assert_null(strstr(own, "16"));
  g_assert_cmpstr(unset, ==, own);
}

int main(int argc, char **argv) {
  test_describing_init(&argc, &argv);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *path = g_strconcat("/precision/heads/", cases[i].name, NULL);
    g_test_add_data_func(path, &cases[i], test_case);
  }
  return g_test_run();
}
