/* A plan is one whole partition of a model into layer groups. */
#pragma once

#include "compile/backend.h"
#include "compile/layer_map.h"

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
  double seconds;    /* The back end's estimate, with launch and transfers. */
  gboolean borrowed; /* Another plan owns the program. */
} TdlGroup;

typedef struct _TdlPlan TdlPlan;

struct _TdlPlan {
  const TdlBackend *host;
  /* The first accelerator among its groups, or else the host. Other accelerators follow it. */
  const TdlBackend *backend;
  GArray *groups;  /* TdlGroup, in running order. */
  GArray *outputs; /* TdlSource, for each of the model's; no two are the same. */
  guint gang;
  /* Once a plan with followers is compiled: the same with their groups on the host. */
  TdlPlan *without_followers;
};

typedef struct {
  const TdlBackend *host;
  /* A node goes to the first that takes it, where that is worth while. There may be none. */
  const TdlBackend *const *accelerators;
  guint n_accelerators;
  const TdlLayerMap *pins; /* May be NULL. A node that its kind refuses goes to the host. */
  /* Groups with multiply-adds stay on an accelerator even where the host would be quicker. */
  gboolean insist;
} TdlPartitionOptions;

/* Fails with TIDLINFER_ERROR_UNSUPPORTED, and the first reason, if no accelerator gets anything. */
TdlPlan *tdl_partition(const TdlGraph *graph, const TdlPartitionOptions *options, GError **error);

TdlPlan *tdl_plan_new(const TdlBackend *host, guint n_outputs);
/* Takes `graph` and `sources`. */
void tdl_plan_add_group(TdlPlan *plan, const TdlBackend *backend, TdlGraph *graph, GArray *sources);
void tdl_plan_free(TdlPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlPlan, tdl_plan_free)

/* The options' gang applies to the plan's own back end. Their `device` is not read: each group gets
 * the one of `devices`, which ends with NULL, that is of its kind. */
gboolean tdl_plan_compile(TdlPlan *plan, const TdlCompileOptions *options,
                          const TdlDevice *const *devices, GError **error);
gboolean tdl_plan_uses(const TdlPlan *plan, const TdlBackend *backend);
/* How long a tensor takes to reach a device, or to come back. */
double tdl_transfer_seconds(const TdlBackend *backend, const TdlType *type);
/* The estimated time for one frame. */
double tdl_plan_seconds(const TdlPlan *plan);
/* The largest batch that a compiled group of its own back end takes. */
guint tdl_plan_max_batch(const TdlPlan *plan);

static inline TdlGroup *tdl_plan_group(const TdlPlan *plan, guint index) {
  return &g_array_index(plan->groups, TdlGroup, index);
}
