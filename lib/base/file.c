#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static GPrivate paths_read;

void tdl_record_files_read(GHashTable *paths) {
  g_private_set(&paths_read, paths);
}

static GBytes *fail_to_read(GError **error, const char *cause) {
  g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE, cause);
  return NULL;
}

static GBytes *read_descriptor(int fd, guint64 limit, guint64 offset, gsize most, GError **error) {
  struct stat status;
  if (fstat(fd, &status) != 0)
    return fail_to_read(error, g_strerror(errno));
  if (!S_ISREG(status.st_mode))
    return fail_to_read(error, S_ISDIR(status.st_mode) ? "it is a folder, not a file"
                                                       : "it is not a regular file");
  if ((guint64)status.st_size > limit) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "the file is larger than the limit of %d MiB", (int)(limit >> 20));
    return NULL;
  }
  const gsize size = MIN(MAX((guint64)status.st_size, offset) - offset, most);
  char *data = tdl_aligned_alloc(size, NULL);
  if (data == NULL) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "there is not enough memory to read the file");
    return NULL;
  }
  g_autoptr(GBytes) block = tdl_bytes_take(data, size);
  gsize done = 0;
  while (done < size) {
    const gssize count = pread(fd, data + done, size - done, (off_t)(offset + done));
    if (count == 0)
      break;
    if (count < 0 && errno != EINTR)
      return fail_to_read(error, g_strerror(errno));
    done += MAX(count, 0);
  }
  return g_bytes_new_from_bytes(block, 0, done);
}

int tdl_open_file(const char *path) {
  /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
  const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  GHashTable *paths = fd >= 0 ? g_private_get(&paths_read) : NULL;
  if (paths != NULL)
    g_hash_table_add(paths, g_strdup(path));
  return fd;
}

GBytes *tdl_read_open_file(int fd, gsize limit, GError **error) {
  return read_descriptor(fd, limit, 0, limit, error);
}

static GBytes *read_path(const char *path, guint64 limit, guint64 offset, gsize most,
                         GError **error) {
  const int fd = tdl_open_file(path);
  if (fd < 0)
    return fail_to_read(error, g_strerror(errno));
  GBytes *bytes = read_descriptor(fd, limit, offset, most, error);
  close(fd);
  return bytes;
}

GBytes *tdl_read_file(const char *path, gsize limit, GError **error) {
  return read_path(path, limit, 0, limit, error);
}

GBytes *tdl_read_file_part(const char *path, guint64 offset, gsize size, GError **error) {
  return read_path(path, G_MAXUINT64, offset, size, error);
}

static gboolean starts_with(const char *text, const char *start) {
  return g_ascii_strncasecmp(text, start, strlen(start)) == 0;
}

static const char *describe_stand_in(const char *text) {
  text += strspn(text, " \t\n");
  if (starts_with(text, "version https://git-lfs"))
    return "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";
  if (starts_with(text, "/annex/objects/"))
    return "it is a git-annex pointer, not the file itself; fetch that with `git annex get`";
  if (starts_with(text, "<!doctype html") ||
      (starts_with(text, "<html") && strcasestr(text, "</html>") != NULL))
    return "it is a web page; download the raw file rather than the page that shows it";
  return starts_with(text, "{\\rtf") ? "it is in Rich Text Format; save it as plain text" : NULL;
}

gboolean tdl_check_not_stand_in(GBytes *bytes, GError **error) {
  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  g_autofree char *text =
      size > 0 ? g_strndup(data, strnlen(data, MIN(size, TDL_MAX_TEXT_BYTES))) : NULL;
  const char *stand_in = text != NULL ? describe_stand_in(text) : NULL;
  if (stand_in != NULL)
    fail_to_read(error, stand_in);
  return stand_in == NULL;
}

char *tdl_read_text(const char *path, GError **error) {
  g_autoptr(GBytes) bytes = tdl_read_file(path, TDL_MAX_TEXT_BYTES, error);
  g_autofree char *text = bytes != NULL ? tdl_decode_text(bytes, error) : NULL;
  const char *stand_in = text != NULL ? describe_stand_in(text) : NULL;
  if (stand_in == NULL)
    return g_steal_pointer(&text);
  fail_to_read(error, stand_in);
  return NULL;
}
