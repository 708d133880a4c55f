/* Hides the patches of a frame, or all but them. */
#pragma once

#include "cover.h"
#include "overlay/canvas.h"

/* With NULL for `patches` it hides the whole frame. */
void tdl_blur_paint(TdlCanvas *canvas, const GArray *patches, const TdlBlurRules *rules);
