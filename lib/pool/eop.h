/* An execution object pipeline: a plan with its own buffers for a batch. One
 * thread at a time uses it: fill slots, run them, collect each. */
#pragma once

#include "device/instance.h"
#include "pool/request.h"
#include "pool/trace.h"

typedef struct _TdlEop TdlEop;

typedef struct {
  const TdlGraph *model;
  const TdlPlan *plan;
  const TdlPlan *claimed_plan; /* What the instances must have loaded: `plan`, or its chain. */
  const TdlDevice *lead;       /* The one of the plan's own back end that it works for. */
  guint number;                /* Its place among the pool's EOPs. */
  guint slots;
  guint spare_outputs; /* How many sets of output tensors to keep for reuse. */
  /* May be NULL. Called for each step, perhaps from a back end's thread. `device` is NULL for the
   * EOP's own conversions. */
  void (*trace)(const TdlTraceEvent *event, const TdlDevice *device, gpointer user_data);
  /* May be NULL. Called for each stage of a request, on the EOP's thread. */
  void (*slice)(const TdlSlice *slice, gpointer user_data);
  void (*give_up)(gpointer user_data); /* As in TdlContextClaim. */
  gpointer user_data;
} TdlEopSetup;

TdlEop *tdl_eop_new(const TdlEopSetup *setup, GError **error);
void tdl_eop_free(TdlEop *eop);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlEop, tdl_eop_free)

/* A batch of at most `count` may start with this, to use memory that the devices reach faster.
 * They cannot be unloaded until it is given back. `route` is as for tdl_eop_run(). */
void tdl_eop_borrow(TdlEop *eop, TdlInstance *const *route, guint count);
void tdl_eop_give_back(TdlEop *eop);

/* After this the request's image or tensors are no longer needed. */
gboolean tdl_eop_fill(TdlEop *eop, guint slot, const TdlRequest *request, GError **error);

typedef enum { TDL_RUN_DONE, TDL_RUN_FAILED, TDL_RUN_DEVICE_LOST } TdlRunOutcome;

/* Runs the first `count` slots. `route` has an instance for each group, but for the host's groups
 * in an accelerator's plan. `cancelled` is as in TdlJob; if it gets set, collect nothing. */
TdlRunOutcome tdl_eop_run(TdlEop *eop, TdlInstance *const *route, guint count,
                          const gint *cancelled, GError **error);
/* Gives the result a slot's tensors and what the request's decoder finds in them. */
void tdl_eop_collect(TdlEop *eop, guint slot, const TdlRequest *request, TidlInferResult *result);
