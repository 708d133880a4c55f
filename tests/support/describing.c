#include "support/describing.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>

#include "model/model.h"
#include "model/options.h"

static char *scratch;

static const char *intern(GString *text) {
  g_autofree char *whole = g_string_free(text, FALSE);
  return g_intern_string(whole);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
  return place->level > 0 ? remove(path) : 0;
}

static void empty_scratch(gpointer unused) {
  g_assert_cmpint(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS), ==, 0);
}

static void remove_scratch(void) {
  remove(scratch);
}

static void ignore(const char *domain, GLogLevelFlags level, const char *message, gpointer data) {}

/* G_TEST_OPTION_ISOLATE_DIRS would do, but it leaks and so fails under LeakSanitizer. */
void test_describing_init(int *argc, char ***argv) {
  scratch = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
  g_assert_nonnull(scratch);
  g_setenv("XDG_CACHE_HOME", scratch, TRUE);
  g_assert_cmpstr(g_get_user_cache_dir(), ==, scratch);
  g_unsetenv("TIDLINFER_CATALOGUE");
  atexit(remove_scratch);
  g_test_init(argc, argv, NULL);
  g_log_set_handler("tidlinfer", G_LOG_LEVEL_MESSAGE, ignore, NULL);
}

char *test_scratch_path(const char *name) {
  if (scratch != NULL)
    g_test_queue_destroy(empty_scratch, NULL);
  char *path = g_build_filename(g_get_user_cache_dir(), name, NULL);
  g_autofree char *folder = g_path_get_dirname(path);
  g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
  return path;
}

const char *test_scratch_file(const char *name, const char *contents, gssize size) {
  g_autofree char *path = test_scratch_path(name);
  g_assert_true(g_file_set_contents(path, contents, size, NULL));
  return g_intern_string(path);
}

