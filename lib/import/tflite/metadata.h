/* Reads the TFLITE_METADATA buffer of a model. */
#pragma once

#include "import/import.h"
#include "import/tflite/flatbuffer.h"

/* Fills `metadata` and `labels_file`; `files` is already filled. The model can run without its
 * metadata, so a damaged buffer is passed over. */
void tdl_tflite_read_metadata(TdlFlatBuffer *buffer, TdlImported *imported);
