/* A description's values, as an EOP needs them. */
#pragma once

#include <tidlinfer/description.h>

#include "vision/alignment.h"
#include "vision/decoders/decoder.h"
#include "vision/preprocess/preprocess.h"

/* One of the model's inputs takes the image. */
typedef struct {
  TidlInferModel *model;
  GPtrArray *filled;     /* For each input a GBytes of its type, or NULL if it takes the image. */
  GArray *state_sources; /* See tdl_state_sources(). */
  TdlImageAxes axes;
  int width, height;
  TdlFit fit;
  float crop_fraction;
  TdlAlign align;
  float crop_margin;
  TdlPixelSettings pixels;
  gboolean attach_tensors;
} TdlFeed;

const TdlFeed *tdl_description_feed(TidlInferDescription *description);
/* NULL if it has no decoder. */
const TdlDecodeSettings *tdl_description_decode_settings(TidlInferDescription *description);

/* `outputs` are the model's, as a result holds them: float32, or integers that were never
 * quantised. Adds nothing if the model has no decoder. It fails if they hold what the decoder's
 * layout cannot, and the findings are then of no use. Any thread may call it. */
gboolean tdl_description_decode(TidlInferDescription *description, const TdlTensor *outputs,
                                const TdlPlacement *placement, TdlFindings *findings,
                                GError **error);

/* The output of which its decoder reads only a part, or -1. */
int tdl_description_needs(TidlInferDescription *description, TdlTablePart *part, float *floor);
/* Decodes when only that part is there. `rows` are its rows in order, or NULL if all is there. */
gboolean tdl_description_decode_part(TidlInferDescription *description, const TdlTensor *outputs,
                                     const GArray *rows, const TdlPlacement *placement,
                                     TdlFindings *findings, GError **error);
