#include "tune/session.h"

#include <gio/gio.h>

#include "model/tuning/apply.h"
#include "tune/runner.h"

/* More values than this are watched in turns. */
#define MOST_WATCHED_BYTES ((guint64)192 << 20)

gboolean tdl_session_report(const TdlSession *session, const char *stage, double fraction,
                            GError **error) {
  if (session->progress == NULL || session->progress(stage, fraction, session->user_data))
    return TRUE;
  g_set_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "tuning was cancelled");
  return FALSE;
}

gboolean tdl_session_watch(const TdlSession *session, const char *stage, const GPtrArray *values,
                           TdlWatcher watcher, gpointer user_data, GError **error) {
  g_autoptr(TdlTuning) floats = tdl_session_assemble(session, NULL, NULL, FALSE, error);
  for (guint first = 0; floats != NULL && first < values->len;) {
    g_autoptr(GPtrArray) turn = g_ptr_array_new();
    for (guint64 bytes = 0; bytes < MOST_WATCHED_BYTES && first + turn->len < values->len;) {
      TdlValue *value = values->pdata[first + turn->len];
      bytes += tdl_type_bytes(&value->type);
      g_ptr_array_add(turn, value);
    }
    g_autoptr(TdlRunner) runner =
        tdl_runner_new(session->network->graph, turn, floats, session->description, error);
    if (runner == NULL)
      return FALSE;
    for (guint i = 0; i < session->samples->len; i++) {
      const double done = first + (double)turn->len * i / session->samples->len;
      const TdlTensor *tensors =
          tdl_session_report(session, stage, done / values->len, error)
              ? tdl_runner_run(runner, &g_array_index(session->samples, TdlSample, i), error)
              : NULL;
      if (tensors == NULL)
        return FALSE;
      for (guint k = 0; k < turn->len; k++)
        watcher(first + k, &tensors[k], user_data);
    }
    first += turn->len;
  }
  return floats != NULL;
}

static GBytes *share(GBytes *bytes) {
  return bytes != NULL ? g_bytes_ref(bytes) : NULL;
}

/* A float layer needs new weights only where factors have changed its channels. */
static gboolean keep_in_float(const TdlNetworkLayer *layer, TdlTunedLayer *tuned, GError **error) {
  *tuned = (TdlTunedLayer){layer->node->source_layer, 32,
                           .through = layer->result->producer->source_layer};
  if (layer->output_factors == NULL && (layer->input_factors == NULL || layer->applies_factors))
    return TRUE;
  float *biases, *weights = tdl_layer_weights(layer, &biases, error);
  if (weights == NULL)
    return FALSE;
  tuned->weights = g_bytes_new_take(weights, tdl_type_bytes(&layer->node->inputs[1]->type));
  tuned->biases = g_bytes_new_take(biases, layer->outputs * sizeof(float));
  tuned->input_factors = tdl_layer_own_factors(layer);
  return TRUE;
}

static void add_half_layers(const TdlNetwork *network, GArray *layers) {
  for (guint i = 0; i < network->half_layers->len; i++) {
    const int index = g_array_index(network->half_layers, int, i);
    guint at = 0;
    while (at < layers->len && g_array_index(layers, TdlTunedLayer, at).index != index)
      at++;
    if (at == layers->len)
      g_array_append_vals(layers, &(TdlTunedLayer){index, 16}, 1);
    else if (g_array_index(layers, TdlTunedLayer, at).bits == 32)
      g_array_index(layers, TdlTunedLayer, at).bits = 16;
  }
}

static void add_results(const TdlSession *session, const gboolean *rounded, GArray *results) {
  const GPtrArray *values = session->network->graph->values;
  for (guint id = 0; id < values->len; id++) {
    TdlValue *value = values->pdata[id];
    const TdlTunedResult result = {
        value->producer != NULL ? value->producer->source_layer : TDL_TUNED_INPUT,
        session->ranges[tdl_network_range_of(session->network, value)->id]};
    if (rounded[id] && result.quant.scale != 0)
      g_array_append_val(results, result);
  }
}

TdlTuning *tdl_session_assemble(const TdlSession *session, const TdlLayerMode *modes,
                                const gboolean *rounded, gboolean allows_half, GError **error) {
  const TdlNetwork *network = session->network;
  g_autoptr(TdlTuning) tuning = tdl_tuning_new();
  /* Factors are of no use where no layer is in 8 bits, except to look at what they do. */
  gboolean has_factors = modes == NULL;
  for (guint i = 0; modes != NULL && i < network->layers->len; i++)
    has_factors |= modes[i] != TDL_LAYER_FLOAT;
  for (guint i = 0; has_factors && i < network->layers->len; i++) {
    TdlTunedLayer tuned;
    if (modes != NULL && modes[i] != TDL_LAYER_FLOAT) {
      tuned = g_array_index(session->bytes->layers, TdlTunedLayer, i);
      tuned.weights = share(tuned.weights);
      tuned.biases = share(tuned.biases);
      tuned.scales = share(tuned.scales);
      tuned.input_factors = share(tuned.input_factors);
    } else if (!keep_in_float(tdl_network_layer(network, i), &tuned, error)) {
      return NULL;
    }
    if (tuned.weights != NULL)
      g_array_append_val(tuning->layers, tuned);
  }
  if (allows_half)
    add_half_layers(network, tuning->layers);
  if (rounded != NULL)
    add_results(session, rounded, tuning->results);
  g_array_sort(tuning->layers, tdl_compare_indices);
  g_array_sort(tuning->results, tdl_compare_indices);
  return g_steal_pointer(&tuning);
}
