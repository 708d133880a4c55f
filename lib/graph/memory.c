#include "graph/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* One call is far quicker than a fault for each page. Huge pages would be quicker still, but in a
 * virtual machine they often have to come from the host first, which takes ten times as long. */
static void fault_in(guint8 *memory, gsize bytes) {
#ifdef MADV_POPULATE_WRITE
  const gsize page = (gsize)sysconf(_SC_PAGESIZE), skipped = -(guintptr)memory % page;
  if (bytes >= 32 * page && bytes <= (gsize)256 << 20)
    madvise(memory + skipped, (bytes - skipped) / page * page, MADV_POPULATE_WRITE);
#endif
}

void *tdl_aligned_alloc(gsize bytes, GError **error) {
  void *memory = NULL;
  if (posix_memalign(&memory, TDL_ALIGNMENT, MAX(bytes, 1)) == 0) {
    fault_in(memory, bytes);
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
