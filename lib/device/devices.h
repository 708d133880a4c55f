/* The `device` option, and the report of what there is. */
#pragma once

#include "compile/plan.h"

/* The devices of one back end that a `device` option lists. */
typedef struct {
  const TdlBackend *backend;
  GPtrArray *devices;           /* TdlDevice; they live as long as the process. */
  GPtrArray *named;             /* Those of them that were given by number. */
  gboolean automatic;           /* Only `auto` listed them. */
  const TdlPlan *plan;          /* The one that they have a part in, once there is one. */
  const TdlPlan *takeover_plan; /* For a follower, one that needs no lead. May be NULL. */
} TdlDeviceChoice;

/* Beside the host, some kinds join a pool only once it is at work. */
typedef enum { TDL_KINDS_ALL, TDL_KINDS_EARLY, TDL_KINDS_LATE } TdlKinds;

/* Whether a `device` option lists the host, and a kind that joins late. It opens no driver. */
gboolean tdl_devices_join_late(const char *option);

/* Parses a `device` option; NULL is "auto". Returns at least one TdlDeviceChoice, in the order of
 * the list. While another is left, a kind that has no device only adds a GError to `left_out`.
 * Of the late kinds there may be none. `timeout` is tdl_discover()'s. */
GPtrArray *tdl_devices_choose(const char *option, TdlKinds kinds, gint64 timeout,
                              GPtrArray *left_out, GError **error);
/* May return NULL. */
const TdlDeviceChoice *tdl_devices_find(const GPtrArray *choices, const char *kind);
/* Adds the choice of all the host's devices, to choices that lack the host. */
const TdlDeviceChoice *tdl_devices_add_host(GPtrArray *choices);

/* One of a back end's devices, counting round and round. */
const TdlDevice *tdl_devices_nth(const TdlBackend *backend, guint n, GError **error);

/* "cpu.1". */
char *tdl_device_name(const TdlDevice *device);
