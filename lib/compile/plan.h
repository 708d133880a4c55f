/* A plan is one whole partition of a model into layer groups. */
#pragma once

#include "compile/backend.h"

#define TDL_MODEL_INPUT (-1)

/* Where a tensor comes from: an output of an earlier group, or an input of the model. */
typedef struct {
  int group; /* Or TDL_MODEL_INPUT. */
  guint index;
} TdlSource;

typedef struct {
  const TdlBackend *backend;
  TdlGraph *graph;     /* Until it is compiled. */
  TdlProgram *program; /* From then on. */
  GArray *sources;     /* TdlSource, for each input. */
  guint n_nodes;
  guint64 macs;
  double seconds; /* The back end's estimate. */
} TdlGroup;

typedef struct {
  const TdlBackend *backend; /* The one that it was made for; other groups are the host's. */
  GArray *groups;            /* TdlGroup, in running order. */
  GArray *outputs;           /* TdlSource, for each of the model's; no two are the same. */
  guint gang;
} TdlPlan;

/* Gives `backend` as much of the graph as is worth while, and `host` the rest. Fails with
 * TIDLINFER_ERROR_UNSUPPORTED, and the first reason, if that leaves the back end nothing. */
TdlPlan *tdl_partition(const TdlGraph *graph, const TdlBackend *backend, const TdlBackend *host,
                       GError **error);
void tdl_plan_free(TdlPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlPlan, tdl_plan_free)

/* The options' gang applies to the groups of the plan's own back end. */
gboolean tdl_plan_compile(TdlPlan *plan, const TdlCompileOptions *options, GError **error);
/* The estimated time for one frame. */
double tdl_plan_seconds(const TdlPlan *plan);
/* The largest batch that a compiled group of its own back end takes. */
guint tdl_plan_max_batch(const TdlPlan *plan);

static inline TdlGroup *tdl_plan_group(const TdlPlan *plan, guint index) {
  return &g_array_index(plan->groups, TdlGroup, index);
}
