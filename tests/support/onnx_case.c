#include "support/onnx_case.h"

#include <string.h>

#include "support/data.h"

static void add_tensor(TestOnnxCase *built, const char *keyword, const char *text) {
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

gboolean test_onnx_case_build(TestOnnxCase *built, char *const *line) {
  if (!g_str_has_prefix(*line, "case "))
    return FALSE;
  *built = (TestOnnxCase){test_onnx_new((int)g_ascii_strtoll(strrchr(*line, ' '), NULL, 10)),
                          g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free),
                          g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free)};
  for (line++; *line != NULL && !g_str_has_prefix(*line, "case "); line++) {
    const char *rest = strchr(*line, ' ') + 1;
    g_autofree char *keyword = g_strndup(*line, rest - 1 - *line);
    if (g_str_equal(keyword, "node"))
      test_onnx_node(built->onnx, "%s", rest);
    else if (g_str_equal(keyword, "refused"))
      built->refusal = rest;
    else
      add_tensor(built, keyword, rest);
  }
  return TRUE;
}

void test_onnx_case_clear(TestOnnxCase *built) {
  g_clear_pointer(&built->onnx, test_onnx_free);
  g_clear_pointer(&built->inputs, g_ptr_array_unref);
  g_clear_pointer(&built->expected, g_ptr_array_unref);
}

char **test_read_lines(const char *path) {
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
  g_auto(GStrv) all = g_strsplit(text, "\n", -1);
  GPtrArray *lines = g_ptr_array_new();
  for (char **line = all; *line != NULL; line++)
    if (**line != '\0' && **line != '#')
      g_ptr_array_add(lines, g_strdup(*line));
  g_ptr_array_add(lines, NULL);
  return (char **)g_ptr_array_free(lines, FALSE);
}
