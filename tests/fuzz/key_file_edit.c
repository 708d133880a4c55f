/* The key file in which `run --web` saves shapes. */
#include "run/key_file_edit.h"

#include "fuzz.h"

#include <string.h>

void fuzz_add_seeds(GPtrArray *seeds) {
  fuzz_add_text_in_all_encodings(seeds, "[general]\nzones=a\n[ door ]\n# zones=b\ninput=c\n\n[d]");
  fuzz_add_text_in_all_encodings(seeds, "[door]\n Zones = a: 0,0 1,0 1,1\nlines=\x1A");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
  g_autofree char *once = key_file_edit(text, "door", "zones", "first");
  if (!once)
    return 0;
  g_autofree char *twice = key_file_edit(once, "door", "zones", "second");
  g_autofree char *direct = key_file_edit(text, "door", "zones", "second");
  g_assert_nonnull(strstr(once, "first"));
  g_assert_cmpstr(twice, ==, direct);
  return 0;
}