const char *test_scratch_model(const char *name, const TestOnnx *onnx) {
  g_autoptr(GBytes) bytes = test_onnx_bytes(onnx);
  return test_scratch_file(name, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

TidlInferOptions *test_options(const char *settings) {
  TidlInferOptions *options = tidlinfer_options_new();
  g_auto(GStrv) list = g_strsplit(settings, ";", -1);
  for (char **setting = list; *setting != NULL; setting++) {
    g_auto(GStrv) pair = g_strsplit(*setting, "=", 2);
    g_autoptr(GError) error = NULL;
    if (pair[0] != NULL)
      tidlinfer_options_set(options, pair[0], pair[1], &error);
    g_assert_no_error(error);
  }
  return options;
}

static TdlShape parse_shape(const char *text) {
  g_auto(GStrv) dims = g_strsplit(text, "x", -1);
  TdlShape shape = {0};
  for (; dims[shape.rank] != NULL; shape.rank++)
    shape.dims[shape.rank] = (int)g_ascii_strtoll(dims[shape.rank], NULL, 10);
  return shape;
}

TestOnnx *test_blank_model(TdlDType input_type, const char *input_shape,
                           const char *output_shapes) {
  TestOnnx *onnx = test_onnx_new(17);
  test_onnx_input(onnx, "image", input_type, parse_shape(input_shape));
  g_auto(GStrv) outputs = g_strsplit(output_shapes, ",", -1);
  for (guint i = 0; outputs[i] != NULL; i++) {
    g_auto(GStrv) parts = g_strsplit(outputs[i], ":", 2);
    TdlType type = {TDL_F32, parse_shape(parts[parts[1] != NULL])};
    g_assert_true(parts[1] == NULL || tdl_dtype_from_name(parts[0], &type.dtype));
    g_autoptr(TdlTensor) zeros = test_tensor_new(&type);
    g_autofree char *name = g_strdup_printf("output%u", i);
    test_onnx_initializer(onnx, name, type.dtype, type.shape, zeros->data);
    test_onnx_output(onnx, name);
  }
  return onnx;
}

TidlInferDescription *test_describe(const char *path, const char *settings, GError **error) {
  g_autoptr(TidlInferOptions) options = test_options(settings);
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, options, error);
  return model != NULL ? tidlinfer_description_new(model, options, error) : NULL;
}

const char *test_described(TidlInferDescription *description, const char *name) {
  g_autoptr(GVariant) report = tidlinfer_description_inspect(description);
  g_autoptr(GVariant) entry = g_variant_lookup_value(report, name, G_VARIANT_TYPE_VARDICT);
  const char *value, *origin;
  if (entry == NULL)
    return NULL;
  g_assert_true(g_variant_lookup(entry, "value", "&s", &value));
  g_assert_true(g_variant_lookup(entry, "origin", "&s", &origin));
  GString *text = g_string_new(NULL);
  g_string_printf(text, "%s (%s)", value, origin);
  return intern(text);
}

TestDecoding *test_decoding_new(const char *path, const char *settings) {
  g_autoptr(GError) error = NULL;
  TestDecoding *decoding = g_new0(TestDecoding, 1);
  decoding->description = test_describe(path, settings, &error);
  g_assert_no_error(error);
  decoding->outputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  const GArray *outputs =
      tdl_model_graph(tdl_description_feed(decoding->description)->model)->outputs;
  for (guint i = 0; i < outputs->len; i++) {
    const TdlType *type = &g_array_index(outputs, TdlOutput, i).value->type;
    const TdlType real = {tdl_type_is_quantized(type) ? TDL_F32 : type->dtype, type->shape};
    g_ptr_array_add(decoding->outputs, test_tensor_new(&real));
  }
  return decoding;
}

TestDecoding *test_decoding_blank(const char *input_shape, const char *output_shapes,
                                  const char *settings) {
  g_autoptr(TestOnnx) onnx = test_blank_model(TDL_F32, input_shape, output_shapes);
  const char *path = test_scratch_model("model.onnx", onnx);
  g_autoptr(TidlInferDescription) as_given = test_describe(path, settings, NULL);
  g_autofree char *scaled = g_strconcat("normalize=raw;", settings, NULL);
  return test_decoding_new(path, as_given != NULL ? settings : scaled);
}

void test_decoding_free(TestDecoding *decoding) {
  g_object_unref(decoding->description);
  g_ptr_array_unref(decoding->outputs);
  tdl_findings_clear(&decoding->findings);
  g_clear_error(&decoding->error);
  g_free(decoding);
}

float *test_output(TestDecoding *decoding, guint output) {
  return ((TdlTensor *)decoding->outputs->pdata[output])->data;
}

void test_write(TestDecoding *decoding, guint output, gsize index, gsize step,
                const char *numbers) {
  const TdlTensor *tensor = decoding->outputs->pdata[output];
  for (char *end; *numbers != '\0'; numbers = end, index += step) {
    g_assert_cmpuint(index, <, tdl_shape_count(&tensor->type.shape));
    test_output(decoding, output)[index] = (float)g_ascii_strtod(numbers, &end);
    g_assert_true(end != numbers);
  }
}

void test_load_outputs(TestDecoding *decoding, const char *folder) {
  const TdlGraph *graph = tdl_model_graph(tdl_description_feed(decoding->description)->model);
  for (guint i = 0; i < decoding->outputs->len; i++) {
    g_autofree char *path = g_strdup_printf("%s/ref/output_%u.npy.gz", folder, i);
    g_autoptr(TdlTensor) stored = test_read_npy(path);
    stored->type.quant = g_array_index(graph->outputs, TdlOutput, i).value->type.quant;
    const TdlTensor *tensor = decoding->outputs->pdata[i];
    g_assert_true(tdl_shape_equal(&stored->type.shape, &tensor->type.shape));
    if (!tdl_type_is_quantized(&stored->type))
      memcpy(tensor->data, stored->data, tdl_type_bytes(&tensor->type));
    else
      for (gsize k = 0; k < tdl_shape_count(&tensor->type.shape); k++)
        test_output(decoding, i)[k] = (float)test_tensor_real(stored, k);
  }
}

static void check_inside(TdlRect region, float x, float y) {
  g_assert_true(x >= region.x && x <= region.x + region.width + 1e-3f);
  g_assert_true(y >= region.y && y <= region.y + region.height + 1e-3f);
}

static void check_box(TdlRect region, TidlInferBox box) {
  g_assert_true(box.width > 0 && box.height > 0);
  check_inside(region, box.x, box.y);
  check_inside(region, box.x + box.width, box.y + box.height);
}

static void check_objects(const GArray *objects, TdlRect region) {
  g_assert_true(objects == NULL || objects->len > 0);
  for (guint i = 0; objects != NULL && i < objects->len; i++) {
    const TidlInferObject *object = &g_array_index(objects, TidlInferObject, i);
    g_assert_true(isfinite(object->score) && (i == 0 || object->score <= object[-1].score));
    g_assert_true(object->class_id >= 0 && g_utf8_validate(object->label, -1, NULL));
    check_box(region, object->box);
    for (guint k = 0; k < object->n_keypoints; k++) {
      check_inside(region, object->keypoints[k].x, object->keypoints[k].y);
      g_assert_true(isfinite(object->keypoints[k].score));
    }
    if (object->mask == NULL)
      continue;
    check_box(region, object->mask->box);
    guint64 cells = 0;
    for (guint k = 0; k < object->mask->n_counts; k++)
      cells += object->mask->counts[k];
    g_assert_cmpuint(cells, ==, (guint64)object->mask->columns * object->mask->rows);
  }
}

guint test_assert_same_objects(const GArray *got, const GArray *wanted) {
  g_assert_cmpuint(got != NULL ? got->len : 0, ==, wanted != NULL ? wanted->len : 0);
  for (guint i = 0; got != NULL && wanted != NULL && i < got->len; i++) {
    const TidlInferObject *a = &g_array_index(got, TidlInferObject, i);
    const TidlInferObject *b = &g_array_index(wanted, TidlInferObject, i);
    g_assert_cmpint(a->class_id, ==, b->class_id);
    g_assert_cmpfloat(a->score, ==, b->score);
    g_assert_cmpmem(&a->box, sizeof a->box, &b->box, sizeof b->box);
    g_assert_cmpmem(a->keypoints, a->n_keypoints * sizeof *a->keypoints, b->keypoints,
                    b->n_keypoints * sizeof *b->keypoints);
    g_assert_true((a->mask != NULL) == (b->mask != NULL));
    if (a->mask != NULL && b->mask != NULL)
      g_assert_cmpmem(a->mask->counts, a->mask->n_counts * sizeof(guint32), b->mask->counts,
                      b->mask->n_counts * sizeof(guint32));
  }
  return got != NULL ? got->len : 0;
}

/* A decoder that says which part of an output it needs finds the same whatever the rest holds. */
static void check_needs(const TestDecoding *decoding, TdlTensor *outputs,
                        const TdlPlacement *placement, float rest) {
  TdlTablePart part;
  float floor;
  const int index = tdl_description_needs(decoding->description, &part, &floor);
  if (index < 0)
    return;
  const TdlTensor whole = outputs[index];
  g_autofree float *cells = g_new(float, tdl_shape_count(&whole.type.shape));
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(int));
  for (int row = 0; row < part.rows; row++) {
    const float *from = (const float *)whole.data + (gssize)row * part.row_step;
    float *to = cells + (gssize)row * part.row_step;
    gboolean passes = FALSE;
    for (gssize c = part.first_score; c < part.first_score + part.n_scores; c++)
      passes |= from[c * part.column_step] >= floor;
    for (gssize c = 0; c < part.columns; c++)
      to[c * part.column_step] = passes || c < part.n_whole ? from[c * part.column_step] : rest;
    g_array_append_vals(rows, &row, passes ? 1 : 0);
  }
  outputs[index].data = cells;
  TdlFindings findings = {0};
  g_assert_true(tdl_description_decode_part(decoding->description, outputs, rows, placement,
                                            &findings, NULL) == (decoding->error == NULL));
  test_assert_same_objects(findings.objects, decoding->findings.objects);
  test_assert_same_objects(findings.weak_objects, decoding->findings.weak_objects);
  tdl_findings_clear(&findings);
  outputs[index] = whole;
}

