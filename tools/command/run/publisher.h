/* The sink that publishes an input's lines by MQTT. */
#pragma once

#include "run/options.h"

#include <gst/gst.h>

/* Returns a `tidlmqttsink`, added to `pipeline`. `source` is UTF-8. */
GstElement *publisher_add(GstElement *pipeline, const Options *options, const char *source,
                          GError **error);
/* How many lines never reached the broker, once the sink has stopped. */
guint64 publisher_count_lost(GstElement *publisher);
