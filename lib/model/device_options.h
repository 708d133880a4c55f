/* The `device-options` option: settings of back ends, and how long the runtime waits for devices.
 */
#pragma once

#include <glib.h>

/* In microseconds. */
typedef struct {
  gint64 job; /* 0: from the time that the device's jobs have taken. */
  gint64 load;
  gint64 retry; /* After a first failure; it doubles with each that follows. */
  gint64 join;  /* The work that a pool does before it looks for the kinds that join late. */
} TdlDeadlines;

/* Parses "name=value,name=value", which may start with a name and have quotes and types as a
 * GstStructure does. `text` may be NULL. Returns a table from name to value. */
GHashTable *tdl_device_options_parse(const char *text, TdlDeadlines *deadlines, GError **error);
