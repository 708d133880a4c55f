/* The process-wide registry of devices. Any thread may use it. */
#pragma once

#include "compile/backend.h"

/* The devices of one back end that a `device` option lists. */
typedef struct {
  const TdlBackend *backend;
  GPtrArray *devices; /* TdlDevice; they live as long as the process. */
  GPtrArray *named;   /* Those of them that were given by number, and so must be free. */
  gboolean automatic; /* Only `auto` listed them, so the pool can do without. */
  gboolean leased;
} TdlDeviceChoice;

/* Parses a `device` option; NULL is "auto". Returns at least one TdlDeviceChoice, in the order of
 * the list. Freeing the array gives back their leases. */
GPtrArray *tdl_devices_choose(const char *option, GError **error);

/* Leases the choice's devices if they are exclusive, and drops from it those that another pool
 * has. Fails if none is left, or one that was named is taken. `holder` is for messages. */
gboolean tdl_devices_lease(TdlDeviceChoice *choice, const char *holder, GError **error);

/* One of a back end's devices, counting round and round. */
const TdlDevice *tdl_devices_nth(const TdlBackend *backend, guint n, GError **error);

/* "cpu.1". */
char *tdl_device_name(const TdlDevice *device);
