/* The time from frame to frame, also where timestamps are missing. It then goes by the caps, and
 * without a rate there by TDL_USUAL_FRAME_RATE. */
#pragma once

#include "analytics/age.h"

#include <gst/gst.h>

typedef struct {
  GstClockTime frame_time; /* From the caps; 0 if the rate varies. */
  GstClockTime last_pts;
} TdlFrameTimer;

void tdl_frame_timer_set_caps(TdlFrameTimer *timer, const GstCaps *caps);
/* Call it at the start, and wherever a scene ends. */
void tdl_frame_timer_reset(TdlFrameTimer *timer);
/* Each frame goes to one of these two. The first returns `pts`, or a time after the last frame's.
 */
GstClockTime tdl_frame_timer_stamp(TdlFrameTimer *timer, GstClockTime pts);
/* How far a frame is from the last. That is more than one frame where some were dropped upstream.
 */
TdlAge tdl_frame_timer_step(TdlFrameTimer *timer, GstClockTime pts);
