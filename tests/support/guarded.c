#include "support/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

TestGuarded *test_guarded_new(gsize size, gboolean guard_end) {
  const gsize page = (gsize)sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
  TestGuarded *guarded = g_new(TestGuarded, 1);
  guarded->size = size;
  guarded->mapping_size = usable + 2 * page;
  guarded->mapping =
      mmap(NULL, guarded->mapping_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  g_assert_true(guarded->mapping != MAP_FAILED);
  guint8 *start = (guint8 *)guarded->mapping + page;
  /* QEMU refuses a length of 0. */
  if (usable > 0)
    g_assert_cmpint(mprotect(start, usable, PROT_READ | PROT_WRITE), ==, 0);
  guarded->data = guard_end ? start + usable - size : start;
  return guarded;
}

void test_guarded_free(TestGuarded *guarded) {
  munmap(guarded->mapping, guarded->mapping_size);
  g_free(guarded);
}
