/* A program on a device. Each context has a queue, an arena and kernels of its own, whose
 * arguments are set once, so jobs share nothing that changes and need no lock. */
#pragma once

#include "backend/opencl/program.h"

typedef struct _TdlClMemory TdlClMemory;

typedef struct {
  cl_command_queue queue;
  cl_command_queue timed_queue; /* Made for the first job that is traced. */
  cl_mem arena;
  cl_kernel *kernels;                       /* For each launch. */
  gint64 usual_waits[TDL_CL_LARGEST_BATCH]; /* For each size of batch. */
  cl_int overflowed;                        /* A float16 did, in the last job. */
} TdlClContext;

typedef struct {
  TdlExecutable base;
  const TdlClDevice *device;
  const TdlClLibrary *cl;
  const TdlClCode *code;
  TdlClCode *own_code; /* If the program's is in another style. */
  TdlClCode *varied;   /* Either of them with the chosen variants, if it has any. */
  cl_context context;
  cl_program program;
  cl_mem constants;
  gsize empty_limit; /* Of the work-groups of a kernel that does nothing; 0 until it is needed. */
  TdlClContext contexts[TDL_CL_CONTEXTS];
  /* To lend, for a job in any context. Each may be NULL. */
  TdlClMemory *memories[TDL_CL_CONTEXTS];
} TdlClExecutable;

static inline const TdlClLaunch *tdl_cl_launch_at(const TdlClExecutable *self, guint index) {
  return &g_array_index(self->code->launches, TdlClLaunch, index);
}

static inline const TdlClPort *tdl_cl_port_at(const TdlClExecutable *self, guint index) {
  return &g_array_index(self->code->ports, TdlClPort, index);
}

/* A kernel of a program, with a launch's arguments. */
cl_kernel tdl_cl_make_kernel(const TdlClExecutable *self, cl_program program, const char *name,
                             const TdlClLaunch *launch, cl_mem arena, GError **error);
/* The kernel's largest work-group, which may be less than the device's. It is 0 if the kernel needs
 * too much local memory, and has no bound if the driver will not say. */
gsize tdl_cl_group_limit(const TdlClExecutable *self, cl_kernel kernel);
/* The same, but a limit below `wanted` counts only if the driver has looked at the kernel. */
gsize tdl_cl_true_group_limit(TdlClExecutable *self, cl_kernel kernel, gsize wanted);
/* Does nothing if `queue` has been made. */
gboolean tdl_cl_make_queue(const TdlClExecutable *self, cl_command_queue_properties properties,
                           cl_command_queue *queue, GError **error);
/* `usual_wait` is as for tdl_cl_commands_wait(). */
gboolean tdl_cl_run_job(TdlClExecutable *self, TdlJob *job, gint64 *usual_wait, GError **error);
/* Runs a frame of zeros, and makes one of the memories, which go with the program. */
gboolean tdl_cl_warm_up(TdlClExecutable *self, guint context, GError **error);
