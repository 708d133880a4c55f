/* The row kernels in NEON. */
#include "backend/cpu/arm/vec_neon.h"

#define KERNEL_SET "neon"
#define ROW_KERNELS tdl_rows_neon
#include "backend/cpu/templates/rows.h"
