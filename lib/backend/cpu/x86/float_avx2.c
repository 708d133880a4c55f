/* The float convolution kernels in AVX2. */
#include "backend/cpu/x86/vec_avx2.h"

#include "backend/cpu/x86/float_tile.h"

#define KERNEL_SET "avx2"
#define CONV_KERNELS tdl_float_avx2
#include "backend/cpu/templates/float_conv.h"
