/* The bad habits of the emulated OpenCL driver: wrong kernels, and slow builds and launches.
 *
 * ICD_HABITS gives them to a process and its children, as in "gpu wrong=conv* build-sleep=60000".
 * Its words are the members below, with hyphens; `wrong` sets `kernels`, and the fault
 * ICD_SLIGHTLY.
 */
#pragma once

#include <dlfcn.h>
#include <glib.h>

typedef enum {
  ICD_RIGHTLY,
  ICD_NOT_AT_ALL,
  ICD_SLIGHTLY,         /* Each word that it changes: a float by a hundredth, a byte by two. */
  ICD_ONE_WORD,         /* One such word: a float by a third, a byte by 64. */
  ICD_FIRST_FRAME_ONLY, /* Of a batch. */
  ICD_N_COMPUTINGS,
} IcdComputing;

typedef struct {
  /* How it computes the kernels that match a glob, and these cl_kernels. */
  IcdComputing computes;
  const char *kernels;
  const void *objects[2];

  gboolean gpu; /* It claims to be one. */
  gboolean build_crash;
  guint build_sleep, build_burn;   /* Milliseconds for each build from source. */
  guint launch_sleep, launch_burn; /* Microseconds for each launch. */
} IcdHabits;

/* The glob must outlive them. */
static inline void icd_set_habits(IcdHabits habits) {
  void *icd = dlopen(g_getenv("OCL_ICD_VENDORS"), RTLD_NOW | RTLD_LOCAL);
  g_assert_nonnull(icd);
  ((void (*)(const IcdHabits *))dlsym(icd, "icd_take_habits"))(&habits);
}

/* For icd.c, which has PoCL's functions. */
#ifdef OPENCL_CL_ICD_H
IcdHabits icd_habits(void);
void icd_habits_build(void);
void icd_habits_note_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value);
cl_int icd_habits_launch(const cl_icd_dispatch *real, cl_command_queue queue, cl_kernel kernel,
                         cl_uint rank, const size_t *offset, const size_t *global,
                         const size_t *local, cl_uint n_events, const cl_event *events,
                         cl_event *event);
#endif
