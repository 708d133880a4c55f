/* What a config's preProcType says about feeding pictures to its net. */
#pragma once

#include "graph/tensor.h"

/* Adds the values of our options to a table from name to text, which owns its strings. `input` is
 * the type of the net's first input. */
void tdl_tidl_describe(int preprocessing, const TdlType *input, GHashTable *options);
