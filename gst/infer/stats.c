/* Lists are GValueArrays, as in the meta, so that Python can read them. */
#define GLIB_DISABLE_DEPRECATION_WARNINGS

#include "stats.h"

#include <stdlib.h>

void tdl_stats_add_latency(TdlStats *stats, GstClockTime latency) {
  stats->latencies[stats->n_latencies++ % TDL_LATENCY_SAMPLES] = (float)latency / GST_MSECOND;
}

static int compare_floats(const void *first, const void *second) {
  const float a = *(const float *)first, b = *(const float *)second;
  return (a > b) - (a < b);
}

static void add_latencies(GstStructure *structure, TdlStats *stats) {
  static const struct {
    const char *field;
    gsize percent;
  } ranks[] = {
      {"latency-p50-ms", 50},
      {"latency-p90-ms", 90},
      {"latency-p99-ms", 99},
      {"latency-max-ms", 100},
  };
  const gsize count = MIN(stats->n_latencies, TDL_LATENCY_SAMPLES);
  qsort(stats->latencies, count, sizeof *stats->latencies, compare_floats);
  for (gsize i = 0; i < G_N_ELEMENTS(ranks); i++) {
    const double value = count ? stats->latencies[(count * ranks[i].percent + 99) / 100 - 1] : 0;
    gst_structure_set(structure, ranks[i].field, G_TYPE_DOUBLE, value, NULL);
  }
}

static void read_batch_count(GVariant *item, GValue *value) {
  g_value_set_uint64(g_value_init(value, G_TYPE_UINT64), g_variant_get_uint64(item));
}

static void read_device(GVariant *item, GValue *value) {
  const char *name = "", *state = "";
  guint64 requests = 0, failures = 0;
  double load = 0;
  g_variant_lookup(item, "name", "&s", &name);
  g_variant_lookup(item, "state", "&s", &state);
  g_variant_lookup(item, "requests", "t", &requests);
  g_variant_lookup(item, "failures", "t", &failures);
  g_variant_lookup(item, "load", "d", &load);
  g_value_take_boxed(g_value_init(value, GST_TYPE_STRUCTURE),
                     gst_structure_new("device", "name", G_TYPE_STRING, name, "state",
                                       G_TYPE_STRING, state, "requests", G_TYPE_UINT64, requests,
                                       "failures", G_TYPE_UINT64, failures, "load", G_TYPE_DOUBLE,
                                       load, NULL));
}

static void add_list(GstStructure *structure, const char *field, GVariant *pool, const char *key,
                     void (*read)(GVariant *, GValue *)) {
  g_autoptr(GVariant) items = pool ? g_variant_lookup_value(pool, key, NULL) : NULL;
  GValueArray *list = g_value_array_new(0);
  for (gsize i = 0; items && i < g_variant_n_children(items); i++) {
    g_autoptr(GVariant) item = g_variant_get_child_value(items, i);
    read(item, g_value_array_get_nth(g_value_array_append(list, NULL), i));
  }
  gst_structure_set(structure, field, G_TYPE_VALUE_ARRAY, list, NULL);
  g_value_array_free(list);
}

GstStructure *tdl_stats_to_structure(TdlStats *stats, GVariant *pool) {
  GstStructure *structure = gst_structure_new(
      "tidlinfer-stats", "frames-in", G_TYPE_UINT64, stats->frames_in, "frames-inferred",
      G_TYPE_UINT64, stats->inferred, "frames-skipped", G_TYPE_UINT64, stats->skipped,
      "frames-late", G_TYPE_UINT64, stats->late, "frames-still", G_TYPE_UINT64, stats->still,
      "frames-failed", G_TYPE_UINT64, stats->failed, NULL);
  add_latencies(structure, stats);
  add_list(structure, "batch-sizes", pool, "batch_sizes", read_batch_count);
  add_list(structure, "devices", pool, "devices", read_device);
  return structure;
}
