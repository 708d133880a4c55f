/* A model put on the devices that some options choose: its compiled plans and their instances. */
#pragma once

#include <tidlinfer/model.h>

#include "device/instance.h"
#include "device/planning.h"
#include "pool/trace.h"

typedef enum { TDL_JOIN_OVER, TDL_JOIN_WAITING, TDL_JOIN_PLANNING } TdlJoinState;

typedef struct {
  TidlInferModel *model;
  TdlPlanning *planning;
  TdlTrace *trace; /* May be NULL. */
  GAsyncQueue *warnings;
  TidlInferOptions *late_options; /* NULL unless some kinds join late. */

  /* Under tdl_instances_lock, once the pool's threads have started. */
  GPtrArray *instances; /* TdlInstance. Those that join late come last. */
  TdlJoinState join;
  TdlPlanning *late_planning; /* May be NULL. */
} TdlDeployment;

/* Only the host's instances are loaded, and no lease is requested. Errors name the model. */
TdlDeployment *tdl_deployment_new(TidlInferModel *model, const TidlInferOptions *options,
                                  GError **error);
void tdl_deployment_free(TdlDeployment *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlDeployment, tdl_deployment_free)

/* Adds the host's plan and instances as a fallback, unless the host has a plan. */
gboolean tdl_deployment_add_fallback(TdlDeployment *self, GError **error);

/* Finds and plans the kinds that join late, which takes long. Returns NULL after a warning. */
TdlPlanning *tdl_deployment_plan_late(const TdlDeployment *self);
/* Takes such a planning, and adds its instances. The caller holds tdl_instances_lock. */
void tdl_deployment_add_late(TdlDeployment *self, TdlPlanning *planning);

/* Queues a copy for tidlinfer_pool_pop_warning(). Any thread may call it. */
void tdl_deployment_warn(const TdlDeployment *self, const GError *warning);
