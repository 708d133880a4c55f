/* A frame skips inference for one of two reasons. It is late already, by a sink's QoS event or by
 * the clock; or the pool is so far behind that it would be. The second keeps a slow model from
 * ever blocking a camera. Where that forecast fails, the frame leaves at its deadline without its
 * results. */
#include "timing.h"

/* Jitter that is no reason to skip. */
#define GRACE (100 * GST_MSECOND)
/* How long skipping gets to show that it helps, and by how much it must. */
#define TRIAL_TIME GST_SECOND
#define TRIAL_GAIN (10 * GST_MSECOND)
/* The frames after which the latency may fall again. */
#define WINDOW 128
/* What is left of a frame's time for the elements downstream. */
#define DOWNSTREAM_TIME (10 * GST_MSECOND)
/* After this long without results, and a few runs, a late frame is better than none. */
#define MAX_RESULT_GAP (2 * GST_SECOND)

#define MIN_DEPTH 8
/* V4L2 has at most 32 buffers, so frames that are only skipped may not take the depth past this. */
#define MAX_DEPTH_FOR_INTERVAL 24
#define MAX_DEPTH_FOR_TIME 64

void tdl_timing_init(TdlTiming *timing) {
  *timing = (TdlTiming){.frame_time = GST_CLOCK_TIME_NONE};
  tdl_timing_flush(timing);
}

void tdl_timing_flush(TdlTiming *timing) {
  timing->earliest = timing->trial_start = timing->last_result = GST_CLOCK_TIME_NONE;
  timing->proportion = 1;
  timing->tolerated = 0;
}

static gboolean rate_is_known(const TdlTiming *timing) {
  return GST_CLOCK_TIME_IS_VALID(timing->frame_time) && timing->frame_time > 0;
}

void tdl_timing_note_qos(TdlTiming *timing, GstEvent *event) {
  GstQOSType type;
  double proportion;
  GstClockTimeDiff late;
  GstClockTime timestamp;
  gst_event_parse_qos(event, &type, &proportion, &late, &timestamp);
  if (type == GST_QOS_TYPE_THROTTLE || !GST_CLOCK_TIME_IS_VALID(timestamp))
    return;
  timing->proportion = proportion;
  if (late > 0)
    timing->earliest =
        timestamp + late + MIN(late, GST_SECOND) + (rate_is_known(timing) ? timing->frame_time : 0);
  else
    timing->earliest = timestamp - MIN((GstClockTime)-late, timestamp);
}

void tdl_timing_note_latency(TdlTiming *timing, GstQuery *query) {
  GstClockTime min;
  gst_query_parse_latency(query, &timing->live, &min, NULL);
  timing->upstream_latency = timing->live && GST_CLOCK_TIME_IS_VALID(min) ? min : 0;
}

/* The time in which the stream brings `frames` more frames to infer, or `limit` if that is less. */
static GstClockTime time_for(const TdlTiming *timing, const TdlSetup *setup, guint frames,
                             GstClockTime limit) {
  if (!rate_is_known(timing))
    return limit;
  const double time = (double)frames * setup->interval * timing->frame_time;
  return time < limit ? (GstClockTime)time : limit;
}

static GstClockTime batch_wait(const TdlTiming *timing, const TdlSetup *setup) {
  const TdlEngine *engine = setup->engine;
  if (engine->batch_size <= 1)
    return 0;
  if (setup->on_objects)
    return engine->batch_timeout;
  const guint more_frames = (engine->batch_size - 1 + setup->views - 1) / setup->views;
  return time_for(timing, setup, more_frames, engine->batch_timeout);
}

static GstClockTime with_headroom(GstClockTime time) {
  return time + time / 4 + 10 * GST_MSECOND;
}

/* It rises at once and falls slowly. */
static GstClockTime follow(GstClockTime estimate, GstClockTime sample) {
  return MAX(sample, (7 * estimate + sample) / 8);
}

/* With recurrent state one request runs at a time, however many devices there are. */
static guint capacity_of(const TdlSetup *setup) {
  return setup->is_recurrent && !setup->on_objects
             ? 2
             : tidlinfer_pool_get_capacity(setup->engine->pool);
}

/* A pool's capacity is twice what it runs at once, and a batch that is nearly full. */
static guint rounds_for(const TdlSetup *setup, guint requests) {
  const guint waiting = MAX(setup->engine->batch_size, 1) - 1, capacity = capacity_of(setup);
  const guint at_once = MAX((capacity - MIN(waiting, capacity)) / 2, 1);
  return (requests + at_once - 1) / at_once;
}

