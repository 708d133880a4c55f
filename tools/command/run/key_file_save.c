/* GIO's functions for this write in place where they cannot keep a link or an owner. */
#include "run/key_file_save.h"

#include "files.h"
#include "run/key_file.h"
#include "run/key_file_edit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"

enum { MAX_ACCESS_LIST_BYTES = 1 << 16 };

static gboolean refuse(GError **error, const char *path, const char *cause) {
  g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot write %s: %s", path, cause);
  return FALSE;
}

gboolean key_file_stamp(const char *path, KeyFileStamp *stamp, GError **error) {
  if (stat(path, stamp) != 0)
    return file_error(error, "read", path);
  return S_ISREG(stamp->st_mode) || refuse(error, path, "it is no plain file");
}

static gboolean is_unchanged(const char *path, const KeyFileStamp *stamp) {
  struct stat now;
  return stat(path, &now) == 0 && now.st_ino == stamp->st_ino && now.st_size == stamp->st_size &&
         now.st_ctim.tv_sec == stamp->st_ctim.tv_sec &&
         now.st_ctim.tv_nsec == stamp->st_ctim.tv_nsec;
}

/* The new file may have inherited a list from its folder. */
static gboolean copy_permissions(const char *path, const KeyFileStamp *stamp, int file) {
  g_autofree char *list = g_malloc(MAX_ACCESS_LIST_BYTES);
  const ssize_t size = getxattr(path, ACCESS_LIST, list, MAX_ACCESS_LIST_BYTES);
  if (size <= 0)
    fremovexattr(file, ACCESS_LIST);
  return fchown(file, stamp->st_uid, stamp->st_gid) == 0 &&
         (size <= 0 || fsetxattr(file, ACCESS_LIST, list, (size_t)size, 0) == 0) &&
         fchmod(file, stamp->st_mode & ALLPERMS) == 0;
}

static gboolean write_all(int file, const char *text) {
  for (gsize left = strlen(text); left > 0;) {
    const ssize_t written = write(file, text, left);
    if (written < 0 && errno != EINTR)
      return FALSE;
    text += MAX(written, 0);
    left -= (gsize)MAX(written, 0);
  }
  return fsync(file) == 0;
}

static void sync_folder(const char *path) {
  g_autofree char *name = g_path_get_dirname(path);
  const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

static gboolean replace(const char *path, const KeyFileStamp *stamp, const char *text,
                        GError **error) {
  g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
  /* A rename would get past a file that is read-only. */
  const int file = access(path, W_OK) == 0 ? g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0600) : -1;
  if (file < 0) {
    g_autofree char *cause =
        g_strconcat(g_strerror(errno),
                    "; the service must own the file and be able to write in its folder, which "
                    "under systemd takes ReadWritePaths",
                    NULL);
    return refuse(error, path, cause);
  }
  const gboolean ok =
      (copy_permissions(path, stamp, file) ||
       refuse(error, path, "its owner would change; give it to the service's user and group")) &&
      (write_all(file, text) || file_error(error, "write", path)) &&
      (is_unchanged(path, stamp) || refuse(error, path, "it is being edited; try again")) &&
      (rename(draft, path) == 0 || file_error(error, "replace", path));
  close(file);
  if (ok)
    sync_folder(path);
  else
    unlink(draft);
  return ok;
}

gboolean key_file_save(const char *path, const KeyFileStamp *stamp, const char *group,
                       const char *key, const char *value, GError **error) {
  g_autofree char *real = realpath(path, NULL), *text = NULL;
  if (!real)
    return file_error(error, "read", path);
  if (!g_file_get_contents(real, &text, NULL, error))
    return FALSE;
  g_autofree char *edited = key_file_edit(text, group, key, value);
  if (!edited)
    return refuse(error, path, "it no longer has this camera's group");
  if (strlen(edited) > MAX_CONFIG_BYTES)
    return refuse(error, path, "it would be larger than 1 MiB");
  return replace(real, stamp, edited, error);
}
