/* XXH64, which tells files apart at the speed of memory. Any of GLib's checksums would take longer
 * than the rest of loading a model. It is no defence against forgery. */
#pragma once

#include <glib.h>

guint64 tdl_checksum(const void *data, gsize size, guint64 seed);
