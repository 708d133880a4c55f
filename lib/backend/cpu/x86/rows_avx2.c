/* The row kernels in AVX2. */
#include "backend/cpu/x86/vec_avx2.h"

#define KERNEL_SET "avx2"
#define ROW_KERNELS tdl_rows_avx2
#include "backend/cpu/templates/rows.h"
