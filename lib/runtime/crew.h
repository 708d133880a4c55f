/* The EOPs of a deployment, each with a thread, and the scheduler that feeds them. */
#pragma once

#include "runtime/deployment.h"
#include "runtime/scheduler.h"

typedef struct _TdlCrew TdlCrew;

/* Takes both arguments, even on failure. `batch_size` is the scheduler's. */
TdlCrew *tdl_crew_start(TdlDeployment *deployment, TdlScheduler *scheduler, guint batch_size,
                        GError **error);
/* Ends the threads and frees everything. A thread that cannot be waited for, because it is the
 * calling one or its device does not answer, does the freeing when it ends. No line is left. */
void tdl_crew_dismiss(TdlCrew *crew);

guint tdl_crew_size(const TdlCrew *crew);
