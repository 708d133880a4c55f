/* The row kernels with AVX-512's byte permutation, which is quick for tables. */
#include "backend/cpu/x86/vec_avx512.h"

#define KERNEL_SET "vbmi"
#define ROW_KERNELS tdl_rows_vbmi
#include "backend/cpu/templates/rows.h"
