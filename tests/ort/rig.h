/* Finds the real ONNX Runtime. */
#pragma once

#include <glib.h>

/* Sets TIDLINFER_ONNXRUNTIME, unless it is set, to the library in build-onnxruntime. Without one it
 * skips the running test and returns FALSE. */
gboolean rig_use_library(void);
