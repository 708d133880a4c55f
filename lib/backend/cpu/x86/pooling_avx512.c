#define KERNEL_SET avx512

#include "backend/cpu/x86/vec_avx512.h"

#include "backend/cpu/templates/template.h"

/* The narrowest load that serves, since a wide one spans two cache lines more often. */
TDL_INLINE vb vb_load_some(const guint8 *from, int count, int room) {
  const __mmask64 mask = first_bytes(count);
  if (room == 16)
    return _mm512_castsi128_si512(_mm_maskz_loadu_epi8((__mmask16)mask, from));
  if (room == 32)
    return _mm512_castsi256_si512(_mm256_maskz_loadu_epi8((__mmask32)mask, from));
  return _mm512_maskz_loadu_epi8(mask, from);
}

TDL_INLINE void vb_store_some(guint8 *to, vb x, int count, int room) {
  const __mmask64 mask = first_bytes(count);
  if (room == 16)
    _mm_mask_storeu_epi8(to, (__mmask16)mask, _mm512_castsi512_si128(x));
  else if (room == 32)
    _mm256_mask_storeu_epi8(to, (__mmask32)mask, _mm512_castsi512_si256(x));
  else
    _mm512_mask_storeu_epi8(to, mask, x);
}

TDL_INLINE vb vb_max(vb a, vb b) {
  return _mm512_max_epu8(a, b);
}

TDL_INLINE vb vb_repeat(guint8 byte) {
  return _mm512_set1_epi8((char)byte);
}

TDL_INLINE vi vi_widen(vb bytes) {
  return (vi)_mm512_cvtepu8_epi32(_mm512_castsi512_si128(bytes));
}

TDL_INLINE vf vf_from_halves(vb halves) {
  return _mm512_cvtph_ps(_mm512_castsi512_si256(halves));
}

TDL_INLINE vb vf_to_halves(vf x) {
  return _mm512_castsi256_si512(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

#include "backend/cpu/pooling_template.h"
