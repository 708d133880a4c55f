#include "model/model.h"

#include <string.h>

#include "base/file.h"
#include "base/lock.h"
#include "graph/weights.h"
#include "import/description/labels.h"
#include "model/catalogue.h"
#include "model/fixed_batch.h"
#include "model/inputs.h"
#include "model/opaque.h"
#include "model/options.h"
#include "model/tuning/binding.h"
#include "model/usual_size.h"
#include "model/weight_files.h"

/* A size at which a dynamic model is imported just to read its metadata and see its family. */
#define TRIAL_SIZE "640x640"

struct _TidlInferModel {
  GObject parent;
  char *name;
  char **origin;
  TdlImported *imported;
  TdlWeightFiles *weights; /* NULL if the imported graph is whole. */
  TdlModelSources sources;
  gboolean is_quiet;
  TdlLoadedTuning *tuning;    /* May be NULL. */
  TdlModelIdentity *identity; /* Only while it is loaded to be tuned. */

  GMutex lock; /* Guards what follows. Nothing else is locked while it is held. */
  char *labels_path;
  GPtrArray *labels;
  GHashTable *remarks;
};

G_DEFINE_TYPE(TidlInferModel, tidlinfer_model, G_TYPE_OBJECT)

static void source_clear(TdlModelSource *source) {
  tidlinfer_options_free(source->options);
  g_clear_pointer(&source->labels, g_ptr_array_unref);
  g_clear_error(&source->error);
  g_clear_error(&source->labels_error);
}

static void tidlinfer_model_finalize(GObject *object) {
  TidlInferModel *model = TIDLINFER_MODEL(object);
  g_free(model->name);
  g_strfreev(model->origin);
  g_clear_pointer(&model->sources.modelinfo_file, g_key_file_unref);
  g_clear_pointer(&model->weights, tdl_weight_files_free);
  g_clear_pointer(&model->tuning, tdl_loaded_tuning_free);
  g_clear_pointer(&model->imported, tdl_imported_free);
  source_clear(&model->sources.modelinfo);
  source_clear(&model->sources.folder);
  source_clear(&model->sources.metadata);
  source_clear(&model->sources.publisher);
  g_clear_pointer(&model->sources.stated, tdl_hints_free);
  g_mutex_clear(&model->lock);
  g_free(model->labels_path);
  g_clear_pointer(&model->labels, g_ptr_array_unref);
  g_hash_table_unref(model->remarks);
  G_OBJECT_CLASS(tidlinfer_model_parent_class)->finalize(object);
}

static void tidlinfer_model_class_init(TidlInferModelClass *class) {
  G_OBJECT_CLASS(class)->finalize = tidlinfer_model_finalize;
}

static void tidlinfer_model_init(TidlInferModel *model) {
  g_mutex_init(&model->lock);
  model->remarks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static gboolean is_described(const char *name) {
  for (guint i = 0; tdl_described_option(i) != NULL; i++)
    if (strcmp(tdl_described_option(i), name) == 0)
      return TRUE;
  return FALSE;
}

/* Checks what a source says, keeping what is sound. Errors start with `place`; without one they
 * are dropped. */
static void check_source(TdlModelSource *checked, const TdlHints *source, const char *place) {
  g_clear_pointer(&checked->options, tidlinfer_options_free);
  checked->options = tidlinfer_options_new();
  GHashTableIter values;
  gpointer name, value;
  g_hash_table_iter_init(&values, source->values);
  while (g_hash_table_iter_next(&values, &name, &value)) {
    GError **error = place != NULL && checked->error == NULL ? &checked->error : NULL;
    if (!is_described(name))
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                  "\"%s\" is not an option that describes a model", (const char *)name);
    else if (tidlinfer_options_set(checked->options, name, value, error))
      continue;
    tdl_prefix_error_with_path(error, place != NULL ? place : "");
  }
}

static void read_source_labels(TdlModelSource *checked, const TdlHints *source) {
  const char *path = tidlinfer_options_get(checked->options, "labels-file");
  if (path != NULL)
    checked->labels = tdl_read_labels(path, &checked->labels_error);
  else if (source->labels != NULL)
    checked->labels = g_ptr_array_ref(source->labels);
}

/* What is needed to import a model, perhaps more than once. */
typedef struct {
  GBytes *bytes;
  const char *folder, *path;
  GArray *shapes;
  const TidlInferOptions *options;
  TdlImportOptions *last; /* Gets the options of each import. */
} ModelFile;

