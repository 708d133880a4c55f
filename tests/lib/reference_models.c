/* Every model of the reference data gives the outputs that its own runtime gave.
 *
 * With `--opencl=KERNELS`, they run on the OpenCL back end with that `opencl-kernels`.
 * `--plans=FILE` only checks the OpenCL plans of another model. */
#include <math.h>
#include <string.h>

#include <json-glib/json-glib.h>

#include "import/import.h"
#include "import/tflite/flatbuffer.h"
#include "simd/isa.h"
#include "support/data.h"
#include "support/opencl.h"
#include "support/runner.h"

typedef struct {
  char *name;
  const TdlBackend *backend;
  TdlIsa isa;
} Case;

typedef struct {
  const char *folder;
  JsonObject *info, *tolerance;
  const TdlGraph *graph;
  GPtrArray *outputs;
} Run;

static const char *opencl_kernels;

static TdlTensor *read_tensor(const char *folder, const char *file) {
  g_autofree char *path = g_build_filename(folder, file, NULL);
  return test_read_npy(path);
}

static TdlTensor *read_output(const Run *run, guint index) {
  g_autofree char *file = g_strdup_printf("ref/output_%u.npy.gz", index);
  return read_tensor(run->folder, file);
}

/* The references hold stored values, and their tolerances count steps. */
static double stored(const TdlTensor *tensor, gsize index) {
  return test_tensor_real(&(TdlTensor){{tensor->type.dtype, tensor->type.shape}, tensor->data},
                          index);
}

static double max_difference(const TdlTensor *actual, const TdlTensor *expected) {
  g_assert_cmpint(actual->type.dtype, ==, expected->type.dtype);
  g_assert_true(tdl_shape_equal(&actual->type.shape, &expected->type.shape));
  return test_tensor_max_difference(&(TdlTensor){expected->type, actual->data}, expected);
}

static gsize best_class(const TdlTensor *scores) {
  gsize best = 0;
  for (gsize i = 0; i < tdl_shape_count(&scores->type.shape); i++)
    best = stored(scores, i) > stored(scores, best) ? i : best;
  return best;
}

static double limit(const Run *run, const char *key) {
  return json_object_get_double_member(run->tolerance, key);
}

/* Near-equal scores may swap rows, so each confident detection is looked for in all of them. */
static void check_detections(const Run *run) {
  g_autoptr(TdlTensor) boxes = read_output(run, 0), classes = read_output(run, 1),
                       scores = read_output(run, 2);
  TdlTensor *const *actual = (TdlTensor *const *)run->outputs->pdata;
  g_assert_cmpfloat(max_difference(actual[2], scores), <=, limit(run, "max_abs"));
  const gsize rows = tdl_shape_count(&scores->type.shape);
  const double threshold = json_object_get_double_member(run->info, "threshold");
  for (gsize row = 0; row < rows && stored(scores, row) > threshold + limit(run, "max_abs");
       row++) {
    double nearest = INFINITY;
    for (gsize other = 0; other < rows; other++) {
      double distance = fabs(stored(classes, row) - stored(actual[1], other));
      for (gsize i = 0; i < 4; i++)
        distance =
            fmax(distance, fabs(stored(boxes, 4 * row + i) - stored(actual[0], 4 * other + i)));
      nearest = fmin(nearest, distance);
    }
    g_assert_cmpfloat(nearest, <, 0.02);
  }
}

