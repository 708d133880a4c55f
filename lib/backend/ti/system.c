#include "backend/ti/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <tidlinfer/common.h>
#include <unistd.h>

#define DAEMON "ti-mctd"
/* The daemon's books of the contiguous memory. The file outlives a daemon that is killed. */
#define HEAP_MANAGER "/dev/shm/HeapManager"
#define START_DAEMON "as root, remove " HEAP_MANAGER " if it is there, and start " DAEMON

const char *tdl_ti_system_root = "/";

/* Returns 0 or an errno. */
static int try_access(const char *file, int mode) {
  g_autofree char *path = g_build_filename(tdl_ti_system_root, file, NULL);
  return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0 ? 0 : errno;
}

gboolean tdl_ti_system_is_board(void) {
  g_autofree char *path = g_build_filename(tdl_ti_system_root, "proc/device-tree/compatible", NULL);
  g_autofree char *names = NULL;
  gsize size;
  return try_access("/dev/cmem", F_OK) == 0 ||
         (g_file_get_contents(path, &names, &size, NULL) &&
          memmem(names, size, "ti,dra7", strlen("ti,dra7")) != NULL);
}

static gboolean daemon_runs(void) {
  g_autofree char *proc = g_build_filename(tdl_ti_system_root, "proc", NULL);
  g_autoptr(GDir) processes = g_dir_open(proc, 0, NULL);
  for (const char *id; processes != NULL && (id = g_dir_read_name(processes)) != NULL;) {
    g_autofree char *path = g_build_filename(proc, id, "comm", NULL);
    g_autofree char *name = NULL;
    if (g_ascii_isdigit(*id) && g_file_get_contents(path, &name, NULL, NULL) &&
        strcmp(name, DAEMON "\n") == 0)
      return TRUE;
  }
  return FALSE;
}

static gboolean check_file(const char *file, const char *if_absent, GError **error) {
  const int cause = try_access(file, R_OK | W_OK);
  if (cause == ENOENT)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "there is no %s; %s", file,
                if_absent);
  else if (cause != 0)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "this user lacks the right to read and write %s (%s); run as root", file,
                g_strerror(cause));
  return cause == 0;
}

gboolean tdl_ti_system_check(GError **error) {
  if (!check_file("/dev/cmem",
                  "the cores need that shared memory, so load its driver with `modprobe cmemk`",
                  error) ||
      !check_file("/dev/mem", "TI's library needs a kernel with CONFIG_DEVMEM", error))
    return FALSE;
  if (!daemon_runs()) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "TI's daemon is not running; " START_DAEMON);
    return FALSE;
  }
  return check_file(HEAP_MANAGER, "restart TI's daemon " DAEMON ", which makes it", error);
}

/* The lock is on a byte of a file that every user of the cores can write. Nothing is written, and
 * the lock ends with its process. */
int tdl_ti_system_claim(guint core, GError **error) {
  g_autofree char *path = g_build_filename(tdl_ti_system_root, HEAP_MANAGER, NULL);
  const int file = open(path, O_RDWR | O_CLOEXEC);
  struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = core, .l_len = 1};
  if (file >= 0 && fcntl(file, F_OFD_SETLK, &range) == 0)
    return file;
  if (file >= 0 && errno == EAGAIN)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "another process has a net on this core; give each its own, as in device=eve.0-1");
  else
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "cannot lock " HEAP_MANAGER ": %s",
                g_strerror(errno));
  if (file >= 0)
    close(file);
  return -1;
}
