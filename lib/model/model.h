/* What the rest of the runtime may know about a model. */
#pragma once

#include <tidlinfer/model.h>

#include "graph/graph.h"
#include "import/description/hints.h"
#include "model/tuning/loaded.h"

/* Takes the graph. Such a model has no description, and is fed with tensors. */
TidlInferModel *tdl_model_new_from_graph(const char *name, TdlGraph *graph);

/* What a tuning is made for. */
typedef struct {
  char *place; /* The model's file, or its name if it is built in. */
  gboolean is_built_in;
  guint64 checksum;
} TdlModelIdentity;

/* Loads a model without its tuning. The caller frees `identity->place`, even after a failure. */
TidlInferModel *tdl_model_load_to_tune(const char *path, const TidlInferOptions *options,
                                       TdlModelIdentity *identity, GError **error);
/* NULL unless it has one, and `options` ask for it. */
TdlLoadedTuning *tdl_model_tuning(TidlInferModel *model, const TidlInferOptions *options);

/* The path or name as the user gave it, in UTF-8, for messages. */
const char *tdl_model_name(TidlInferModel *model);
/* What another process needs to load it: its path or name, and a "name=value" for each option. NULL
 * if it was made from a graph. */
char *const *tdl_model_origin(TidlInferModel *model);
/* It may be an outline, without the layers' weights. */
const TdlGraph *tdl_model_graph(TidlInferModel *model);
/* A whole graph, for the caller to free. All calls but the first may read the file again. The graph
 * need not have a `source` unless that is asked for. */
TdlGraph *tdl_model_take_graph(TidlInferModel *model, gboolean with_source, GError **error);

/* One source of a model's description, as it was when the model was loaded. What is wrong with it
 * is kept for whoever makes a description, since the model runs on tensors all the same. */
typedef struct {
  TidlInferOptions *options;
  GError *error;
  GPtrArray *labels; /* May be NULL. */
  GError *labels_error;
} TdlModelSource;

typedef struct {
  TdlModelSource modelinfo; /* For a model from the catalogue, its entry. */
  TdlModelSource folder, metadata, publisher;
  GKeyFile *modelinfo_file; /* NULL if there is none. */
  TdlHints *stated;         /* The metadata as it was read. */
  int published_classes;    /* How many classes the publisher's files count, or 0. */
  gboolean is_multi_label;  /* They say that classes do not exclude each other. */
  const char *size_origin;  /* Where the input's size came from. */
} TdlModelSources;

const TdlModelSources *tdl_model_sources(TidlInferModel *model);
/* Reads a file of labels, unless it is the one that was last read for this model. */
GPtrArray *tdl_model_read_labels(TidlInferModel *model, const char *path, GError **error);
/* Logs a remark about the model, unless the same has been logged for it before. */
void tdl_model_remark(TidlInferModel *model, const char *format, ...) G_GNUC_PRINTF(2, 3);