static void check_output(const Run *run, const TdlTensor *actual, const TdlTensor *expected) {
  const gsize count = tdl_shape_count(&expected->type.shape);
  const double difference = max_difference(actual, expected);
  if (json_object_has_member(run->tolerance, "max_differing_share")) {
    gsize differing = 0;
    for (gsize i = 0; i < count; i++)
      differing += stored(actual, i) != stored(expected, i);
    g_test_message("%" G_GSIZE_FORMAT " cells differ", differing);
    g_assert_cmpfloat((double)differing / (double)count, <=, limit(run, "max_differing_share"));
    return;
  }
  g_test_message("differs by %g; the tolerance is %g", difference, limit(run, "max_abs"));
  g_assert_cmpfloat(difference, <=, limit(run, "max_abs"));
  if (g_str_equal(json_object_get_string_member(run->info, "task"), "classification"))
    g_assert_cmpuint(best_class(actual), ==, best_class(expected));
  /* A keypoint is y, x and a score. */
  for (gsize i = 0; i < count && json_object_has_member(run->tolerance, "position_max_abs"); i++)
    if (i % 3 != 2)
      g_assert_cmpfloat(fabs(stored(actual, i) - stored(expected, i)), <=,
                        limit(run, "position_max_abs"));
}

static void check_within_tolerance(const Run *run) {
  if (run->graph->last->op == TDL_OP_SSD_POSTPROCESS) {
    check_detections(run);
    return;
  }
  for (guint i = 0; i < run->outputs->len; i++) {
    g_autoptr(TdlTensor) expected = read_output(run, i);
    check_output(run, run->outputs->pdata[i], expected);
  }
}

/* Integers are equal, and floats that come of them differ by rounding at most. */
static void check_exactly(const Run *run, JsonArray *intermediates) {
  const guint n_outputs = run->outputs->len - json_array_get_length(intermediates);
  for (guint i = 0; i < run->outputs->len; i++) {
    g_autoptr(TdlTensor) expected =
        i < n_outputs
            ? read_output(run, i)
            : read_tensor(run->folder,
                          json_object_get_string_member(
                              json_array_get_object_element(intermediates, i - n_outputs), "file"));
    g_assert_cmpfloat(max_difference(run->outputs->pdata[i], expected), <=, 1e-6);
  }
}

static void append_int(GByteArray *file, gint64 value) {
  const guint32 little = GUINT32_TO_LE((guint32)value);
  g_byte_array_append(file, (const guint8 *)&little, sizeof little);
}

/* Points a TFLite file at a longer list of outputs, which is appended to it. */
static GBytes *expose_tensors(GBytes *bytes, JsonArray *intermediates) {
  enum { SUBGRAPHS = 2, OUTPUTS = 2 };
  TdlFlatBuffer old = {g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
  const TdlFlatTable subgraph =
      tdl_flat_table_at(tdl_flat_vector(tdl_flat_root(&old), SUBGRAPHS, 4), 0);
  const TdlFlatVector outputs = tdl_flat_vector(subgraph, OUTPUTS, 4);
  gsize field = subgraph.position + 4;
  while (field + tdl_flat_read(&old, field, 4) != outputs.position - 4)
    field += 4;

  GByteArray *file = g_byte_array_append(g_byte_array_new(), old.data, (guint)old.size);
  memcpy(file->data + field, &(guint32){GUINT32_TO_LE(old.size - field)}, 4);
  append_int(file, outputs.length + json_array_get_length(intermediates));
  for (guint i = 0; i < outputs.length; i++)
    append_int(file, tdl_flat_int_at(outputs, i));
  for (guint i = 0; i < json_array_get_length(intermediates); i++)
    append_int(file, json_object_get_int_member(json_array_get_object_element(intermediates, i),
                                                "tensor_index"));
  return g_byte_array_free_to_bytes(file);
}

static void test_model(gconstpointer data) {
  const Case *test = data;
  if (opencl_kernels != NULL && !test_need_opencl())
    return;
  g_autofree char *folder = test_data_path("models/%s", test->name);
  g_autofree char *info_path = g_build_filename(folder, "info.json", NULL);
  g_autoptr(JsonParser) parser = json_parser_new();
  g_assert_true(json_parser_load_from_file(parser, info_path, NULL));
  JsonObject *info = json_node_get_object(json_parser_get_root(parser));

  /* Only the quantised TFLite models have these, and `cpu` does not round as their runtime does. */
  JsonArray *intermediates =
      test->backend != &tdl_cpu_backend && json_object_has_member(info, "intermediates")
          ? json_object_get_array_member(info, "intermediates")
          : NULL;
  g_autofree char *path =
      g_build_filename(folder, json_object_get_string_member(info, "file"), NULL);
  g_autoptr(GBytes) file = test_read_file(path);
  g_autoptr(GBytes) bytes =
      intermediates != NULL ? expose_tensors(file, intermediates) : g_bytes_ref(file);
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlImported) imported = tdl_import(bytes, NULL, &error);
  g_assert_no_error(error);
  if (test->backend != &tdl_cpu_backend)
    test_assert_stays_on_device(imported->graph);

  g_setenv("TIDLINFER_CPU_ISA", tdl_isa_name(test->isa), TRUE);
  g_autoptr(TdlTensor) input = read_tensor(folder, "ref/input.npy.gz");
  g_autoptr(GPtrArray) outputs =
      opencl_kernels != NULL ? test_run_partitioned(test->backend, imported->graph, &input)
                             : test_run_graph(test->backend, imported->graph, &input, 1, &error);
  g_assert_no_error(error);
  g_assert_cmpuint(outputs->len, >=,
                   json_array_get_length(json_object_get_array_member(info, "outputs")));
  const Run run = {folder, info, json_object_get_object_member(info, "tolerance"), imported->graph,
                   outputs};
  if (intermediates != NULL)
    check_exactly(&run, intermediates);
  else
    check_within_tolerance(&run);
}

