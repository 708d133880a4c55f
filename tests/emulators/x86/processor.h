/* Gives a test program the instruction sets that its processor lacks: AVX-VNNI where it has AVX2,
 * and AVX-512 BF16 and AMX where it has AVX-512 VNNI. The compiled kernels run as they are, and a
 * handler of SIGILL does each missing instruction, in about a microsecond.
 *
 * A program that links this is emulated if TIDLINFER_TEST_EMULATE is set. */
#pragma once

#include "simd/cpuid.h"

/* What the library is told. A test may change them before the library first asks. */
extern TdlCpuid test_x86_cpuid;
extern gboolean test_x86_refuses_tiles;
