/* The 8-bit convolution kernels in AVX-512. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "avx512"
#define CONV_KERNELS tdl_integer_avx512
#include "backend/cpu/templates/integer_conv.h"
