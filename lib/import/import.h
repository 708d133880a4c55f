/* Reads a model file of any known format into a graph. */
#pragma once

#include "graph/graph.h"

typedef struct {
  /* The size of an image input whose own is dynamic, or 0. */
  int width, height;
  /* Whole shapes for the first inputs; they must agree with every fixed dimension. Without one, a
   * dynamic batch is 1. */
  const TdlShape *shapes;
  guint n_shapes;
  /* Values for the first inputs: each that has data becomes a constant and is no input. */
  const TdlTensor *constants;
  guint n_constants;
  /* The folder that holds the model's external data, or NULL if it can have none. */
  const char *folder;
  /* Of the model's file, or NULL. If it is a link, as in Hugging Face's cache, links to its
   * external data may lead into its target's folder. */
  const char *path;
  /* For a format that another runtime can run: read only the inputs, the metadata and the outputs'
   * names. */
  gboolean boundary_only;
  /* The same model, imported with ones for the open sizes of its state. tdl_import() sets it. */
  const TdlGraph *trial;
} TdlImportOptions;

/* What a file says about itself, besides its graph. */
typedef struct {
  const char *format; /* "onnx", "tflite" or "tidl". */
  TdlGraph *graph;    /* Verified and pruned, with the file's own inputs and outputs. */
  /* From key to text. For ONNX, its metadata_props. For TFLite, what its metadata says under the
   * names of our options ("mean", "std", "channel-order", "threshold"), and for TIDL what its
   * preprocessing type means, likewise. */
  GHashTable *metadata;
  /* From name to GBytes: the files of an archive that is appended to the model. */
  GHashTable *files;
  GHashTable *external_paths; /* A set of the absolute paths that external data was read from. */
  /* The name among `files` that the metadata gives for the labels, or NULL. */
  char *labels_file;
  GStrv output_names;      /* Only with `boundary_only`. */
  gboolean has_open_state; /* The file does not give the whole shape of its recurrent state. */
} TdlImported;

/* One file format. */
typedef struct {
  const char *format;
  gboolean (*recognises)(GBytes *bytes);
  /* Fills `imported`, whose tables exist and are empty. */
  gboolean (*read)(GBytes *bytes, const TdlImportOptions *options, TdlImported *imported,
                   GError **error);
} TdlImporter;

extern const TdlImporter tdl_onnx_importer, tdl_tflite_importer, tdl_tidl_importer;

/* Reads a model's file. A large one that is no model is refused by its start. */
GBytes *tdl_read_model_file(const char *path, GError **error);
/* Tells the format by content. The error gives the cause, and the caller adds the path. An input
 * size that is needed and missing is TIDLINFER_ERROR_SETTING. `options` may be NULL. */
TdlImported *tdl_import(GBytes *bytes, const TdlImportOptions *options, GError **error);
void tdl_imported_free(TdlImported *imported);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlImported, tdl_imported_free)

/* Settles the shape of input `index`, whose dynamic dimensions are negative in `shape`. */
gboolean tdl_import_fix_shape(const TdlImportOptions *options, guint index, const char *name,
                              TdlShape *shape, GError **error);
