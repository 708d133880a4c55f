/* A program on one core: what TI calls an execution object. */
#pragma once

#include "backend/ti/weights.h"

/* Where the firmware keeps a tensor's cells, inside their borders. Distances are in bytes. */
typedef struct {
  guint8 *first[TDL_TI_CONTEXTS];
  gsize planes, rows, row_bytes;
  gsize plane_pitch, row_pitch;
} TdlTiPlace;

typedef struct {
  TdlExecutable base;
  const TdlTiCore *core;
  int claim; /* Of tdl_ti_system_claim(), or -1. */
  cl_command_queue queue;
  TdlTiWeights *weights;
  TdlTiMemory heap, frames; /* The network heap, and a TdlTiProcessParams for each context. */
  gboolean holds_net;       /* So the core needs cleanup. */
  TdlTiPlace inputs[TDL_TIDL_MAX_BUFFERS], outputs[TDL_TIDL_MAX_BUFFERS];
  /* Each context has its own kernel object, so that none needs a lock. */
  TdlTiCall process[TDL_TI_CONTEXTS];
  gint n_frames; /* Atomic. */
} TdlTiExecutable;

TdlExecutable *tdl_ti_load(const TdlProgram *program, const TdlDevice *const *devices,
                           GError **error);
void tdl_ti_unload(TdlExecutable *base);
/* In frame.c. */
void tdl_ti_run(TdlExecutable *base, TdlJob *job);