static TdlImported *import_at(const ModelFile *file, const char *size, GError **error) {
  TdlImportOptions options = {.shapes = (TdlShape *)file->shapes->data,
                              .n_shapes = file->shapes->len,
                              .folder = file->folder,
                              .path = file->path};
  g_autoptr(TidlInferOptions) parsed = tidlinfer_options_new();
  if (size != NULL && tidlinfer_options_set(parsed, "input-size", size, NULL)) {
    g_autoptr(GArray) sizes = tdl_options_shapes(parsed, "input-size");
    options.width = g_array_index(sizes, TdlShape, 0).dims[0];
    options.height = g_array_index(sizes, TdlShape, 0).dims[1];
  }
  *file->last = options;
  g_autoptr(TdlImported) imported =
      tdl_import_for_devices(file->bytes, &options, file->options, error);
  if (imported == NULL || options.width == 0 || imported->graph->inputs->len == 0)
    return g_steal_pointer(&imported);

  const TdlShape *shape = &tdl_picture_input(imported->graph)->type.shape;
  TdlImageAxes axes;
  if (!tdl_shape_image_axes(shape, &axes) ||
      (shape->dims[axes.x] == options.width && shape->dims[axes.y] == options.height))
    return g_steal_pointer(&imported);
  g_set_error(
      error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
      "input-size is %dx%d, but the model's input is fixed at %dx%d; leave input-size unset",
      options.width, options.height, shape->dims[axes.x], shape->dims[axes.y]);
  return NULL;
}

static TdlImported *import_at_usual_size(const ModelFile *file, const GPtrArray *sizes) {
  for (guint i = 0; i < sizes->len; i++) {
    const TdlUsualSize *usual = sizes->pdata[i];
    g_autoptr(TdlImported) imported = import_at(file, usual->size, NULL);
    if (imported != NULL && tdl_usual_size_suits(usual, imported->graph))
      return g_steal_pointer(&imported);
  }
  return NULL;
}

/* Imports a model of dynamic size at the size that its metadata gives, or else at the one that is
 * usual for its family. */
static TdlImported *import_at_own_size(const ModelFile *file, TdlModelSources *sources) {
  g_autoptr(TdlImported) trial = import_at(file, TRIAL_SIZE, NULL);
  g_autoptr(TdlHints) metadata = trial != NULL ? tdl_read_metadata(trial) : NULL;
  const char *size = metadata != NULL ? g_hash_table_lookup(metadata->values, "input-size") : NULL;
  if (g_strcmp0(size, TRIAL_SIZE) == 0)
    return g_steal_pointer(&trial);
  g_autoptr(GPtrArray) usual_sizes = tdl_usual_sizes(trial != NULL ? trial->graph : NULL);
  g_clear_pointer(&trial, tdl_imported_free);
  TdlImported *imported = size != NULL ? import_at(file, size, NULL) : NULL;
  if (imported != NULL || sources->modelinfo.error != NULL)
    return imported;
  sources->size_origin = "default";
  return import_at_usual_size(file, usual_sizes);
}

static gboolean import(TidlInferModel *model, const ModelFile *file,
                       const TidlInferOptions *options, GError **error) {
  TdlModelSources *sources = &model->sources;
  const char *size = tidlinfer_options_get(options, "input-size");
  sources->size_origin = "property";
  if (size == NULL && file->shapes->len == 0) {
    size = tidlinfer_options_get(sources->modelinfo.options, "input-size");
    sources->size_origin = size != NULL ? "modelinfo" : "metadata";
  }
  g_autoptr(GError) cause = NULL;
  model->imported = import_at(file, size, &cause);
  const gboolean lacks_size =
      size == NULL && g_error_matches(cause, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING);
  const char *published = tidlinfer_options_get(sources->publisher.options, "input-size");
  if (lacks_size && published != NULL) {
    g_clear_error(&cause);
    sources->size_origin = "publisher";
    model->imported = import_at(file, published, &cause);
  } else if (lacks_size) {
    model->imported = import_at_own_size(file, sources);
  }
  if (model->imported != NULL)
    return TRUE;
  if (g_error_matches(cause, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING) &&
      strcmp(sources->size_origin, "modelinfo") == 0)
    g_prefix_error(&cause, "with the size in its description, ");
  /* A broken .modelinfo may be why the size is missing. */
  g_propagate_error(error, g_error_copy(lacks_size && sources->modelinfo.error != NULL
                                            ? sources->modelinfo.error
                                            : cause));
  return FALSE;
}

