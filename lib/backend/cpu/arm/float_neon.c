/* The float convolution kernels in NEON. */
#include "backend/cpu/arm/vec_neon.h"

#define KERNEL_SET "neon"
#define CONV_KERNELS tdl_float_neon
#include "backend/cpu/templates/float_conv.h"
