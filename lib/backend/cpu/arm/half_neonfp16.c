/* The float16 kernels with Armv8.2's half-precision arithmetic. */
#include "backend/cpu/arm/vec_neon.h"

typedef float16x8_t vh;
typedef float16x8_t Inputs;

static inline vh vh_load(const guint8 *from) {
  return vreinterpretq_f16_u8(vld1q_u8(from));
}

#define load_inputs vh_load
#define vh_zero() vreinterpretq_f16_u8(vdupq_n_u8(0))
/* Given the intrinsic, gcc copies the lane to a register of its own, and spills the sums. */
#define vh_add_product(sum, weights, inputs, lane) \
  __asm__ volatile("fmla %0.8h, %1.8h, %2.h[" #lane "]" : "+w"(sum) : "w"(weights), "x"(inputs))

static inline void vh_widen(vh x, vf *floats) {
  floats[0] = vcvt_f32_f16(vget_low_f16(x));
  floats[1] = vcvt_high_f32_f16(x);
}

static inline vi narrow_scaled(vf a, vf b, vf factor) {
  return (vi)vreinterpretq_s32_f16(vcvt_high_f16_f32(vcvt_f16_f32(a * factor), b * factor));
}

#define group_sums(x) vpaddq_f32(vpaddq_f32((x)[0], (x)[1]), vpaddq_f32((x)[2], (x)[3]))
#define group_sqrt vsqrtq_f32
#define group_has_infinity(x) (vmaxnmvq_f32(x) == INFINITY)

#define KERNEL_SET "neonfp16"
#define HALF_KERNELS tdl_half_neonfp16
#include "backend/cpu/templates/half_float16.h"
