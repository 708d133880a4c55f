/* Which instruction sets this process may use. */
#pragma once

#include <glib.h>

/* Whether this build has NEON code. lib/meson.build asks the same. */
#if defined(__aarch64__) || (defined(__ARM_PCS_VFP) && __ARM_ARCH >= 7)
#define TDL_HAVE_NEON 1
#endif

/* Only the sets of the architecture being built for, so each includes all the earlier ones. */
typedef enum {
  TDL_ISA_C,
#ifdef __x86_64__
  TDL_ISA_AVX2,        /* With FMA and F16C. */
  TDL_ISA_AVX512,      /* F, BW, DQ and VL. */
  TDL_ISA_AVX512_VNNI, /* With the 8-bit dot product. */
#endif
#ifdef TDL_HAVE_NEON
  TDL_ISA_NEON,
#endif
#ifdef __aarch64__
  TDL_ISA_NEON_DOT, /* With the 8-bit dot product. */
#endif
  TDL_N_ISAS,
} TdlIsa;

const char *tdl_isa_name(TdlIsa isa);
/* Whether the processor runs the set. */
gboolean tdl_isa_supported(TdlIsa isa);
/* The best supported set that TIDLINFER_CPU_ISA allows. The variable is read at each call, so
 * call this once for each thing that is set up, not for each frame. */
TdlIsa tdl_isa_best(void);
