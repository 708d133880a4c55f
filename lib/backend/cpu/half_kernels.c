#include "backend/cpu/half_kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "built_isas.h"

extern const TdlHalfKernels tdl_half_sse41, tdl_half_avx2, tdl_half_avxvnni, tdl_half_vnni,
    tdl_half_bf16, tdl_half_amx, tdl_half_neonfp16;

const TdlHalfSet tdl_half_sets[] = {
#ifdef __x86_64__
    {&tdl_half_sse41, TDL_ISA_SSE41},
    {&tdl_half_avx2, TDL_ISA_AVX2},
    {&tdl_half_vnni, TDL_ISA_AVX512_VNNI},
#endif
#if TDL_BUILT_AVXVNNI
    {&tdl_half_avxvnni, TDL_ISA_AVX_VNNI},
#endif
#if TDL_BUILT_AVX512BF16
    {&tdl_half_bf16, TDL_ISA_AVX512_BF16},
#endif
#if TDL_BUILT_AMX
    {&tdl_half_amx, TDL_ISA_AMX},
#endif
#if TDL_BUILT_NEONFP16
    {&tdl_half_neonfp16, TDL_ISA_NEON_FP16},
#endif
    {NULL},
};

#ifdef __x86_64__
/* Before Skylake and Zen 3, vpmaddwd has one port where float multiplication has two. Each of those
 * was the first with the instruction that is asked for here. */
static gboolean multiplies_integers_quickly(void) {
  guint unused, b = 0, c = 0;
  __get_cpuid_count(7, 0, &unused, &b, &c, &unused);
  return __builtin_cpu_is("intel") ? (b & bit_CLFLUSHOPT) != 0 : (c & bit_VAES) != 0;
}

/* Whether a set beats the float32 kernels, and the other sets of its arithmetic, under a cap. With
 * AVX-512 but no VNNI, a multiplication and an addition take as long as two float products. */
static gboolean is_quick(TdlIsa isa, TdlIsa cap) {
  switch (isa) {
  case TDL_ISA_SSE41:
    return !tdl_isa_allows(cap, TDL_ISA_AVX2);
  case TDL_ISA_AVX2:
    return !tdl_isa_allows(cap, TDL_ISA_AVX_VNNI) && !tdl_isa_allows(cap, TDL_ISA_AVX512) &&
           multiplies_integers_quickly();
  case TDL_ISA_AVX_VNNI:
    return !tdl_isa_allows(cap, TDL_ISA_AVX512);
  case TDL_ISA_AVX512_BF16: /* Intel's vdpbf16ps is no faster than its float32. */
    return __builtin_cpu_is("amd");
  default:
    return TRUE;
  }
}
#else
static gboolean is_quick(TdlIsa isa, TdlIsa cap) {
  return TRUE;
}
#endif

void tdl_add_half_kernels(TdlKernels *kernels) {
  const TdlHalfKernels **next = kernels->halves;
  for (const TdlHalfSet *set = tdl_half_sets; set->kernels != NULL; set++)
    if (tdl_isa_allows(kernels->isa, set->isa) && is_quick(set->isa, kernels->isa))
      *next++ = set->kernels;
}

static double whole_vectors(int channels, int lanes) {
  const int vectors = (channels + lanes - 1) / lanes;
  return (double)vectors * lanes;
}

double tdl_half_cost(const TdlHalfKernels *set, int taps, int inputs, int outputs,
                     double narrowed) {
  /* These count instructions: to scale a tap's sums, and to narrow a vector and a pixel. */
  const int lanes = set->products.lanes;
  const double scaling = set->has_scales ? 3.0 * taps + 1 : 0;
  const double narrowing = set->has_scales ? 6 * whole_vectors(inputs, 2 * lanes) + 8.0 * lanes
                                           : 3 * whole_vectors(inputs, 2 * lanes) + 4.0 * lanes;
  return whole_vectors(outputs, lanes) *
             (2.0 * taps * tdl_half_depth(set, inputs) / set->gain + scaling) +
         narrowed * narrowing;
}
