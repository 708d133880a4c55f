/* Memory for tensors, weights and model files. */
#pragma once

#include <tidlinfer/common.h>

/* A cache line, and the widest vector. */
#define TDL_ALIGNMENT 64

/* Not cleared. Returns NULL with TIDLINFER_ERROR_LIMIT if there is not enough. */
void *tdl_aligned_alloc(gsize bytes, GError **error);
void tdl_aligned_free(void *memory);
/* Sets the error for scratch that a layer could not get while it ran. Returns FALSE. */
gboolean tdl_fail_for_scratch(const char *layer, GError **error);
/* Like tdl_aligned_alloc(), but cleared, and for g_free(). It is for whatever a file can make
 * large. */
void *tdl_try_alloc(guint64 count, gsize size, GError **error);