void test_decode(TestDecoding *decoding, TdlRect region) {
  const TdlFeed *feed = tdl_description_feed(decoding->description);
  const TdlPlacement placement =
      tdl_place(region, feed->width, feed->height, feed->fit, feed->crop_fraction);
  TdlTensor *outputs = g_new(TdlTensor, decoding->outputs->len);
  for (guint i = 0; i < decoding->outputs->len; i++)
    outputs[i] = *(TdlTensor *)decoding->outputs->pdata[i];
  TdlFindings *findings = &decoding->findings;
  tdl_findings_clear(findings);
  g_clear_error(&decoding->error);
  tdl_description_decode(decoding->description, outputs, &placement, findings, &decoding->error);
  check_needs(decoding, outputs, &placement, 0.9f);
  check_needs(decoding, outputs, &placement, 1e6f);
  g_free(outputs);
  check_objects(findings->objects, region);
  check_objects(findings->weak_objects, region);
  check_objects(findings->segments, region);
  for (guint i = 0; findings->classes != NULL && i < findings->classes->len; i++)
    g_assert_true(isfinite(g_array_index(findings->classes, TidlInferClass, i).score));
}

static double tenths(float value) {
  return round(value * 10.0) / 10;
}

const char *test_objects_text(const GArray *objects) {
  GString *text = g_string_new(NULL);
  for (guint i = 0; objects != NULL && i < objects->len; i++) {
    const TidlInferObject *object = &g_array_index(objects, TidlInferObject, i);
    const TidlInferBox *box = &object->box;
    g_string_append_printf(text, "%s%s %.2f [%g %g %g %g]", i > 0 ? "; " : "", object->label,
                           object->score, tenths(box->x), tenths(box->y), tenths(box->width),
                           tenths(box->height));
    for (guint k = 0; k < object->n_keypoints; k++)
      g_string_append_printf(text, " (%g %g %g)", tenths(object->keypoints[k].x),
                             tenths(object->keypoints[k].y), tenths(object->keypoints[k].score));
  }
  return intern(text);
}

const char *test_classes_text(const GArray *classes) {
  GString *text = g_string_new(NULL);
  for (guint i = 0; classes != NULL && i < classes->len; i++) {
    const TidlInferClass *class = &g_array_index(classes, TidlInferClass, i);
    g_string_append_printf(text, "%s%s %.2f", i > 0 ? "; " : "", class->label, class->score);
  }
  return intern(text);
}

const char *test_mask_text(const TidlInferMask *mask) {
  GString *text = g_string_new(NULL);
  g_string_set_size(text, (gsize)mask->rows * (mask->columns + 1) - 1);
  memset(text->str, '/', text->len);
  gsize cell = 0;
  for (guint run = 0; run < mask->n_counts; run++)
    for (guint32 i = 0; i < mask->counts[run]; i++, cell++)
      text->str[cell % mask->rows * (mask->columns + 1) + cell / mask->rows] = ".#"[run % 2];
  return intern(text);
}
