/* Finds the range in which 8 bits lose least of a value. */
#pragma once

#include "graph/graph.h"

/* Its bins are those of a float's sign, exponent and first bits, so it needs no range to start. */
#define TDL_HISTOGRAM_BITS 14

typedef struct {
  double counts[1 << TDL_HISTOGRAM_BITS];
} TdlHistogram;

/* Each tensor weighs the same, whatever its size. */
void tdl_histogram_add(TdlHistogram *histogram, const float *values, gsize count);

/* For uint8. If `activated` is not NULL, errors count as they come out of that function of `value`.
 */
TdlQuant tdl_choose_range(const TdlHistogram *histogram, const TdlValue *value,
                          const TdlValue *activated);
/* The finest that holds zero and all from `low` to `high`. */
TdlQuant tdl_range_from(double low, double high);
