#include "ort/rig.h"

#define VARIABLE "TIDLINFER_ONNXRUNTIME"

gboolean rig_use_library(void) {
  g_autofree char *folder =
      g_build_filename(g_getenv("G_TEST_SRCDIR"), "build-onnxruntime/onnxruntime/capi", NULL);
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (g_str_has_prefix(name, "libonnxruntime.so") && g_getenv(VARIABLE) == NULL)
      g_setenv(VARIABLE, path, TRUE);
  }
  if (g_getenv(VARIABLE) == NULL)
    g_test_skip("ONNX Runtime is not installed; see docs/onnx-runtime.md");
  return g_getenv(VARIABLE) != NULL;
}
