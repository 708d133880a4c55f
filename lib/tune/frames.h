/* The frames that a model is tuned on: a bounded, varied few of all that are offered. */
#pragma once

#include "model/description.h"

/* Pixels as the model's input gets them, before mean and std: RGB or grey, at the input's size. */
typedef struct {
  GBytes *pixels;
  TdlRect picture; /* The part that is no border. */
} TdlSample;

typedef struct {
  guint64 offered, featureless;
} TdlFrameCounts;

typedef struct _TdlFrames TdlFrames;

/* `feed` must outlive them. */
TdlFrames *tdl_frames_new(const TdlFeed *feed);
void tdl_frames_free(TdlFrames *frames);

/* Frames of one `source` are a video, and come in order. */
gboolean tdl_frames_add(TdlFrames *frames, const TidlInferImage *image, guint source,
                        GError **error);
TdlFrameCounts tdl_frames_count(const TdlFrames *frames);

/* Arrays of TdlSample that clear their items. */
GArray *tdl_samples_new(void);
/* Divides the frames in two, so that no frame of one part has a neighbour in the other. In each,
 * the frames that differ most from those before them come first. */
void tdl_frames_divide(const TdlFrames *frames, GArray *to_learn_from, GArray *set_aside);

/* Samples take turns: a frame as it is, a varied one, and a mosaic. */
#define TDL_SAMPLE_KINDS 3

/* Up to `count` samples: the first frames, and between them ones that are zoomed, mirrored and lit
 * anew, which stand in for what the scene did not show. A mosaic joins four such parts. */
GArray *tdl_samples_vary(const TdlFeed *feed, const GArray *frames, guint count,
                         gboolean with_mosaics, GError **error);

TidlInferImage *tdl_sample_image(const TdlFeed *feed, const TdlSample *sample);
