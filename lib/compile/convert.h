/* Moves a tensor from one layout, element type and quantisation to another. */
#pragma once

#include "compile/backend.h"
#include "graph/copy.h"

/* Gives the target the source's real values; the ports have one shape. Where the target port has
 * scale_per_frame, this picks a quantisation that covers the values and stores it in `target`. */
void tdl_convert(const TdlPort *source_port, const TdlBinding *source, const TdlPort *target_port,
                 TdlBinding *target);

/* The finest quantisation that holds 0 and the reals from `low` to `high`. For a signed type its
 * zero point is 0. */
TdlQuant tdl_quant_covering(TdlDType dtype, double low, double high);
