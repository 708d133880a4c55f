/* The float convolution kernels in AVX-512. */
#include "backend/cpu/x86/vec_avx512.h"

#include "backend/cpu/x86/float_tile.h"

#define KERNEL_SET "avx512"
#define CONV_KERNELS tdl_float_avx512
#include "backend/cpu/templates/float_conv.h"
