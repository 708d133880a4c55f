/* Picks the kernels for a convolution, and cuts its output channels into their panels. */
#pragma once

#include "backend/cpu/kernels.h"

typedef struct {
  int first_channel, channels, vectors;
} TdlPanel;

/* The quickest of a list for this many channels. A depthwise kernel takes `dot` vectors of them at
 * a time. `any_dot` is FALSE if the weights do not fit int8. */
const TdlConvKernels *tdl_choose_kernels(const TdlKernels *kernels,
                                         const TdlConvKernels *const *list, int channels,
                                         gboolean depthwise, gboolean any_dot);

int tdl_count_panels(const TdlConvKernels *set, int channels);
TdlPanel tdl_panel(const TdlConvKernels *set, int channels, int index);
