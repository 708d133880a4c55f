/* Whether a device adds anything to its pool. Its own rate does not say: its driver may spin, and
 * it may share memory bandwidth and power with the cores. So the whole pool is measured without it
 * and with it, in turn, and then it is used or left idle until the next trial.
 *
 * Times are microseconds. Nothing here locks, or reads a clock. */
#pragma once

#include <glib.h>

/* What a pool has done, in all or over some time. */
typedef struct {
  double time;
  double finished;     /* Requests. */
  double busy_time;    /* With any request unfinished. */
  double request_time; /* The sum of how long each was unfinished. */
} TdlWork;

typedef struct {
  TdlWork work;
  guint unfinished;
} TdlWorkMeter;

/* Call it whenever the number of unfinished requests may have changed. */
void tdl_work_meter_note(TdlWorkMeter *meter, guint unfinished, gint64 now);

typedef enum {
  TDL_GAIN_IDLE,
  TDL_GAIN_USED,
  /* The steps of a trial. The last three repeat until the answer is clear. */
  TDL_GAIN_LEAVING,
  TDL_GAIN_WITHOUT,
  TDL_GAIN_WITH,
  TDL_GAIN_DRAINING,
} TdlGainPhase;

/* Zeros are a device that is idle, and due for its first trial. */
typedef struct {
  TdlGainPhase phase;
  TdlWork mark; /* The pool's when this span of measuring began. */
  TdlWork without, with;
  double span; /* The length of the last one without it. */
  guint rounds;
  gboolean was_used;
  double ended, rest; /* When the last trial did, and how long until the next. */
} TdlGain;

/* Call it when requests have finished. `is_busy` says that the device has some; `may_start`, that
 * no other device is on trial. */
void tdl_gain_update(TdlGain *gain, const TdlWork *work, gboolean is_busy, gboolean may_start);

static inline gboolean tdl_gain_takes_work(const TdlGain *gain) {
  return gain->phase == TDL_GAIN_USED || gain->phase == TDL_GAIN_WITH;
}

static inline gboolean tdl_gain_is_on_trial(const TdlGain *gain) {
  return gain->phase >= TDL_GAIN_LEAVING;
}
