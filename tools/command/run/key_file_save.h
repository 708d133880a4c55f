/* Writes one key into a key file that people also edit. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct stat KeyFileStamp;

/* Call this before reading the file. It fails unless that is a plain one. */
gboolean key_file_stamp(const char *path, KeyFileStamp *stamp, GError **error);
/* Replaces the file in one step, unless it has changed since `stamp`. Its owner and permissions
 * stay, and so does a symbolic link to it. */
gboolean key_file_save(const char *path, const KeyFileStamp *stamp, const char *group,
                       const char *key, const char *value, GError **error);
