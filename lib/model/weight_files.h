/* Where a model's weights come from. Its first pool gets those that were loaded, and frees them as
 * it packs them. Each later pool has them read again. */
#pragma once

#include "import/import.h"

typedef struct _TdlWeightFiles TdlWeightFiles;

/* Opens the model's file, which may then be renamed or deleted. Call it before that is read.
 * Returns NULL if it cannot be opened. */
TdlWeightFiles *tdl_weight_files_open(const char *path);
void tdl_weight_files_free(TdlWeightFiles *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlWeightFiles, tdl_weight_files_free)

/* Takes the imported graph and leaves its outline, unless that saves too little; it then returns
 * FALSE. `options` are those that it was imported with. */
gboolean tdl_weight_files_adopt(TdlWeightFiles *self, TdlImported *imported,
                                const TdlImportOptions *options);
/* The whole graph. May be called from any thread. */
TdlGraph *tdl_weight_files_take_graph(TdlWeightFiles *self, GError **error);
