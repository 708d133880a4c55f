/* Pooling of one channels-last image, in four steps: validate, configure, workspace, run.
 *
 * An 8-bit result is the real result rounded once, with halves going to even; every instruction
 * set gives the same bytes. Padding never wins a maximum, and counted padding is real zero. A
 * window that holds no cell gives the type's lowest value, or an average of zero. Whether a NaN
 * wins a maximum, and whether denormals count as zero, depends on the instruction set. */
#pragma once

#include "graph/ops.h"
#include "simd/isa.h"

typedef struct {
  TdlPoolAttrs attrs;
  TdlDType dtype; /* Of both input and output. */
  TdlQuant input_quant, output_quant;
  int channels;
  int input_size[2], output_size[2]; /* Height, width. */
  /* The real range that results are clamped to: a fused activation, or the infinities. */
  float min, max;
} TdlPoolingInfo;

/* Strides are in elements; channels are contiguous. Input and output do not overlap. */
typedef struct {
  const void *input;
  gssize input_row_stride, input_pixel_stride;
  void *output;
  gssize output_row_stride, output_pixel_stride;
} TdlPoolingBuffers;

typedef struct _TdlPooling TdlPooling;

/* Returns NULL if it can be run, or else a static reason. Allocates nothing. */
const char *tdl_pooling_validate(const TdlPoolingInfo *info);
/* Picks a kernel for a validated `info`. It keeps no data pointers. NULL without the memory. */
TdlPooling *tdl_pooling_configure(const TdlPoolingInfo *info, TdlIsa isa);
void tdl_pooling_free(TdlPooling *pooling);
/* Such as "max_f32_avx2" or "average_u8_orc". */
const char *tdl_pooling_kernel_name(const TdlPooling *pooling);
/* The bytes of scratch that each thread needs, aligned to 64. */
gsize tdl_pooling_workspace(const TdlPooling *pooling);
/* Does share `part` of `parts` of the work. It changes no state, and touches no byte outside the
 * elements and the workspace. */
void tdl_pooling_run(const TdlPooling *pooling, const TdlPoolingBuffers *buffers, void *workspace,
                     int part, int parts);
/* Makes output row y alone. The buffers start at that row, and at the first input row in its
 * window. */
void tdl_pooling_run_row(const TdlPooling *pooling, const TdlPoolingBuffers *buffers,
                         void *workspace, int y);
