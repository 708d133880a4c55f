/* Built programs on disk, a file each. Many processes may share a folder. The cache only saves
 * time, so nothing here fails: what cannot be read is missing, and what cannot be written is lost.
 */
#pragma once

#include <glib.h>

#define TDL_CL_CACHE_BYTES ((guint64)256 << 20)

/* A hash of everything that a binary depends on, in hexadecimal. `parts` ends with NULL. */
char *tdl_cl_cache_key(const char *const *parts);

/* The contents of the file for a binary. */
GBytes *tdl_cl_cache_pack(const char *key, GBytes *binary);
/* The binary in such contents; NULL if they are damaged, or are those of another key. */
GBytes *tdl_cl_cache_unpack(const char *key, GBytes *file);

GBytes *tdl_cl_cache_read(const char *folder, const char *key);
/* Then removes the files that were used longest ago, until the rest fit `most_bytes`. */
void tdl_cl_cache_write(const char *folder, const char *key, GBytes *binary, guint64 most_bytes);
