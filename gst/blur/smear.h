/* Makes a part of a frame unrecognisable. Only the means of a few large cells are left of it, with
 * smooth steps between them, so no filter can bring the detail back. */
#pragma once

#include "overlay/canvas.h"

/* `rect` lies within the frame. `coverage` has a byte for each pixel of the whole frame, or is NULL
 * for all of the rectangle. */
void tdl_smear(TdlCanvas *canvas, TdlRect rect, int cell_size, const guint8 *coverage, int stride);
