/* Which instruction sets this process may use. */
#pragma once

#include <glib.h>

/* Whether this build has NEON code. lib/meson.build asks the same. */
#if defined(__aarch64__) || (defined(__ARM_PCS_VFP) && __ARM_ARCH >= 7)
#define TDL_HAVE_NEON 1
#endif

/* The sets of the architecture being built for, best last. A processor with one may lack an
 * earlier one: Ice Lake has AVX-512 but no AVX-VNNI. So ask tdl_isa_allows(), and never compare. */
typedef enum {
  TDL_ISA_C,
#ifdef __x86_64__
  TDL_ISA_SSE41,
  TDL_ISA_AVX2,        /* With FMA and F16C. */
  TDL_ISA_AVX_VNNI,    /* AVX2 with the integer dot products. */
  TDL_ISA_AVX512,      /* F, BW, DQ and VL. */
  TDL_ISA_AVX512_VNNI, /* With the integer dot products. */
  TDL_ISA_AVX512_BF16, /* With those and the bfloat16 one. */
  TDL_ISA_AMX,         /* All that, and tiles of 8-bit integers and of bfloat16. */
#endif
#ifdef TDL_HAVE_NEON
  TDL_ISA_NEON,
#endif
#ifdef __aarch64__
  TDL_ISA_NEON_FP16, /* With float16 arithmetic. */
  TDL_ISA_NEON_DOT,  /* With the 8-bit dot product. */
  TDL_ISA_NEON_I8MM, /* With that and the 8-bit matrix product. */
#endif
  TDL_N_ISAS,
} TdlIsa;

const char *tdl_isa_name(TdlIsa isa);
/* Whether the compiler had the set, and the processor and the system run it. */
gboolean tdl_isa_supported(TdlIsa isa);
/* Whether `isa` is supported and comes no later than `cap`. */
gboolean tdl_isa_allows(TdlIsa cap, TdlIsa isa);
/* The best supported set that TIDLINFER_CPU_ISA allows. The variable is read at each call, so
 * call this once for each thing that is set up, not for each frame. */
TdlIsa tdl_isa_best(void);
