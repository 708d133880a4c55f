/* Xilinx's runtime, XRT, aborts the process in its first OpenCL call unless XILINX_XRT names its
 * folder. These look first, and open no library. */
#pragma once

#include <glib.h>

/* Returns FALSE, and says what to set, unless XRT can be called. */
gboolean tdl_xrt_is_safe(GError **error);
/* The same for the ICD loader, which calls every driver that is registered with it. */
gboolean tdl_icd_loader_is_safe(GError **error);
