/* Reads the files that make up a model. Each must be a regular file, so no read waits for a writer.
 * An error gives the cause, and the caller adds the path. */
#pragma once

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

GBytes *tdl_read_file(const char *path, gsize limit, GError **error);
/* The same in two steps. The first returns a descriptor, or -1. */
int tdl_open_file(const char *path);
GBytes *tdl_read_open_file(int fd, gsize limit, GError **error);
/* `size` bytes from `offset` on, or as many of them as the file has. */
GBytes *tdl_read_file_part(const char *path, guint64 offset, gsize size, GError **error);
/* tdl_read_file(), then tdl_decode_text(). It refuses what only stands in for the file that was
 * meant, such as a Git LFS pointer. */
char *tdl_read_text(const char *path, GError **error);
/* Refuses the same, where a binary file was meant. */
gboolean tdl_check_not_stand_in(GBytes *bytes, GError **error);

/* Until it is called with NULL, adds a copy of each path that this thread reads to the set. */
void tdl_record_files_read(GHashTable *paths);
