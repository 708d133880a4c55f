#include "graph/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

void *tdl_aligned_alloc(gsize bytes, GError **error) {
  /* Huge pages are quicker to fault in and to reach. Only whole ones, so that none is wasted. */
  const gsize huge_page = (gsize)2 << 20, whole = bytes / huge_page * huge_page;
  void *memory = NULL;
  if (posix_memalign(&memory, whole > 0 ? huge_page : TDL_ALIGNMENT, MAX(bytes, 1)) == 0) {
    if (whole > 0)
      madvise(memory, whole, MADV_HUGEPAGE);
    return memory;
  }
  g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
              "there is no memory for another %s; use a smaller model or fewer devices", size);
  return NULL;
}

void tdl_aligned_free(void *memory) {
  free(memory);
}
