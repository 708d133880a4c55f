/* What is known about whether a device computes a program rightly. A verdict is kept with the
 * program, and in the cache, until the driver, the kernels or the weights change. */
#pragma once

#include "backend/opencl/program.h"

/* Once `n_devices` have a verdict, the program's graph is freed. With 0 it never is. */
TdlClVerdicts *tdl_cl_verdicts_new(guint n_devices);
void tdl_cl_verdicts_free(TdlClVerdicts *self);

/* The program's graph, which then stays for as long as the program. Fails if it is gone. */
const TdlGraph *tdl_cl_keep_graph(const TdlClProgram *program, GError **error);

/* The back end's hooks. */
gboolean tdl_cl_needs_preparing(const TdlProgram *base, const TdlDevice *device);
TdlVerdict tdl_cl_verify(TdlExecutable *executable, const gint *cancelled, GError **error);

/* Reads a cache entry. It gives no verdict unless that is of the kernels with this fingerprint, and
 * sets the error for a wrong one. */
TdlVerdict tdl_cl_verdict_parse(GBytes *entry, const char *fingerprint, GError **error);
