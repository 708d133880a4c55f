/* Copies between layouts. */
#pragma once

#include "graph/tensor.h"

/* Copies the elements of `shape`. Strides are in elements; those of the source may be 0 or
 * negative. The two must not overlap. */
void tdl_copy_strided(const TdlShape *shape, gsize element_size, const void *source,
                      const gssize *source_strides, void *target, const gssize *target_strides);
