/* Files of the cache of built OpenCL programs. */
#include "backend/opencl/cache.h"

#include "fuzz.h"

#define KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

void fuzz_add_seeds(GPtrArray *seeds) {
  g_autoptr(GBytes) binary = g_bytes_new_static("\177ELF\0a program", 14);
  g_ptr_array_add(seeds, tdl_cl_cache_pack(KEY, binary));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(GBytes) bytes = g_bytes_new(data, size);
  /* The reader takes nothing but what the writer would have written. */
  g_autoptr(GBytes) binary = tdl_cl_cache_unpack(KEY, bytes);
  g_autoptr(GBytes) again = binary != NULL ? tdl_cl_cache_pack(KEY, binary) : NULL;
  g_assert_true(again == NULL || g_bytes_equal(again, bytes));

  g_autoptr(GBytes) file = tdl_cl_cache_pack(KEY, bytes);
  g_autoptr(GBytes) back = tdl_cl_cache_unpack(KEY, file);
  g_assert_true(size == 0 ? back == NULL : g_bytes_equal(back, bytes));
  g_assert_null(tdl_cl_cache_unpack("another key", file));
  return 0;
}
