/* The pooling kernels in NEON. */
#define KERNEL_SET neon

#include "backend/cpu/arm/vec_neon.h"

#include "backend/cpu/templates/template.h"

/* Fewer bytes than there is room for are moved as two pieces of one size, the first and the last,
 * which may overlap. */
TDL_INLINE vb load_ends(const guint8 *from, int count, const int size) {
  guint32 first = 0, last = 0;
  memcpy(&first, from, size);
  memcpy(&last, from + count - size, size);
  return (vb)(size == 4 ? (uint32x4_t){first, last} : (uint32x4_t){first | last << 16});
}

TDL_INLINE void store_ends(guint8 *to, vb x, int count, const int size) {
  const uint32x4_t words = (uint32x4_t)x;
  const guint32 first = words[0], last = size == 4 ? words[1] : first >> 16;
  memcpy(to, &first, size);
  memcpy(to + count - size, &last, size);
}

TDL_INLINE vb vb_load_some(const guint8 *from, int count, int room) {
  if (count == 16)
    return vld1q_u8(from);
  if (room >= 8 && count >= 8)
    return vcombine_u8(vld1_u8(from), vld1_u8(from + count - 8));
  if (count >= 4)
    return load_ends(from, count, 4);
  return count >= 2 ? load_ends(from, count, 2) : vdupq_n_u8(*from);
}

TDL_INLINE void vb_store_some(guint8 *to, vb x, int count, int room) {
  if (count == room) {
    vb_store_part(to, x, room);
  } else if (room > 8 && count >= 8) {
    vst1_u8(to, vget_low_u8(x));
    vst1_u8(to + count - 8, vget_high_u8(x));
  } else if (count >= 4) {
    store_ends(to, x, count, 4);
  } else if (count >= 2) {
    store_ends(to, x, count, 2);
  } else {
    *to = x[0];
  }
}

TDL_INLINE vb vb_max(vb a, vb b) {
  return vmaxq_u8(a, b);
}

TDL_INLINE vb vb_repeat(guint8 byte) {
  return vdupq_n_u8(byte);
}

TDL_INLINE vi vi_widen(vb bytes) {
  return widen_four(vget_low_u8(bytes));
}

#ifdef __aarch64__
TDL_INLINE vf vf_from_halves(vb halves) {
  return vcvt_f32_f16((float16x4_t)vget_low_u8(halves));
}

TDL_INLINE vb vf_to_halves(vf x) {
  return vcombine_u8((uint8x8_t)vcvt_f16_f32(x), vdup_n_u8(0));
}
#else
/* Not every ARMv7 converts float16, so these move the bits. The exponents' biases differ by 112. */
#define REBIAS (112u << 23)

TDL_INLINE vf vf_from_halves(vb halves) {
  const uint32x4_t bits = vmovl_u16((uint16x4_t)vget_low_u8(halves)), size = bits & 0x7fff;
  const uint32x4_t is_special = vcgeq_u32(size, vdupq_n_u32(0x7c00));
  const uint32x4_t normal = (size << 13) + REBIAS + (is_special & REBIAS);
  const uint32x4_t denormal = (uint32x4_t)vcvtq_n_f32_u32(size, 24);
  return (vf)(vbslq_u32(vcltq_u32(size, vdupq_n_u32(0x400)), denormal, normal) | (bits ^ size)
                                                                                     << 16);
}

TDL_INLINE vb vf_to_halves(vf x) {
  const uint32x4_t size = (uint32x4_t)vabsq_f32(x), sign = ((uint32x4_t)x >> 16) & 0x8000;
  /* Both round halves to even. The last bit of 0.5 is worth as much as a denormal's. */
  const uint32x4_t normal = (size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
  const uint32x4_t denormal = (uint32x4_t)((vf)size + 0.5f) - (uint32x4_t)vf_set(0.5f);
  const uint32x4_t number = vbslq_u32(vcltq_f32((vf)size, vf_set(0x1p-14f)), denormal,
                                      vminq_u32(normal, vdupq_n_u32(0x7c00)));
  const uint32x4_t bits = vbslq_u32(vceqq_f32(x, x), number, vdupq_n_u32(0x7e00)) | sign;
  return vcombine_u8((uint8x8_t)vmovn_u32(bits), vdup_n_u8(0));
}
#endif

#include "backend/cpu/pooling_template.h"
