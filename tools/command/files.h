/* Keeps outputs from replacing the files that a command reads. */
#pragma once

#include <glib.h>

/* Files by identity, so that no link or other spelling of a path gets past. */
typedef GHashTable FileSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileSet, g_hash_table_unref)

FileSet *file_set_new(void);
/* Does nothing if `path` is NULL or not there. */
void file_set_add(FileSet *sources, const char *path);
/* Adds a model, given by path or catalogue name. */
void file_set_add_model(FileSet *sources, const char *model);
/* Fails if writing `path` would change one of `sources`. */
gboolean file_set_check_output(FileSet *sources, const char *path, GError **error);

gboolean make_folder(const char *path, GError **error);

/* Sets "cannot `action` `path`" with the cause in errno, and returns FALSE. */
gboolean file_error(GError **error, const char *action, const char *path);
