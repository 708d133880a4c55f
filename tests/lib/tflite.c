/* The TFLite reader, on small files whose results LiteRT's reference kernels computed. They are
 * described in tflite_cases/generate.py. */
#include <math.h>
#include <string.h>

#include "import/import.h"
#include "import/tflite/zip.h"
#include "support/data.h"
#include "support/runner.h"

/* From name to GBytes. */
static GHashTable *cases;

static GHashTable *read_archive(GBytes *bytes) {
  GHashTable *files =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
  tdl_zip_read(bytes, files);
  return files;
}

static TdlTensor stored_tensor(GHashTable *files, const char *name, const TdlType *type) {
  GBytes *bytes = g_hash_table_lookup(files, name);
  g_assert_nonnull(bytes);
  g_assert_cmpuint(g_bytes_get_size(bytes), ==, tdl_type_bytes(type));
  return (TdlTensor){{type->dtype, type->shape}, (void *)g_bytes_get_data(bytes, NULL)};
}

static void check_output(const TdlTensor *output, guint index, GHashTable *files, GKeyFile *keys,
                         int steps) {
  g_autofree char *name = g_strdup_printf("output_%u", index);
  const TdlTensor actual = {{output->type.dtype, output->type.shape}, output->data};
  g_autofree char *type = tdl_type_to_string(&actual.type);
  g_autofree char *expected_type = g_key_file_get_string(keys, "case", name, NULL);
  g_assert_cmpstr(type, ==, expected_type);
  const TdlTensor expected = stored_tensor(files, name, &actual.type);
  for (gsize i = 0; i < tdl_shape_count(&actual.type.shape); i++) {
    const double got = test_tensor_real(&actual, i), wanted = test_tensor_real(&expected, i);
    const double tolerance = tdl_dtype_is_float(actual.type.dtype)  ? 1e-5 * (1 + fabs(wanted))
                             : tdl_type_is_quantized(&output->type) ? steps
                                                                    : 0;
    if (!(fabs(got - wanted) <= tolerance)) {
      g_test_message("%s[%" G_GSIZE_FORMAT "] is %g, not %g", name, i, got, wanted);
      g_test_fail();
      return;
    }
  }
}

static void check_results(const TdlBackend *backend, const TdlImported *imported, GKeyFile *keys,
                          int steps) {
  const TdlGraph *graph = imported->graph;
  TdlTensor tensors[8], *inputs[G_N_ELEMENTS(tensors)];
  g_assert_cmpuint(graph->inputs->len, <=, G_N_ELEMENTS(tensors));
  for (guint i = 0; i < graph->inputs->len; i++) {
    g_autofree char *name = g_strdup_printf("input_%u", i);
    tensors[i] = stored_tensor(imported->files, name, &((TdlValue *)graph->inputs->pdata[i])->type);
    inputs[i] = &tensors[i];
  }
  g_test_message("on %s", backend->kind);
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) outputs = test_run_graph(backend, graph, inputs, 1, &error);
  g_assert_no_error(error);
  for (guint i = 0; i < outputs->len; i++)
    check_output(outputs->pdata[i], i, imported->files, keys, steps);
  g_autofree char *next = g_strdup_printf("output_%u", outputs->len);
  g_assert_false(g_hash_table_contains(imported->files, next));
}

static void check_nodes(const TdlGraph *graph, const char *expected) {
  g_autoptr(GString) names = g_string_new(NULL);
  TDL_FOR_EACH_NODE (node, graph)
    g_string_append_printf(names, "%s%s", names->len > 0 ? " " : "", tdl_op_name(node->op));
  g_assert_cmpstr(names->str, ==, expected);
}

