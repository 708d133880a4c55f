#include "import/description/labels.h"

#include "base/text.h"
#include "support/describing.h"

#define BYTES(text) text, sizeof(text) - 1

static char *read_joined(const char *contents, gsize size, GError **error) {
  g_autoptr(GPtrArray) labels =
      tdl_read_labels(test_scratch_file("labels.txt", contents, (gssize)size), error);
  if (labels == NULL)
    return NULL;
  g_ptr_array_add(labels, NULL);
  return g_strjoinv("|", (char **)labels->pdata);
}

static void test_notations_and_encodings(void) {
  static const struct {
    const char *contents;
    gsize size;
    const char *labels;
  } cases[] = {
      {BYTES("cat\nhot dog"), "cat|hot dog"},
      {BYTES("\n cat \r\n\r\nhot dog\t\r\n\r\n"), "cat|hot dog"},
      {BYTES("cat\rhot dog\r"), "cat|hot dog"},
      {BYTES("\xef\xbb\xbf"
             "cat\ncaf\xc3\xa9\n"),
       "cat|café"},
      {BYTES("# Pets\n// by id\ncat\n# dog\n"), "cat|# dog"},
      {BYTES("#\n[\n\"\n'\n,\n]\n"), "#|[|\"|'|,|]"},
      {BYTES(" \n!\n\n<unk>\n\xc3\xa9\n"), " |!|<unk>|é"},
      {BYTES("# Symbols\n0\r\n/\r\n \r\n"), "0|/| "},
      {BYTES("cat\n \nI\ndog\n"), "cat|I|dog"},
      {BYTES("0  person\n1  bicycle\n3  motor bike\n"), "person|bicycle||motor bike"},
      {BYTES("1: cat\n0: dog\n"), "dog|cat"},
      {BYTES("30 km/h\n50 km/h\n"), "30 km/h|50 km/h"},
      {BYTES("0\n1\n2\n"), "0|1|2"},
      {BYTES("n01440764 tench, Tinca tinca\nn01443537\tgoldfish\n"), "tench, Tinca tinca|goldfish"},
      {BYTES("[unused]\ncat\n"), "[unused]|cat"},
      {BYTES("[\"a \\\"b\\\"\", \"\\u00e9\\ud83d\\ude00\",\n \"\\ud83d\\u0000\"]"),
       "a \"b\"|é😀|\ufffd"},
      {BYTES("{\"1\": \"dog\", \"0\": \"cat\"}"), "cat|dog"},
      {BYTES("{\"dog\": 1, \"cat\": 0}"), "cat|dog"},
      {BYTES("{\"0\": [\"n01440764\", \"tench\"]}"), "tench"},
      {BYTES("{\"depths\": [3, 4], \"id2label\": {\"0\": \"cat\"}, \"x\": null}"), "cat"},
      {BYTES("{0: 'cat', 1: \"hornet's nest\", 2: 'caf\\xe9'}"), "cat|hornet's nest|café"},
#ifdef TDL_HAVE_YAML
      {BYTES("all: &all\n  - - x\n    - cat\n  - !!str dog\nnames: *all\n"), "cat|dog"},
      {BYTES("path: ..\nnames:\n  0: cat # a pet\n\n  1: 'it''s'\n  2: 'a: b'\nnc: 3\n"),
       "cat|it's|a: b"},
      {BYTES("names:\n- cat\n- dog\n"), "cat|dog"},
      {BYTES("arch: YOLO\nlabel_list:\n- cat\n- dog\n"), "cat|dog"},
      {BYTES("Global: {}\nPostProcess:\n  Topk:\n    label_list: [cat, dog]\n"), "cat|dog"},
      {BYTES("PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n  - '0'\n  - ':'\n  - n\n"),
       "0|:|n"},
      {BYTES("nc: 2\nnames: ['cat',\n  dog]\n"), "cat|dog"},
#endif
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    g_autofree char *labels = read_joined(cases[i].contents, cases[i].size, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(labels, ==, cases[i].labels);
  }
}

static void test_errors_give_the_path(void) {
  static const struct {
    const char *contents;
    gsize size;
    const char *cause;
  } cases[] = {
      {BYTES(""), "no labels"},
      {BYTES(" \r\n\n"), "no labels"},
      {BYTES("\x89PNG\0\0\0\0"), "not text"},
      {BYTES("cat\n\xc7\xf2\n"), "line 2 is not text in UTF-8"},
      {BYTES("cat\ncaf\xe9\n"), "iconv"},
      {BYTES("\xfe\xff\0a\0\n\x73\x2b"), "iconv"},
      {BYTES("a\0\n\0b\0"), "iconv"},
      {BYTES("// Pets\n[\n  \"cat\",\n  \"dog\"\n]\n"), "before its JSON"},
      {BYTES("/* Pets */ {\"0\": \"cat\"}"), "before its JSON"},
      {BYTES("# Pets\nlabels = {0: 'cat',\n 1: 'dog'}\n"), "before its JSON"},
      {BYTES("[\n  \"cat\", // the first, and best\n  \"dog\"\n]"), "no comments"},
#ifdef TDL_HAVE_YAML
      {BYTES("names:\n  0: cat\n  1: a: b\n"), "line 3 is not valid YAML"},
      {BYTES("names: *all\n"), "no anchor"},
#endif
      {BYTES("[\"cat\", \"do"), "not a whole list"},
      {BYTES("{\"99999999\": \"far\"}"), "not a whole list"},
      {BYTES("[[[[[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]]]]]"), "not a whole list"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_null(read_joined(cases[i].contents, cases[i].size, &error));
    test_assert_error_has(error, TIDLINFER_ERROR_FILE, cases[i].cause);
    test_assert_error_has(error, TIDLINFER_ERROR_FILE, "/labels.txt");
  }
}

static void test_too_many_are_refused(void) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (int i = 0; i <= TDL_MAX_LABELS; i++)
    g_string_append(text, "a\n");
  g_autoptr(GError) error = NULL;
  g_assert_null(tdl_parse_labels(text->str, &error));
  test_assert_error_has(error, TIDLINFER_ERROR_LIMIT, "200000");
}

static void test_aliases_count_in_full(void) {
  g_autoptr(GString) text = g_string_new("a0: &a0 [x, x]\n");
  for (int i = 1; i < 30; i++)
    g_string_append_printf(text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
  g_autoptr(GError) error = NULL;
  g_assert_null(tdl_parse_labels(g_string_append(text, "names: *a29\n")->str, &error));
#ifdef TDL_HAVE_YAML
  test_assert_error_has(error, TIDLINFER_ERROR_LIMIT, "past the limit");
#else
  test_assert_error_has(error, TIDLINFER_ERROR_UNSUPPORTED, "-Dyaml=enabled");
#endif
}

static void test_any_bytes_give_text_or_an_error(void) {
  static const char *const pieces[] = {"{",  "}",   "[",   "]",  ":",      ",",        "\"",   "'",
                                       "\\", "\n",  "\r",  " ",  "- ",     "0",        "1",    "é",
                                       "#",  "\\u", "\\x", "d8", "names:", "\nnames:", "\xff", "a"};
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  guint accepted = 0;
  for (int round = 0; round < 20000; round++) {
    GString *soup = g_string_new(NULL);
    for (int n = g_rand_int_range(rand, 0, 14); n > 0; n--)
      g_string_append(soup, pieces[g_rand_int_range(rand, 0, G_N_ELEMENTS(pieces))]);
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(soup);
    g_autoptr(GError) error = NULL;
    g_autofree char *text = tdl_decode_text(bytes, &error);
    g_autoptr(GPtrArray) labels = text != NULL ? tdl_parse_labels(text, &error) : NULL;
    g_assert_true((labels == NULL) != (error == NULL));
    for (guint i = 0; labels != NULL && i < labels->len; i++, accepted++)
      g_assert_true(g_utf8_validate(labels->pdata[i], -1, NULL));
  }
  g_assert_cmpuint(accepted, >, 1000);
}

int main(int argc, char **argv) {
  test_describing_init(&argc, &argv);
  g_test_add_func("/labels/notations-and-encodings", test_notations_and_encodings);
  g_test_add_func("/labels/errors-give-the-path", test_errors_give_the_path);
  g_test_add_func("/labels/too-many-are-refused", test_too_many_are_refused);
  g_test_add_func("/labels/aliases-count-in-full", test_aliases_count_in_full);
  g_test_add_func("/labels/any-bytes-give-text-or-an-error", test_any_bytes_give_text_or_an_error);
  return g_test_run();
}
