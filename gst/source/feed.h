/* The live source inside `tidlsrc` that gives a camera's frames to the pipeline, as one stream
 * whose times only go forward. */
#pragma once

#include "frames.h"

/* Why the camera was given up is posted as an error of `owner`, after the last frame. */
GstElement *tdl_feed_new(GstElement *owner, TdlFrameQueue *frames);
/* What it adds to the times of the frames. Only its streaming thread may ask. */
gint64 tdl_feed_get_offset(GstElement *feed);
