/* Every table of kernels that can be checked on this machine. */
#pragma once

#include "backend/cpu/kernels.h"

typedef struct {
  const TdlConvKernels *conv; /* NULL where the row kernels are under test. */
  const TdlRowKernels *rows;
  gboolean emulated;
} TestKernelSet;

GArray *test_kernel_sets(void);
