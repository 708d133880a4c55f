/* The bfloat16 kernels with AVX-512 BF16, and with AMX. */
#include "backend/cpu/x86/vec_avx512.h"
#include "built_isas.h"

#define KERNEL_SET "avx512bf16"
#define HALF_KERNELS tdl_half_bf16
#include "backend/cpu/templates/half_bfloat16.h"

TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights) {
  return _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)weights);
}

TDL_INLINE vi narrow_scaled(vf a, vf b, vf factor) {
  return (vi)_mm512_cvtne2ps_pbh(b, a);
}

#if TDL_BUILT_AMX
TDL_INLINE const guint8 *start_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows,
                                    int vectors) {
  const guint8 *biases = args->panel;
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i] = vf_load(biases + i % vectors * VEC_BYTES);
  return biases + vectors * VEC_BYTES;
}

TDL_INLINE Sum multiply_add(Sum sum, const guint8 *word, Sum weights) {
  gint32 x;
  memcpy(&x, word, sizeof x);
  return dot_pairs(sum, vi_set(x), (vi)weights);
}

#define finish_tile finish_floats
#define add_sums(a, b) ((a) + (b))
#define PRODUCTS_PER_LANE 2
#define AMX_PRODUCT "tdpbf16ps"
#define VECTOR_CYCLES 16
#include "backend/cpu/x86/amx_gemm.h"

const TdlHalfKernels tdl_half_amx = {
    .products = {.name = "amx",
                 .lanes = VEC_LANES,
                 .dot = 2,
                 .has_tiles = TRUE,
                 .gemm = AMX_GEMM_KERNELS,
                 .spin = amx_spin},
    .arithmetic = "bfloat16",
    .type = "bf16",
    .depth_multiple = 1,
    /* Half of the peak, since tiles are seldom full and their sums go through memory. */
    .gain = 8,
    .narrow_pixels = narrow_pixels,
    .narrow_panel = narrow_panel,
};
#endif
