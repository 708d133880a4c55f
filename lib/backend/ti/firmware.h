/* Shared memory, and calls of the firmware's kernels. */
#pragma once

#include "backend/ti/board.h"
#include "backend/ti/protocol.h"

typedef struct {
  const TdlTiBoard *board;
  void *data;
  gsize bytes;
} TdlTiMemory;

/* Zeroed. `purpose` is for the error. */
gboolean tdl_ti_memory_init(TdlTiMemory *memory, const TdlTiBoard *board, gsize bytes,
                            const char *purpose, GError **error);
/* Does nothing to a zeroed or cleared one. */
void tdl_ti_memory_clear(TdlTiMemory *memory);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlTiMemory, tdl_ti_memory_clear)

/* Shared memory, or else what clSetKernelArg() takes. */
typedef struct {
  const TdlTiMemory *memory;
  gsize size;
  const void *value;
} TdlTiArgument;

#define TDL_TI_MOST_ARGUMENTS 5

/* A kernel with its arguments set. One thread at a time may run it. */
typedef struct {
  const TdlClLibrary *cl;
  cl_kernel kernel;
  cl_mem buffers[TDL_TI_MOST_ARGUMENTS];
} TdlTiCall;

/* The call must be cleared even if this fails, and before its memory is. */
gboolean tdl_ti_call_init(TdlTiCall *call, const TdlTiBoard *board, const char *kernel,
                          const TdlTiArgument *arguments, guint count, GError **error);
void tdl_ti_call_clear(TdlTiCall *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlTiCall, tdl_ti_call_clear)
/* Returns when the kernel has ended. */
gboolean tdl_ti_call_run(const TdlTiCall *call, cl_command_queue queue, GError **error);
/* All three at once. */
gboolean tdl_ti_call(const TdlTiBoard *board, cl_command_queue queue, const char *kernel,
                     const TdlTiArgument *arguments, guint count, GError **error);

/* Returns FALSE, with an error that says what the kernel's errorCode means, unless it is 0. */
gboolean tdl_ti_check_code(gint32 code, const char *kernel, GError **error);

static inline gboolean tdl_ti_heap_was_too_small(gint32 code) {
  return code == TDL_TI_ALLOCATION_FAILED || code == TDL_TI_RECORD_ALLOCATION_FAILED;
}
