#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGE_BYTES (64 << 10)
#define ROOM_BYTES (16 << 20)

static void advise(guint8 *memory, gsize bytes, gsize least_pages, int advice) {
  const gsize page = (gsize)sysconf(_SC_PAGESIZE), skipped = -(guintptr)memory % page;
  if (bytes >= skipped + least_pages * page)
    madvise(memory + skipped, (bytes - skipped) / page * page, advice);
}

void tdl_discard_pages(void *memory, gsize bytes) {
  advise(memory, bytes, 1, MADV_DONTNEED);
}

typedef struct {
  void *memory;
  gsize bytes;
} Block;

static void free_block(gpointer data) {
  Block *block = data;
  tdl_discard_pages(block->memory, block->bytes);
  g_free(block->memory);
  g_free(block);
}

GBytes *tdl_bytes_take(void *memory, gsize bytes) {
  if (bytes < LARGE_BYTES)
    return g_bytes_new_take(memory, bytes);
  Block *block = g_new(Block, 1);
  *block = (Block){memory, bytes};
  return g_bytes_new_with_free_func(memory, bytes, free_block, block);
}

/* One call is far quicker than a fault for each page. Huge pages would be quicker still, but in a
 * virtual machine they often have to come from the host first, which takes ten times as long. */
static void fault_in(guint8 *memory, gsize bytes) {
#ifdef MADV_POPULATE_WRITE
  if (bytes <= (gsize)256 << 20)
    advise(memory, bytes, 8, MADV_POPULATE_WRITE);
#endif
}

/* GLib aborts when a small allocation fails, so a large one must not take the last of the memory.
 */
static gboolean leaves_room(gsize bytes) {
  if (bytes < LARGE_BYTES)
    return TRUE;
  void *room = mmap(NULL, ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, ROOM_BYTES) == 0;
}

static void *refuse(guint64 bytes, GError **error) {
  if (error == NULL || *error == NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "there is no memory for another %" G_GUINT64_FORMAT
                " MiB; use a smaller model or fewer devices",
                (bytes >> 20) + (bytes % (1 << 20) != 0));
  return NULL;
}

void *tdl_aligned_alloc(gsize bytes, GError **error) {
  void *memory = NULL;
  if (posix_memalign(&memory, TDL_ALIGNMENT, MAX(bytes, 1)) != 0)
    return refuse(bytes, error);
  if (!leaves_room(bytes)) {
    free(memory);
    return refuse(bytes, error);
  }
  fault_in(memory, bytes);
  return memory;
}

void *tdl_try_alloc(guint64 count, gsize size, GError **error) {
  guint64 bytes;
  if (!g_uint64_checked_mul(&bytes, count, size))
    bytes = G_MAXUINT64;
  g_autofree void *memory = bytes <= G_MAXSSIZE ? g_try_malloc0(MAX(bytes, 1)) : NULL;
  return memory != NULL && leaves_room(bytes) ? g_steal_pointer(&memory) : refuse(bytes, error);
}

gboolean tdl_has_memory(guint64 bytes, GError **error) {
  g_autofree void *memory = tdl_try_alloc(bytes, 1, error);
  return memory != NULL;
}

void tdl_aligned_free(void *memory) {
  free(memory);
}

gboolean tdl_fail_for_scratch(const char *layer, GError **error) {
  if (error == NULL || *error == NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "there is no memory for layer \"%s\"; use a smaller model or fewer devices", layer);
  return FALSE;
}
