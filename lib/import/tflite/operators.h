/* The TensorFlow Lite operators that can be read. */
#pragma once

#include "import/tflite/layer.h"

/* The name of the operator that an OperatorCode table stands for. `found` is set to its entry, or
 * to NULL if it is not supported. */
char *tdl_tflite_find_operator(TdlFlatTable code, const TdlTfliteOperator **found);
/* The static names of all supported operators, sorted. */
GPtrArray *tdl_tflite_operator_names(void);
