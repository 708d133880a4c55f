/* Which plans a model gets on the devices that some options choose. They are compiled, not loaded.
 */
#pragma once

#include <tidlinfer/model.h>

#include "device/devices.h"
#include "model/device_options.h"

/* When the host's own plan takes frames. */
typedef enum {
  TDL_HOST_BESIDE,   /* Always. */
  TDL_HOST_SPARE,    /* When the others have failed or are leased out: it ignores `layer-map`. */
  TDL_HOST_FALLBACK, /* Only while the others are leased out: it was not listed. */
} TdlHostRole;

typedef struct {
  TidlInferModel *model;
  TdlGraph *graph;           /* With its weights, until the last plan is made. */
  const char *precision;     /* See tdl_model_precision(). */
  GPtrArray *choices;        /* TdlDeviceChoice, each with a plan. */
  GPtrArray *plans;          /* TdlPlan */
  GPtrArray *takeover_plans; /* TdlPlan */
  GPtrArray *left_out;       /* A GError for each kind that was listed and has no part. */
  TdlKinds kinds;
  TdlHostRole host_role;
  TdlDeadlines deadlines;
  TdlCompileOptions compile; /* It owns the settings. */
  gboolean for_latency;
} TdlPlanning;

/* Of `dumping`, only the dump functions and their data are read. The model must outlive the
 * result. The late kinds are planned as beside the host, and may all be left out. */
TdlPlanning *tdl_planning_new(TidlInferModel *model, const TidlInferOptions *options,
                              TdlKinds kinds, const TdlCompileOptions *dumping, GError **error);
void tdl_planning_free(TdlPlanning *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlPlanning, tdl_planning_free)

/* Gives each kind that follows in a chain a plan of its own too, if it can run the model. */
void tdl_planning_add_takeover_plans(TdlPlanning *self);
/* Gives the host, which was not listed, a plan. Returns its choice. */
const TdlDeviceChoice *tdl_planning_add_fallback(TdlPlanning *self, GError **error);
/* Frees the weights that the programs do not need. No plan can be added after it. */
void tdl_planning_finish(TdlPlanning *self);
