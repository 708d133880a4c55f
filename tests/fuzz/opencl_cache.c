/* Files of the OpenCL cache, and its records of chosen variants and verdicts. */
#include "backend/opencl/cache.h"
#include "backend/opencl/verdict.h"

#include "backend/opencl/choices.h"
#include "fuzz.h"

#define KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define FINGERPRINT "0123456789abcdef\n"

void fuzz_add_seeds(GPtrArray *seeds) {
  g_autoptr(GBytes) binary = g_bytes_new_static("\177ELF\0a program", 14);
  g_ptr_array_add(seeds, tdl_cl_cache_pack(KEY, binary));
  g_ptr_array_add(seeds, g_bytes_new((const guint32[]){0, 4, 0}, 3 * sizeof(guint32)));
  g_ptr_array_add(seeds, g_bytes_new_static(FINGERPRINT "a reason", sizeof FINGERPRINT + 7));
}

static void read_choices(GBytes *record) {
  const TdlClLaunch launches[] = {{.n_variants = 0}, {.n_variants = 5}, {.n_variants = 1}};
  g_autoptr(GArray) array = g_array_new(FALSE, FALSE, sizeof(TdlClLaunch));
  const TdlClCode code = {.launches = g_array_append_vals(array, launches, G_N_ELEMENTS(launches))};
  guint32 choices[G_N_ELEMENTS(launches)];
  if (tdl_cl_unpack_choices(&code, record, choices))
    g_assert_true(choices[0] == 0 && choices[1] < 5 && choices[2] == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(GBytes) bytes = g_bytes_new(data, size);
  read_choices(bytes);
  /* The reader takes nothing but what the writer would have written. */
  g_autoptr(GBytes) binary = tdl_cl_cache_unpack(KEY, bytes);
  g_autoptr(GBytes) again = binary != NULL ? tdl_cl_cache_pack(KEY, binary) : NULL;
  g_assert_true(again == NULL || g_bytes_equal(again, bytes));

  g_autoptr(GBytes) file = tdl_cl_cache_pack(KEY, bytes);
  g_autoptr(GBytes) back = tdl_cl_cache_unpack(KEY, file);
  g_assert_true(size == 0 ? back == NULL : g_bytes_equal(back, bytes));
  g_assert_null(tdl_cl_cache_unpack("another key", file));

  g_autoptr(GError) error = NULL;
  const TdlVerdict verdict = tdl_cl_verdict_parse(bytes, FINGERPRINT, &error);
  g_assert_true(verdict != TDL_VERDICT_RIGHT || size == sizeof FINGERPRINT - 1);
  g_assert_true(verdict == TDL_VERDICT_WRONG ? g_utf8_validate(error->message, -1, NULL) : !error);
  return 0;
}
