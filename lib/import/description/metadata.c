/* What a model says about itself: TFLite's metadata, ONNX's image keys, and the keys of Ultralytics
 * and RF-DETR. */
#include <string.h>

#include "base/text.h"
#include "import/description/fields.h"
#include "import/description/labels.h"
#include "import/description/literal.h"

static char *file_text(const TdlImported *imported, const char *name) {
  GBytes *bytes = name != NULL ? g_hash_table_lookup(imported->files, name) : NULL;
  return bytes != NULL ? tdl_decode_text(bytes, NULL) : NULL;
}

static void read_tflite(TdlHints *hints, const TdlImported *imported) {
  static const char *const names[] = {"mean", "std", "channel-order", "threshold"};
  for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
    const char *value = g_hash_table_lookup(imported->metadata, names[i]);
    if (value != NULL)
      tdl_hints_set(hints, names[i], value);
  }
}

static TdlHints *read_tidl(TdlHints *hints, const TdlImported *imported) {
  GHashTableIter options;
  gpointer name, value;
  g_hash_table_iter_init(&options, imported->metadata);
  while (g_hash_table_iter_next(&options, &name, &value))
    tdl_hints_set(hints, name, value);
  hints->knows_input_type = TRUE;
  return hints;
}

static gboolean says(const TdlImported *imported, const char *key, const char *value) {
  const char *text = g_hash_table_lookup(imported->metadata, key);
  return text != NULL && g_ascii_strcasecmp(text, value) == 0;
}

static void read_onnx_image(TdlHints *hints, const TdlImported *imported) {
  static const struct {
    const char *format, *order;
  } formats[] = {{"Rgb8", "rgb"}, {"Bgr8", "bgr"}, {"Gray8", "gray"}};
  static const struct {
    const char *name;
    float mean, std;
  } ranges[] = {{"NominalRange_0_255", 0, 1},
                {"Normalized_0_1", 0, 255},
                {"Normalized_1_1", 127.5f, 127.5f},
                {"NominalRange_16_235", -16 * 255.f / 219, 255.f / 219}};
  for (gsize i = 0; i < G_N_ELEMENTS(formats); i++)
    if (says(imported, "Image.BitmapPixelFormat", formats[i].format))
      tdl_hints_set(hints, "channel-order", formats[i].order);
  for (gsize i = 0; i < G_N_ELEMENTS(ranges); i++)
    if (says(imported, "Image.NominalPixelRange", ranges[i].name))
      tdl_hints_set_normalisation(hints, &ranges[i].mean, &ranges[i].std, 1);
}

static void read_rf_detr(TdlHints *hints, const TdlImported *imported) {
  const char *raw = g_hash_table_lookup(imported->metadata, "rfdetr_inference");
  g_autofree char *text = g_utf8_make_valid(raw != NULL ? raw : "", -1);
  g_autoptr(GVariant) keys = tdl_parse_literal(text);
  double mean[3], std[3];
  if (tdl_field_numbers(keys, "means", mean) % 2 == 0 ||
      tdl_field_numbers(keys, "stds", std) % 2 == 0)
    return;
  tdl_hints_set_scaling(hints, tdl_field_number(keys, "pixel_scale", 1.0 / 255), mean, std);
  tdl_hints_set(hints, "resize",
                tdl_field_flag(keys, "resize_antialias", FALSE) ? "area" : "bilinear");
  tdl_hints_set_labels(hints, keys, "class_id_to_name");
}

/* Other exporters list their classes under `names` too. */
static gboolean is_ultralytics(GVariant *keys) {
  if (keys == NULL || !g_variant_is_of_type(keys, G_VARIANT_TYPE_VARDICT))
    return FALSE;
  g_autoptr(GVariant) names = g_variant_lookup_value(keys, "names", NULL);
  g_autoptr(GVariant) stride = g_variant_lookup_value(keys, "stride", NULL);
  g_autoptr(GVariant) task = g_variant_lookup_value(keys, "task", NULL);
  return names != NULL && (stride != NULL || task != NULL);
}

/* ONNX holds each value as a Python literal of its own. */
static GVariant *keys_of_properties(const TdlImported *imported) {
  static const char *const names[] = {"names", "stride",  "task",      "imgsz",
                                      "args",  "end2end", "kpt_shape", "head"};
  GVariantBuilder keys;
  g_variant_builder_init(&keys, G_VARIANT_TYPE_VARDICT);
  for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
    const char *raw = g_hash_table_lookup(imported->metadata, names[i]);
    g_autofree char *text = g_utf8_make_valid(raw != NULL ? raw : "", -1);
    g_autoptr(GVariant) value = tdl_parse_literal(text);
    if (value != NULL)
      g_variant_builder_add(&keys, "{sv}", names[i], value);
  }
  return g_variant_ref_sink(g_variant_builder_end(&keys));
}

/* The file's name and notation have changed from one release to the next. */
static GVariant *keys_of_files(const TdlImported *imported) {
  GHashTableIter files;
  gpointer name;
  g_hash_table_iter_init(&files, imported->files);
  while (g_hash_table_iter_next(&files, &name, NULL)) {
    g_autofree char *text = file_text(imported, name);
    if (text == NULL || strstr(text, "names") == NULL)
      continue;
    g_autoptr(GVariant) keys =
        *g_strchug(text) == '{' ? tdl_parse_literal(text) : tdl_parse_yaml(text, NULL);
    if (is_ultralytics(keys))
      return g_steal_pointer(&keys);
  }
  return NULL;
}

