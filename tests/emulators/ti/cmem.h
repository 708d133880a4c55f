/* The contiguous memory that the host shares with the cores. The counters are "cmem:bytes" and
 * "cmem:blocks". */
#pragma once

#include "emulators/opencl/board.h"

/* TI's names. */
EMU_EXPORT void *__malloc_ddr(size_t bytes);
EMU_EXPORT void __free_ddr(void *memory);
EMU_EXPORT int __is_in_malloced_region(void *memory);

#define CMEM_ALIGNMENT 128

gsize cmem_capacity(void);
/* Whether the bytes are the start of one block. */
gboolean cmem_holds(const void *memory, gsize bytes);
/* Counts the cores that need a block. To free one that is needed breaks a rule. */
void cmem_need(const void *memory, int change);
