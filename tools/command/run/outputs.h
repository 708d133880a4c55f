/* Decides where the annotated copy of each input goes. */
#pragma once

#include "run/config.h"

/* Returns a path, or NULL, for each input. It checks that all can be written, and that no output of
 * the run is a file that it reads or writes otherwise. Folders are made. */
GPtrArray *outputs_plan(const RunConfig *config, GError **error);
/* What the names of an input's files start with. */
char *outputs_get_stem(const Input *input);
