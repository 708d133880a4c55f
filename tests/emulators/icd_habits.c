#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/lock.h"
#include "emulators/icd_habits.h"

/* The argument that a kernel writes to. */
#define TARGET 1

__attribute__((visibility("default"))) void icd_take_habits(const IcdHabits *given);

static GMutex lock; /* Guards these. */
static IcdHabits habits;
static GHashTable *targets; /* From a kernel to a cl_mem. */

static guint number_of(char **words, const char *name) {
  const char *value = g_environ_getenv(words, name);
  return value != NULL ? (guint)strtoul(value, NULL, 10) : 0;
}

__attribute__((constructor)) static void read_variable(void) {
  targets = g_hash_table_new(NULL, NULL);
  g_auto(GStrv) words = g_strsplit(g_getenv("ICD_HABITS") ? g_getenv("ICD_HABITS") : "", " ", -1);
  const char *kernels = g_intern_string(g_environ_getenv(words, "wrong"));
  habits = (IcdHabits){kernels != NULL ? ICD_SLIGHTLY : ICD_RIGHTLY,
                       kernels,
                       .gpu = g_strv_contains((const char **)words, "gpu"),
                       .build_crash = g_strv_contains((const char **)words, "build-crash"),
                       .build_sleep = number_of(words, "build-sleep"),
                       .build_burn = number_of(words, "build-burn"),
                       .launch_sleep = number_of(words, "launch-sleep"),
                       .launch_burn = number_of(words, "launch-burn")};
}

void icd_take_habits(const IcdHabits *given) {
  TDL_LOCK_SCOPE(&lock);
  habits = *given;
}

IcdHabits icd_habits(void) {
  TDL_LOCK_SCOPE(&lock);
  return habits;
}

static gint64 thread_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (gint64)time.tv_sec * G_TIME_SPAN_SECOND + time.tv_nsec / 1000;
}

static void take_time(gint64 asleep, gint64 burning) {
  if (asleep > 0)
    g_usleep((gulong)asleep);
  for (const gint64 end = burning > 0 ? thread_time() + burning : 0;
       end > 0 && thread_time() < end;)
    continue;
}

void icd_habits_build(void) {
  const IcdHabits now = icd_habits();
  if (now.build_crash) {
    /* Past the handler of PoCL's compiler. */
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
  }
  take_time(now.build_sleep * G_TIME_SPAN_MILLISECOND, now.build_burn * G_TIME_SPAN_MILLISECOND);
}

void icd_habits_note_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  TDL_LOCK_SCOPE(&lock);
  if (index == TARGET && size == sizeof(cl_mem) && value != NULL)
    g_hash_table_insert(targets, kernel, *(const cl_mem *)value);
}

static cl_mem target_of(cl_kernel kernel) {
  TDL_LOCK_SCOPE(&lock);
  return g_hash_table_lookup(targets, kernel);
}

static IcdComputing how_it_computes(const cl_icd_dispatch *real, const IcdHabits *now,
                                    cl_kernel kernel) {
  char name[256] = "";
  if (now->kernels != NULL)
    real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
  const gboolean is_hit = kernel == now->objects[0] || kernel == now->objects[1] ||
                          (now->kernels != NULL && g_pattern_match_simple(now->kernels, name));
  return is_hit ? now->computes : ICD_RIGHTLY;
}

static guint32 *read_all(const cl_icd_dispatch *real, cl_command_queue queue, cl_mem buffer,
                         size_t *bytes) {
  real->clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof *bytes, bytes, NULL);
  guint32 *words = g_malloc0(*bytes);
  real->clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, *bytes, words, 0, NULL, NULL);
  return words;
}

/* Spoils one byte of a word, if the kernel has changed it. Returns whether there was any. */
static gboolean spoil(const guint32 *before, guint32 *after, gsize count, IcdComputing computes,
                      int byte) {
  gboolean found = FALSE;
  for (gsize i = count; i-- > 0 && !(found && computes == ICD_ONE_WORD);) {
    if ((((before[i] ^ after[i]) >> 8 * byte) & 0xff) == 0 || after[i] == 0)
      continue;
    after[i] ^= (computes == ICD_SLIGHTLY ? 2U : 64U) << 8 * byte;
    found = TRUE;
  }
  return found;
}

cl_int icd_habits_launch(const cl_icd_dispatch *real, cl_command_queue queue, cl_kernel kernel,
                         cl_uint rank, const size_t *offset, const size_t *global,
                         const size_t *local, cl_uint n_events, const cl_event *events,
                         cl_event *event) {
  const IcdHabits now = icd_habits();
  take_time(now.launch_sleep, now.launch_burn);
  const IcdComputing computes = how_it_computes(real, &now, kernel);
  if (computes == ICD_NOT_AT_ALL)
    return real->clEnqueueMarkerWithWaitList(queue, n_events, events, event);
  if (computes == ICD_FIRST_FRAME_ONLY)
    return real->clEnqueueNDRangeKernel(queue, kernel, rank, offset, (size_t[]){global[0], 1},
                                        local, n_events, events, event);
  size_t bytes = 0;
  cl_mem target = computes != ICD_RIGHTLY ? target_of(kernel) : NULL;
  g_autofree guint32 *before = target != NULL ? read_all(real, queue, target, &bytes) : NULL;
  const cl_int status = real->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local,
                                                     n_events, events, event);
  if (target == NULL)
    return status;
  g_autofree guint32 *after = read_all(real, queue, target, &bytes);
  /* The third byte matters in a float, but a result of two bytes has none. */
  if (!spoil(before, after, bytes / sizeof *after, computes, 2))
    spoil(before, after, bytes / sizeof *after, computes, 0);
  real->clEnqueueWriteBuffer(queue, target, CL_TRUE, 0, bytes, after, 0, NULL, NULL);
  return status;
}
