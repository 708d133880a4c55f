/* Whether a device computes a program as the host does. */
#pragma once

#include "backend/opencl/executable.h"

/* `graph` is the program's. The error of a wrong verdict names the first kernel that is wrong. */
TdlVerdict tdl_cl_check_agreement(TdlClExecutable *self, const TdlGraph *graph,
                                  const gint *cancelled, GError **error);
