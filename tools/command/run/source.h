/* The elements that read an input and decode its video. */
#pragma once

#include "run/input.h"

/* Returns an element, added to `pipeline`, whose `src` pad gives raw video. A camera's is
 * `tidlsrc`. */
GstElement *source_add(GstElement *pipeline, const Input *input, GError **error);
/* Has a `tidlsrc` follow the `skip-still` and `ignore` of a `tidlinfer`. */
void source_follow(GstElement *source, GstElement *inference);
