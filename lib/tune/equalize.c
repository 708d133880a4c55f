#include "tune/equalize.h"

#include <math.h>

#include "graph/elements.h"
#include "model/tuning/apply.h"
#include "tune/channels.h"

/* A channel goes only this part of the way to the widest, on a logarithmic scale. So the quieter it
 * was in the samples, the more room it keeps for a scene that excites it. */
#define STRENGTH 0.6
#define LARGEST_FACTOR 16
/* A layer multiplies its own input only if the widest channel is so much wider than the usual. */
#define LEAST_SPREAD 3
#define STRENGTH_OF_OWN 0.5

typedef struct {
  TdlNetworkLayer *layer;
  gboolean is_input;
  int channels;
  float *lows, *highs;
} Extremes;

static void clear_extremes(gpointer data) {
  g_free(((Extremes *)data)->lows);
  g_free(((Extremes *)data)->highs);
}

static void watch_extremes(guint index, const TdlTensor *value, gpointer user_data) {
  const Extremes *seen = &g_array_index((GArray *)user_data, Extremes, index);
  const TdlShape *shape = &value->type.shape;
  const gsize run = tdl_shape_span(shape, tdl_channel_axis(seen->layer->node) + 1, shape->rank);
  const float *x = value->data, *end = x + tdl_shape_count(shape);
  while (x < end) {
    for (int c = 0; c < seen->channels; c++) {
      float low = seen->lows[c], high = seen->highs[c];
      for (const float *stop = x + run; x < stop; x++) {
        low = *x < low ? *x : low;
        high = *x > high ? *x : high;
      }
      seen->lows[c] = low;
      seen->highs[c] = high;
    }
  }
}

static gboolean reads_no_padding(const TdlNode *node) {
  const TdlWindow *window = &node->attrs.conv.window;
  return node->op == TDL_OP_DENSE ||
         (node->op == TDL_OP_CONV && window->pad_before[0] == 0 && window->pad_before[1] == 0 &&
          window->pad_after[0] == 0 && window->pad_after[1] == 0);
}

/* Where a result goes straight into one other layer, that one's bias can make up for a shift. So
 * each channel is moved to lie around zero. */
static void centre_channels(const TdlNetwork *network, const Extremes *seen) {
  TdlNetworkLayer *layer = seen->layer, *reader = NULL;
  const TdlNode *user = tdl_value_only_user(layer->result);
  for (guint i = 0; i < network->layers->len; i++)
    reader = tdl_network_layer(network, i)->node == user ? tdl_network_layer(network, i) : reader;
  if (reader == NULL || !reads_no_padding(user) ||
      tdl_layer_activation(layer).kind != TDL_UNARY_NONE)
    return;
  layer->output_centres = g_new(float, seen->channels);
  reader->input_centres = g_new(float, seen->channels);
  for (int c = 0; c < seen->channels; c++) {
    const float middle = (seen->lows[c] + seen->highs[c]) / 2;
    layer->output_centres[c] = reader->input_centres[c] = isfinite(middle) ? middle : 0;
    seen->lows[c] -= layer->output_centres[c];
    seen->highs[c] -= layer->output_centres[c];
  }
}

/* How far a channel reaches after its activation. One that a rectifier has mostly silenced is given
 * a part of its swing below zero. */
static float width_of(const Extremes *seen, int channel) {
  const float low = seen->lows[channel], high = seen->highs[channel];
  const TdlUnary activation = tdl_layer_activation(seen->layer);
  if (seen->is_input || activation.kind == TDL_UNARY_NONE)
    return MAX(-low, high);
  return tdl_unary_apply(&activation, MAX(high, (high - MIN(low, 0)) / 4));
}

static float widest_of(const Extremes *seen) {
  float widest = 0;
  for (int c = 0; c < seen->channels; c++)
    widest = fmaxf(widest, width_of(seen, c));
  return widest;
}

static float factor_for(float width, float widest, double strength) {
  return width > 0 && isfinite(widest)
             ? (float)CLAMP(pow(widest / width, strength), 1, LARGEST_FACTOR)
             : 1;
}

static guint range_id(const TdlNetwork *network, const TdlNetworkLayer *layer) {
  TdlValue *activated = tdl_network_activation_of(network, layer->result);
  return tdl_network_range_of(network, activated != NULL ? activated : layer->result)->id;
}

static float *spread_factors(const float *by_class, const guint *classes, int channels) {
  float *factors = classes != NULL ? g_new(float, channels) : NULL;
  for (int c = 0; classes != NULL && c < channels; c++)
    factors[c] = classes[c] != TDL_FIXED_CHANNEL ? by_class[classes[c]] : 1;
  return factors;
}

