/* Memory for tensors, weights and model files. */
#pragma once

#include <tidlinfer/common.h>

/* A cache line, and the widest vector. */
#define TDL_ALIGNMENT 64

/* Not cleared. Returns NULL with TIDLINFER_ERROR_LIMIT if there is not enough. */
void *tdl_aligned_alloc(gsize bytes, GError **error);
void tdl_aligned_free(void *memory);
