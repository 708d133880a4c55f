/* The 8-bit convolution kernels in plain C. */
#include "backend/cpu/portable/vec.h"

#define KERNEL_SET "c"
#define CONV_KERNELS tdl_integer_c
#include "backend/cpu/templates/integer_conv.h"
