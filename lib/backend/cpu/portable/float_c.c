/* The float convolution kernels in plain C. */
#include "backend/cpu/portable/vec.h"

#define KERNEL_SET "c"
#define CONV_KERNELS tdl_float_c
#include "backend/cpu/templates/float_conv.h"
