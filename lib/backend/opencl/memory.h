/* The memory that an executable lends for its ports.
 *
 * It is pinned, so that a device with memory of its own fetches it without the driver's staging
 * copy. A device that shares the host's memory reads pictures where preprocessing left them, and
 * gets no room for large tensors, which it copies once from or to wherever they are wanted. */
#pragma once

#include "backend/opencl/commands.h"
#include "backend/opencl/executable.h"
#include "compile/crossing.h"

/* A buffer that the host has mapped. */
typedef struct {
  cl_mem buffer;
  void *mapping; /* NULL while the device has it. */
  gsize bytes;
} TdlClMapped;

/* A short form of a port, which a kernel makes or reads: pixels, or a list of rows. */
typedef struct {
  TdlPortArea *area;
  TdlClMapped host;
  cl_mem on_device; /* NULL if the kernel uses the host's. */
  cl_kernel kernel;
  size_t group_size;
  /* For rows. */
  int turn;      /* Which of a list's two counters is zero. */
  guint usual;   /* About the most that a frame has had of late. */
  guint fetched; /* How many of each frame the job in flight brings back; 0 if it brings all. */
  guint pause;   /* For so many jobs the rows are not filtered, since too many have passed. */
} TdlClShortForm;

struct _TdlClMemory {
  TdlPortMemory base;
  TdlClExecutable *owner;
  /* For each port, the inputs first. */
  TdlClMapped *plain;
  TdlClShortForm *short_forms;
  TdlClMapped flag;   /* For the overflow of float16, if the code has one. */
  gboolean is_spoilt; /* By a job that failed. */
  gboolean is_free;   /* Under the lock in memory.c. */
};

/* Gives NULL, and no error, if the driver has too little: jobs can do without. */
gboolean tdl_cl_memory_new(TdlClExecutable *owner, TdlClMemory **memory, GError **error);
/* Waits until it has been given back. */
void tdl_cl_memory_free(TdlClMemory *memory);

/* Hands a short form's host memory to the device, and back. It may then lie elsewhere. */
gboolean tdl_cl_unmap(TdlClCommands *commands, TdlClShortForm *form, GError **error);
gboolean tdl_cl_map_again(TdlClCommands *commands, TdlClShortForm *form, GError **error);

/* Launches a short form's kernel for `count` items of each frame. Its arguments are the arena, the
 * form's buffer, and the numbers. */
gboolean tdl_cl_launch_short_form(TdlClCommands *commands, const TdlClShortForm *form, cl_mem arena,
                                  const cl_int16 *numbers, gsize count, guint frames,
                                  GError **error);
