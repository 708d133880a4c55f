#include "compat/cores.h"

static guint range(int first, int count) {
  return ((1u << count) - 1) << first;
}

int tdl_cores_per_subgraph(const TdlCores *cores) {
  const int first_stage = cores->eves > 0 ? cores->eves : cores->dsps;
  return MAX(first_stage / cores->subgraphs, MIN(first_stage, 1));
}

/* Subgraphs for which there is no EVE run whole on the first DSPs, so those serve no other. */
static guint second_stage(const TdlCores *cores, guint taken) {
  int wanted = cores->subgraphs == 1 ? cores->eves : 1;
  guint dsps = 0;
  for (int dsp = MAX(cores->subgraphs - cores->eves, 0); dsp < cores->dsps && wanted > 0; dsp++)
    if ((taken >> dsp & 1) == 0) {
      dsps |= 1u << dsp;
      wanted--;
    }
  return dsps;
}

TdlCoreShare tdl_cores_share(const TdlCores *cores, int subgraph, gboolean splits,
                             guint taken_dsps) {
  const int each = tdl_cores_per_subgraph(cores);
  if (subgraph < cores->eves)
    return (TdlCoreShare){range(subgraph * each, each),
                          splits ? second_stage(cores, taken_dsps) : 0};
  const int place = subgraph - cores->eves;
  return (TdlCoreShare){0, place < cores->dsps ? range(place * each, each) : 0};
}

static void append_ranges(GString *text, const char *kind, guint set) {
  for (int first = 0, end = 0; first < TDL_MAX_CORES; first = ++end) {
    while (end < TDL_MAX_CORES && (set >> end & 1) != 0)
      end++;
    if (end > first)
      g_string_append_printf(text, "%s%s.%d", text->len > 0 ? "," : "", kind, first);
    if (end > first + 1)
      g_string_append_printf(text, "-%d", end - 1);
  }
}

char *tdl_core_share_to_string(TdlCoreShare share) {
  GString *text = g_string_new(share.eves == 0 && share.dsps == 0 ? "cpu" : "");
  append_ranges(text, "eve", share.eves);
  append_ranges(text, "dsp", share.dsps);
  return g_string_free(text, FALSE);
}
