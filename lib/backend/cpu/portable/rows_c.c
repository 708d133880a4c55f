/* The row kernels in plain C. */
#include "backend/cpu/portable/vec.h"

#define KERNEL_SET "c"
#define ROW_KERNELS tdl_rows_c
#include "backend/cpu/templates/rows.h"
