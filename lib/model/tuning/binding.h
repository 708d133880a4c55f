/* What ties a tuning to one model: where it is kept, the model's checksum, and its feeding. */
#pragma once

#include "import/import.h"
#include "model/description.h"
#include "model/tuning/tuning.h"

char *tdl_tuning_path_beside(const char *model);
/* Where a user keeps the tuning of a model whose folder cannot be written. It goes before one
 * beside the model. `model` is the file or, for a built-in model, its name. */
char *tdl_tuning_path_of_user(const char *model, gboolean is_built_in);
/* The one that exists, or NULL. */
char *tdl_tuning_find(const char *model, gboolean is_built_in);

/* Of the model file's `bytes` and of its external data. */
gboolean tdl_model_checksum(GBytes *bytes, const TdlImported *imported, guint64 *checksum,
                            GError **error);

/* Makes the tuning one for this model and feeding. */
void tdl_tuning_bind(TdlTuning *tuning, guint64 checksum, const TdlGraph *graph,
                     const TdlFeed *feed);
/* Reads a tuning, and checks that it is this model's. */
TdlTuning *tdl_tuning_read(int fd, guint64 checksum, const TdlGraph *graph, GError **error);
/* `feeding` is a tuning's. */
gboolean tdl_tuning_check_feeding(GHashTable *feeding, const TdlFeed *feed, GError **error);

/* Adds the tuning's path and the remedy to an error that gives a cause. Returns FALSE. */
gboolean tdl_tuning_blame(const char *path, GError **error);
