/* OpenCL C on the emulated DSP. It is built and run by the first device of another OpenCL library:
 * TIDLINFER_EMULATOR_OPENCL, or else the ICD loader. */
#pragma once

#include "emulators/opencl/board.h"

cl_int emu_compiler_build(const EmuBuild *build, gpointer *state);
void emu_compiler_free(gpointer state);
int emu_compiler_count_arguments(gpointer state, const char *name);
cl_int emu_compiler_run(const EmuTask *task);
