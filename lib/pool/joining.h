/* When the kinds that join a pool late are looked for. Finding a driver and planning for it cost
 * processor time, so a pool that does little work never does. */
#pragma once

#include "pool/deployment.h"
#include "pool/scheduler.h"

/* Returns, with the state TDL_JOIN_PLANNING, once the pool has worked enough or is hurried; or
 * FALSE if it stops first. */
gboolean tdl_joining_wait_until_due(TdlDeployment *deployment, TdlScheduler *scheduler);
/* Makes it due now, and waits until the kinds have their instances or are left out. */
void tdl_joining_hurry(TdlDeployment *deployment);
