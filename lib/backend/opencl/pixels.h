/* Brings a job's pictures to the device as bytes, and makes floats of them there. */
#pragma once

#include "backend/opencl/memory.h"

/* For the frames whose binding of that input has pixels. */
gboolean tdl_cl_send_pixels(TdlClCommands *commands, const TdlClExecutable *self, const TdlJob *job,
                            guint input, GError **error);
/* As the job's last commands: gets back the memory that the device read them from. */
gboolean tdl_cl_reclaim_pixels(TdlClCommands *commands, const TdlJob *job, guint input,
                               GError **error);
