/* The 8-bit convolution kernels with AVX-512's dot product, on half its width. */
#include "backend/cpu/x86/vec_avx2.h"

#define KERNEL_SET "vnni256"
#define CONV_KERNELS tdl_integer_vnni256
#include "backend/cpu/templates/integer_conv.h"
