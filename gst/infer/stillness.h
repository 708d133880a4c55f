/* Decides which frames are still: those for which the results of the last inferred one hold. It
 * belongs to upstream's thread. */
#pragma once

#include "analytics/motion.h"
#include "frame.h"
#include "frame_timer.h"

typedef struct {
  TdlFrameTimer timer;
  TdlSetup *setup;   /* Of the last frame, or NULL. */
  TdlMotion *motion; /* NULL without skip-still. */
  GstBuffer *held;   /* The last frame, if `tidlsrc` may be about to repeat it. */
  GArray *boxes;     /* In a cascade, of the objects that the last frame came with. */
  double since_change, since_inferred; /* Seconds. */
  gboolean has_results;                /* The last frame was submitted, or still. */
} TdlStillness;

/* Forgets all frames, and frees what it holds. */
void tdl_stillness_reset(TdlStillness *self);
/* Takes every frame, in order. `source` is the pad by which it will leave. */
gboolean tdl_stillness_judge(TdlStillness *self, const TdlFrame *frame, const GstVideoInfo *info,
                             GstPad *source);
/* Says what became of a frame that was not still, or that the last results were lost. */
void tdl_stillness_note_inference(TdlStillness *self, gboolean has_results);
