/* The float convolution kernels with AVX-512's registers and masks, on half its width. */
#include "backend/cpu/x86/vec_avx2.h"

#include "backend/cpu/x86/float_tile.h"

#define KERNEL_SET "avx512_256"
#define CONV_KERNELS tdl_float_avx512_256
#include "backend/cpu/templates/float_conv.h"