/* `described` is what the .modelinfo or the catalogue, whose name is `place`, says. Without
 * a `path`, the model can read no other files. */
static gboolean load(TidlInferModel *model, GBytes *bytes, const char *path, TdlHints *described,
                     const char *place, const TidlInferOptions *options, GError **error) {
  TdlModelSources *sources = &model->sources;
  check_source(&sources->modelinfo, described, place);
  g_autoptr(GArray) shapes = tdl_options_shapes(options, "input-shapes");
  g_autofree char *folder = path != NULL ? g_path_get_dirname(path) : NULL;
  TdlImportOptions used;
  if (!import(model, &(ModelFile){bytes, folder, path, shapes, options, &used}, options, error))
    return FALSE;

  /* Whoever gives whole shapes feeds tensors, and can fill the batch. */
  const int batch = shapes->len == 0 ? tdl_take_one_picture(model->imported->graph, error) : 1;
  if (batch == 0)
    return FALSE;
  if (batch > 1)
    tdl_model_remark(model,
                     "it is fixed at a batch of %d, so each picture takes the time of %d; export "
                     "it with a batch of 1",
                     batch, batch);

  const TdlGraph *graph = model->imported->graph;
  if (graph->inputs->len > 0)
    tdl_modelinfo_apply_ranges(described, &tdl_picture_input(graph)->type);
  check_source(&sources->modelinfo, described, place);
  read_source_labels(&sources->modelinfo, described);
  sources->modelinfo_file = g_steal_pointer(&described->modelinfo_file);
  sources->stated = tdl_read_metadata(model->imported);
  check_source(&sources->metadata, sources->stated, NULL);
  read_source_labels(&sources->metadata, sources->stated);
  if (model->weights != NULL && !tdl_weight_files_adopt(model->weights, model->imported, &used))
    g_clear_pointer(&model->weights, tdl_weight_files_free);
  return TRUE;
}

static gboolean wants_tuning(const TidlInferOptions *options) {
  return strcmp(tdl_options_word(options, "precision", "auto"), "auto") == 0;
}

/* `place` is the model's file, or its name if it is built in. */
static gboolean load_tuning(TidlInferModel *model, GBytes *bytes, const char *place,
                            gboolean is_built_in, const TidlInferOptions *options, GError **error) {
  if (model->identity != NULL) {
    *model->identity = (TdlModelIdentity){g_strdup(place), is_built_in};
    return tdl_model_checksum(bytes, model->imported, &model->identity->checksum, error);
  }
  g_autofree char *path = wants_tuning(options) ? tdl_tuning_find(place, is_built_in) : NULL;
  guint64 checksum;
  if (path != NULL && tdl_model_checksum(bytes, model->imported, &checksum, error))
    model->tuning = tdl_loaded_tuning_open(path, checksum, model->imported->graph, error);
  return path == NULL || model->tuning != NULL;
}

static void read_folder_labels(TdlModelSource *source, const char *folder) {
  g_autofree char *path = g_build_filename(folder, "labels.txt", NULL);
  if (!g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
    return;
  source->options = tidlinfer_options_new();
  tidlinfer_options_set(source->options, "labels-file", path, NULL);
  source->labels = tdl_read_labels(path, &source->labels_error);
}

static void read_publisher(TdlModelSources *sources, const char *folder) {
  g_autoptr(TdlHints) hints = tdl_read_publisher_files(folder, &sources->publisher.error);
  if (hints == NULL)
    return;
  check_source(&sources->publisher, hints, NULL);
  read_source_labels(&sources->publisher, hints);
  sources->published_classes = hints->n_classes;
  sources->is_multi_label = hints->is_multi_label;
}

static GBytes *read_model(TidlInferModel *model, const char *path, GError **error) {
  model->weights = tdl_weight_files_open(path);
  return tdl_read_model_file(path, error);
}

static gboolean load_file(TidlInferModel *model, const char *path, const TidlInferOptions *options,
                          GError **error) {
  g_autoptr(GBytes) bytes = read_model(model, path, error);
  if (bytes == NULL)
    return FALSE;
  g_autofree char *folder = g_path_get_dirname(path), *modelinfo = tdl_find_modelinfo(path);
  g_autoptr(TdlHints) described =
      modelinfo != NULL ? tdl_read_modelinfo(modelinfo, &model->sources.modelinfo.error) : NULL;
  if (described == NULL)
    described = tdl_hints_new();
  read_folder_labels(&model->sources.folder, folder);
  read_publisher(&model->sources, folder);
  return load(model, bytes, path, described, modelinfo, options, error) &&
         load_tuning(model, bytes, path, FALSE, options, error);
}

static gboolean load_entry(TidlInferModel *model, TdlCatalogueEntry *entry,
                           const TidlInferOptions *options, GError **error) {
  if (!tdl_catalogue_entry_is_available(entry)) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
                "this model of the catalogue has not been downloaded; run `tidlinfer fetch %s`",
                entry->name);
    return FALSE;
  }
  g_autoptr(GBytes) bytes = entry->embedded != NULL ? g_bytes_ref(entry->embedded)
                                                    : read_model(model, entry->model.path, error);
  if (bytes != NULL &&
      load(model, bytes, NULL, entry->description, "its catalogue entry", options, error))
    return load_tuning(model, bytes, entry->embedded != NULL ? entry->name : entry->model.path,
                       entry->embedded != NULL, options, error);
  if (entry->embedded == NULL)
    tdl_prefix_error_with_path(error, entry->model.path);
  return FALSE;
}

