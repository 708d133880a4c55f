/* Tunings, read and then put into the model that the seed was made for. */
#include <string.h>

#include "base/checksum.h"
#include "fuzz.h"
#include "support/data.h"
#include "support/tunable.h"

void fuzz_add_seeds(GPtrArray *seeds) {
  g_autofree char *path = fuzz_source_path("tests/lib/stored/version-1.tuning");
  g_ptr_array_add(seeds, test_read_file(path));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *model;
  if (model == NULL) {
    g_autoptr(GBytes) bytes = test_tunable_model();
    model = fuzz_write_file("model.onnx", g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
  }
  /* With a wrong checksum, nothing past it would be explored. */
  g_autofree guint8 *sealed = g_malloc(size + 1);
  if (size > 0)
    memcpy(sealed, data, size);
  if (size >= sizeof(guint64)) {
    const guint64 checksum = tdl_checksum(sealed, size - sizeof checksum, 0);
    memcpy(sealed + size - sizeof checksum, &checksum, sizeof checksum);
  }
  fuzz_write_file("model.onnx.tuning", sealed, size);
  fuzz_use_model(model);
  return 0;
}
