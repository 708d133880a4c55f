/* The 8-bit convolution kernels with AArch64's dot product. */
#define VEC_DOT 4
#include "backend/cpu/arm/vec_neon.h"

#define KERNEL_SET "neondot"
#define CONV_KERNELS tdl_integer_neondot
#define MORE_CONV_KERNELS .input_shift = VEC_INPUT_SHIFT
#include "backend/cpu/templates/integer_conv.h"
