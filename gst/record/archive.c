#include "archive.h"

#include "debug.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/statvfs.h>

GST_DEBUG_CATEGORY(tdl_record_debug);

/* In UTC, so that names sort by time, also on the night that the clocks go back. */
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define TIME_PATTERN "\\d{8}T\\d{6}Z(_\\d+)?"

/* The smaller of the two stays free. */
enum { RESERVE_BYTES = 64 << 20, RESERVES_IN_DISK = 20 };
enum { SEGMENTS_IN_LIMIT = 10, FILE_MODE = 0640, FOLDER_MODE = 0750 };

void tdl_archive_init(TdlArchive *archive, const char *location, guint64 max_bytes,
                      GTimeSpan max_age) {
  g_autofree char *name = g_path_get_basename(location);
  *archive = (TdlArchive){g_path_get_dirname(location), .max_bytes = max_bytes, .max_age = max_age};
  const char *field = g_strrstr(name, TDL_TIME_FIELD);
  if (field) {
    archive->prefix = g_strndup(name, field - name);
    archive->suffix = g_strdup(field + strlen(TDL_TIME_FIELD));
    return;
  }
  const char *dot = strrchr(name, '.');
  archive->prefix = g_strdup_printf("%.*s-", (int)(dot - name), name);
  archive->suffix = g_strdup(dot);
  /* A file of that name may be anybody's, so it could never be deleted. */
  if (max_bytes == 0 && max_age == 0)
    archive->plain_name = g_steal_pointer(&name);
}

void tdl_archive_clear(TdlArchive *archive) {
  g_free(archive->folder);
  g_free(archive->prefix);
  g_free(archive->suffix);
  g_free(archive->plain_name);
  g_free(archive->other_suffix);
}

static int create(const TdlArchive *archive, const char *name, char **path) {
  g_free(*path);
  *path = g_build_filename(archive->folder, name, NULL);
  return open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
}

int tdl_archive_create(const TdlArchive *archive, gint64 time, char **path) {
  *path = g_strdup(archive->folder);
  if (g_mkdir_with_parents(archive->folder, FOLDER_MODE) != 0)
    return -1;
  errno = EEXIST;
  int file = archive->plain_name ? create(archive, archive->plain_name, path) : -1;
  for (int number = 1; file < 0 && errno == EEXIST; number++) {
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(time / G_USEC_PER_SEC);
    g_autofree char *stamp = g_date_time_format(start, TIME_FORMAT);
    g_autofree char *repeat = number > 1 ? g_strdup_printf("_%03d", number) : g_strdup("");
    g_autofree char *name = g_strconcat(archive->prefix, stamp, repeat, archive->suffix, NULL);
    file = create(archive, name, path);
  }
  return file;
}

gboolean tdl_archive_has_room(const TdlArchive *archive) {
  struct statvfs disk;
  if (statvfs(archive->folder, &disk) != 0)
    return TRUE;
  const guint64 size = (guint64)disk.f_blocks * disk.f_frsize;
  return (guint64)disk.f_bavail * disk.f_frsize >= MIN(size / RESERVES_IN_DISK, RESERVE_BYTES);
}

guint64 tdl_archive_get_segment_bytes(const TdlArchive *archive) {
  return archive->max_bytes ? archive->max_bytes / SEGMENTS_IN_LIMIT : G_MAXUINT64;
}

typedef struct {
  char *path;
  guint64 size;
  gint64 end_time;
} Entry;

static void clear_entry(gpointer entry) {
  g_free(((Entry *)entry)->path);
}

static int compare_newest_first(gconstpointer a, gconstpointer b) {
  return strcmp(((const Entry *)b)->path, ((const Entry *)a)->path);
}

static gboolean is_named(const TdlArchive *archive, const char *name, const char *suffix,
                         const GRegex *stamp) {
  if (!suffix || !g_str_has_prefix(name, archive->prefix) || !g_str_has_suffix(name, suffix))
    return FALSE;
  const gssize before = (gssize)strlen(archive->prefix);
  const gssize length = (gssize)strlen(name) - before - (gssize)strlen(suffix);
  return length > 0 && g_regex_match_full(stamp, name + before, length, 0, 0, NULL, NULL);
}

static GArray *list_segments(const TdlArchive *archive) {
  GArray *entries = g_array_new(FALSE, FALSE, sizeof(Entry));
  g_array_set_clear_func(entries, clear_entry);
  g_autoptr(GRegex) stamp = g_regex_new("^" TIME_PATTERN "\\z", G_REGEX_RAW, 0, NULL);
  g_autoptr(GDir) folder = g_dir_open(archive->folder, 0, NULL);
  for (const char *name; folder && (name = g_dir_read_name(folder));) {
    if (!is_named(archive, name, archive->suffix, stamp) &&
        !is_named(archive, name, archive->other_suffix, stamp))
      continue;
    g_autofree char *path = g_build_filename(archive->folder, name, NULL);
    GStatBuf status;
    if (g_lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    const Entry entry = {g_steal_pointer(&path), (guint64)status.st_size,
                         (gint64)status.st_mtim.tv_sec * G_USEC_PER_SEC +
                             status.st_mtim.tv_nsec / 1000};
    g_array_append_val(entries, entry);
  }
  g_array_sort(entries, compare_newest_first);
  return entries;
}

void tdl_archive_prune(const TdlArchive *archive, const char *open_path, GPtrArray *deleted) {
  if (archive->max_bytes == 0 && archive->max_age == 0)
    return;
  g_autoptr(GArray) entries = list_segments(archive);
  const gint64 now = g_get_real_time();
  /* The open segment, or the next, gets its room first. */
  guint64 bytes = archive->max_bytes / SEGMENTS_IN_LIMIT;
  for (guint i = 0; i < entries->len; i++) {
    const Entry *entry = &g_array_index(entries, Entry, i);
    if (g_strcmp0(entry->path, open_path) == 0)
      continue;
    bytes += entry->size;
    const gboolean is_old = archive->max_age && now - entry->end_time > archive->max_age;
    if (!is_old && !(archive->max_bytes && bytes > archive->max_bytes))
      continue;
    if (g_unlink(entry->path) != 0) {
      GST_WARNING("cannot delete %s: %s", entry->path, g_strerror(errno));
      continue;
    }
    GST_INFO("deleted %s, for its %s", entry->path, is_old ? "age" : "size");
    if (deleted)
      g_ptr_array_add(deleted, g_strdup(entry->path));
  }
}
