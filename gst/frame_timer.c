#include "frame_timer.h"

#include "elements.h"

static GstClockTime usual_step(const TdlFrameTimer *timer) {
  return timer->frame_time > 0 ? timer->frame_time : GST_SECOND / TDL_USUAL_FRAME_RATE;
}

void tdl_frame_timer_set_caps(TdlFrameTimer *timer, const GstCaps *caps) {
  int frames = 0, seconds = 1;
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &frames, &seconds);
  timer->frame_time = frames > 0 ? gst_util_uint64_scale_int(GST_SECOND, seconds, frames) : 0;
}

void tdl_frame_timer_reset(TdlFrameTimer *timer) {
  timer->last_pts = GST_CLOCK_TIME_NONE;
}

GstClockTime tdl_frame_timer_stamp(TdlFrameTimer *timer, GstClockTime pts) {
  if (!GST_CLOCK_TIME_IS_VALID(pts))
    pts = GST_CLOCK_TIME_IS_VALID(timer->last_pts) ? timer->last_pts + usual_step(timer) : 0;
  return timer->last_pts = pts;
}

TdlAge tdl_frame_timer_step(TdlFrameTimer *timer, GstClockTime pts) {
  const GstClockTime last = timer->last_pts, frame_time = timer->frame_time;
  timer->last_pts = pts;
  /* Timestamps fall when a stream plays backwards. */
  GstClockTime step = MAX(pts, last) - MIN(pts, last);
  if (!GST_CLOCK_TIME_IS_VALID(pts) || !GST_CLOCK_TIME_IS_VALID(last) || step == 0)
    step = usual_step(timer);
  const guint64 frames = frame_time > 0 ? (step + frame_time / 2) / frame_time : 1;
  return (TdlAge){CLAMP(frames, 1, G_MAXINT), (double)step / GST_SECOND};
}
