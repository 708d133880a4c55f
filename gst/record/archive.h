/* The segments of one stream in their folder: how they are named, and which are deleted. */
#pragma once

#include <glib.h>

#define TDL_TIME_FIELD "{time}"

typedef struct {
  char *folder;
  char *prefix, *suffix; /* What a name has before and after its time. */
  char *plain_name;      /* For the first segment, unless a file has it; or NULL. */
  guint64 max_bytes;     /* 0 for no limit. */
  GTimeSpan max_age;     /* Likewise. */
  char *other_suffix;    /* Of files that count towards the same limits; or NULL. */
} TdlArchive;

void tdl_archive_init(TdlArchive *archive, const char *location, guint64 max_bytes,
                      GTimeSpan max_age);
void tdl_archive_clear(TdlArchive *archive);

/* Makes the file of a segment that starts at `time`, as g_get_real_time() counts, and returns its
 * descriptor. It never replaces a file. On failure it returns -1 with errno set. `path` is set in
 * either case. */
int tdl_archive_create(const TdlArchive *archive, gint64 time, char **path);

/* Whether the disk has more room than is kept for counts, logs and the system. */
gboolean tdl_archive_has_room(const TdlArchive *archive);

/* How large a segment may grow, so that the limit on size is kept in small steps. */
guint64 tdl_archive_get_segment_bytes(const TdlArchive *archive);

/* Deletes the segments that are past a limit, oldest first, but never `open_path`, which may be
 * NULL. Other files are left alone. `deleted` may be NULL, or gets their paths. */
void tdl_archive_prune(const TdlArchive *archive, const char *open_path, GPtrArray *deleted);
