#include "simd/isa.h"

#ifdef TDL_HAVE_NEON
#include <sys/auxv.h>
#endif

static const char *const names[TDL_N_ISAS] = {
    [TDL_ISA_C] = "c",
#ifdef __x86_64__
    [TDL_ISA_AVX2] = "avx2",
    [TDL_ISA_AVX512] = "avx512",
    [TDL_ISA_AVX512_VNNI] = "avx512vnni",
#endif
#ifdef TDL_HAVE_NEON
    [TDL_ISA_NEON] = "neon",
#endif
#ifdef __aarch64__
    [TDL_ISA_NEON_DOT] = "neondot",
#endif
};

const char *tdl_isa_name(TdlIsa isa) {
  return names[isa];
}

gboolean tdl_isa_supported(TdlIsa isa) {
  switch (isa) {
  case TDL_ISA_C:
    return TRUE;
#ifdef __x86_64__
  case TDL_ISA_AVX2:
    /* Every processor with these two has F16C, which older compilers cannot ask about. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  case TDL_ISA_AVX512:
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  case TDL_ISA_AVX512_VNNI:
    return tdl_isa_supported(TDL_ISA_AVX512) && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
  case TDL_ISA_NEON:
    return TRUE;
  case TDL_ISA_NEON_DOT:
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(TDL_HAVE_NEON)
  case TDL_ISA_NEON:
    return (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) != 0;
#endif
  default:
    return FALSE;
  }
}

static TdlIsa read_cap(void) {
  const char *wanted = g_getenv("TIDLINFER_CPU_ISA");
  if (wanted == NULL || *wanted == '\0')
    return TDL_N_ISAS - 1;
  for (int isa = 0; isa < TDL_N_ISAS; isa++)
    if (g_ascii_strcasecmp(wanted, names[isa]) == 0)
      return (TdlIsa)isa;

  static gint warned;
  if (g_atomic_int_compare_and_exchange(&warned, FALSE, TRUE)) {
    g_autoptr(GString) known = g_string_new(names[0]);
    for (int isa = 1; isa < TDL_N_ISAS; isa++)
      g_string_append_printf(known, ", %s", names[isa]);
    g_message("TIDLINFER_CPU_ISA=%s is ignored: it is none of %s", wanted, known->str);
  }
  return TDL_N_ISAS - 1;
}

TdlIsa tdl_isa_best(void) {
  TdlIsa isa = read_cap();
  while (!tdl_isa_supported(isa))
    isa--;
  return isa;
}
