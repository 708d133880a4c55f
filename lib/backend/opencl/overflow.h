/* Runs a batch again in float32, after a float16 has overflowed in it. The CPU does that, since it
 * is ready at once, where a driver may compile for longer than a job's deadline. */
#pragma once

#include "compile/backend.h"

typedef struct _TdlClRerunner TdlClRerunner;

/* It copies the graph, and compiles it when it is first needed. */
TdlClRerunner *tdl_cl_rerunner_new(const TdlGraph *graph);
void tdl_cl_rerunner_free(TdlClRerunner *self);
/* Writes all outputs of a job of `program`, but does not call `done`. Any thread may call it. */
gboolean tdl_cl_rerun(TdlClRerunner *self, const TdlProgram *program, TdlJob *job, GError **error);