static void test_case(gconstpointer data) {
  GBytes *bytes = (GBytes *)data;
  g_autoptr(GHashTable) files = read_archive(bytes);
  g_autoptr(GKeyFile) keys = g_key_file_new();
  g_assert_true(g_key_file_load_from_bytes(keys, g_hash_table_lookup(files, "case.ini"), 0, NULL));
  g_autofree char *refusal = g_key_file_get_string(keys, "case", "error", NULL);
  g_autofree char *nodes = g_key_file_get_string(keys, "case", "nodes", NULL);

  g_autoptr(GError) error = NULL;
  g_autoptr(TdlImported) imported = tdl_import(bytes, NULL, &error);
  if (refusal != NULL) {
    g_assert_null(imported);
    g_test_message("%s", error->message);
    g_assert_nonnull(strstr(error->message, refusal));
    return;
  }
  g_assert_no_error(error);
  if (nodes != NULL)
    check_nodes(imported->graph, nodes);
  check_results(&tdl_ref_backend, imported, keys, 0);
  /* The processor rounds once where the reference kernels round twice. */
  const int cpu_steps = g_key_file_get_integer(keys, "case", "cpu_steps", NULL);
  check_results(&tdl_cpu_backend, imported, keys, MAX(cpu_steps, 1));
}

static void test_input_size(void) {
  g_autoptr(TdlImported) imported = tdl_import(g_hash_table_lookup(cases, "dynamic_size"),
                                               &(TdlImportOptions){.width = 9, .height = 4}, NULL);
  const TdlValue *output = g_array_index(imported->graph->outputs, TdlOutput, 0).value;
  g_assert_true(tdl_shape_equal(&output->type.shape, &TDL_SHAPE(1, 2, 5, 2)));
}

static void test_constant_input(void) {
  const TdlTensor constants[] = {{.data = NULL}, {{TDL_I32, TDL_SHAPE(2)}, (gint32[]){-1, 2}}};
  g_autoptr(TdlImported) imported =
      tdl_import(g_hash_table_lookup(cases, "shape_known_only_at_run_time"),
                 &(TdlImportOptions){.constants = constants, .n_constants = 2}, NULL);
  g_assert_cmpuint(imported->graph->inputs->len, ==, 1);
  g_assert_true(tdl_shape_equal(&imported->graph->last->outputs[0]->type.shape, &TDL_SHAPE(2, 2)));
}

static void test_every_candidate_competes_in_ssd(void) {
  g_autoptr(TdlImported) imported =
      tdl_import(g_hash_table_lookup(cases, "ssd_postprocess-regular"), NULL, NULL);
  const TdlNode *node = imported->graph->last;
  g_assert_cmpint(node->op, ==, TDL_OP_SSD_POSTPROCESS);
  g_assert_true(node->attrs.ssd.per_class);
  g_assert_cmpint(node->attrs.ssd.candidates_per_class, ==, 0);
}

static void test_metadata(void) {
  g_autoptr(TdlImported) imported = tdl_import(g_hash_table_lookup(cases, "described"), NULL, NULL);
  g_assert_cmpstr(imported->format, ==, "tflite");
  g_assert_cmpstr(g_hash_table_lookup(imported->metadata, "mean"), ==, "123.675,116.28,103.53");
  g_assert_cmpstr(g_hash_table_lookup(imported->metadata, "std"), ==, "127.5");
  g_assert_cmpstr(g_hash_table_lookup(imported->metadata, "channel-order"), ==, "rgb");
  g_assert_cmpstr(g_hash_table_lookup(imported->metadata, "threshold"), ==, "0.3");
  g_assert_cmpstr(imported->labels_file, ==, "en.txt");
  g_assert_cmpuint(g_hash_table_size(imported->files), ==, 3);
  gsize size;
  const void *labels = g_bytes_get_data(g_hash_table_lookup(imported->files, "en.txt"), &size);
  g_assert_cmpmem(labels, size, "red\ngreen\nblue\n", strlen("red\ngreen\nblue\n"));
}

static void test_damaged_entry_is_left_out(void) {
  g_autoptr(GByteArray) file =
      g_bytes_unref_to_array(g_bytes_ref(g_hash_table_lookup(cases, "flex")));
  *(char *)memmem(file->data, file->len, "[case]", 6) = '{';
  g_autoptr(GBytes) bytes = g_bytes_new(file->data, file->len);
  g_autoptr(GHashTable) files = read_archive(bytes);
  g_assert_false(g_hash_table_contains(files, "case.ini"));
  g_assert_true(g_hash_table_contains(files, "input_0"));
}

