/* A deployment's threads: one for each EOP, a loader for each accelerator, and one that watches the
 * accelerators' deadlines. It tells the scheduler which instances may have work. */
#pragma once

#include "pool/deployment.h"
#include "pool/scheduler.h"

typedef struct _TdlPoolThreads TdlPoolThreads;

/* Takes the deployment and the scheduler, even on failure. `replaced` may be NULL; its devices are
 * waited for without a warning. `batch_size` is the scheduler's. It waits a few seconds for
 * accelerators to load; slower ones join later. It fails if every device has. */
TdlPoolThreads *tdl_threads_start(TdlDeployment *deployment, const TdlDeployment *replaced,
                                  TdlScheduler *scheduler, guint batch_size, GError **error);
/* Ends the threads and frees everything. A thread that cannot be waited for, because it is the
 * calling one or its device does not answer, does the freeing when it ends. No queue is left. */
void tdl_threads_stop(TdlPoolThreads *self);

/* The caller holds tdl_instances_lock. */
guint tdl_threads_count_eops(const TdlPoolThreads *self);
/* As tidlinfer_pool_get_capacity(). */
guint tdl_threads_capacity(const TdlPoolThreads *self);
