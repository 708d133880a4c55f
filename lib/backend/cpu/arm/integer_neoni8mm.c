/* The 8-bit convolution kernels with AArch64's matrix product. */
#define VEC_DOT 4
#define VEC_MIXES_SIGNS
#include "backend/cpu/arm/vec_neon.h"

#define KERNEL_SET "neoni8mm"
#define CONV_KERNELS tdl_integer_neoni8mm
#define MORE_CONV_KERNELS .pairs_words = TRUE
#include "backend/cpu/templates/integer_conv.h"