static void equalize_results(const TdlNetwork *network, const TdlChannelClasses *classes,
                             const GArray *watched) {
  g_autofree float *widest = g_new0(float, network->graph->values->len);
  g_autofree float *factors = g_new(float, classes->n_classes);
  for (guint i = 0; i < classes->n_classes; i++)
    factors[i] = LARGEST_FACTOR;
  const Extremes *first = (const Extremes *)watched->data;
  for (guint i = 0; i < watched->len && !first[i].is_input; i++) {
    const guint id = range_id(network, first[i].layer);
    widest[id] = fmaxf(widest[id], widest_of(&first[i]));
  }
  for (guint i = 0; i < watched->len && !first[i].is_input; i++) {
    const TdlNetworkLayer *layer = first[i].layer;
    const TdlUnary activation = tdl_layer_activation(layer);
    const float goal = tdl_unary_apply(&activation, widest[range_id(network, layer)]);
    const guint *own = classes->outputs->pdata[layer - tdl_network_layer(network, 0)];
    for (int c = 0; c < layer->outputs; c++)
      factors[own[c]] = fminf(factors[own[c]], factor_for(width_of(&first[i], c), goal, STRENGTH));
  }
  for (guint i = 0; i < network->layers->len; i++) {
    TdlNetworkLayer *layer = tdl_network_layer(network, i);
    layer->output_factors = spread_factors(factors, classes->outputs->pdata[i], layer->outputs);
    layer->input_factors =
        spread_factors(factors, classes->inputs->pdata[i], tdl_layer_input_channels(layer));
  }
}

/* As after a transformer's normalisation, where a few channels dwarf the rest. */
static void equalize_input(TdlNetworkLayer *layer, const Extremes *seen) {
  const float widest = widest_of(seen);
  int narrow = 0;
  for (int c = 0; c < seen->channels; c++)
    narrow += width_of(seen, c) * LEAST_SPREAD < widest;
  layer->applies_factors = narrow > seen->channels / 2;
  layer->input_factors = layer->applies_factors ? g_new(float, seen->channels) : NULL;
  for (int c = 0; layer->applies_factors && c < seen->channels; c++)
    layer->input_factors[c] = factor_for(width_of(seen, c), widest, STRENGTH_OF_OWN);
}

/* Whether the input is converted from float for dense layers alone. */
static gboolean may_apply_factors(const TdlNetwork *network, const TdlNetworkLayer *layer) {
  const TdlValue *input = layer->node->inputs[0];
  for (guint i = 0; i < input->users->len; i++)
    if (((const TdlNode *)input->users->pdata[i])->op != TDL_OP_DENSE)
      return FALSE;
  return !network->values[input->id].is_within_reach && input->producer != NULL;
}

static void watch(GArray *watched, GPtrArray *values, TdlNetworkLayer *layer, gboolean is_input) {
  const int channels = is_input ? tdl_layer_input_channels(layer) : layer->outputs;
  const Extremes extremes = {layer, is_input, channels, g_new0(float, channels),
                             g_new0(float, channels)};
  for (int c = 0; c < channels; c++) {
    extremes.lows[c] = INFINITY;
    extremes.highs[c] = -INFINITY;
  }
  g_array_append_val(watched, extremes);
  g_ptr_array_add(values, is_input ? layer->node->inputs[0] : layer->result);
}

gboolean tdl_equalize(const TdlSession *session, GError **error) {
  const TdlNetwork *network = session->network;
  g_autoptr(TdlChannelClasses) classes = tdl_classify_channels(network);
  g_autoptr(GPtrArray) values = g_ptr_array_new();
  g_autoptr(GArray) watched = g_array_new(FALSE, FALSE, sizeof(Extremes));
  g_array_set_clear_func(watched, clear_extremes);
  for (guint i = 0; i < network->layers->len; i++)
    if (classes->outputs->pdata[i] != NULL)
      watch(watched, values, tdl_network_layer(network, i), FALSE);
  const guint n_results = watched->len;
  for (guint i = 0; i < network->layers->len; i++)
    if (classes->inputs->pdata[i] == NULL &&
        may_apply_factors(network, tdl_network_layer(network, i)))
      watch(watched, values, tdl_network_layer(network, i), TRUE);
  if (!tdl_session_watch(session, "Balancing channels", values, watch_extremes, watched, error))
    return FALSE;

  for (guint i = 0; i < n_results; i++)
    centre_channels(network, &g_array_index(watched, Extremes, i));
  equalize_results(network, classes, watched);
  for (guint i = n_results; i < watched->len; i++) {
    const Extremes *seen = &g_array_index(watched, Extremes, i);
    equalize_input(seen->layer, seen);
  }
  return TRUE;
}
