/* A compiled graph: buffers, and the steps that fill them. */
#pragma once

#include "backend/cpu/kernels.h"
#include "compile/backend.h"
#include "compile/memory_plan.h"
#include "compile/view.h"

/* One thread's share of a step. */
typedef struct {
  guint8 *const *buffers;
  int part, parts;
  guint8 *scratch; /* The step's scratch_bytes, aligned and private to this share. */
  /* NULL, or where a step of several stages adds the nanoseconds that each one takes. */
  gint64 *stage_ns;
  GError **error; /* Only part 0 may fail. */
} TdlShare;

#define TDL_MAX_STAGES 8

/* What a profile says about one stage of a step. */
typedef struct {
  char *name, *kernel;
  const char *arithmetic;
  guint64 macs, bytes;
} TdlStage;

typedef struct _TdlStep TdlStep;

/* Each kind of step puts this at the start of its own structure. Steps never change once the
 * program is built, so all executables share them. */
struct _TdlStep {
  void (*run)(const TdlStep *step, const TdlShare *share);
  void (*clear)(TdlStep *step); /* May be NULL. */
  gsize scratch_bytes;
  GArray *stages; /* TdlStage */
  /* The step may write the second buffer over the first, if no later step reads that. */
  struct {
    int read, written;
  } in_place;
};

typedef enum {
  TDL_BUFFER_INPUT,
  TDL_BUFFER_OUTPUT,
  TDL_BUFFER_CONSTANT,
  TDL_BUFFER_ARENA,
} TdlBufferKind;

/* Each is followed by TDL_OVERREAD readable bytes. */
typedef struct {
  TdlBufferKind kind;
  guint8 *constant;
  TdlLifetime lifetime; /* No step uses it if first_step is negative. */
} TdlBuffer;

typedef struct {
  TdlProgram base;
  TdlKernels kernels;
  int gang;
  GArray *buffers; /* TdlBuffer: the inputs, then the outputs, then the rest. */
  GPtrArray *steps;
  GPtrArray *memory; /* Constants and packed weights. */
  gsize arena_bytes, scratch_bytes;
} TdlCpuProgram;

/* Runs the passes and builds the steps with the given kernels. Takes the graph. */
TdlProgram *tdl_cpu_compile(TdlGraph *graph, const TdlKernels *kernels,
                            const TdlCompileOptions *options, GError **error);
void tdl_cpu_program_free(TdlProgram *base);

/* Where share `part` of `count` things begins; the share ends where the next begins. */
static inline int tdl_share_start(int count, int part, int parts) {
  return (int)((gint64)count * part / parts);
}

static inline int tdl_divide_up(int count, int size) {
  return (count + size - 1) / size;
}

static inline gsize tdl_align_up(gsize bytes) {
  return (bytes + TDL_PORT_ALIGNMENT - 1) / TDL_PORT_ALIGNMENT * TDL_PORT_ALIGNMENT;
}
