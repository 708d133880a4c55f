/* Latency, lateness and how many frames to hold. It reads no clock and takes no lock. */
#pragma once

#include "setup.h"

typedef struct {
  /* What the pipeline has said. */
  GstClockTime frame_time; /* In running time; none if the rate is unknown. */
  gboolean live;
  GstClockTime upstream_latency, pipeline_latency;
  GstClockTime earliest; /* From the last QoS event: frames before it are late. None without one. */
  double proportion;

  /* What has been measured. */
  GstClockTime run_time;   /* Of one request. */
  GstClockTime frame_run;  /* Of all a frame's requests, in an idle pool. */
  GstClockTime work;       /* The latency that is reported, less the wait for a batch. */
  GstClockTime goal;       /* What `work` is falling to. */
  GstClockTime worst_work; /* Among the last `samples` frames. */
  guint samples;
  GstClockTime last_result; /* The running time of the last frame that left with results. */

  /* Lateness that skipping did not cure, and the trial that finds it out. */
  GstClockTimeDiff tolerated;
  GstClockTime trial_start;
  GstClockTimeDiff trial_lateness;
} TdlTiming;

/* A frame that has just arrived, and what is ahead of it. Times are running times, or none. */
typedef struct {
  GstClockTime timestamp;
  GstClockTime now;
  gboolean was_held;    /* By its source, so that a sink finds it late through no fault of ours. */
  guint requests_ahead; /* This stream's unanswered requests, */
  GstClockTime oldest_ahead; /* and when the first of them arrived. */
} TdlArrival;

void tdl_timing_init(TdlTiming *timing);
void tdl_timing_flush(TdlTiming *timing);
void tdl_timing_note_qos(TdlTiming *timing, GstEvent *event);
/* Reads upstream's answer to a latency query. */
void tdl_timing_note_latency(TdlTiming *timing, GstQuery *query);
/* `service` is the time from submitting a frame to its last result. */
void tdl_timing_measure(TdlTiming *timing, const TdlSetup *setup, guint requests,
                        GstClockTime service, GstClockTime run_time);

GstClockTime tdl_timing_latency(const TdlTiming *timing, const TdlSetup *setup);
/* The most frames that the element holds. */
guint tdl_timing_depth(const TdlTiming *timing, const TdlSetup *setup);
/* Adds the element's share to upstream's answer. */
void tdl_timing_add_latency(const TdlTiming *timing, const TdlSetup *setup, GstQuery *query);

/* When a frame came, or none if the clock cannot be trusted yet. */
GstClockTime tdl_timing_entered(const TdlTiming *timing, const TdlArrival *arrival);
/* The time from which a frame counts as waiting. */
GstClockTime tdl_timing_arrived(const TdlTiming *timing, const TdlArrival *arrival);
/* Whether to pass a frame on without inference. `lateness` is negative if it is not late yet. */
gboolean tdl_timing_should_skip(TdlTiming *timing, const TdlSetup *setup, const TdlArrival *arrival,
                                GstClockTimeDiff *lateness);
/* The running time at which a frame must go on without its results, or none. */
GstClockTime tdl_timing_deadline(const TdlTiming *timing, const TdlSetup *setup,
                                 GstClockTime timestamp, GstClockTime entered);
