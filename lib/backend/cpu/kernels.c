#include "backend/cpu/kernels.h"

#include "backend/cpu/half_kernels.h"
#include "built_isas.h"

#ifdef __x86_64__
#include <cpuid.h>

#include "backend/cpu/x86/amx.h"
#endif

extern const TdlConvKernels tdl_float_c, tdl_integer_c;
extern const TdlRowKernels tdl_rows_c;

#ifdef __x86_64__
extern const TdlConvKernels tdl_float_avx2, tdl_float_avx512, tdl_float_avx512_256,
    tdl_integer_avx2, tdl_integer_avx512, tdl_integer_vnni, tdl_integer_vnni256;
extern const TdlConvKernels tdl_integer_avxvnni;
extern const TdlRowKernels tdl_rows_avx2, tdl_rows_avx512, tdl_rows_vbmi;

/* Zen 4 runs a 512-bit instruction as two halves. */
static gboolean splits_wide_vectors(void) {
  guint signature = 0, unused;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const guint family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  return __builtin_cpu_is("amd") && family == 0x19;
}
#endif

#ifdef TDL_HAVE_NEON
extern const TdlConvKernels tdl_float_neon, tdl_integer_neon, tdl_integer_neondot,
    tdl_integer_neoni8mm;
extern const TdlRowKernels tdl_rows_neon;
#endif

TdlKernels tdl_kernels(TdlIsa isa) {
  TdlKernels kernels = {isa, &tdl_rows_c, {&tdl_float_c}, {&tdl_integer_c}};
#ifdef __x86_64__
  if (tdl_isa_allows(isa, TDL_ISA_AVX2))
    kernels = (TdlKernels){isa, &tdl_rows_avx2, {&tdl_float_avx2}, {&tdl_integer_avx2}};
#if TDL_BUILT_AVXVNNI
  if (tdl_isa_allows(isa, TDL_ISA_AVX_VNNI))
    kernels.integers[1] = &tdl_integer_avxvnni;
#endif
  if (tdl_isa_allows(isa, TDL_ISA_AVX512))
    kernels = (TdlKernels){isa,
                           &tdl_rows_avx512,
                           {&tdl_float_avx512, &tdl_float_avx512_256},
                           {&tdl_integer_avx512, &tdl_integer_avx2},
                           splits_wide_vectors()};
  if (tdl_isa_allows(isa, TDL_ISA_AVX512_VNNI)) {
    kernels.integers[2] = &tdl_integer_vnni;
    kernels.integers[3] = &tdl_integer_vnni256;
    if (__builtin_cpu_supports("avx512vbmi"))
      kernels.rows = &tdl_rows_vbmi;
  }
#if TDL_BUILT_AMX
  if (tdl_isa_allows(isa, TDL_ISA_AMX)) {
    /* Of two sets that look alike, the earlier is chosen. */
    kernels.integers[2] = tdl_integer_amx();
    kernels.integers[4] = &tdl_integer_vnni;
    kernels.release = amx_release;
  }
#endif
#endif
#ifdef TDL_HAVE_NEON
  if (tdl_isa_allows(isa, TDL_ISA_NEON))
    kernels = (TdlKernels){isa, &tdl_rows_neon, {&tdl_float_neon}, {&tdl_integer_neon}};
#endif
#ifdef __aarch64__
  if (tdl_isa_allows(isa, TDL_ISA_NEON_DOT))
    kernels.integers[1] = &tdl_integer_neondot;
#endif
#if TDL_BUILT_NEONI8MM
  if (tdl_isa_allows(isa, TDL_ISA_NEON_I8MM))
    kernels.integers[1] = &tdl_integer_neoni8mm;
#endif
  tdl_add_half_kernels(&kernels);
  return kernels;
}

gboolean tdl_activation_fuses(TdlUnaryKind kind) {
  return kind <= TDL_UNARY_SILU || kind == TDL_UNARY_HARD_SWISH || kind == TDL_UNARY_GELU;
}

gboolean tdl_binary_has_kernel(TdlBinaryKind kind) {
  return kind <= TDL_BINARY_SQUARED_DIFFERENCE;
}
