/* Reads small files and makes folders, with errors that name the path. */
#pragma once

#include <glib.h>

/* The text of a file or pipe, as tdl_decode_text() gives it. */
char *read_text(const char *path, gsize limit, GError **error);

gboolean make_folder(const char *path, GError **error);

/* Sets "cannot `action` `path`" with the cause in errno, and returns FALSE. */
gboolean file_error(GError **error, const char *action, const char *path);
