#include "simd/cpuid.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

TdlCpuid tdl_read_cpuid(void) {
  TdlCpuid id = {0};
  guint32 last_subleaf = 0, unused;
  __get_cpuid(1, &unused, &unused, &id.leaf1_ecx, &unused);
  __get_cpuid_count(7, 0, &last_subleaf, &id.leaf7_ebx, &id.leaf7_ecx, &id.leaf7_edx);
  if (last_subleaf >= 1)
    __get_cpuid_count(7, 1, &id.leaf7_1_eax, &unused, &unused, &unused);
  if (id.leaf1_ecx & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(id.xcr0), "=d"(unused) : "c"(0));
  return id;
}

gboolean tdl_request_tiles(void) {
  /* ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack. */
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
}
