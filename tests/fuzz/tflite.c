/* TFLite files, with their metadata and the archive at their end. */
#include <string.h>

#include "fuzz.h"
#include "import/tflite/zip.h"
#include "support/data.h"

void fuzz_add_seeds(GPtrArray *seeds) {
  g_autofree char *path = fuzz_source_path("tests/lib/tflite_cases/cases.zip");
  g_autoptr(GBytes) archive = test_read_file(path);
  g_autoptr(GHashTable) cases =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
  tdl_zip_read(archive, cases);
  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(cases), (GCompareFunc)strcmp);
  for (const GList *name = names; name != NULL; name = name->next) {
    gsize size;
    const char *data = g_bytes_get_data(g_hash_table_lookup(cases, name->data), &size);
    /* The values that a case appends are not part of the model. */
    const char *values = memmem(data, size, "input_0", strlen("input_0"));
    g_ptr_array_add(seeds, g_bytes_new(data, values != NULL ? (gsize)(values - data) : size));
  }
}

/* Whatever moves bytes breaks a flatbuffer's offsets, so most changes leave them in place. Small
 * words are dimensions, indexes and options. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  if (size < 16 || seed % 4 == 0)
    return LLVMFuzzerMutate(data, size, seed % 8 == 0 ? room : MAX(size, 1));
  gint32 word = 0;
  gsize at = 0;
  for (int attempt = 0; attempt < 8 && (word < 1 || word > 40); attempt++) {
    seed = seed * 1664525 + 1013904223;
    at = (gsize)(seed >> 8) % (size / 4) * 4;
    memcpy(&word, data + at, 4);
  }
  seed = seed * 1664525 + 1013904223;
  const guint32 old = word, power = 1u << (seed >> 27);
  const guint32 choices[] = {0, 1, -1, old + 1, old - 1, old * 2, seed >> 28, power, power - 1};
  memcpy(data + at, &choices[(seed >> 8) % G_N_ELEMENTS(choices)], 4);
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_use_model(fuzz_write_file("model.tflite", data, size));
  return 0;
}
