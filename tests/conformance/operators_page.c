/* Checks that the tables of docs/operators.md are those of the code. With --write, it rewrites
 * them instead. Each stands between "<!-- generated: NAME -->" and "<!-- end -->". */
#include <string.h>

#include "import/onnx/operators.h"
#include "import/tflite/operators.h"

static void append_onnx_family(GString *text, const TdlOnnxFamily *family) {
  g_string_append_printf(text, "| %s | ", family->title);
  for (const TdlOnnxOperator *op = family->operators; op->type != NULL; op++)
    g_string_append_printf(text, "%s%s", op->type, op[1].type != NULL ? ", " : " |\n");
}

static void append_onnx(GString *text) {
  g_string_append(text, "| Kind | Operators |\n| --- | --- |\n");
  for (const TdlOnnxFamily *const *family = tdl_onnx_families; *family != NULL; family++)
    append_onnx_family(text, *family);
  g_string_append(text, "\n| Operator | What is refused |\n| --- | --- |\n");
  for (const TdlOnnxFamily *const *family = tdl_onnx_families; *family != NULL; family++)
    for (const TdlOnnxOperator *op = (*family)->operators; op->type != NULL; op++)
      if (op->limits != NULL)
        g_string_append_printf(text, "| %s | %s |\n", op->type, op->limits);
}

static void append_tflite(GString *text) {
  g_autoptr(GPtrArray) names = tdl_tflite_operator_names();
  for (guint i = 0; i < names->len; i++)
    g_string_append_printf(text, "%s%s", (const char *)names->pdata[i],
                           i + 1 < names->len ? ", " : "\n");
}

static const struct {
  const char *name;
  void (*append)(GString *text);
} tables[] = {
    {"onnx", append_onnx},
    {"tflite", append_tflite},
};

static char *page_path(void) {
  return g_test_build_filename(G_TEST_DIST, "docs", "operators.md", NULL);
}

static char *read_page(void) {
  g_autofree char *path = page_path();
  char *page = NULL;
  g_assert_true(g_file_get_contents(path, &page, NULL, NULL));
  return page;
}

static char *generate_page(void) {
  char *page = read_page();
  for (gsize i = 0; i < G_N_ELEMENTS(tables); i++) {
    g_autofree char *old = page;
    g_autofree char *mark = g_strdup_printf("<!-- generated: %s -->\n", tables[i].name);
    const char *start = strstr(old, mark);
    g_assert_true(start != NULL && strstr(start, "<!-- end -->") != NULL);
    GString *text = g_string_append(g_string_new_len(old, start - old), mark);
    tables[i].append(text);
    page = g_string_free(g_string_append(text, strstr(start, "<!-- end -->")), FALSE);
  }
  return page;
}

static void test_is_current(void) {
  g_autofree char *found = read_page(), *wanted = generate_page();
  if (!g_str_equal(found, wanted))
    g_test_fail_printf("docs/operators.md is out of date; in the top folder, run: "
                       "G_TEST_SRCDIR=. build/tests/conformance/test-operators_page --write");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  if (argc > 1 && g_str_equal(argv[1], "--write")) {
    g_autofree char *path = page_path(), *page = generate_page();
    return !g_file_set_contents(path, page, -1, NULL);
  }
  g_test_add_func("/manual/operators", test_is_current);
  return g_test_run();
}
