/* A model put on the devices that some options choose: their leases, plans and stations. */
#pragma once

#include <tidlinfer/model.h>

#include "runtime/station.h"

typedef struct {
  TidlInferModel *model;
  GPtrArray *choices;  /* TdlDeviceChoice */
  GPtrArray *plans;    /* TdlPlan */
  GPtrArray *stations; /* TdlStation */
} TdlDeployment;

/* Errors name the model. */
TdlDeployment *tdl_deployment_new(TidlInferModel *model, const TidlInferOptions *options,
                                  GError **error);
void tdl_deployment_free(TdlDeployment *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlDeployment, tdl_deployment_free)
