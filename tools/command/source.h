/* The elements that read an input and decode its video. */
#pragma once

#include "input.h"

/* Returns a bin, added to `pipeline`, whose `src` pad gives raw video. `max_frames` is the length
 * of a test pattern, or 0 for its usual one. */
GstElement *source_add(GstElement *pipeline, const Input *input, int max_frames, GError **error);
