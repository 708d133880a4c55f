/* GLib's functions for children would take over the application's SIGCHLD, or copy its memory map.
 */
#include "device/helper.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "model/model.h"
#include "model/options.h"

#define HELPER "tidlinfer-prepare"
#define POLL_MS 50
/* It gives way to other work, so it has this many times its deadline by the clock. */
#define PATIENCE 30
#define LONGEST_ANSWER 4096

/* It is installed in the library's private folder, and lies beside it in a wheel or a build. */
static char *find_helper(void) {
  const char *named = secure_getenv("TIDLINFER_PREPARE");
  if (named != NULL)
    return named[0] != '\0' ? g_strdup(named) : NULL;
  Dl_info library;
  if (dladdr(HELPER, &library) == 0 || !g_path_is_absolute(library.dli_fname))
    return NULL;
  g_autofree char *folder = g_path_get_dirname(library.dli_fname);
  static const char *const places[] = {"tidlinfer/" HELPER, HELPER};
  for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
    g_autofree char *path = g_build_filename(folder, places[i], NULL);
    if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
      return g_steal_pointer(&path);
  }
  return NULL;
}

char **tdl_helper_command(const char *device, TidlInferModel *model,
                          const TidlInferOptions *options) {
  char *const *origin = tdl_model_origin(model);
  char *helper = origin != NULL ? find_helper() : NULL;
  if (helper == NULL)
    return NULL;
  GPtrArray *words = g_ptr_array_new();
  g_ptr_array_add(words, helper);
  g_ptr_array_add(words, g_strdup(device));
  for (; *origin != NULL; origin++)
    g_ptr_array_add(words, g_strdup(*origin));
  g_ptr_array_add(words, g_strdup("--"));
  tdl_options_append_for_devices(options, words);
  g_ptr_array_add(words, NULL);
  return (char **)g_ptr_array_free(words, FALSE);
}

/* In a process group of its own, which the terminal's Ctrl+C does not reach. */
static gboolean spawn(char *const *command, int socket, pid_t *child) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int failure = posix_spawn(child, command[0], &files, &attributes, command, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return failure == 0;
}

/* Returns FALSE unless the helper has ended. */
static gboolean listen_to(int socket, GString *answer, gint64 end, const gint *stop) {
  while (!g_atomic_int_get(stop) && tdl_clock_now() < end) {
    if (poll(&(struct pollfd){socket, POLLIN}, 1, POLL_MS) <= 0)
      continue;
    char bytes[LONGEST_ANSWER];
    const gssize count = read(socket, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EINTR))
      return TRUE;
    if (count > 0 && answer->len < LONGEST_ANSWER)
      g_string_append_len(answer, bytes, count);
  }
  return FALSE;
}

TdlHelp tdl_helper_run(char *const *command, gint64 deadline, const gint *stop, GError **error) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
    return TDL_HELP_OVER;
  pid_t child;
  const gboolean spawned = spawn(command, sockets[1], &child);
  close(sockets[1]);
  g_autoptr(GString) answer = g_string_new(NULL);
  const gboolean ended =
      !spawned || listen_to(sockets[0], answer, tdl_clock_now() + PATIENCE * deadline, stop);
  /* No signal is sent, since the application may reap every child, and the id be another's. */
  shutdown(sockets[0], SHUT_RDWR);
  close(sockets[0]);
  int status = 0;
  while (spawned && waitpid(child, &status, 0) < 0 && errno == EINTR)
    continue;

  if (ended && (answer->str[0] != TDL_HELPER_STARTED || answer->str[1] == TDL_HELPER_DONE))
    return TDL_HELP_OVER;
  if (ended && answer->str[1] == TDL_HELPER_FAILED) {
    g_autofree char *reason = g_utf8_make_valid(answer->str + 2, -1);
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, reason);
    return TDL_HELP_FAILED;
  }
  /* The kernel kills it at the limit of its processor time. */
  if (!ended || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "its driver did not compile the model within %" G_GINT64_FORMAT
                " ms of processor time, or was killed; if it is only slow, raise load-deadline in "
                "device-options",
                deadline / G_TIME_SPAN_MILLISECOND);
  else
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "its driver crashed while it compiled or tried the model; try another version");
  return TDL_HELP_LOST;
}
