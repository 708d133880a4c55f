/* Decides where the annotated copy of each input goes. */
#pragma once

#include "arguments.h"

/* Returns a path for each Input, after checking that all can be written and that none is a file
 * that the run reads. `output` is the user's word: a file, or a folder, which is made. */
GPtrArray *outputs_plan(const char *output, const GPtrArray *inputs, const Arguments *arguments,
                        GError **error);
