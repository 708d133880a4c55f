#pragma once

#include "backend/cpu/builder.h"

/* Adds the steps of an ATTENTION node in 16 bits, if the node allows that and it is faster. */
gboolean tdl_add_half_attention_steps(TdlBuilder *builder);
