/* Reads the FlexBuffers maps in which custom operators keep their options. */
#pragma once

#include "import/tflite/flatbuffer.h"

/* The number or boolean under `key` in the root map. Returns `fallback` if there is none, and
 * marks a buffer that is not such a map as broken. */
double tdl_flex_number(TdlFlatBuffer *buffer, const char *key, double fallback);
