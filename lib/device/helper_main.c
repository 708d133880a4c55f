/* tidlinfer-prepare: the other side of helper.h. It makes the plan that a pool has made, and loads
 * and verifies it once. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backend/backends.h"
#include "device/discovery.h"
#include "device/helper.h"
#include "device/instance.h"
#include "device/planning.h"
#include "model/options.h"

/* What it may take of a machine whose cores are all busy. */
#define SHARE 0.01
/* By how much the scheduler's weight falls with each step of niceness. */
#define NICE_STEP 1.25
#define NICEST 19

static int parent;

/* The application's files would stay open, and a driver's children would inherit the socket. */
static gboolean take_socket(void) {
  g_autoptr(GArray) open_files = g_array_new(FALSE, FALSE, sizeof(int));
  GDir *dir = g_dir_open("/proc/self/fd", 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;)
    g_array_append_vals(open_files, &(int){(int)strtol(name, NULL, 10)}, 1);
  g_clear_pointer(&dir, g_dir_close);
  for (guint i = 0; i < open_files->len; i++)
    if (g_array_index(open_files, int, i) > STDERR_FILENO)
      close(g_array_index(open_files, int, i));
  parent = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  return parent >= 0 && dup2(STDOUT_FILENO, STDIN_FILENO) >= 0;
}

/* Its group has any compiler or linker that the driver has started. */
static gpointer end_with_parent(gpointer unused) {
  for (char byte; read(parent, &byte, 1) != 0;)
    continue;
  kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
  return NULL;
}

/* At the lowest priority it would never finish on a busy machine, which has most use for it. But a
 * gang waits for its slowest core. Threads that are made later inherit this. */
static void give_way(const TidlInferOptions *options) {
  const guint cores = tdl_discover(tdl_backend_host(), 0, NULL)->len;
  const gboolean gangs = strcmp(tdl_options_word(options, "performance-hint", ""), "latency") == 0;
  int niceness = 0;
  for (double weight = 1; niceness < NICEST && (gangs || weight > SHARE * cores); niceness++)
    weight /= NICE_STEP;
  sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
  setpriority(PRIO_PROCESS, 0, MIN(getpriority(PRIO_PROCESS, 0) + niceness, NICEST));
}

static void set_limits(gint64 deadline) {
  const rlim_t seconds = (rlim_t)(deadline / G_TIME_SPAN_SECOND) + 1;
  setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds});
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

/* Moves past them, and the "--" after them. */
static TidlInferOptions *read_options(char ***words) {
  TidlInferOptions *options = tidlinfer_options_new();
  for (; **words != NULL && strcmp(**words, "--") != 0; ++*words) {
    g_auto(GStrv) parts = g_strsplit(**words, "=", 2);
    if (g_strv_length(parts) == 2)
      tidlinfer_options_set(options, parts[0], parts[1], NULL);
  }
  *words += **words != NULL;
  return options;
}

static void answer(char kind, const char *text) {
  g_autofree char *bytes = g_strdup_printf("%c%s", kind, text);
  if (write(parent, bytes, strlen(bytes)) < 0)
    _exit(1);
}

/* The pool reads a wrong verdict from the cache, as it does on later starts. */
static void prepare(const TdlPlan *plan, const TdlDevice *device) {
  answer(TDL_HELPER_STARTED, "");
  g_autoptr(GError) error = NULL;
  TdlVerdict verdict = TDL_VERDICT_RIGHT;
  for (guint i = 0; i < plan->groups->len && verdict == TDL_VERDICT_RIGHT; i++) {
    const TdlGroup *group = tdl_plan_group(plan, i);
    if (group->backend != device->backend)
      continue;
    TdlExecutable *executable = tdl_group_load(group, &device, &error);
    if (executable == NULL)
      verdict = TDL_VERDICT_NONE;
    else if (group->backend->verify != NULL)
      verdict = group->backend->verify(executable, NULL, &error);
    g_clear_pointer(&executable, group->backend->unload);
  }
  answer(verdict == TDL_VERDICT_NONE ? TDL_HELPER_FAILED : TDL_HELPER_DONE,
         error != NULL ? error->message : "");
}

int main(int argc, char **argv) {
  if (argc < 4 || !take_socket()) {
    g_printerr("libtidlinfer runs this program to compile a model for a GPU.\n");
    return 2;
  }
  g_thread_unref(g_thread_new("tdl:parent", end_with_parent, NULL));
  char **words = argv + 3;
  TidlInferOptions *model_options = read_options(&words), *options = read_options(&words);
  give_way(options);
  TidlInferModel *model = tidlinfer_model_load(argv[2], model_options, NULL);
  const TdlPlanning *planning = model != NULL ? tdl_planning_new(model, options, TDL_KINDS_LATE,
                                                                 &(TdlCompileOptions){0}, NULL)
                                              : NULL;
  for (guint c = 0; planning != NULL && c < planning->choices->len; c++) {
    const TdlDeviceChoice *choice = planning->choices->pdata[c];
    for (guint d = 0; d < choice->devices->len; d++) {
      g_autofree char *name = tdl_device_name(choice->devices->pdata[d]);
      if (strcmp(name, argv[1]) != 0)
        continue;
      set_limits(planning->deadlines.load);
      prepare(choice->plan, choice->devices->pdata[d]);
    }
  }
  /* A driver's destructors have nothing to add. */
  _exit(0);
}
