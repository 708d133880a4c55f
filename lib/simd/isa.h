/* Which instruction sets this process may use. */
#pragma once

#include <glib.h>

/* Each set includes the earlier ones of its architecture. */
typedef enum {
  TDL_ISA_C,
  TDL_ISA_AVX2,        /* With FMA and F16C. */
  TDL_ISA_AVX512,      /* F, BW, DQ and VL. */
  TDL_ISA_AVX512_VNNI, /* With the 8-bit dot product. */
  TDL_N_ISAS,
} TdlIsa;

const char *tdl_isa_name(TdlIsa isa);
/* Whether this build has code for the set and the processor runs it. */
gboolean tdl_isa_supported(TdlIsa isa);
/* The best supported set that TIDLINFER_CPU_ISA allows. The variable is read at each call, so
 * call this once for each thing that is set up, not for each frame. */
TdlIsa tdl_isa_best(void);
