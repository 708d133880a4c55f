/* The programs of programs.orc may only be called inside a scope.
 *
 * ORC's float programs turn on flush-to-zero and leave it on. A scope gives them the default
 * rounding and no traps, and gives the caller back its modes and its exception flags. */
#pragma once

#include <fenv.h>

#include "simd/programs.h"

#ifdef __x86_64__
/* Only MXCSR: saving the x87 unit too, as fenv.h does, takes as long as a short program. */
typedef unsigned TdlOrcScope;
#else
typedef fenv_t TdlOrcScope;
#endif

/* The first call in a process compiles the programs. */
void tdl_orc_enter(TdlOrcScope *scope);
void tdl_orc_leave(const TdlOrcScope *scope);
