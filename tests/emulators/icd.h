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
  /* A launch is accepted, and only its event shows that it failed. */
  ICD_FAILS_LATER,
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
  gboolean ignores_limit; /* It launches larger work-groups all the same. */
} IcdPretence;

/* What has crossed since the request. */
typedef struct {
  gsize up, down;  /* Bytes. */
  gsize unpinned;  /* Those of them that lay in no mapped buffer. */
  guint blocking;  /* Calls that waited for the device, in which some drivers spin. */
  guint questions; /* Calls of clGetEventInfo. */
  guint unsettled; /* Transfers since the driver last said that a command had ended. */
} IcdTraffic;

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
  /* Whether it claims to have memory of its own, which PoCL has not. Likewise. */
  void (*separate_memory)(gboolean is_separate);
  IcdTraffic (*count_traffic)(void);
} IcdControl;

/* NULL if there is no PoCL to hand calls on to. */
static inline const IcdControl *icd_control(void) {
  void *icd = dlopen(g_getenv("OCL_ICD_VENDORS"), RTLD_NOW | RTLD_LOCAL);
  g_assert_nonnull(icd);
  return ((const IcdControl *(*)(void))dlsym(icd, "icd_get_control"))();
}