/* Reads two positive numbers, or leaves `pair` as it is. */
static void read_pair(GVariant *keys, const char *key, int pair[2]) {
  g_autoptr(GVariant) list = g_variant_lookup_value(keys, key, NULL);
  g_autoptr(GVariant) first = tdl_literal_item(list, 0);
  g_autoptr(GVariant) second = tdl_literal_item(list, 1);
  const int values[] = {tdl_literal_index(first, TDL_MAX_INPUT_SIDE),
                        tdl_literal_index(second, TDL_MAX_INPUT_SIDE)};
  if (values[0] > 0 && values[1] > 0)
    memcpy(pair, values, sizeof values);
}

/* NULL leaves the choice to the shapes: YOLOv5's own exporter names no task. */
static const char *decoder_of(GVariant *keys) {
  static const struct {
    const char *task, *decoder;
    gboolean has_boxes;
  } tasks[] = {{"detect", "yolov8", TRUE},     {"segment", "yolov8-seg", TRUE},
               {"pose", "yolov8-pose", TRUE},  {"obb", "yolov8-obb"},
               {"classify", "classification"}, {"semantic", "segmentation"}};
  g_autoptr(GVariant) args = g_variant_lookup_value(keys, "args", G_VARIANT_TYPE_VARDICT);
  const gboolean finished = tdl_field_is(keys, "end2end", "true") ||
                            tdl_field_is(args, "nms", "true") ||
                            tdl_field_is(keys, "head", "RTDETRDecoder");
  for (gsize i = 0; i < G_N_ELEMENTS(tasks); i++)
    if (tdl_field_is(keys, "task", tasks[i].task))
      return finished && tasks[i].has_boxes ? "yolo-e2e" : tasks[i].decoder;
  return g_variant_lookup(keys, "task", "&s", NULL) ? "none" : NULL;
}

static void read_ultralytics(TdlHints *hints, GVariant *keys) {
  g_autoptr(GVariant) names = g_variant_lookup_value(keys, "names", NULL);
  hints->labels = tdl_labels_from_literal(names);
  hints->n_classes = hints->labels != NULL ? (int)hints->labels->len : 0;

  int size[] = {640, 640}, keypoints[] = {0, 0};
  read_pair(keys, "imgsz", size);
  read_pair(keys, "kpt_shape", keypoints);
  g_autofree char *input_size = g_strdup_printf("%dx%d", size[1], size[0]);
  tdl_hints_set(hints, "input-size", input_size);
  hints->n_keypoints = keypoints[0];
  hints->keypoint_size = keypoints[1];
  hints->centred_boxes = tdl_field_is(keys, "head", "RTDETRDecoder");

  const char *decoder = decoder_of(keys);
  if (decoder != NULL)
    tdl_hints_set(hints, "decoder", decoder);
  tdl_hints_set(hints, "channel-order", "rgb");
  tdl_hints_set_normalisation(hints, &(float){0}, &(float){255}, 1);
  if (tdl_field_is(keys, "task", "classify")) {
    tdl_hints_set(hints, "fit", "crop");
    tdl_hints_set(hints, "resize", "area");
  } else if (decoder != NULL) {
    tdl_hints_set(hints, "fit", hints->centred_boxes ? "stretch" : "letterbox");
    tdl_hints_set(hints, "pad-value", "114");
    tdl_hints_set(hints, "resize", "bilinear");
  }
}

/* RapidOCR's readers of text list their symbols, one a line. */
static void read_dictionary(TdlHints *hints, const char *characters) {
  g_autofree char *text = g_utf8_make_valid(characters, -1);
  g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", TDL_MAX_LABELS);
  hints->labels = g_ptr_array_new_with_free_func(g_free);
  for (char **line = lines; *line != NULL; line++)
    if (**line != '\0')
      g_ptr_array_add(hints->labels, g_strdup(*line));
  hints->has_dictionary = hints->labels->len > 0;
  if (!hints->has_dictionary)
    g_clear_pointer(&hints->labels, g_ptr_array_unref);
}

TdlHints *tdl_read_metadata(const TdlImported *imported) {
  TdlHints *hints = tdl_hints_new();
  if (strcmp(imported->format, "tidl") == 0)
    return read_tidl(hints, imported);
  const gboolean is_tflite = strcmp(imported->format, "tflite") == 0;
  if (is_tflite)
    read_tflite(hints, imported);
  else
    read_onnx_image(hints, imported);

  g_autoptr(GVariant) keys = is_tflite ? keys_of_files(imported) : keys_of_properties(imported);
  if (is_ultralytics(keys)) {
    read_ultralytics(hints, keys);
  } else if (is_tflite) {
    g_autofree char *text = file_text(imported, imported->labels_file);
    hints->labels = text != NULL ? tdl_parse_labels(text, NULL) : NULL;
  } else if (g_hash_table_contains(imported->metadata, "character")) {
    read_dictionary(hints, g_hash_table_lookup(imported->metadata, "character"));
  } else {
    g_autoptr(GVariant) names = g_variant_lookup_value(keys, "names", NULL);
    hints->labels = tdl_labels_from_literal(names);
    read_rf_detr(hints, imported);
  }
  return hints;
}
