/* From an image's components to a model's channels. */
#pragma once

#include "vision/image.h"
#include "vision/pixel_kernels.h"
#include "vision/preprocess.h"

/* A grey image counts as three equal components. */
TdlColourMatrix tdl_colour_matrix(TdlColourModel model, const TdlColorimetry *colorimetry,
                                  TdlChannelOrder order);

static inline int tdl_channel_count(TdlChannelOrder order) {
  return order == TDL_CHANNELS_GRAY ? 1 : 3;
}
