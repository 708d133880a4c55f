/* The loops that walk one shape in two layouts; shared by copy.c and convert.c. */
#pragma once

#include "graph/tensor.h"

typedef struct {
  gssize count;
  gssize source, target; /* Strides, in bytes. */
} TdlAxis;

/* Outermost first. */
typedef struct {
  int rank;
  TdlAxis axes[TDL_MAX_RANK];
} TdlAxes;

/* The fewest loops that visit every element, in the order of the target's memory. Axes of size 1
 * are left out, so one element has rank 0. The shape must not be empty. */
TdlAxes tdl_axes_collapse(const TdlShape *shape, gsize source_size, const gssize *source_strides,
                          gsize target_size, const gssize *target_strides);

/* A place in a walk. Start from zeroes. */
typedef struct {
  gssize index[TDL_MAX_RANK];
  gssize source, target; /* Offsets, in bytes. */
} TdlCursor;

/* Returns FALSE after the last place. */
static inline gboolean tdl_cursor_next(TdlCursor *cursor, const TdlAxes *walk) {
  for (int i = walk->rank - 1; i >= 0; i--) {
    const TdlAxis *axis = &walk->axes[i];
    if (++cursor->index[i] < axis->count) {
      cursor->source += axis->source;
      cursor->target += axis->target;
      return TRUE;
    }
    cursor->index[i] = 0;
    cursor->source -= (axis->count - 1) * axis->source;
    cursor->target -= (axis->count - 1) * axis->target;
  }
  return FALSE;
}
