/* The int16 kernels in AVX2, where three ports share the multiplications and additions. */
#include "backend/cpu/x86/vec_avx2.h"

#define KERNEL_SET "avx2"
#define HALF_KERNELS tdl_half_avx2
#define GAIN 1.4
#include "backend/cpu/x86/half_int16.h"
