#include <glib/gstdio.h>

#include "import/description/hints.h"
#include "support/describing.h"

static const char *save_classifier(TdlDType dtype, const char *input, const char *key,
                                   const char *value) {
  g_autoptr(TestOnnx) onnx = test_blank_model(dtype, input, "1x3");
  if (key != NULL)
    test_onnx_metadata(onnx, key, value);
  return test_scratch_model("model.onnx", onnx);
}

static const char *described(const char *path, const char *settings, const char *name) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferDescription) description = test_describe(path, settings, &error);
  g_assert_no_error(error);
  return test_described(description, name);
}

static void assert_refused(const char *path, const char *settings, int code, const char *cause) {
  g_autoptr(TidlInferOptions) options = test_options(settings);
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, options, NULL);
  g_assert_nonnull(model); /* It can still run on tensors. */
  g_autoptr(GError) error = NULL;
  g_assert_null(tidlinfer_description_new(model, options, &error));
  test_assert_error_has(error, code, cause);
  test_assert_error_has(error, code, path);
}

static void test_first_source_wins(void) {
  const char *path = save_classifier(TDL_F32, "1x3x8x8", NULL, NULL);
  g_assert_cmpstr(described(path, "normalize=unit", "std"), ==, "255 (property)");
  g_assert_cmpstr(described(path, "normalize=unit", "resize"), ==, "bilinear (default)");
  save_classifier(TDL_F32, "1x3x8x8", "Image.NominalPixelRange", "Normalized_1_1");
  g_assert_cmpstr(described(path, "", "std"), ==, "127.5 (metadata)");
  test_scratch_file("model.modelinfo", "[modelinfo]\nversion=1.0\n[image]\ndir=input\nranges=0,1",
                    -1);
  g_assert_cmpstr(described(path, "", "std"), ==, "255 (modelinfo)");
  test_scratch_file("model.modelinfo",
                    "[TidlInfer]\r\n STD = 2 \r\n[image]\r\ndir=input\r\nranges=0,1", -1);
  g_assert_cmpstr(described(path, "", "std"), ==, "2 (modelinfo)");
  g_assert_cmpstr(described(path, "std=3", "std"), ==, "3 (property)");
  g_assert_cmpstr(described(path, "std=3", "mean"), ==, "0 (modelinfo)");
  g_assert_cmpstr(described(path, "decoder=auto", "decoder"), ==, "classification (guess)");
}

static void test_feed(void) {
  const char *path = save_classifier(TDL_F32, "1x6x8x3", "Image.BitmapPixelFormat", "Bgr8");
  test_scratch_file("model.modelinfo", "[image]\ndir=input\nranges=-1,1;0,255;-2,3;\n", -1);
  g_autoptr(TidlInferDescription) description = test_describe(
      path, "fit=letterbox-top-left;pad-value=7;crop-fraction=0.5;resize=area;attach-tensors=false",
      NULL);
  const TdlFeed *feed = tdl_description_feed(description);
  g_assert_true(feed->width == 8 && feed->height == 6 && feed->axes.channel == 3);
  g_assert_true(feed->fit == TDL_FIT_LETTERBOX_TOP_LEFT && feed->crop_fraction == 0.5f);
  g_assert_true(feed->pixels.channel_order == TDL_CHANNELS_BGR && feed->pixels.pad_value == 7);
  g_assert_true(feed->pixels.filter == TDL_FILTER_AREA && !feed->attach_tensors);
  g_assert_cmpmem(feed->pixels.mean, sizeof(float[3]), ((float[]){127.5f, 0, 102}),
                  sizeof(float[3]));
  g_assert_cmpmem(feed->pixels.std, sizeof(float[3]), ((float[]){127.5f, 1, 51}), sizeof(float[3]));
}

static const char *save_with_first_node(TdlDType input, TdlDType zero_type, const char *scale,
                                        const char *zero_point, const char *node) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(17);
  test_onnx_input(onnx, "image", input, TDL_SHAPE(1, 3, 8, 8));
  test_onnx_numbers(onnx, "scale", TDL_F32, scale);
  test_onnx_numbers(onnx, "zero", zero_type, zero_point);
  test_onnx_node(onnx, "first = %s", node);
  const gboolean quantizes = g_str_has_prefix(node, "Quantize");
  if (quantizes)
    test_onnx_node(onnx, "real = DequantizeLinear(first, scale, zero)");
  test_onnx_node(onnx, "means = GlobalAveragePool(%s)", quantizes ? "real" : "first");
  test_onnx_output(onnx, "means");
  return test_scratch_model("model.onnx", onnx);
}

