/* The int16 kernels with AVX-VNNI. */
#include "backend/cpu/x86/vec_avx2.h"

#define KERNEL_SET "avxvnni"
#define HALF_KERNELS tdl_half_avxvnni
#define GAIN 2
#define DOT_PAIRS _mm256_dpwssd_avx_epi32
#include "backend/cpu/x86/half_int16.h"
