/* What the `stats` property counts. */
#pragma once

#include <gst/gst.h>

#define TDL_LATENCY_SAMPLES 1024

typedef struct {
  guint64 frames_in, inferred, skipped, still, failed;
  guint64 late;                         /* Those of the skipped that QoS skipped. */
  guint64 n_latencies;                  /* All that were ever added; the last few are kept. */
  float latencies[TDL_LATENCY_SAMPLES]; /* Milliseconds. */
} TdlStats;

void tdl_stats_add_latency(TdlStats *stats, GstClockTime latency);
/* `pool`, which may be NULL, is from tidlinfer_pool_get_stats(). The latencies get sorted, so pass
 * a copy. */
GstStructure *tdl_stats_to_structure(TdlStats *stats, GVariant *pool);