static void test_graph_shows_input_range(void) {
  static const char quantize[] = "QuantizeLinear(image, scale, zero)";
  static const struct {
    TdlDType zero_type;
    const char *scale, *zero_point, *node, *mean, *std;
  } cases[] = {
      {TDL_U8, "0.003921569", "0", quantize, "0 (guess)", "255 (guess)"},
      {TDL_I8, "1.0", "-128", quantize, "0 (guess)", "1 (guess)"},
      {TDL_U8, "0.0078125", "128", quantize, "127.5 (guess)", "127.5 (guess)"},
      {TDL_I8, "0.0208", "0", quantize, "123.675,116.28,103.53 (guess)",
       "58.395,57.12,57.375 (guess)"},
      {TDL_U8, "255.0", "0", "Div(image, scale)", "0 (guess)", "1 (guess)"},
      {TDL_U8, "0.0078", "0", "Mul(scale, image)", "0 (guess)", "1 (guess)"},
      {TDL_U8, "255.0", "0", "Mul(image, scale)", "0 (guess)", "255 (guess)"},
      {TDL_U8, "0.485", "0", "Sub(image, scale)", "0 (guess)", "255 (guess)"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    const char *path = save_with_first_node(TDL_F32, cases[i].zero_type, cases[i].scale,
                                            cases[i].zero_point, cases[i].node);
    g_assert_cmpstr(described(path, "", "mean"), ==, cases[i].mean);
    g_assert_cmpstr(described(path, "", "std"), ==, cases[i].std);
  }
  /* Symmetric int8 has this range for inputs from 0 to 1, and for those from -1 to 1. */
  assert_refused(save_with_first_node(TDL_F32, TDL_I8, "0.00787", "0", quantize), "",
                 TIDLINFER_ERROR_SETTING, "normalize");
}

static void test_bytes_are_pixels(void) {
  const char *path =
      save_classifier(TDL_U8, "1x8x8x3", "Image.NominalPixelRange", "Normalized_1_1");
  g_assert_cmpstr(described(path, "", "mean"), ==, "0 (guess)");
  g_assert_cmpstr(described(path, "", "std"), ==, "1 (guess)");
  g_assert_cmpstr(described(path, "std=2", "std"), ==, "2 (property)");
  save_classifier(TDL_I8, "1x8x8x3", NULL, NULL);
  g_assert_cmpstr(described(path, "", "mean"), ==, "128 (guess)");
}

static void test_ranges_of_a_quantized_input(void) {
  static const float ranges[][2] = {{0, 255}, {-1, 127.f / 128}};
  for (gsize i = 0; i < G_N_ELEMENTS(ranges); i++) {
    g_autoptr(TdlHints) hints = tdl_hints_new();
    hints->n_ranges = 1;
    memcpy(hints->ranges, ranges[i], sizeof ranges[i]);
    tdl_modelinfo_apply_ranges(hints, &(TdlType){TDL_U8, .quant = {1.f / 128, 128}});
    g_assert_cmpstr(g_hash_table_lookup(hints->values, "mean"), ==, "128");
    g_assert_cmpstr(g_hash_table_lookup(hints->values, "std"), ==, "128");
  }
}

static void test_ultralytics_files(void) {
  static const char *const texts[] = {
      "{\"task\": \"pose\", \"imgsz\": [320, 256], \"names\": {\"0\": \"it's\"}, "
      "\"kpt_shape\": [4, 2], \"args\": {\"nms\": true, \"data\": null}}",
      "{'description': 'a: b, c', 'task': 'pose', 'imgsz': [320, 256], 'names': {0: \"it's\"}, "
      "'kpt_shape': (4, 2), 'end2end': True}",
#ifdef TDL_HAVE_YAML
      "description: one\n  two\ntask: pose\nimgsz:\n- 320\n- 256\nnames:\n  0: it's\n"
      "args:\n  nms: true\nkpt_shape:\n- 4\n- 2\nkpt_names:\n  0:\n  - nose\n",
#endif
  };
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
    g_autoptr(GHashTable) metadata = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) files = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GBytes) bytes = g_bytes_new_static(texts[i], strlen(texts[i]));
    g_hash_table_insert(files, "temp_meta.txt", bytes);
    g_autoptr(TdlHints) hints =
        tdl_read_metadata(&(TdlImported){.format = "tflite", .metadata = metadata, .files = files});
    g_assert_cmpstr(g_hash_table_lookup(hints->values, "decoder"), ==, "yolo-e2e");
    g_assert_cmpstr(g_hash_table_lookup(hints->values, "input-size"), ==, "256x320");
    g_assert_cmpstr(g_hash_table_lookup(hints->values, "std"), ==, "255");
    g_assert_true(hints->n_classes == 1 && hints->n_keypoints == 4 && hints->keypoint_size == 2);
    g_assert_cmpstr(hints->labels->pdata[0], ==, "it's");
  }
}

