/* The 8-bit convolution kernels with AVX-512's dot product. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "vnni"
#define CONV_KERNELS tdl_integer_vnni
#include "backend/cpu/templates/integer_conv.h"