static gboolean load_file_or_entry(TidlInferModel *model, const char *path,
                                   const TidlInferOptions *options, GError **error) {
  if (g_file_test(path, G_FILE_TEST_IS_REGULAR) || !tdl_catalogue_is_name(path))
    return load_file(model, path, options, error);
  g_autoptr(GPtrArray) entries = tdl_catalogue_load(error);
  if (entries == NULL)
    return FALSE;
  for (guint i = 0; i < entries->len; i++)
    if (strcmp(((TdlCatalogueEntry *)entries->pdata[i])->name, path) == 0)
      return load_entry(model, entries->pdata[i], options, error);
  if (strchr(path, '.') != NULL || g_file_test(path, G_FILE_TEST_EXISTS))
    return load_file(model, path, options, error);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
              "No such file, and no such model in the catalogue, which `tidlinfer fetch` lists");
  return FALSE;
}

static char **describe_origin(const char *path, const TidlInferOptions *options) {
  GPtrArray *words = g_ptr_array_new();
  const gboolean is_file = g_file_test(path, G_FILE_TEST_IS_REGULAR);
  g_autofree char *here = is_file && !g_path_is_absolute(path) ? g_get_current_dir() : NULL;
  g_ptr_array_add(words, here != NULL ? g_build_filename(here, path, NULL) : g_strdup(path));
  tdl_options_append_for_devices(options, words);
  g_ptr_array_add(words, NULL);
  return (char **)g_ptr_array_free(words, FALSE);
}

TidlInferModel *tdl_model_load_to_tune(const char *path, const TidlInferOptions *options,
                                       TdlModelIdentity *identity, GError **error) {
  g_autoptr(TidlInferModel) model = g_object_new(TIDLINFER_TYPE_MODEL, NULL);
  model->name = g_filename_display_name(path);
  model->origin = describe_origin(path, options);
  model->identity = identity;
  const gboolean is_loaded = load_file_or_entry(model, path, options, error);
  model->identity = NULL;
  if (is_loaded)
    return g_steal_pointer(&model);
  g_prefix_error(error, "%s: ", model->name);
  return NULL;
}

TidlInferModel *tidlinfer_model_load(const char *path, const TidlInferOptions *options,
                                     GError **error) {
  g_return_val_if_fail(path != NULL, NULL);
  return tdl_model_load_to_tune(path, options, NULL, error);
}

char **tidlinfer_list_model_files(const char *path, const TidlInferOptions *options) {
  g_return_val_if_fail(path != NULL, NULL);
  g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(TidlInferModel) model = g_object_new(TIDLINFER_TYPE_MODEL, NULL);
  model->name = g_filename_display_name(path);
  model->is_quiet = TRUE;
  tdl_record_files_read(paths);
  load_file_or_entry(model, path, options, NULL);
  tdl_record_files_read(NULL);
  char **list = (char **)g_hash_table_get_keys_as_array(paths, NULL);
  g_hash_table_steal_all(paths);
  return list;
}

TidlInferModel *tdl_model_new_from_graph(const char *name, TdlGraph *graph) {
  TidlInferModel *model = g_object_new(TIDLINFER_TYPE_MODEL, NULL);
  model->name = g_strdup(name);
  model->imported = g_new(TdlImported, 1);
  *model->imported =
      (TdlImported){graph->source_format, graph, g_hash_table_new(g_str_hash, g_str_equal),
                    g_hash_table_new(g_str_hash, g_str_equal)};
  return model;
}

