#include "pool/gain.h"

/* A span without the device lasts until it has both. One with it is as long. */
#define LEAST_SPAN (300.0 * G_TIME_SPAN_MILLISECOND)
#define LEAST_REQUESTS 24
/* Fewer requests a second are a loss, however soon each is answered: the device has slowed whatever
 * makes them. */
#define LEAST_RATE 0.95

/* The rest between trials is also so many times their length and the delay that they cause, and
 * doubles while they agree. */
#define LEAST_REST (60.0 * G_TIME_SPAN_SECOND)
#define REST_FACTOR 50
#define LONGEST_REST (1800.0 * G_TIME_SPAN_SECOND)
/* It ends sooner if the load changes by this factor, or the pool falls below its rate without. */
#define OTHER_LOAD 3
#define SHORT_REST_SPANS 30

/* How clear a gain or a loss must be after each round. */
static const double margins[] = {0.25, 0.12, 0.06, 0.03};

void tdl_work_meter_note(TdlWorkMeter *meter, guint unfinished, gint64 now) {
  const double elapsed = (double)now - meter->work.time;
  meter->work.time = (double)now;
  meter->work.busy_time += meter->unfinished > 0 ? elapsed : 0;
  meter->work.request_time += meter->unfinished * elapsed;
  meter->unfinished = unfinished;
}

static TdlWork add(TdlWork a, const TdlWork *b, double sign) {
  return (TdlWork){a.time + sign * b->time, a.finished + sign * b->finished,
                   a.busy_time + sign * b->busy_time, a.request_time + sign * b->request_time};
}

/* How many times as many requests it finishes with the device, for the same amount of a time. */
static double speed_up(const TdlGain *gain, double time_with, double time_without) {
  return gain->with.finished / MAX(time_with, 1) * MAX(time_without, 1) / gain->without.finished;
}

typedef enum { LOSS, UNCLEAR, GAIN } Finding;

/* The rate while busy is the throughput of a full pool, and the inverse of a lone camera's latency.
 * Between those, a pool may be always busy and keep up either way. */
static Finding judge(const TdlGain *gain, double margin) {
  const double rate = speed_up(gain, gain->with.time, gain->without.time);
  const double busy_rate = speed_up(gain, gain->with.busy_time, gain->without.busy_time);
  const double promptness = speed_up(gain, gain->with.request_time, gain->without.request_time);
  if (busy_rate < 1 - margin || rate < MIN(1 - margin, LEAST_RATE))
    return LOSS;
  const gboolean is_faster =
      busy_rate > 1 + margin || (busy_rate > 0.99 && promptness > 1 + margin);
  return is_faster && rate >= LEAST_RATE ? GAIN : UNCLEAR;
}

static double trial_time(const TdlGain *gain) {
  return gain->with.time + gain->without.time;
}

static TdlGainPhase end_round(TdlGain *gain, double now) {
  const Finding finding = judge(gain, margins[gain->rounds++]);
  if (finding == UNCLEAR && gain->rounds < G_N_ELEMENTS(margins))
    return TDL_GAIN_WITHOUT;
  const double longer = gain->was_used == (finding == GAIN) ? MIN(2 * gain->rest, LONGEST_REST) : 0;
  const double delay =
      gain->with.request_time / MAX(gain->without.request_time, 1) * gain->without.time;
  const double cost = MAX(REST_FACTOR * trial_time(gain), MIN(REST_FACTOR * delay, LONGEST_REST));
  gain->rest = MAX(MAX(longer, LEAST_REST), cost);
  gain->ended = now;
  gain->was_used = finding == GAIN;
  return gain->was_used ? TDL_GAIN_USED : TDL_GAIN_IDLE;
}

static gboolean is_due(const TdlGain *gain, const TdlWork *recent, double now) {
  if (now - gain->ended >= gain->rest)
    return TRUE;
  const TdlWork *then = gain->was_used ? &gain->with : &gain->without;
  const double load = recent->request_time / recent->time, old = then->request_time / then->time;
  const gboolean is_slower =
      gain->was_used && recent->finished * gain->without.busy_time <
                            LEAST_RATE * gain->without.finished * recent->busy_time;
  return now - gain->ended >= SHORT_REST_SPANS * recent->time &&
         (is_slower || load > OTHER_LOAD * old || old > OTHER_LOAD * load);
}

/* A span with the device is cut short if the pool falls far behind. */
static gboolean is_over(const TdlGain *gain, const TdlWork *span) {
  const double usual = gain->without.finished / gain->without.time * span->time;
  return span->time >= gain->span ||
         (span->time >= gain->span / 4 && span->finished < (1 - margins[0]) * usual);
}

void tdl_gain_update(TdlGain *gain, const TdlWork *work, gboolean is_busy, gboolean may_start) {
  const TdlWork span = add(*work, &gain->mark, -1);
  const gboolean is_whole = span.time >= LEAST_SPAN && span.finished >= LEAST_REQUESTS;
  if (!tdl_gain_is_on_trial(gain) && (is_whole || gain->rest == 0)) {
    gain->mark = *work;
    if (!may_start || !is_due(gain, &span, work->time))
      return;
    gain->phase = TDL_GAIN_LEAVING;
    gain->with = gain->without = (TdlWork){0};
    gain->rounds = 0;
  }
  if (gain->phase == TDL_GAIN_WITH && is_over(gain, &span))
    gain->phase = TDL_GAIN_DRAINING;

  if (gain->phase == TDL_GAIN_LEAVING && !is_busy) {
    gain->phase = TDL_GAIN_WITHOUT;
  } else if (gain->phase == TDL_GAIN_WITHOUT && is_whole) {
    gain->without = add(gain->without, &span, 1);
    gain->span = span.time;
    gain->phase = TDL_GAIN_WITH;
  } else if (gain->phase == TDL_GAIN_DRAINING && !is_busy) {
    /* Results leave in order, so the wait for its last ones is a part of what it costs. */
    gain->with = add(gain->with, &span, 1);
    gain->phase = end_round(gain, work->time);
  } else {
    return;
  }
  gain->mark = *work;
}