void tdl_timing_measure(TdlTiming *timing, const TdlSetup *setup, guint requests,
                        GstClockTime service, GstClockTime run_time) {
  const GstClockTime frame_run = run_time * rounds_for(setup, requests);
  /* If a run outlasts a frame, later frames queue for a device. Many applications ask for the
   * latency only once, so the first frame must allow for that. */
  const gboolean will_queue =
      timing->work == 0 && time_for(timing, setup, 1, frame_run) < frame_run;
  GstClockTime work = will_queue ? 2 * frame_run : frame_run;
  timing->run_time = follow(timing->run_time, run_time);
  timing->frame_run = follow(timing->frame_run, frame_run);
  /* A file fills the queue whatever the model's speed, so its waiting says nothing. */
  if (timing->live)
    work = MAX(work, service - MIN(service, batch_wait(timing, setup)));

  if (work > timing->work)
    timing->work = with_headroom(work);
  if (work > timing->goal)
    timing->goal = timing->work;
  /* Frames that wait for the sink become late by as much as the latency falls at once. */
  timing->work -= MIN(timing->work - timing->goal, timing->frame_time / 2);
  timing->worst_work = MAX(timing->worst_work, work);
  if (++timing->samples == WINDOW) {
    if (3 * with_headroom(timing->worst_work) < 2 * timing->work)
      timing->goal = with_headroom(timing->worst_work);
    timing->samples = 0;
    timing->worst_work = 0;
  }
}

GstClockTime tdl_timing_latency(const TdlTiming *timing, const TdlSetup *setup) {
  return batch_wait(timing, setup) + timing->work;
}

static gboolean has_seen_qos(const TdlTiming *timing) {
  return GST_CLOCK_TIME_IS_VALID(timing->earliest);
}

guint tdl_timing_depth(const TdlTiming *timing, const TdlSetup *setup) {
  const guint inferred = (capacity_of(setup) + setup->views - 1) / setup->views;
  const guint64 with_skipped = MIN((guint64)inferred * setup->interval, MAX_DEPTH_FOR_INTERVAL);
  /* One more is being pushed, and one waits behind it. */
  guint depth = MAX(MAX(inferred, (guint)with_skipped) + 2, MIN_DEPTH);

  /* Against the clock, frames keep coming while the oldest is worked on. The depth grows in steps,
   * since upstream must allocate again each time. */
  if (rate_is_known(timing) && (timing->live || has_seen_qos(timing))) {
    const GstClockTime span =
        timing->live ? tdl_timing_latency(timing, setup) : 3 * timing->frame_run;
    const guint frames = (guint)MIN(span / timing->frame_time + 2, MAX_DEPTH_FOR_TIME);
    depth = MAX(depth, GST_ROUND_UP_4(frames));
  }
  return depth;
}

void tdl_timing_add_latency(const TdlTiming *timing, const TdlSetup *setup, GstQuery *query) {
  gboolean live;
  GstClockTime min, max;
  gst_query_parse_latency(query, &live, &min, &max);
  const GstClockTime latency = tdl_timing_latency(timing, setup);
  if (GST_CLOCK_TIME_IS_VALID(max) && GST_CLOCK_TIME_IS_VALID(timing->frame_time))
    max += MAX(latency, tdl_timing_depth(timing, setup) * timing->frame_time);
  else if (GST_CLOCK_TIME_IS_VALID(max))
    max += latency;
  gst_query_set_latency(query, live, min + latency, max);
}

static gboolean on_the_clock(const TdlArrival *arrival) {
  return GST_CLOCK_TIME_IS_VALID(arrival->now) && GST_CLOCK_TIME_IS_VALID(arrival->timestamp);
}

/* After a seek, the element has the old base time until the sink has prerolled. */
GstClockTime tdl_timing_entered(const TdlTiming *timing, const TdlArrival *arrival) {
  return timing->live || has_seen_qos(timing) ? arrival->now : GST_CLOCK_TIME_NONE;
}

GstClockTime tdl_timing_arrived(const TdlTiming *timing, const TdlArrival *arrival) {
  if (!on_the_clock(arrival))
    return GST_CLOCK_TIME_NONE;
  return MAX(arrival->now, arrival->timestamp + timing->upstream_latency);
}