static const char *best_label(const char *path, const char *settings) {
  g_autoptr(TestDecoding) decoding = test_decoding_new(path, settings);
  test_write(decoding, 0, 0, 1, "0 1 0");
  test_decode(decoding, (TdlRect){0, 0, 8, 8});
  return test_classes_text(decoding->findings.classes);
}

static void test_where_labels_come_from(void) {
  const char *path = save_classifier(TDL_U8, "1x3x8x8", NULL, NULL);
  g_assert_cmpstr(best_label(path, ""), ==, "1 1.00");
  save_classifier(TDL_U8, "1x3x8x8", "names", "['a', 'embedded', 'c']");
  g_assert_cmpstr(best_label(path, ""), ==, "embedded 1.00");
  test_scratch_file("labels.txt", "a\nbeside\nc\n", -1);
  g_assert_cmpstr(best_label(path, ""), ==, "beside 1.00");
  g_assert_true(g_str_has_suffix(described(path, "", "labels-file"), "/labels.txt (folder)"));
  test_scratch_file("model.modelinfo", "[tidlinfer]\nlabels-file=sub/my labels.txt\n", -1);
  test_scratch_file("sub/my labels.txt", "background\na\nlisted\nc\n", -1);
  g_assert_cmpstr(best_label(path, ""), ==, "listed 1.00");
  g_autofree char *settings =
      g_strconcat("labels-file=", test_scratch_file("other.txt", "1 a\n2 given\n3 c\n", -1), NULL);
  g_assert_cmpstr(best_label(path, settings), ==, "given 1.00");
}

static void test_errors_name_what_to_set(void) {
  const char *path = save_classifier(TDL_U8, "1x1x8x8", NULL, NULL);
  assert_refused(path, "labels-file=gone/labels.txt", TIDLINFER_ERROR_FILE, "gone/labels.txt");
  assert_refused(path, "channel-order=rgb", TIDLINFER_ERROR_SETTING, "channel-order");
  assert_refused(path, "mean=1,2,3", TIDLINFER_ERROR_SETTING, "mean");
  assert_refused(path, "decoder=yunet", TIDLINFER_ERROR_SETTING, "gives float32 1x3;");
  assert_refused(path, "classes=cat", TIDLINFER_ERROR_SETTING, "labels-file");
  assert_refused(path, "classes=3", TIDLINFER_ERROR_SETTING, "classes: \"3\" is not a class");
  test_scratch_file("labels.txt", "cat\ndog\nfox\n", -1);
  assert_refused(path, "classes=cat,dgo", TIDLINFER_ERROR_SETTING, "\"dgo\"");
  test_scratch_file("labels.txt", "", 0);
  assert_refused(path, "", TIDLINFER_ERROR_FILE, "labels.txt");

  save_classifier(TDL_F32, "1x5x8x8", NULL, NULL);
  assert_refused(path, "", TIDLINFER_ERROR_UNSUPPORTED, "1x5x8x8");
  g_autoptr(TestOnnx) onnx = test_blank_model(TDL_F32, "1x3x8x8", "1x3");
  test_onnx_input(onnx, "size", TDL_F32, TDL_SHAPE(1, 2));
  assert_refused(test_scratch_model("two.onnx", onnx), "", TIDLINFER_ERROR_UNSUPPORTED, "2 inputs");
}

static void test_bad_modelinfo(void) {
  static const char *const cases[][2] = {
      {"[tidlinfer]\nfit=squash\n", "fit must be"},
      {"[tidlinfer]\ntreshold=0.5\n", "treshold"},
      {"[tidlinfer]\ndevice=cpu\n", "device"},
      {"[image]\ndir=input\nranges=0,1;0,1\n", "ranges"},
      {"[image]\ndir=input\nranges=1,1\n", "ranges"},
      {"just some words\n", "model.modelinfo"},
  };
  const char *path = save_classifier(TDL_F32, "1x3x8x8", NULL, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    assert_refused(path, "", TIDLINFER_ERROR_SETTING,
                   test_scratch_file("model.modelinfo", cases[i][0], -1));
    assert_refused(path, "", TIDLINFER_ERROR_SETTING, cases[i][1]);
  }
}