const char *tdl_model_name(TidlInferModel *model) {
  return model->name;
}

char *const *tdl_model_origin(TidlInferModel *model) {
  return model->origin;
}

const TdlGraph *tdl_model_graph(TidlInferModel *model) {
  return model->imported->graph;
}

TdlGraph *tdl_model_take_graph(TidlInferModel *model, gboolean with_source, GError **error) {
  if (model->weights == NULL)
    return tdl_graph_copy(model->imported->graph);
  TdlGraph *graph = tdl_weight_files_take_graph(model->weights, error);
  if (graph != NULL && !with_source)
    tdl_graph_split_source(graph);
  return graph;
}

TdlLoadedTuning *tdl_model_tuning(TidlInferModel *model, const TidlInferOptions *options) {
  return wants_tuning(options) ? model->tuning : NULL;
}

const TdlModelSources *tdl_model_sources(TidlInferModel *model) {
  return &model->sources;
}

GPtrArray *tdl_model_read_labels(TidlInferModel *model, const char *path, GError **error) {
  TDL_LOCK_SCOPE(&model->lock);
  GPtrArray *labels = g_strcmp0(model->labels_path, path) == 0 ? g_ptr_array_ref(model->labels)
                                                               : tdl_read_labels(path, error);
  if (labels != NULL && labels != model->labels) {
    g_free(model->labels_path);
    g_clear_pointer(&model->labels, g_ptr_array_unref);
    model->labels_path = g_strdup(path);
    model->labels = g_ptr_array_ref(labels);
  }
  return labels;
}

void tdl_model_remark(TidlInferModel *model, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_mutex_lock(&model->lock);
  const gboolean is_new = g_hash_table_add(model->remarks, g_strdup(text));
  g_mutex_unlock(&model->lock);
  if (is_new && !model->is_quiet)
    g_message("%s: %s", model->name, text);
}

static GVariant *report_tensor(const char *name, const TdlType *type) {
  g_auto(GVariantDict) report = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert_value(&report, "name",
                              g_variant_new_take_string(g_utf8_make_valid(name, -1)));
  g_variant_dict_insert(&report, "dtype", "s", tdl_dtype_name(type->dtype));
  g_variant_dict_insert_value(&report, "shape",
                              g_variant_new_fixed_array(G_VARIANT_TYPE_INT32, type->shape.dims,
                                                        type->shape.rank, sizeof(int)));
  if (tdl_type_is_quantized(type)) {
    g_variant_dict_insert(&report, "scale", "d", (double)type->quant.scale);
    g_variant_dict_insert(&report, "zero_point", "i", type->quant.zero_point);
  }
  return g_variant_dict_end(&report);
}

GVariant *tidlinfer_model_inspect(TidlInferModel *model) {
  g_return_val_if_fail(TIDLINFER_IS_MODEL(model), NULL);
  const TdlGraph *graph = model->imported->graph;
  GVariantBuilder inputs, outputs;
  g_variant_builder_init(&inputs, G_VARIANT_TYPE("aa{sv}"));
  g_variant_builder_init(&outputs, G_VARIANT_TYPE("aa{sv}"));
  for (guint i = 0; i < graph->inputs->len; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    g_variant_builder_add_value(&inputs, report_tensor(input->name, &input->type));
  }
  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlOutput *output = &g_array_index(graph->outputs, TdlOutput, i);
    g_variant_builder_add_value(&outputs, report_tensor(output->name, &output->value->type));
  }
  guint64 macs = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    macs += tdl_node_macs(node);
  }

  g_auto(GVariantDict) report = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert(&report, "path", "s", model->name);
  g_variant_dict_insert(&report, "format", "s", model->imported->format);
  g_variant_dict_insert(&report, "nodes", "u", graph->n_nodes);
  g_variant_dict_insert(&report, "macs", "t", macs);
  g_variant_dict_insert_value(&report, "inputs", g_variant_builder_end(&inputs));
  g_variant_dict_insert_value(&report, "outputs", g_variant_builder_end(&outputs));
  if (model->tuning != NULL)
    g_variant_dict_insert_value(&report, "tuning", tdl_loaded_tuning_report(model->tuning));
  return g_variant_ref_sink(g_variant_dict_end(&report));
}
