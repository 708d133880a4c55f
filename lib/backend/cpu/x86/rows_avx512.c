/* The row kernels in AVX-512. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "avx512"
#define ROW_KERNELS tdl_rows_avx512
#include "backend/cpu/templates/rows.h"
