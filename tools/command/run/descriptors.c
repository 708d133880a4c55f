#include "run/descriptors.h"

#include "run/input.h"
#include "source/location.h"

#include <sys/resource.h>

enum { FOR_PROCESS = 64, FOR_PIPELINE = 2, FOR_BROKER = 6, FOR_OUTPUT = 4, FOR_WINDOW = 4 };

static guint count_descriptors(const Options *options) {
  return TDL_DESCRIPTORS_PER_CAMERA + FOR_PIPELINE + (options->mqtt ? FOR_BROKER : 0) +
         (options->output ? FOR_OUTPUT : 0) + (options->events ? FOR_OUTPUT : 0) +
         (options->show ? FOR_WINDOW : 0);
}

gboolean descriptors_reserve(const GPtrArray *inputs, GError **error) {
  guint n_live = 0, needed = FOR_PROCESS;
  for (guint i = 0; i < inputs->len; i++) {
    const Input *input = inputs->pdata[i];
    n_live += input->kind == INPUT_LIVE;
    needed += input->kind == INPUT_LIVE ? count_descriptors(input->options) : 0;
  }
  if (n_live > 0 && ((const Input *)inputs->pdata[0])->options->web)
    needed += MAX_WEB_CONNECTIONS;
  struct rlimit limit;
  if (n_live == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0)
    return TRUE;
  if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
    limit.rlim_cur = limit.rlim_max;
  if (needed <= limit.rlim_cur)
    return TRUE;
  g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_MFILE,
              "%u cameras need %u open files, but the hard limit is %u; raise it with ulimit -Hn, "
              "or systemd's LimitNOFILE",
              n_live, needed, (guint)limit.rlim_cur);
  return FALSE;
}
