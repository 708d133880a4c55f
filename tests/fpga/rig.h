/* Sets up the emulated card. */
#pragma once

#include "backend/backends.h"
#include "emulators/opencl/remote.h"

/* Changes to the published build: the older dialect, unequal blocks, and no pitch of 0. */
#define RIG_AWKWARD                                                                  \
  "EMULATOR_dialect=7 EMULATOR_repeatsRows=0 GEMX_gemmMBlocks=1 GEMX_gemmKBlocks=2 " \
  "GEMX_gemmNBlocks=3"
#define RIG_GEMM_ONLY "GEMX_runGemm=1 GEMX_runFcn=0"

/* Points the environment at the emulator and at a new image. `design` changes the published build
 * in the xclbin, and `claim` in the config_info.dat. */
TestBoard rig_use_image(const char *design, const char *claim);
/* An xclbin of such a design. */
GBytes *rig_xclbin(const char *design);
/* The descriptions of the devices, one a line; or NULL. */
char *rig_list_devices(GError **error);
