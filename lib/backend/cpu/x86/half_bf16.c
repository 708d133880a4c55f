/* The bfloat16 kernels with AVX-512 BF16. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "avx512bf16"
#define HALF_KERNELS tdl_half_bf16
#include "backend/cpu/templates/half_bfloat16.h"

TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights) {
  return _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)weights);
}

TDL_INLINE vi narrow_scaled(vf a, vf b, vf factor) {
  return (vi)_mm512_cvtne2ps_pbh(b, a);
}
