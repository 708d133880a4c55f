/* The 8-bit convolution kernels in NEON, on int16. */
#include "backend/cpu/arm/vec_neon.h"

#define KERNEL_SET "neon"
#define CONV_KERNELS tdl_integer_neon
#define MORE_CONV_KERNELS .splits_words = TRUE
#include "backend/cpu/templates/integer_conv.h"
