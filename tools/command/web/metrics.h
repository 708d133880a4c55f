/* /metrics, in Prometheus's text format. */
#pragma once

#include <json-glib/json-glib.h>

/* `state` is what the page gets: `version`, `started`, and `cameras` from camera_describe(). */
char *metrics_write(JsonObject *state);
