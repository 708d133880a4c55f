#include "tune/remedies.h"

#include "tune/comparison.h"

/* Each probe runs on so many samples, and compiling it costs as much as one more. */
#define FEWEST_SAMPLES 2
#define MOST_SAMPLES 6
/* Reading or writing a float takes about as long as so many multiply-adds. */
#define MACS_AN_ELEMENT 12
/* One in so many blocks, the most harmful, is probed again with a float result. */
#define PROBED_AGAIN 4

typedef struct {
  const TdlSession *session;
  TdlComparison *comparison;
  const gboolean *usual; /* What is rounded if all layers are in 8 bits. */
} Prober;

static double writing_work(const TdlNetwork *network, const TdlRemedy *block) {
  double work = 0;
  for (guint i = block->first; i < block->end; i++)
    work += (double)tdl_shape_count(&tdl_network_layer(network, i)->result->type.shape);
  return MACS_AN_ELEMENT * work;
}

static double computing_work(const TdlNetwork *network, const TdlRemedy *block) {
  double work = 0;
  for (guint i = block->first; i < block->end; i++) {
    const TdlNode *node = tdl_network_layer(network, i)->node;
    work += (double)tdl_node_macs(node) +
            MACS_AN_ELEMENT * (double)tdl_shape_count(&node->inputs[0]->type.shape);
  }
  return work;
}

static gboolean feeds_arithmetic(const TdlValue *value) {
  for (guint i = 0; i < value->users->len; i++)
    if (((const TdlNode *)value->users->pdata[i])->op == TDL_OP_BINARY)
      return TRUE;
  return FALSE;
}

/* A layer answers for the rounding of its input and weights, and for that of its result where no
 * other layer does. Returns whether there is any of the last. */
static gboolean round_results(const Prober *prober, const TdlRemedy *block, gboolean *rounded) {
  const TdlNetwork *network = prober->session->network;
  gboolean any = FALSE;
  for (guint i = block->first; i < block->end; i++) {
    const TdlValue *result = tdl_network_layer(network, i)->result;
    const TdlValue *activated = tdl_network_activation_of(network, result);
    if (activated != NULL || feeds_arithmetic(result))
      any |= rounded[result->id] = prober->usual[result->id];
    if (activated != NULL && feeds_arithmetic(activated))
      any |= rounded[activated->id] = prober->usual[activated->id];
  }
  return any;
}

/* Stores the noise power with the block alone in 8 bits. `rounded` may be NULL. */
static gboolean probe(const Prober *prober, const TdlRemedy *block, const gboolean *rounded,
                      double *power, GError **error) {
  const TdlNetwork *network = prober->session->network;
  g_autofree TdlLayerMode *modes = tdl_network_modes(network, TDL_LAYER_FLOAT);
  for (guint i = block->first; i < block->end; i++)
    modes[i] = TDL_LAYER_BYTES;
  g_autoptr(TdlTuning) tuning = tdl_session_assemble(prober->session, modes, rounded, FALSE, error);
  TdlVerdict verdict;
  if (tuning == NULL || !tdl_comparison_judge(prober->comparison, tuning, &verdict, error))
    return FALSE;
  *power = verdict.noise * verdict.noise;
  g_debug("tuning: %s%s adds a noise of %.4f", tdl_network_layer(network, block->first)->node->name,
          rounded != NULL ? "" : " with a float result", verdict.noise);
  return TRUE;
}

static gboolean weigh(const Prober *prober, TdlRemedy *block, GError **error) {
  const TdlNetwork *network = prober->session->network;
  g_autofree gboolean *rounded = g_new0(gboolean, network->graph->values->len);
  round_results(prober, block, rounded);
  if (!probe(prober, block, rounded, &block->worth, error))
    return FALSE;
  block->worth /= computing_work(network, block) + writing_work(network, block);
  return TRUE;
}

/* The harm may lie in the result alone, which is cheaper to mend. The remedy then becomes two. */
static gboolean split(const Prober *prober, GArray *remedies, guint index, GError **error) {
  const TdlNetwork *network = prober->session->network;
  TdlRemedy *whole = &g_array_index(remedies, TdlRemedy, index);
  g_autofree gboolean *rounded = g_new0(gboolean, network->graph->values->len);
  if (!round_results(prober, whole, rounded) ||
      tdl_layer_is_depthwise(tdl_network_layer(network, whole->first)))
    return TRUE;
  double left;
  if (!probe(prober, whole, NULL, &left, error))
    return FALSE;
  const double computing = computing_work(network, whole), writing = writing_work(network, whole);
  const TdlRemedy part = {whole->first, whole->end, TDL_LAYER_FLOAT_RESULT,
                          (whole->worth * (computing + writing) - left) / writing};
  if (part.worth > whole->worth) {
    whole->worth = left / computing;
    g_array_append_val(remedies, part);
  }
  return TRUE;
}

static int compare_worth(gconstpointer a, gconstpointer b) {
  const double x = ((const TdlRemedy *)a)->worth, y = ((const TdlRemedy *)b)->worth;
  return (x < y) - (x > y);
}

/* From all over, and of each kind in turn, starting with a mosaic since that shows most. */
static GArray *borrow_samples(const GArray *all, guint count) {
  GArray *samples = g_array_new(FALSE, FALSE, sizeof(TdlSample));
  for (guint i = 0; i < count; i++) {
    const guint round = i * all->len / count / TDL_SAMPLE_KINDS;
    const guint at = round * TDL_SAMPLE_KINDS + (i + TDL_SAMPLE_KINDS - 1) % TDL_SAMPLE_KINDS;
    g_array_append_val(samples, g_array_index(all, TdlSample, at % all->len));
  }
  return samples;
}

gboolean tdl_find_remedies(const TdlSession *session, guint runs, GArray *remedies,
                           GError **error) {
  static const char stage[] = "Trying each layer";
  const guint n_layers = session->network->layers->len;
  const guint n_blocks = CLAMP(runs / (FEWEST_SAMPLES + 1), 1, n_layers);
  const guint n_again = (n_blocks + PROBED_AGAIN - 1) / PROBED_AGAIN;
  const guint n_samples = CLAMP(runs / n_blocks - 1, FEWEST_SAMPLES, MOST_SAMPLES);
  g_autoptr(TdlComparison) comparison =
      tdl_comparison_new(session, borrow_samples(session->samples, n_samples), FALSE, error);
  g_autofree TdlLayerMode *all = tdl_network_modes(session->network, TDL_LAYER_BYTES);
  g_autofree gboolean *usual = tdl_network_round(session->network, all);
  const Prober prober = {session, comparison, usual};
  const double n_probes = n_blocks + n_again;

  gboolean ok = comparison != NULL;
  for (guint i = 0; ok && i < n_blocks; i++) {
    TdlRemedy block = {i * n_layers / n_blocks, (i + 1) * n_layers / n_blocks, TDL_LAYER_FLOAT};
    ok = tdl_session_report(session, stage, i / n_probes, error) && weigh(&prober, &block, error);
    g_array_append_val(remedies, block);
  }
  g_array_sort(remedies, compare_worth);
  for (guint i = 0; ok && i < n_again; i++)
    ok = tdl_session_report(session, stage, (n_blocks + i) / n_probes, error) &&
         split(&prober, remedies, i, error);
  g_array_sort(remedies, compare_worth);
  return ok;
}
