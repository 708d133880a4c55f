/* The bfloat16 kernels in plain C, with the arithmetic of vdpbf16ps. */
#include "backend/cpu/portable/vec.h"

#define KERNEL_SET "c"
#define HALF_KERNELS test_half_bfloat16
#include "backend/cpu/templates/half_bfloat16.h"

TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights) {
  typedef guint32 Bits __attribute__((vector_size(sizeof(vi))));
  sum = vf_fma((vf)(x & ~0xffff), (vf)(weights & ~0xffff), sum);
  return vf_fma((vf)((Bits)x << 16), (vf)((Bits)weights << 16), sum);
}

TDL_INLINE vi narrow_scaled(vf a, vf b, vf factor) {
  const vi low = narrow_lanes(a), high = narrow_lanes(b);
  guint16 halves[2 * VEC_LANES];
  for (int i = 0; i < VEC_LANES; i++) {
    halves[i] = (guint16)low[i];
    halves[VEC_LANES + i] = (guint16)high[i];
  }
  return vi_load(halves);
}
