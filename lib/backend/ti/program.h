/* A layer group of a TIDL net, as the firmware wants it. The firmware runs the net file itself, so
 * compiling only marks the group's layers in it, and works out the boundary and the heaps. */
#pragma once

#include "backend/ti/protocol.h"
#include "compile/backend.h"

/* A tensor that the firmware passes in or out. */
typedef struct {
  const TdlTidlTensor *tensor; /* In the program's net. */
  TdlTidlLayerType maker;
  /* The dataQ to send with an input whose port has no scale_per_frame. */
  gint32 data_q;
} TdlTiTensor;

typedef struct {
  guint count;
  TdlTiTensor tensors[TDL_TIDL_MAX_BUFFERS]; /* In the firmware's order. */
  /* For each port, its index among those; -1 for an input that no layer reads. A tensor may have no
   * port, as when a Crop layer only takes its shape. */
  int *of_port;
} TdlTiBoundary;

typedef struct {
  gsize bytes;
  gboolean is_estimate; /* It may grow if the firmware wants more. */
  char setting[32];     /* Its name in `device-options`. */
} TdlTiHeap;

typedef struct _TdlTiWeights TdlTiWeights;

typedef struct {
  TdlProgram base;
  TdlTiCreateParams create;
  GBytes *params;
  TdlTiBoundary in, out;
  TdlTiHeap param_heap, network_heap;
  char *name; /* "layers 1-11" */
  guint64 macs;

  /* What loaded cores share, which is all that changes after compiling. See weights.c. */
  GMutex lock;
  GCond changed;
  TdlTiWeights *weights;
} TdlTiProgram;

/* Takes the graph, which must come from TIDL. */
TdlProgram *tdl_ti_compile(const TdlBackend *backend, TdlGraph *graph,
                           const TdlCompileOptions *options, GError **error);
void tdl_ti_program_free(TdlProgram *base);

/* In heaps.c. */
gboolean tdl_ti_size_heaps(TdlTiProgram *program, const TdlCompileOptions *options, GError **error);
/* Makes a heap larger after the firmware has answered with `code`, if that could help. */
gboolean tdl_ti_heap_grow(TdlTiHeap *heap, gint32 code, guint attempt);
/* tdl_ti_check_code(), with the remedy for a heap that is too small. */
gboolean tdl_ti_heap_check(const TdlTiHeap *heap, gint32 code, const char *kernel, GError **error);
