#include "pool/rate.h"

/* Instances within this ratio of one another count as equals. */
#define CLEARLY_FASTER 1.5
/* One stall says little about the next job. */
#define LARGEST_STEP 4
#define SMOOTHING 8
/* An instance that gets nothing is measured again after this many of its own jobs' time, and after
 * four times as long each time that it then goes on getting nothing. */
#define FIRST_PROBE 50
#define LEAST_PROBE_WAIT G_TIME_SPAN_SECOND
#define MOST_PROBES 10

void tdl_rate_start(TdlRateEstimate *rate, guint requests, gint64 now) {
  if (rate->in_flight == 0)
    rate->last_progress = now;
  rate->in_flight += requests;
}

void tdl_rate_finish(TdlRateEstimate *rate, guint requests, gboolean measure, gint64 now) {
  const double sample = (double)MAX(now - rate->last_progress, 1) / requests;
  if (measure && (!rate->measured || (rate->probes > 0 && rate->in_flight == requests)))
    rate->interval = sample;
  else if (measure)
    rate->interval += (MIN(sample, LARGEST_STEP * rate->interval) - rate->interval) / SMOOTHING;
  rate->measured |= measure;
  rate->in_flight -= requests;
  rate->last_progress = now;
}

/* An instance that is late is as slow as it has shown itself to be. */
static double current_interval(const TdlRateEstimate *rate, gint64 now) {
  const double elapsed =
      rate->in_flight > 0 ? (double)(now - rate->last_progress) / rate->in_flight : 0;
  return MAX(MAX(rate->interval, elapsed), 1e-3);
}

double tdl_rate_latency(const TdlRateEstimate *rate, guint requests) {
  return rate->interval * (rate->in_flight + requests);
}

static gboolean probe_is_due(const TdlRateEstimate *rate, gint64 now) {
  const double wait = MAX(FIRST_PROBE * rate->interval, LEAST_PROBE_WAIT) * (1 << 2 * rate->probes);
  return rate->in_flight == 0 && (double)(now - rate->last_progress) > wait;
}

/* Results leave in order, so a slow instance holds up all that come after its own. It takes a
 * request only if the faster ones have enough to do meanwhile: what waits now, and as much again,
 * which comes as their results are popped. It takes the newest, which is needed last. */
TdlWorkShare tdl_rate_share(TdlRateEstimate *rate, const GArray *all, guint waiting, guint slots,
                            gint64 now) {
  if (rate->is_late && !rate->measured)
    return (TdlWorkShare){rate->in_flight == 0, TRUE};
  double faster_rate = 0, in_flight = 0;
  for (guint i = 0; rate->measured && i < all->len; i++) {
    const TdlRateEstimate *other = &g_array_index(all, TdlRateEstimate, i);
    if (!other->enabled || !other->measured || (other->is_host && rate->is_host) || other == rate)
      continue;
    const double interval = current_interval(other, now);
    if (interval * CLEARLY_FASTER < rate->interval) {
      faster_rate += 1 / interval;
      in_flight += other->in_flight;
    }
  }
  for (guint requests = MIN(waiting, slots); requests > 0; requests /= 2) {
    const double overtaking = faster_rate * tdl_rate_latency(rate, requests) - in_flight;
    if (overtaking < 1 || overtaking <= 2.0 * (waiting - requests)) {
      rate->probes = 0;
      return (TdlWorkShare){requests, overtaking >= 1};
    }
  }
  if (!probe_is_due(rate, now))
    return (TdlWorkShare){0};
  rate->probes = MIN(rate->probes + 1, MOST_PROBES);
  return (TdlWorkShare){1, TRUE};
}
