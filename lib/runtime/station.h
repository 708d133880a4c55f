/* A station is one device, or one gang of them, with its groups of a plan loaded. The EOPs on it
 * share its executables and take turns on its contexts. */
#pragma once

#include "compile/plan.h"

typedef struct {
  const TdlPlan *plan;
  const TdlDevice *const *devices; /* As many as the plan's gang. */
  TdlExecutable **executables;     /* For each group; NULL for one that is left to the host. */
  GMutex *contexts;                /* Each is held while a job uses it. */
} TdlStation;

/* The plan and the array of devices must outlive it. */
TdlStation *tdl_station_new(const TdlPlan *plan, const TdlDevice *const *devices, GError **error);
void tdl_station_free(TdlStation *station);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlStation, tdl_station_free)

/* Loads a group, naming the device in the error. */
TdlExecutable *tdl_group_load(const TdlGroup *group, const TdlDevice *const *devices,
                              GError **error);
