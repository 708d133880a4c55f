/* Times the variants of a launch on the device, in the executable's own buffers. */
#pragma once

#include "backend/opencl/executable.h"

/* The time of a variant that was not timed, or did not build, fit or run. */
#define TDL_CL_NO_TIME G_MAXUINT32

/* Gives each variant's time for so many frames, in tenths of a microsecond. `queue` has profiling.
 * It builds nothing after `end`, a time of tdl_now_ns(), and returns FALSE if that left some out.
 */
gboolean tdl_cl_time_variants(TdlClExecutable *executable, cl_command_queue queue,
                              const TdlClLaunch *launch, guint frames, gint64 end, guint32 *times);
