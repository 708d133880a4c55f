/* Makes room for the files and sockets that a run's cameras keep open. */
#pragma once

#include <glib.h>

enum { MAX_WEB_CONNECTIONS = 64 };

/* Raises the process's limit as far as it may. Fails if that is too low for `inputs`, since GLib
 * and GStreamer abort when they cannot get a descriptor. */
gboolean descriptors_reserve(const GPtrArray *inputs, GError **error);
