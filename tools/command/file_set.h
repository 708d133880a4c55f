/* Keeps a command's outputs from replacing the files that it reads, or each other. */
#pragma once

#include <glib.h>

#define TRACE_OPTION "trace-file"

/* Files by identity, so that no link or other spelling of a path gets past. */
typedef struct FileSet FileSet;

FileSet *file_set_new(void);
void file_set_free(FileSet *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileSet, file_set_free)
/* Adds a file that is read. Does nothing if `path` is NULL or not there. */
void file_set_add(FileSet *files, const char *path);
/* Adds a model, given by path or catalogue name, with its description, labels and weights. */
void file_set_add_model(FileSet *files, const char *path);
/* Adds the file that an option names, if it is one that is read. The last model is loaded with
 * those that size its input. */
void file_set_add_option(FileSet *files, const char *name, const char *value);
/* Adds a file that is written. Fails if it is one of `files`. `path` may be NULL. */
gboolean file_set_add_output(FileSet *files, const char *path, GError **error);
/* The same for the file that standard output leads to. */
gboolean file_set_add_stdout(FileSet *files, GError **error);
