#include "import/import.h"

#include <string.h>

#include "base/file.h"

/* ONNX has no signature, so it comes last. */
static const TdlImporter *const importers[] = {
    &tdl_tflite_importer,
    &tdl_tidl_importer,
    &tdl_onnx_importer,
};

#define NOT_A_MODEL "not an ONNX or TFLite model, nor a TIDL config"
#define EXPORT_IT "; export it to ONNX or TFLite"
#define OTHER_TEXT "text that is not UTF-8; if it is a TIDL config, convert it with `iconv`"
#define SIGNATURE(text) text, sizeof(text) - 1

/* What people take for a model file, told by how it starts. */
static const struct {
  const char *start;
  gsize length;
  const char *what;
} look_alikes[] = {
    {SIGNATURE("version https://git-lfs"),
     "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
    {SIGNATURE("/annex/objects/"),
     "a git-annex pointer, not the model itself; fetch that with `git annex get`"},
    {SIGNATURE("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "a PyTorch checkpoint" EXPORT_IT},
    {SIGNATURE("\x80\x02"), "a Python pickle" EXPORT_IT},
    {SIGNATURE("\x80\x03"), "a Python pickle" EXPORT_IT},
    {SIGNATURE("\x80\x04"), "a Python pickle" EXPORT_IT},
    {SIGNATURE("\x80\x05"), "a Python pickle" EXPORT_IT},
    {SIGNATURE("\x89HDF"), "a Keras (HDF5) file" EXPORT_IT},
    {SIGNATURE("GGUF"), "a GGUF file" EXPORT_IT},
    {SIGNATURE("7767517"), "an ncnn network" EXPORT_IT},
    {SIGNATURE("\x08\x01\x12"), "a TensorFlow SavedModel or a Core ML model" EXPORT_IT},
    {SIGNATURE("\x1f\x8b"), "a gzip archive; unpack it first"},
    {SIGNATURE("\xfd\x37zXZ"), "an xz archive; unpack it first"},
    {SIGNATURE("7z\xbc\xaf"), "a 7-Zip archive; unpack it first"},
    {SIGNATURE("\xff\xfe"), OTHER_TEXT},
    {SIGNATURE("\xfe\xff"), OTHER_TEXT},
    {SIGNATURE("\x93NUMPY"), "a NumPy array, not a model"},
    {SIGNATURE("\xff\xd8\xff"), "a JPEG picture, not a model"},
    {SIGNATURE("\x89PNG"), "a PNG picture, not a model"},
};

/* The part of a file that is searched for telling names. */
#define HEAD_BYTES 1024

static gboolean head_has(const char *data, gsize size, const char *text) {
  return memmem(data, MIN(size, HEAD_BYTES), text, strlen(text)) != NULL;
}

static gboolean has_at(const char *data, gsize size, gsize offset, const char *text) {
  return size >= offset + strlen(text) && memcmp(data + offset, text, strlen(text)) == 0;
}

static const char *describe_zip(const char *data, gsize size) {
  if (head_has(data, size, "data.pkl") || head_has(data, size, "/.format_version"))
    return "a PyTorch checkpoint" EXPORT_IT;
  if (head_has(data, size, "keras_version"))
    return "a Keras file" EXPORT_IT;
  return "a ZIP archive; unpack it first";
}

static const char *describe_text(const char *data, gsize size) {
  g_autofree char *head = g_ascii_strdown(data, (gssize)MIN(size, HEAD_BYTES));
  if (strstr(head, "<!doctype html") != NULL || strstr(head, "<html") != NULL)
    return "a web page, not a model; download the raw file rather than the page that shows it";
  if (strstr(head, "<net ") != NULL)
    return "an OpenVINO network; use the ONNX or TFLite file that it was made from";
  for (gsize i = 0; i < MIN(size, HEAD_BYTES); i++)
    if (g_ascii_iscntrl(data[i]) && !g_ascii_isspace(data[i]))
      return NULL;
  return g_utf8_validate(data, (gssize)size, NULL) ? "text, " NOT_A_MODEL : OTHER_TEXT;
}

static const char *describe_unknown(GBytes *bytes) {
  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  if (size == 0)
    return "empty";
  for (gsize i = 0; i < G_N_ELEMENTS(look_alikes); i++)
    if (size >= look_alikes[i].length &&
        memcmp(data, look_alikes[i].start, look_alikes[i].length) == 0)
      return look_alikes[i].what;
  if (has_at(data, size, 0, "PK\x03\x04"))
    return describe_zip(data, size);
  if (has_at(data, size, 257, "ustar"))
    return "a tar archive; unpack it first";
  if (has_at(data, size, 4, "ORTM"))
    return "in ONNX Runtime's own format; use the ONNX file that it was made from";
  if (has_at(data, size, 8, "{\"") && head_has(data, size, "\"dtype\""))
    return "a safetensors file, which has weights but no network" EXPORT_IT;
  if (data[0] == '\n' && head_has(data, size, "\x12\x0bPlaceholder"))
    return "a frozen TensorFlow graph" EXPORT_IT;
  const char *text = describe_text(data, size);
  return text != NULL ? text : NOT_A_MODEL;
}

static TdlImported *read_with(const TdlImporter *importer, GBytes *bytes,
                              const TdlImportOptions *options, GError **error) {
  g_autoptr(TdlImported) imported = g_new0(TdlImported, 1);
  imported->format = importer->format;
  imported->metadata = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  imported->files =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
  imported->external_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!importer->read(bytes, options, imported, error)) {
    if (imported->has_open_state && error != NULL &&
        (*error)->code == TIDLINFER_ERROR_INVALID_MODEL)
      g_prefix_error(error, "its state has an open shape, so export it with a fixed one: ");
    return NULL;
  }
  imported->graph->source_format = importer->format;
  tdl_graph_prune(imported->graph);
  if (!tdl_graph_verify(imported->graph, error) || !tdl_graph_check_demands(imported->graph, error))
    return NULL;
  return g_steal_pointer(&imported);
}

static const TdlImporter *find_importer(GBytes *bytes, GError **error) {
  for (gsize i = 0; i < G_N_ELEMENTS(importers); i++)
    if (importers[i]->recognises(bytes))
      return importers[i];
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL, "the file is %s",
              describe_unknown(bytes));
  return NULL;
}

GBytes *tdl_read_model_file(const char *path, GError **error) {
  GBytes *small = tdl_read_file(path, TDL_MAX_TEXT_BYTES, NULL);
  if (small != NULL)
    return small;
  g_autoptr(GBytes) head = tdl_read_file_part(path, 0, HEAD_BYTES, error);
  if (head == NULL || find_importer(head, error) == NULL)
    return NULL;
  return tdl_read_file(path, TDL_MAX_MODEL_BYTES, error);
}

TdlImported *tdl_import(GBytes *bytes, const TdlImportOptions *options, GError **error) {
  TdlImportOptions own = options != NULL ? *options : (TdlImportOptions){0};
  const TdlImporter *importer = find_importer(bytes, error);
  g_autoptr(TdlImported) first = importer ? read_with(importer, bytes, &own, error) : NULL;
  if (first == NULL || !first->has_open_state)
    return g_steal_pointer(&first);
  own.trial = first->graph;
  return read_with(importer, bytes, &own, error);
}

void tdl_imported_free(TdlImported *imported) {
  if (imported == NULL)
    return;
  g_clear_pointer(&imported->graph, tdl_graph_free);
  g_hash_table_unref(imported->metadata);
  g_hash_table_unref(imported->files);
  g_clear_pointer(&imported->external_paths, g_hash_table_unref);
  g_free(imported->labels_file);
  g_strfreev(imported->output_names);
  g_free(imported);
}
