/* Memory for tensors, weights and model files. */
#pragma once

#include <tidlinfer/common.h>

/* A cache line, and the widest vector. */
#define TDL_ALIGNMENT 64

/* Not cleared. Returns NULL with TIDLINFER_ERROR_LIMIT if there is not enough; an error that is
 * set already is kept. */
void *tdl_aligned_alloc(gsize bytes, GError **error);
void tdl_aligned_free(void *memory);
/* The same, but cleared, and for g_free(). It is for whatever a file can make large. */
void *tdl_try_alloc(guint64 count, gsize size, GError **error);
/* Whether that would succeed now. Ask before growing one of GLib's containers, which would abort.
 */
gboolean tdl_has_memory(guint64 bytes, GError **error);
/* Gives the system the whole pages among some bytes of a block, which are not read again. */
void tdl_discard_pages(void *memory, gsize bytes);

/* g_bytes_new_take() for weights. Their pages go back to the system with them: the heap would keep
 * them as holes that are a little too small for the packed weights. */
GBytes *tdl_bytes_take(void *memory, gsize bytes);

static inline gboolean tdl_bytes_lie_within(GBytes *part, GBytes *whole) {
  gsize size;
  const guintptr start = (guintptr)g_bytes_get_data(whole, &size);
  return (guintptr)g_bytes_get_data(part, NULL) - start < size;
}

/* Sets the error for a layer that could not get its own working memory. Returns FALSE. */
gboolean tdl_fail_for_scratch(const char *layer, GError **error);
