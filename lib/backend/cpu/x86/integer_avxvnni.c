/* The 8-bit convolution kernels with AVX-VNNI, the dot product of processors without AVX-512. */
#include "backend/cpu/x86/vec_avx2.h"

#define KERNEL_SET "avxvnni"
#define CONV_KERNELS tdl_integer_avxvnni
#include "backend/cpu/templates/integer_conv.h"
