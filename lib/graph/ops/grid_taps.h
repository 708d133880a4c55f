/* Where a GRID_SAMPLE reads: shared by the reference evaluator and the back ends. */
#pragma once

#include "graph/ops.h"

/* The cells of one axis that a sample is made of. Those outside the image are left out. */
typedef struct {
  int count;
  int cell[4];
  double weight[4];
} TdlGridTaps;

/* The place, in cells, of a coordinate from -1 to 1. */
static inline float tdl_grid_place(const TdlGridSampleAttrs *attrs, float coordinate, int size) {
  return attrs->align_corners ? (coordinate + 1) / 2 * (float)(size - 1)
                              : ((coordinate + 1) * (float)size - 1) / 2;
}

TdlGridTaps tdl_grid_taps(const TdlGridSampleAttrs *attrs, float coordinate, int size);
