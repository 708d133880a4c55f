/* Chooses a variant for each launch: as the last load did, or by times that the cache has or that
 * are measured now. A launch without variants has choice 0. */
#pragma once

#include "backend/opencl/executable.h"

/* The executable has its buffers, and the code from the generator. */
void tdl_cl_choose_variants(TdlClExecutable *executable, guint32 *choices);
/* Makes them those of the next load. */
void tdl_cl_save_choices(const TdlClExecutable *executable, const guint32 *choices);
/* Reads them from a cache's record. Returns FALSE unless the code has them all. */
gboolean tdl_cl_unpack_choices(const TdlClCode *code, GBytes *record, guint32 *choices);

/* Changes a choice to the next variant whose work-groups are within a limit, or else returns FALSE.
 * A limit of 0 stands for too much local memory. */
gboolean tdl_cl_choose_smaller(const TdlClCode *code, const TdlClLaunch *launch, gsize limit,
                               guint32 *choice);
