/* The 8-bit convolution kernels with AVX-512's dot product, and with AMX. */
#include "backend/cpu/x86/vec_avx512.h"
#include "built_isas.h"

#define KERNEL_SET "vnni"
#define CONV_KERNELS tdl_integer_vnni
#include "backend/cpu/templates/integer_conv.h"

#if TDL_BUILT_AMX
#define AMX_PRODUCT "tdpbusd"
#define VECTOR_CYCLES 8
#define add_sums vi_add
#include "backend/cpu/x86/amx_gemm.h"

static gpointer make_amx_set(gpointer unused) {
  static TdlConvKernels set;
  set = CONV_KERNELS;
  static const TdlGemmKernel kernels[] = AMX_GEMM_KERNELS;
  memcpy(set.gemm, kernels, sizeof kernels);
  set.name = "amx";
  set.spin = amx_spin;
  set.has_tiles = TRUE;
  return &set;
}

const TdlConvKernels *tdl_integer_amx(void) {
  static GOnce made = G_ONCE_INIT;
  return g_once(&made, make_amx_set, NULL);
}
#endif
