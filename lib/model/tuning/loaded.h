/* The tuning that a model was loaded with. Like the model's own weights, the tuned ones go to the
 * first pool, and are read again for each later one. */
#pragma once

#include "graph/graph.h"
#include "model/description.h"

typedef struct _TdlLoadedTuning TdlLoadedTuning;

/* `checksum` and `graph` are the model's. Errors, here and below, give the path and the remedy. */
TdlLoadedTuning *tdl_loaded_tuning_open(const char *path, guint64 checksum, const TdlGraph *graph,
                                        GError **error);
void tdl_loaded_tuning_free(TdlLoadedTuning *self);

/* Any thread may call these. */
gboolean tdl_loaded_tuning_apply(TdlLoadedTuning *self, TdlGraph *graph, GError **error);
gboolean tdl_loaded_tuning_check_feeding(const TdlLoadedTuning *self, const TdlFeed *feed,
                                         GError **error);
/* An `a{sv}` that belongs to it. */
GVariant *tdl_loaded_tuning_report(const TdlLoadedTuning *self);
