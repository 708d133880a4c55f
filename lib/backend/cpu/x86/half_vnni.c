/* The int16 kernels with AVX-512's dot product. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "vnni"
#define HALF_KERNELS tdl_half_vnni
#define GAIN 2
#define DOT_PAIRS _mm512_dpwssd_epi32
#include "backend/cpu/x86/half_int16.h"
