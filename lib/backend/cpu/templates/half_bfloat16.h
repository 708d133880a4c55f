/* The bfloat16 kernels. The including file has included its vector operations, and defined
 * KERNEL_SET and HALF_KERNELS. It goes on to define the two functions that are declared here. */
#pragma once

#include "backend/cpu/templates/template.h"

#define HAS_SCALES 0
#define NEEDS_PRODUCT_REGISTER 0

typedef vf Sum;

/* To the nearest, with halves going to even. A NaN stays one. */
TDL_INLINE vi narrow_lanes(vf x) {
  typedef guint32 Bits __attribute__((vector_size(sizeof(vi))));
  const Bits bits = (Bits)x, is_nan = (Bits)(((vi)x & G_MAXINT32) > 0x7f800000);
  return (vi)((bits + 0x7fff + (bits >> 16 & 1)) >> 16 | is_nan);
}

TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights);
TDL_INLINE vi narrow_scaled(vf a, vf b, vf factor);

#include "backend/cpu/templates/half_gemm.h"

const TdlHalfKernels HALF_KERNELS = {
    .products =
        {.name = KERNEL_SET, .lanes = VEC_LANES, .dot = 2, .gemm = GEMM_KERNELS, .spin = spin},
    .arithmetic = "bfloat16",
    .type = "bf16",
    .depth_multiple = 1,
    .gain = 2,
    .narrow_pixels = narrow_pixels,
    .narrow_panel = narrow_panel,
};
