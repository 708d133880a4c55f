#include "tune/search.h"

#include "compile/match.h"

/* Each probe of a layer runs on so many samples, and compiling it costs as much as some more. */
#define FEWEST_PROBE_SAMPLES 2
#define MOST_PROBE_SAMPLES 6
#define RUNS_TO_COMPILE 1
/* Reading or writing a float takes about as long as so many multiply-adds. */
#define MACS_AN_ELEMENT 12
/* A narrow scene may hold only easy objects, so the tensors must stay close too. Their noise may be
 * so many times the disagreement that is allowed. */
#define NOISE_ALLOWANCE 3

/* Layers that follow each other, and go in or out of 8 bits together. */
typedef struct {
  guint first, end;
  double harm; /* The noise power that it adds, for the time that it saves. */
} Block;

typedef struct {
  const TdlSession *session;
  TdlComparison *check;
  double goal;
  GArray *blocks; /* The most harmful first, once they are ranked. */
  TdlTuning *best;
  TdlVerdict *verdict;
} Search;

static double work_of(const TdlNode *layer) {
  return (double)tdl_node_macs(layer) +
         MACS_AN_ELEMENT * ((double)tdl_shape_count(&layer->inputs[0]->type.shape) +
                            (double)tdl_shape_count(&layer->outputs[0]->type.shape));
}

static gboolean *choose_all(const TdlNetwork *network) {
  gboolean *in_8_bits = g_new(gboolean, network->layers->len);
  for (guint i = 0; i < network->layers->len; i++)
    in_8_bits[i] = TRUE;
  return in_8_bits;
}

static gboolean feeds_arithmetic(const TdlValue *value) {
  for (guint i = 0; i < value->users->len; i++)
    if (((const TdlNode *)value->users->pdata[i])->op == TDL_OP_BINARY)
      return TRUE;
  return FALSE;
}

/* Runs the block alone in 8 bits. It answers for the rounding of its inputs and weights, and for
 * that of its results where no other layer does. `usual` is what is rounded if all layers are. */
static gboolean probe(const TdlSession *session, TdlComparison *comparison, const gboolean *usual,
                      Block *block, GError **error) {
  const TdlNetwork *network = session->network;
  g_autofree gboolean *in_8_bits = g_new0(gboolean, network->layers->len);
  for (guint i = block->first; i < block->end; i++)
    in_8_bits[i] = TRUE;
  g_autofree gboolean *rounded = g_new0(gboolean, network->graph->values->len);
  double work = 0;
  for (guint i = block->first; i < block->end; i++) {
    const TdlNetworkLayer *layer = tdl_network_layer(network, i);
    const TdlValue *activated = tdl_network_activation_of(network, layer->result);
    if (activated != NULL || feeds_arithmetic(layer->result))
      rounded[layer->result->id] = usual[layer->result->id];
    if (activated != NULL && feeds_arithmetic(activated))
      rounded[activated->id] = usual[activated->id];
    work += work_of(layer->node);
  }
  g_autoptr(TdlTuning) tuning = tdl_session_assemble(session, in_8_bits, rounded, FALSE, error);
  TdlVerdict verdict;
  if (tuning == NULL || !tdl_comparison_judge(comparison, tuning, &verdict, error))
    return FALSE;
  block->harm = verdict.noise * verdict.noise / work;
  g_debug("tuning: %s adds a noise of %.4f", tdl_network_layer(network, block->first)->node->name,
          verdict.noise);
  return TRUE;
}

static int compare_harm(gconstpointer a, gconstpointer b) {
  const double x = ((const Block *)a)->harm, y = ((const Block *)b)->harm;
  return (x < y) - (x > y);
}

static gboolean rank_blocks(const Search *search, guint runs, GError **error) {
  const TdlSession *session = search->session;
  const guint n_layers = session->network->layers->len;
  const guint n_blocks = CLAMP(runs / (FEWEST_PROBE_SAMPLES + RUNS_TO_COMPILE), 1, n_layers);
  const guint n_samples =
      CLAMP(runs / n_blocks - RUNS_TO_COMPILE, FEWEST_PROBE_SAMPLES, MOST_PROBE_SAMPLES);
  GArray *samples = g_array_new(FALSE, FALSE, sizeof(TdlSample));
  /* From the third on, which is a mosaic, and so shows most. */
  for (guint i = 0; i < n_samples; i++)
    g_array_append_val(samples,
                       g_array_index(session->samples, TdlSample, (i + 2) % session->samples->len));
  g_autoptr(TdlComparison) comparison = tdl_comparison_new(session, samples, FALSE, error);
  g_autofree gboolean *all = choose_all(session->network);
  g_autofree gboolean *usual = tdl_network_round(session->network, all);
  for (guint i = 0; comparison != NULL && i < n_blocks; i++) {
    Block block = {i * n_layers / n_blocks, (i + 1) * n_layers / n_blocks};
    if (!tdl_session_report(session, "Trying each layer", (double)i / n_blocks, error) ||
        !probe(session, comparison, usual, &block, error))
      return FALSE;
    g_array_append_val(search->blocks, block);
  }
  g_array_sort(search->blocks, compare_harm);
  return comparison != NULL;
}

/* Keeps the first `spared` blocks out of 8 bits. A tuning that agrees becomes the best. */
static gboolean attempt(Search *search, guint spared, gboolean allows_half, gboolean *agrees,
                        GError **error) {
  const TdlNetwork *network = search->session->network;
  g_autofree gboolean *in_8_bits = choose_all(network);
  for (guint i = 0; i < spared; i++) {
    const Block *block = &g_array_index(search->blocks, Block, i);
    for (guint k = block->first; k < block->end; k++)
      in_8_bits[k] = FALSE;
  }
  tdl_network_prune_choice(network, in_8_bits);
  g_autofree gboolean *rounded = tdl_network_round(network, in_8_bits);
  g_autoptr(TdlTuning) tuning =
      tdl_session_assemble(search->session, in_8_bits, rounded, allows_half, error);
  TdlVerdict verdict;
  if (tuning == NULL || !tdl_comparison_judge(search->check, tuning, &verdict, error))
    return FALSE;
  g_debug("tuning: with %u blocks spared, the agreement is %.4f and the noise %.4f", spared,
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

/* Finds the fewest blocks to spare, given that none is too few. */
static gboolean bisect(Search *search, gboolean allows_half, GError **error) {
  const guint steps = g_bit_storage(search->blocks->len);
  for (guint low = 0, high = search->blocks->len + 1, step = 0; high - low > 1; step++) {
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
  if (!attempt(search, search->blocks->len, TRUE, &agrees, error) ||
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
  g_autoptr(GArray) blocks = g_array_new(FALSE, FALSE, sizeof(Block));
  Search search = {session, check, goal, blocks, .verdict = verdict};
  gboolean agrees;
  gboolean ok = attempt(&search, 0, TRUE, &agrees, error);
  if (ok && !agrees)
    ok = rank_blocks(&search, runs, error) && bisect(&search, TRUE, error);
  if (ok && !agrees)
    ok = search.best != NULL ? try_without_bytes(&search, error) : bisect(&search, FALSE, error);
  g_autoptr(TdlTuning) best = search.best;
  if (ok && best == NULL) {
    *verdict = (TdlVerdict){.agreement = 1};
    return tdl_tuning_new();
  }
  return ok ? g_steal_pointer(&best) : NULL;
}
