/* Brings back only the rows of an output that pass its filters.
 *
 * How many pass is not known when the download is enqueued, so it has room for twice the usual
 * number. If more pass, the job fetches the whole output after all. */
#pragma once

#include "backend/opencl/memory.h"

/* Sets `asked` unless the whole output must come back, or that is likely to be quicker. */
gboolean tdl_cl_ask_for_rows(TdlClCommands *commands, const TdlClExecutable *self,
                             const TdlJob *job, guint output, gboolean *asked, GError **error);
/* After the wait, puts any rows that were asked for in their places. Sets `too_many` if they did
 * not all come. */
gboolean tdl_cl_place_rows(const TdlClExecutable *self, const TdlJob *job, guint output,
                           gboolean *too_many, GError **error);
