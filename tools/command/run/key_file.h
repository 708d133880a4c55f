/* Reads the key file of `run --config`. */
#pragma once

#include "arguments.h"

enum { MAX_CONFIG_BYTES = 1 << 20 };

typedef struct {
  char *name;
  char *origin;     /* `FILE:LINE` of its heading. */
  GArray *settings; /* Of Setting. Relative paths have the file's folder before them. */
} KeyFileGroup;

typedef struct {
  GArray *general;    /* Of Setting. */
  GPtrArray *stages;  /* Of KeyFileGroup: each [then] or [then NAME], in the file's order. */
  GPtrArray *cameras; /* Of KeyFileGroup: all other groups, in the file's order. */
} KeyFile;

/* A `path` of NULL gives an empty configuration. A malformed file is wrong usage. */
KeyFile *key_file_load(const char *path, GError **error);
void key_file_free(KeyFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeyFile, key_file_free)