static void free_case(gpointer data) {
  g_free(((Case *)data)->name);
  g_free(data);
}

static void add_case(const char *name, const TdlBackend *backend, TdlIsa isa) {
  Case *test = g_new(Case, 1);
  *test = (Case){g_strdup(name), backend, isa};
  g_autofree char *path =
      g_strdup_printf("/reference-models/%s/%s/%s", backend->kind,
                      opencl_kernels != NULL ? opencl_kernels : tdl_isa_name(isa), name);
  g_test_add_data_func_full(path, test, test_model, free_case);
}

static void test_models_were_found(gconstpointer count) {
  g_autofree char *path = test_data_path("models");
  if (path != NULL)
    g_assert_cmpint(GPOINTER_TO_INT(count), >, 0);
}

static void test_plans(gconstpointer path) {
  g_autoptr(GBytes) bytes = test_read_file(path);
  g_autofree char *folder = g_path_get_dirname(path);
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlImported) imported =
      tdl_import(bytes, &(TdlImportOptions){.folder = folder}, &error);
  g_assert_no_error(error);
  test_assert_stays_on_device(imported->graph);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  if (argc > 1 && g_str_has_prefix(argv[1], "--opencl="))
    opencl_kernels = argv[1] + strlen("--opencl=");
  if (argc > 1 && g_str_has_prefix(argv[1], "--plans=")) {
    g_test_add_data_func("/reference-models/plans", argv[1] + strlen("--plans="), test_plans);
    return g_test_run();
  }
  int count = 0;
  g_autofree char *root = test_data_root();
  g_autofree char *models = g_build_filename(root, "models", NULL);
  g_autoptr(GDir) dir = g_dir_open(models, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
    g_autofree char *info = g_build_filename(models, name, "info.json", NULL);
    if (!g_file_test(info, G_FILE_TEST_EXISTS))
      continue;
    count++;
    add_case(name, opencl_kernels ? test_opencl_with_kernels(opencl_kernels) : &tdl_ref_backend,
             TDL_ISA_C);
    for (TdlIsa isa = 0; isa < TDL_N_ISAS && opencl_kernels == NULL; isa++)
      if (tdl_isa_supported(isa))
        add_case(name, &tdl_cpu_backend, isa);
  }
  g_test_add_data_func("/reference-models/found", GINT_TO_POINTER(count), test_models_were_found);
  return g_test_run();
}
