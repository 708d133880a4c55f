/* The int16 kernels in SSE4.1, which has no fused multiply-add for floats either. */
#include "backend/cpu/portable/vec.h"

#define KERNEL_SET "sse41"
#define HALF_KERNELS tdl_half_sse41
#define GAIN 1.8
#include "backend/cpu/x86/half_int16.h"
