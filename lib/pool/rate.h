/* How fast each of a pool's instances really is, and whether a slower one should take work.
 * Times are microseconds of tdl_clock_now(). Nothing here locks. */
#pragma once

#include <glib.h>

typedef struct {
  /* The time between two of its results while it has work: an estimate until it is measured. */
  double interval;
  gboolean measured;
  /* The host's cores are one kind, and threads move between them: none is slower than another. */
  gboolean is_host;
  gboolean enabled;
  /* It joined a pool at work, which it must not hold up: it gets one request until it is measured.
   */
  gboolean is_late;
  guint in_flight;
  gint64 last_progress; /* When it last finished something, or got work while it had none. */
  guint probes;         /* How often it has been given work only to be measured again. */
} TdlRateEstimate;

void tdl_rate_start(TdlRateEstimate *rate, guint requests, gint64 now);
/* `measure` is FALSE for requests that were cancelled or given back. */
void tdl_rate_finish(TdlRateEstimate *rate, guint requests, gboolean measure, gint64 now);

/* How long until it would have finished so many more requests. */
double tdl_rate_latency(const TdlRateEstimate *rate, guint requests);

typedef struct {
  guint requests;    /* 0: leave them all to faster instances, for now. */
  gboolean from_end; /* Faster ones will be through the first ones sooner. */
} TdlWorkShare;

/* What `rate`, which is one of `all`, should take of `waiting` requests, at most `slots`. */
TdlWorkShare tdl_rate_share(TdlRateEstimate *rate, const GArray *all, guint waiting, guint slots,
                            gint64 now);
