/* An OpenCL driver that fails and hangs on request. It is an emulator for tests: an ICD that hands
 * each call on to PoCL, and counts calls and objects. Name it in OCL_ICD_VENDORS. With
 * ICD_EMBEDDED_PROFILE set it has no 64-bit integers, and refuses any source that uses them. */
#pragma once

#include <dlfcn.h>
#include <glib.h>

typedef enum {
  ICD_WORKS,
  ICD_FAILS, /* With CL_OUT_OF_RESOURCES. An object that is released goes all the same. */
  /* Until the next request. The call then goes ahead, as that of a slow driver does. */
  ICD_HANGS,
} IcdFault;

/* What the driver makes up about each kernel whose name matches a glob. */
typedef struct {
  const char *kernels;
  gsize group_limit;   /* If not 0. A larger work-group fails to launch. */
  guint64 local_bytes; /* If not 0. */
  gboolean fails_to_build, fails_to_launch;
  /* If not 0, a launch in a queue with profiling does nothing, and claims to take this long for
   * each of its work-groups. */
  guint64 group_ns;
} IcdPretence;

typedef struct {
  /* Replaces the last request, and starts the counts of calls and hits afresh. It hits the `nth`
   * call of those whose name matches a glob, or with 0 each of them. */
  void (*request)(IcdFault fault, const char *calls, guint nth);
  guint (*count_calls)(const char *calls);
  guint (*count_hits)(void);
  /* Contexts, queues, buffers, programs, kernels and events. */
  int (*count_live)(void);
  /* Whether its device claims to be a GPU, and what it gives as CL_DRIVER_VERSION; NULL for PoCL's.
   * Call it while nothing else calls the driver. */
  void (*disguise)(gboolean as_gpu, const char *driver_version);
  /* The first of them that matches a kernel counts, and the last has no glob. They are not copied,
   * and may be NULL. Call it while nothing else calls the driver. */
  void (*pretend)(const IcdPretence *pretences);
  /* The longest launch that it has made up since then. */
  guint64 (*longest_ns)(void);
} IcdControl;

/* NULL if there is no PoCL to hand calls on to. */
static inline const IcdControl *icd_control(void) {
  void *icd = dlopen(g_getenv("OCL_ICD_VENDORS"), RTLD_NOW | RTLD_LOCAL);
  g_assert_nonnull(icd);
  return ((const IcdControl *(*)(void))dlsym(icd, "icd_get_control"))();
}