static void test_tensors_without_a_decoder(void) {
  static const char *const outputs[] = {"1x3x64x64", "1x1x64x64", "1x1280x2x2", "1x7x9", "1x4,1x5"};
  for (gsize i = 0; i < G_N_ELEMENTS(outputs); i++) {
    g_autoptr(TestDecoding) decoding = test_decoding_blank("1x3x64x64", outputs[i], "");
    g_assert_cmpstr(test_described(decoding->description, "decoder"), ==, "none (guess)");
    test_decode(decoding, (TdlRect){0, 0, 64, 64});
    g_assert_false(test_has_findings(&decoding->findings));
  }
  g_autoptr(TestDecoding) yolox = test_decoding_blank("1x3x64x64", "1x84x85", "decoder=none");
  g_assert_cmpstr(test_described(yolox->description, "channel-order"), ==, "bgr (guess)");
}

static void collect(const char *domain, GLogLevelFlags level, const char *message, gpointer log) {
  g_string_append_printf(log, "%s\n", message);
}

static void test_second_description_is_quiet_and_needs_no_files(void) {
  const char *files[] = {
      save_classifier(TDL_F32, "1x3x8x8", NULL, NULL),
      test_scratch_file("model.modelinfo", "[tidlinfer]\nfit=stretch\nstd=2\n", -1),
      test_scratch_file("mine.txt", "a\nb\nc\n", -1),
      test_scratch_file("labels.txt", "x\ny\nz\n", -1)};
  g_autoptr(GString) log = g_string_new(NULL);
  const guint handler = g_log_set_handler("tidlinfer", G_LOG_LEVEL_MESSAGE, collect, log);
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(files[0], NULL, NULL);
  g_autoptr(TidlInferOptions) options = test_options("mean=0;classes=b");
  tidlinfer_options_set(options, "labels-file", files[2], NULL);
  g_autoptr(TidlInferDescription) first = tidlinfer_description_new(model, options, NULL);
  g_autofree char *expected = g_strconcat(
      files[0], ": guessed decoder=classification channel-order=rgb; set any that is wrong\n",
      NULL);
  g_assert_cmpstr(log->str, ==, expected);

  for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
    g_assert_cmpint(g_unlink(files[i]), ==, 0);
  tidlinfer_options_set(options, "threshold", "0.7", NULL);
  g_autoptr(TidlInferDescription) second = tidlinfer_description_new(model, options, NULL);
  g_assert_cmpstr(test_described(second, "fit"), ==, "stretch (modelinfo)");
  g_assert_cmpstr(test_described(first, "threshold"), ==, "0 (default)");
  g_autoptr(TidlInferOptions) plain = test_options("mean=0;classes=y");
  g_autoptr(TidlInferDescription) third = tidlinfer_description_new(model, plain, NULL);
  g_assert_nonnull(third);
  g_assert_cmpstr(log->str, ==, expected);
  g_log_remove_handler("tidlinfer", handler);
}

int main(int argc, char **argv) {
  test_describing_init(&argc, &argv);
  g_test_add_func("/description/first-source-wins", test_first_source_wins);
  g_test_add_func("/description/feed", test_feed);
  g_test_add_func("/description/graph-shows-input-range", test_graph_shows_input_range);
  g_test_add_func("/description/bytes-are-pixels", test_bytes_are_pixels);
  g_test_add_func("/description/ranges-of-a-quantized-input", test_ranges_of_a_quantized_input);
  g_test_add_func("/description/ultralytics-files", test_ultralytics_files);
  g_test_add_func("/description/where-labels-come-from", test_where_labels_come_from);
  g_test_add_func("/description/errors-name-what-to-set", test_errors_name_what_to_set);
  g_test_add_func("/description/bad-modelinfo", test_bad_modelinfo);
  g_test_add_func("/description/tensors-without-a-decoder", test_tensors_without_a_decoder);
  g_test_add_func("/description/second-is-quiet-and-needs-no-files",
                  test_second_description_is_quiet_and_needs_no_files);
  return g_test_run();
}
