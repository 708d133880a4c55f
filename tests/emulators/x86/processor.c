#include "emulators/x86/processor.h"

#include <cpuid.h>
#include <signal.h>
#include <stdlib.h>
#include <xmmintrin.h>

#include "emulators/x86/instruction.h"

TdlCpuid test_x86_cpuid;
gboolean test_x86_refuses_tiles;
static gboolean emulates_tiles, permitted;

/* The linker's --wrap sends the library's calls here. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
TdlCpuid __real_tdl_read_cpuid(void), __wrap_tdl_read_cpuid(void);
gboolean __real_tdl_request_tiles(void), __wrap_tdl_request_tiles(void);

TdlCpuid __wrap_tdl_read_cpuid(void) {
  return test_x86_cpuid;
}

gboolean __wrap_tdl_request_tiles(void) {
  permitted = !test_x86_refuses_tiles && (emulates_tiles || __real_tdl_request_tiles());
  return permitted;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static TestX86Outcome step(ucontext_t *context) {
  TestX86Instruction instruction;
  if (!test_x86_decode(context, &instruction))
    return TEST_X86_UNKNOWN;
  TestX86Outcome outcome = test_x86_run_vectors(&instruction, context);
  if (outcome == TEST_X86_UNKNOWN && emulates_tiles)
    outcome = test_x86_run_tiles(&instruction, permitted);
  if (outcome == TEST_X86_DONE)
    context->uc_mcontext.gregs[REG_RIP] += instruction.length;
  return outcome;
}

static void emulate(int number, siginfo_t *info, void *context) {
  /* Returning from the signal restores this. */
  _mm_setcsr(0x9fc0);
  const TestX86Outcome outcome = step(context);
  if (outcome != TEST_X86_DONE) {
    const int fault = outcome == TEST_X86_PROTECTION ? SIGSEGV : SIGILL;
    (void)signal(fault, SIG_DFL);
    (void)raise(fault);
    return;
  }
  /* A signal takes far longer than an instruction, and they often come in runs. */
  while (step(context) == TEST_X86_DONE)
    continue;
}

__attribute__((constructor)) static void start(void) {
  enum { AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5, AMX = 0xd << 22, SAVES_TILES = 3 << 17 };
  TdlCpuid *id = &test_x86_cpuid;
  *id = __real_tdl_read_cpuid();
  if (getenv("TIDLINFER_TEST_EMULATE") == NULL || !(id->leaf7_ebx & bit_AVX2) ||
      !(id->leaf1_ecx & bit_FMA) || (id->xcr0 & 6) != 6)
    return;
  /* The library itself sees whether the sets that these build on are there. */
  emulates_tiles = (id->xcr0 & SAVES_TILES) != SAVES_TILES;
  id->leaf7_1_eax |= AVX_VNNI | AVX512_BF16;
  id->leaf7_edx |= AMX;
  id->xcr0 |= SAVES_TILES;
  test_x86_find_registers();
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
}
