/* A net's weights in shared memory. The first core that loads a program sets them up, the others
 * share them, and the last one frees them. */
#pragma once

#include "backend/ti/firmware.h"
#include "backend/ti/program.h"

struct _TdlTiWeights {
  TdlTiMemory create; /* Setup has written pointers to the heap into it. */
  TdlTiMemory heap;

  /* Guarded by the program's lock. */
  guint users;
  gboolean is_ready;
  gint64 patience_ends;
};

/* Any setup that is needed runs on the core of `queue`. */
TdlTiWeights *tdl_ti_weights_acquire(TdlTiProgram *program, const TdlTiBoard *board,
                                     cl_command_queue queue, GError **error);
void tdl_ti_weights_release(TdlTiProgram *program, TdlTiWeights *weights);
