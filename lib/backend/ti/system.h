/* What TI's OpenCL library needs from Linux. It ends the process when something is missing, so the
 * host looks first. */
#pragma once

#include <glib.h>

/* Where /dev and /proc are: "/", but for tests. */
extern const char *tdl_ti_system_root;

/* Whether the device tree says that this is an AM57x, or it has TI's contiguous memory driver. */
gboolean tdl_ti_system_is_board(void);

/* Returns FALSE, and names what is missing with its remedy, unless the library can be called. */
gboolean tdl_ti_system_check(GError **error);

/* Keeps a core from our other processes, whose net would silently replace this one's. Returns a
 * file descriptor to close when done, or -1. */
int tdl_ti_system_claim(guint core, GError **error);
