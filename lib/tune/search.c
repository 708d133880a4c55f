#include "tune/search.h"

#include "tune/remedies.h"

/* A narrow scene may hold only easy objects, so the tensors must stay close too. Their noise may be
 * so many times the disagreement that is allowed. */
#define NOISE_ALLOWANCE 3

typedef struct {
  const TdlSession *session;
  TdlComparison *check;
  double goal;
  GArray *remedies; /* TdlRemedy */
  TdlTuning *best;
  TdlVerdict *verdict;
} Search;

/* Tries the first `taken` remedies. A tuning that agrees becomes the best. */
static gboolean attempt(Search *search, guint taken, gboolean allows_half, gboolean *agrees,
                        GError **error) {
  const TdlNetwork *network = search->session->network;
  g_autofree TdlLayerMode *modes = tdl_network_modes(network, TDL_LAYER_BYTES);
  for (guint i = 0; i < taken; i++) {
    const TdlRemedy *remedy = &g_array_index(search->remedies, TdlRemedy, i);
    for (guint k = remedy->first; k < remedy->end; k++)
      modes[k] = MAX(modes[k], remedy->mode);
  }
  tdl_network_prune_modes(network, modes);
  g_autofree gboolean *rounded = tdl_network_round(network, modes);
  g_autoptr(TdlTuning) tuning =
      tdl_session_assemble(search->session, modes, rounded, allows_half, error);
  TdlVerdict verdict;
  if (tuning == NULL || !tdl_comparison_judge(search->check, tuning, &verdict, error))
    return FALSE;
  g_debug("tuning: with %u remedies, the agreement is %.4f and the noise %.4f", taken,
          verdict.agreement, verdict.noise);
  *agrees =
      verdict.agreement >= search->goal && verdict.noise <= (1 - search->goal) * NOISE_ALLOWANCE;
  if (*agrees) {
    g_clear_pointer(&search->best, tdl_tuning_free);
    search->best = g_steal_pointer(&tuning);
    *search->verdict = verdict;
  }
  return TRUE;
}

/* Finds the fewest remedies to take, given that none is too few. */
static gboolean bisect(Search *search, gboolean allows_half, GError **error) {
  const guint steps = g_bit_storage(search->remedies->len);
  for (guint low = 0, high = search->remedies->len + 1, step = 0; high - low > 1; step++) {
    const guint middle = (low + high) / 2;
    gboolean agrees;
    if (!tdl_session_report(search->session, "Checking agreement", (double)step / steps, error) ||
        !attempt(search, middle, allows_half, &agrees, error))
      return FALSE;
    *(agrees ? &high : &low) = middle;
  }
  return TRUE;
}

/* Conversions may eat up what scattered layers gain, so 16 bits throughout may be quicker. */
static gboolean try_without_bytes(Search *search, GError **error) {
  g_autoptr(TdlTuning) mixed = g_steal_pointer(&search->best);
  const TdlVerdict verdict = *search->verdict;
  gboolean agrees;
  double seconds[2];
  if (!attempt(search, search->remedies->len, TRUE, &agrees, error) ||
      (agrees && !tdl_time_tunings(search->session, mixed, search->best, seconds, error)))
    return FALSE;
  if (agrees && seconds[1] < seconds[0])
    return TRUE;
  g_clear_pointer(&search->best, tdl_tuning_free);
  search->best = g_steal_pointer(&mixed);
  *search->verdict = verdict;
  return TRUE;
}

TdlTuning *tdl_search(const TdlSession *session, TdlComparison *check, double goal, guint runs,
                      TdlVerdict *verdict, GError **error) {
  g_autoptr(GArray) remedies = g_array_new(FALSE, FALSE, sizeof(TdlRemedy));
  Search search = {session, check, goal, remedies, .verdict = verdict};
  gboolean agrees;
  gboolean ok = attempt(&search, 0, TRUE, &agrees, error);
  if (ok && !agrees)
    ok = tdl_find_remedies(session, runs, remedies, error) && bisect(&search, TRUE, error);
  if (ok && !agrees)
    ok = search.best != NULL ? try_without_bytes(&search, error) : bisect(&search, FALSE, error);
  g_autoptr(TdlTuning) best = search.best;
  /* Where the processor has no use for 16 bits, a tuning without bytes changes nothing. */
  if (ok && (best == NULL || verdict->noise == 0)) {
    *verdict = (TdlVerdict){.agreement = 1};
    return tdl_tuning_new();
  }
  return ok ? g_steal_pointer(&best) : NULL;
}