static gboolean is_quick_to_run(const TdlGraph *graph) {
  guint64 work = 0;
  for (guint i = 0; i < graph->values->len; i++) {
    const TdlValue *value = graph->values->pdata[i];
    work += tdl_shape_count(&value->type.shape) +
            (value->producer ? tdl_node_macs(value->producer) : 0);
  }
  return work < 100000;
}

/* A file is refused with a cause, or else it runs. The copy has its exact size, so that a
 * sanitizer sees any read past its end. */
static gboolean import_and_run(const guint8 *data, gsize size) {
  g_autoptr(GBytes) bytes = g_bytes_new(data, size);
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlImported) imported = tdl_import(bytes, NULL, &error);
  g_assert_true((imported == NULL) == (error != NULL));
  g_assert_true(error == NULL || g_utf8_validate(error->message, -1, NULL));
  if (imported == NULL || !is_quick_to_run(imported->graph))
    return FALSE;
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < imported->graph->inputs->len; i++) {
    TdlTensor *input = test_tensor_new(&((TdlValue *)imported->graph->inputs->pdata[i])->type);
    for (gsize byte = 0; byte < tdl_type_bytes(&input->type); byte++)
      ((guint8 *)input->data)[byte] = data[byte % size] * 37;
    g_ptr_array_add(inputs, input);
  }
  g_autoptr(GPtrArray) outputs =
      test_run_graph(&tdl_ref_backend, imported->graph, (TdlTensor **)inputs->pdata, 1, &error);
  g_assert_no_error(error);
  return TRUE;
}

static void mutate(GRand *random, guint8 *data, gsize size) {
  static const gint32 telling[] = {0, 1, 2, 3, 7, -1, -2, 1 << 16, G_MAXINT32, G_MININT32};
  const gsize position = (gsize)g_rand_int_range(random, 8, (gint32)size - 4);
  if (g_rand_boolean(random))
    data[position] = (guint8)g_rand_int(random);
  else
    memcpy(data + position / 4 * 4, &telling[g_rand_int_range(random, 0, G_N_ELEMENTS(telling))],
           4);
}

static void test_damaged_files(void) {
  const int rounds = g_test_thorough() ? 5000 : 100;
  guint n_run = 0;
  GHashTableIter iter;
  gpointer bytes;
  g_hash_table_iter_init(&iter, cases);
  while (g_hash_table_iter_next(&iter, NULL, &bytes)) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    gsize size;
    const guint8 *original = g_bytes_get_data(bytes, &size);
    /* The values that a case appends are not part of the model. */
    const guint8 *values = memmem(original, size, "input_0", strlen("input_0"));
    size = values != NULL ? (gsize)(values - original) : size;
    g_autofree guint8 *data = g_malloc(size);
    for (int round = 0; round < rounds; round++) {
      memcpy(data, original, size);
      for (int i = 0; i < round % 4; i++)
        mutate(random, data, size);
      n_run += import_and_run(
          data, round % 4 == 0 ? (gsize)g_rand_int_range(random, 1, (gint32)size) : size);
    }
  }
  g_test_message("%u damaged files still ran", n_run);
  g_assert_cmpuint(n_run, >, 0);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_autofree char *archive_path =
      g_test_build_filename(G_TEST_DIST, "tests", "lib", "tflite_cases", "cases.zip", NULL);
  g_autoptr(GBytes) archive = test_read_file(archive_path);
  cases = read_archive(archive);
  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(cases), (GCompareFunc)strcmp);
  for (const GList *name = names; name != NULL; name = name->next) {
    g_autofree char *path = g_strconcat("/tflite/case/", name->data, NULL);
    if (!g_str_equal(name->data, "described"))
      g_test_add_data_func(path, g_hash_table_lookup(cases, name->data), test_case);
  }
  g_test_add_func("/tflite/input-size", test_input_size);
  g_test_add_func("/tflite/constant-input", test_constant_input);
  g_test_add_func("/tflite/every-candidate-competes-in-ssd", test_every_candidate_competes_in_ssd);
  g_test_add_func("/tflite/metadata", test_metadata);
  g_test_add_func("/tflite/damaged-entry-is-left-out", test_damaged_entry_is_left_out);
  g_test_add_func("/tflite/damaged-files", test_damaged_files);
  const int status = g_test_run();
  g_hash_table_unref(cases);
  return status;
}
