/* Where a GRID_SAMPLE reads: shared by the reference evaluator and the back ends. */
#pragma once

#include "graph/ops.h"

/* The cells of one axis that a sample is made of. Those outside the image are left out. */
typedef struct {
  int count;
  int cell[4];
  double weight[4];
} TdlGridTaps;

/* `coordinate` goes from -1 to 1. */
TdlGridTaps tdl_grid_taps(const TdlGridSampleAttrs *attrs, float coordinate, int size);
