/* What an x86 processor and Linux say about instruction sets. */
#pragma once

#include <glib.h>

/* Registers of CPUID, which are 0 where the processor lacks the leaf. */
typedef struct {
  guint32 leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax;
  guint32 xcr0; /* The kinds of register that the system saves. */
} TdlCpuid;

TdlCpuid tdl_read_cpuid(void);
/* Asks Linux to let this process use AMX's tiles. It refuses before version 5.16, and where a
 * thread has a signal stack too small for them. */
gboolean tdl_request_tiles(void);