static GstClockTimeDiff lateness_of(const TdlTiming *timing, const TdlSetup *setup,
                                    const TdlArrival *arrival) {
  GstClockTimeDiff lateness = -(GstClockTimeDiff)GRACE;
  if (has_seen_qos(timing) && !arrival->was_held)
    lateness = MAX(lateness, GST_CLOCK_DIFF(arrival->timestamp, timing->earliest));
  if (timing->live && on_the_clock(arrival)) {
    /* A pipeline that waits for a slower branch leaves that much more time. */
    const GstClockTime own = tdl_timing_latency(timing, setup);
    const GstClockTime allowed =
        MAX(timing->upstream_latency + own, timing->pipeline_latency) - own;
    lateness = MAX(lateness, GST_CLOCK_DIFF(arrival->timestamp + allowed + GRACE, arrival->now));
  }
  return lateness;
}

/* Frames can be late through no fault of ours, say from a camera that understates its latency. If
 * they stay as late while nothing is inferred, that lateness is put up with from then on. */
static gboolean skipping_may_help(TdlTiming *timing, const TdlArrival *arrival,
                                  GstClockTimeDiff lateness) {
  timing->tolerated = CLAMP(lateness + (GstClockTimeDiff)GRACE, 0, timing->tolerated);
  if (lateness <= timing->tolerated) {
    timing->trial_start = GST_CLOCK_TIME_NONE;
    return FALSE;
  }
  if (arrival->requests_ahead > 0 || arrival->timestamp < timing->trial_start ||
      lateness < timing->trial_lateness - (GstClockTimeDiff)TRIAL_GAIN) {
    timing->trial_start = arrival->timestamp;
    timing->trial_lateness = lateness;
  }
  if (arrival->timestamp - timing->trial_start < TRIAL_TIME)
    return TRUE;
  timing->tolerated = lateness + (GstClockTimeDiff)GRACE;
  timing->trial_start = GST_CLOCK_TIME_NONE;
  return FALSE;
}

static gboolean pool_is_behind(const TdlTiming *timing, const TdlSetup *setup,
                               const TdlArrival *arrival) {
  if (arrival->requests_ahead == 0 || !on_the_clock(arrival))
    return FALSE;
  /* A full pool takes about two runs to empty. */
  const guint capacity = capacity_of(setup);
  const GstClockTime wait = 2 * timing->run_time * arrival->requests_ahead / capacity;
  /* A file's frames come early, so ask whether this one can be done in time. */
  if (!timing->live)
    return has_seen_qos(timing) && arrival->now + with_headroom(wait + timing->frame_run) >
                                       arrival->timestamp + timing->pipeline_latency;

  /* This also thins out a burst, in which no frame has waited yet. */
  const gboolean is_full = arrival->requests_ahead >= capacity;
  if (is_full && wait > GRACE && arrival->now >= arrival->timestamp)
    return TRUE;
  /* With room in the pool, the oldest frame may just be running. */
  const GstClockTime allowed_wait =
      batch_wait(timing, setup) + (is_full ? 0 : timing->run_time) + GRACE;
  return GST_CLOCK_TIME_IS_VALID(arrival->oldest_ahead) &&
         arrival->now > arrival->oldest_ahead + allowed_wait;
}

gboolean tdl_timing_should_skip(TdlTiming *timing, const TdlSetup *setup, const TdlArrival *arrival,
                                GstClockTimeDiff *lateness) {
  if (!setup->qos || !GST_CLOCK_TIME_IS_VALID(arrival->timestamp))
    return FALSE;
  *lateness = lateness_of(timing, setup, arrival);
  return skipping_may_help(timing, arrival, *lateness) || pool_is_behind(timing, setup, arrival);
}

GstClockTime tdl_timing_deadline(const TdlTiming *timing, const TdlSetup *setup,
                                 GstClockTime timestamp, GstClockTime entered) {
  /* Only a sink that sends QoS events is known to mind. */
  if (!setup->qos || !has_seen_qos(timing) || !GST_CLOCK_TIME_IS_VALID(timestamp) ||
      !GST_CLOCK_TIME_IS_VALID(timing->last_result) ||
      timestamp > timing->last_result + MAX_RESULT_GAP + 4 * timing->frame_run)
    return GST_CLOCK_TIME_NONE;
  const GstClockTime due = timestamp + timing->pipeline_latency;
  const GstClockTime deadline = due - MIN(due, DOWNSTREAM_TIME);
  /* A frame that came too late for it was let in knowingly. */
  return GST_CLOCK_TIME_IS_VALID(entered) && entered >= deadline ? GST_CLOCK_TIME_NONE : deadline;
}
