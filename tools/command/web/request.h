/* Reads the parts of a request that say what is wanted. All may hold any bytes. */
#pragma once

#include <glib.h>

/* Whether `path` is `pattern`, with a number for each #. Those go into `numbers`, in turn. */
gboolean request_match_path(const char *path, const char *pattern, gint64 *numbers);

/* Whether `header`, which may be NULL, asks for one range that starts within `size` bytes. For any
 * other the whole is sent, as HTTP allows. */
gboolean request_read_range(const char *header, gsize size, gsize *start, gsize *length);

/* A body as a value for the key file, or NULL if it is not one line of text. */
char *request_read_line(const char *body, gsize size);
