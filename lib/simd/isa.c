#include "simd/isa.h"

#include "built_isas.h"

#ifdef __x86_64__
#include "simd/cpuid.h"
#elif defined(TDL_HAVE_NEON)
#include <sys/auxv.h>
#endif

static const char *const names[TDL_N_ISAS] = {
    [TDL_ISA_C] = "c",
#ifdef __x86_64__
    [TDL_ISA_SSE41] = "sse4.1",
    [TDL_ISA_AVX2] = "avx2",
    [TDL_ISA_AVX_VNNI] = "avxvnni",
    [TDL_ISA_AVX512] = "avx512",
    [TDL_ISA_AVX512_VNNI] = "avx512vnni",
    [TDL_ISA_AVX512_BF16] = "avx512bf16",
    [TDL_ISA_AMX] = "amx",
#endif
#ifdef TDL_HAVE_NEON
    [TDL_ISA_NEON] = "neon",
#endif
#ifdef __aarch64__
    [TDL_ISA_NEON_FP16] = "neonfp16",
    [TDL_ISA_NEON_DOT] = "neondot",
    [TDL_ISA_NEON_I8MM] = "neoni8mm",
#endif
};

const char *tdl_isa_name(TdlIsa isa) {
  return names[isa];
}

#define BIT(n) (1u << (n))

#if defined(__x86_64__) || defined(TDL_HAVE_NEON)
static gboolean has_all(gulong word, gulong bits) {
  return (word & bits) == bits;
}
#endif

#ifdef __x86_64__
/* Older compilers have no names for many of these bits. */
enum { SSE3 = BIT(0), SSSE3 = BIT(9), FMA = BIT(12), SSE41 = BIT(19) };
enum { AVX = BIT(28), F16C = BIT(29) };
enum { AVX2 = BIT(5), AVX512_VNNI = BIT(11), AVX_VNNI = BIT(4), AVX512_BF16 = BIT(5) };
enum { AMX_BF16 = BIT(22), AMX_TILE = BIT(24), AMX_INT8 = BIT(25) };
enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe0, SAVES_TILES = 0x60000 };
#define AVX512_F_DQ_BW_VL (BIT(16) | BIT(17) | BIT(30) | BIT(31))

static void detect(gboolean *has) {
  const TdlCpuid id = tdl_read_cpuid();
  has[TDL_ISA_SSE41] = has_all(id.leaf1_ecx, SSE3 | SSSE3 | SSE41);
  has[TDL_ISA_AVX2] = has[TDL_ISA_SSE41] && has_all(id.leaf1_ecx, AVX | FMA | F16C) &&
                      has_all(id.leaf7_ebx, AVX2) && has_all(id.xcr0, SAVES_YMM);
  has[TDL_ISA_AVX_VNNI] =
      TDL_BUILT_AVXVNNI && has[TDL_ISA_AVX2] && has_all(id.leaf7_1_eax, AVX_VNNI);
  has[TDL_ISA_AVX512] =
      has[TDL_ISA_AVX2] && has_all(id.leaf7_ebx, AVX512_F_DQ_BW_VL) && has_all(id.xcr0, SAVES_ZMM);
  has[TDL_ISA_AVX512_VNNI] = has[TDL_ISA_AVX512] && has_all(id.leaf7_ecx, AVX512_VNNI);
  has[TDL_ISA_AVX512_BF16] =
      TDL_BUILT_AVX512BF16 && has[TDL_ISA_AVX512_VNNI] && has_all(id.leaf7_1_eax, AVX512_BF16);
  has[TDL_ISA_AMX] = TDL_BUILT_AMX && has[TDL_ISA_AVX512_BF16] &&
                     has_all(id.leaf7_edx, AMX_TILE | AMX_INT8 | AMX_BF16) &&
                     has_all(id.xcr0, SAVES_TILES);
}

static gpointer request_tiles(gpointer unused) {
  return GINT_TO_POINTER(tdl_request_tiles());
}
#elif defined(__aarch64__)
static void detect(gboolean *has) {
  enum { I8MM = BIT(13) }; /* HWCAP2_I8MM, which older headers lack. */
  const gulong caps = getauxval(AT_HWCAP);
  has[TDL_ISA_NEON] = TRUE;
  has[TDL_ISA_NEON_FP16] = TDL_BUILT_NEONFP16 && has_all(caps, HWCAP_FPHP | HWCAP_ASIMDHP);
  has[TDL_ISA_NEON_DOT] = has_all(caps, HWCAP_ASIMDDP);
  has[TDL_ISA_NEON_I8MM] =
      TDL_BUILT_NEONI8MM && has[TDL_ISA_NEON_DOT] && has_all(getauxval(AT_HWCAP2), I8MM);
}
#elif defined(TDL_HAVE_NEON)
static void detect(gboolean *has) {
  has[TDL_ISA_NEON] = has_all(getauxval(AT_HWCAP), HWCAP_ARM_NEON);
}
#else
static void detect(gboolean *has) {}
#endif

static gpointer detect_once(gpointer has) {
  detect(has);
  return NULL;
}

gboolean tdl_isa_supported(TdlIsa isa) {
  static gboolean has[TDL_N_ISAS] = {[TDL_ISA_C] = TRUE};
  static GOnce detected = G_ONCE_INIT;
  g_once(&detected, detect_once, has);
#ifdef __x86_64__
  /* The permission enlarges the whole process's signal frames, so it is not asked for sooner. */
  static GOnce permitted = G_ONCE_INIT;
  if (isa == TDL_ISA_AMX && has[isa])
    return g_once(&permitted, request_tiles, NULL) != NULL;
#endif
  return has[isa];
}

gboolean tdl_isa_allows(TdlIsa cap, TdlIsa isa) {
  return isa <= cap && tdl_isa_supported(isa);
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
