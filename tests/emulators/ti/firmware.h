/* TIDL's four built-in kernels. */
#pragma once

#include "emulators/opencl/board.h"

/* An EmuDevice's state. */
gpointer emu_firmware_new(void);
/* Returns -1 if there is no such kernel. */
int emu_firmware_count_arguments(const char *kernel);
cl_int emu_firmware_run(const EmuTask *task);
void emu_firmware_lost(const EmuTask *task);
