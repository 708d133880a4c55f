/* The process's cores and who has them, and TI's environment variables for them. Any thread may
 * call these. The cores are counted by the first call, whose `subgraphs` stays in force. */
#pragma once

#include <tidlinfer/options.h>

#include "compat/cores.h"

int tdl_board_preferred_batch(int subgraphs);
TdlCoreShare tdl_board_take(int subgraphs, int subgraph, gboolean splits);
void tdl_board_give_back(TdlCoreShare share);
/* The options for a pool on these cores. */
TidlInferOptions *tdl_board_options(TdlCoreShare share, GError **error);
