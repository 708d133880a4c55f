/* The cases of cases/, for what ONNX's own data lacks. Their outputs are ONNX Runtime's, recorded
 * by record.py, which also describes the format. */
#include <string.h>

#include "check.h"
#include "support/onnx_writer.h"

typedef struct {
  TestOnnx *onnx;
  GPtrArray *inputs, *expected;
  const char *refusal;
} Case;

static void add_tensor(Case *built, const char *keyword, const char *text) {
  g_auto(GStrv) words = g_strsplit(text, " ", 3);
  TdlDType dtype;
  g_assert_true(tdl_dtype_from_name(words[1], &dtype));
  if (g_str_equal(keyword, "const")) {
    test_onnx_numbers(built->onnx, words[0], dtype, words[2]);
    return;
  }
  TdlTensor *tensor = test_tensor_parse(dtype, words[2]);
  if (g_str_equal(keyword, "input")) {
    test_onnx_input(built->onnx, words[0], dtype, tensor->type.shape);
    g_ptr_array_add(built->inputs, tensor);
  } else {
    g_assert_cmpstr(keyword, ==, "output");
    test_onnx_typed_output(built->onnx, words[0], dtype);
    g_ptr_array_add(built->expected, tensor);
  }
}

/* `data` is the case's first line, among those of its file. */
static void test_case(gconstpointer data) {
  char *const *line = data;
  g_autoptr(TestOnnx) onnx = test_onnx_new((int)g_ascii_strtoll(strrchr(*line, ' '), NULL, 10));
  g_autoptr(GPtrArray) inputs = new_tensor_array(), expected = new_tensor_array();
  Case built = {onnx, inputs, expected};
  for (line++; *line != NULL && !g_str_has_prefix(*line, "case "); line++) {
    const char *rest = strchr(*line, ' ') + 1;
    g_autofree char *keyword = g_strndup(*line, rest - 1 - *line);
    if (g_str_equal(keyword, "node"))
      test_onnx_node(onnx, "%s", rest);
    else if (g_str_equal(keyword, "refused"))
      built.refusal = rest;
    else
      add_tensor(&built, keyword, rest);
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GBytes) bytes = test_onnx_bytes(onnx);
  g_autoptr(TdlImported) imported = tdl_import(bytes, NULL, &error);
  if (built.refusal != NULL)
    check_refusal(error, built.refusal);
  else if (imported == NULL)
    g_test_fail_printf("%s", error->message);
  else
    check_outputs(imported->graph, (TdlTensor **)inputs->pdata, expected);
  check_damage(bytes, NULL, 100);
}

int main(int argc, char **argv) {
  static const char *const topics[] = {"opsets", "operators", "quantized", "rows"};
  g_test_init(&argc, &argv, NULL);
  g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
  for (gsize i = 0; i < G_N_ELEMENTS(topics); i++) {
    g_autofree char *file = g_strdup_printf("cases/%s.txt", topics[i]);
    char **lines = read_lines(file);
    g_ptr_array_add(files, lines);
    for (char **line = lines; *line != NULL; line++) {
      g_auto(GStrv) words = g_strsplit(*line, " ", 3);
      g_autofree char *path = g_strdup_printf("/%s/%s", topics[i], words[1]);
      if (g_str_equal(words[0], "case"))
        g_test_add_data_func(path, line, test_case);
    }
  }
  return g_test_run();
}
