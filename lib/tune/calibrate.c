#include "tune/calibrate.h"

#include "model/inputs.h"
#include "tune/ranges.h"
#include "tune/weights.h"

/* For each layer, over all samples. */
#define WINDOWS 3072

typedef struct {
  const TdlSession *session;
  GPtrArray *watched;    /* TdlValue */
  GPtrArray *histograms; /* By the id of the value that stands for a range. */
  guint *members;        /* Likewise: how many values feed the histogram. */
  GPtrArray *moments;    /* For each layer. */
  GRand *generator;
} Calibration;

/* One that is only moved has nothing that its source lacked. */
static gboolean feeds_histogram(const TdlNetwork *network, const TdlValue *value) {
  return value->producer == NULL || !network->values[value->id].is_within_reach ||
         !tdl_keeps_values(value->producer);
}

/* The value as the layers that read it see it, or NULL if that is the value itself. */
static float *apply_factors(const TdlNetwork *network, const TdlValue *value, const float *data) {
  for (guint i = 0; i < network->layers->len; i++) {
    const TdlNetworkLayer *layer = tdl_network_layer(network, i);
    if (layer->node->inputs[0] != value || !layer->applies_factors)
      continue;
    const gsize count = tdl_shape_count(&value->type.shape);
    float *scaled = g_new(float, count);
    for (gsize at = 0; at < count;)
      for (int c = 0; c < layer->depth; c++, at++)
        scaled[at] = data[at] * layer->input_factors[c];
    return scaled;
  }
  return NULL;
}

static void watch_value(guint index, const TdlTensor *tensor, gpointer user_data) {
  const Calibration *self = user_data;
  const TdlNetwork *network = self->session->network;
  TdlValue *value = self->watched->pdata[index];
  g_autofree float *scaled = apply_factors(network, value, tensor->data);
  const float *data = scaled != NULL ? scaled : tensor->data;
  if (feeds_histogram(network, value))
    tdl_histogram_add(self->histograms->pdata[tdl_network_range_of(network, value)->id], data,
                      tdl_shape_count(&value->type.shape));
  for (guint i = 0; i < network->layers->len; i++)
    if (tdl_network_layer(network, i)->node->inputs[0] == value)
      tdl_moments_add(self->moments->pdata[i], data, WINDOWS / (int)self->session->samples->len + 1,
                      self->generator);
}

/* The inputs of layers, and all that could be rounded or be moved to such a place. */
static void choose_values(const Calibration *self) {
  const TdlNetwork *network = self->session->network;
  const GPtrArray *values = network->graph->values;
  g_autofree TdlLayerMode *all = tdl_network_modes(network, TDL_LAYER_BYTES);
  g_autofree gboolean *is_watched = tdl_network_round(network, all);
  for (guint id = 0; id < values->len; id++) {
    TdlValue *range = tdl_network_range_of(network, values->pdata[id]);
    if (range->id == id)
      continue;
    is_watched[id] |= feeds_histogram(network, values->pdata[id]);
    is_watched[range->id] = TRUE;
  }
  for (guint i = 0; i < network->layers->len; i++)
    is_watched[tdl_network_layer(network, i)->node->inputs[0]->id] = TRUE;

  g_ptr_array_set_size(self->histograms, (int)values->len);
  for (guint id = 0; id < values->len; id++) {
    if (!is_watched[id])
      continue;
    g_ptr_array_add(self->watched, values->pdata[id]);
    const guint range = tdl_network_range_of(network, values->pdata[id])->id;
    self->members[range] += feeds_histogram(network, values->pdata[id]);
    if (self->histograms->pdata[range] == NULL)
      self->histograms->pdata[range] = g_new0(TdlHistogram, 1);
  }
}

/* Whatever a pixel can become. If all channels are scaled alike, each step is one pixel value. */
static TdlQuant range_of_pixels(const TdlPixelSettings *pixels) {
  double low, high;
  tdl_pixel_range(pixels, &low, &high);
  return tdl_range_from(low, high);
}

static void choose_ranges(const Calibration *self, TdlQuant *ranges) {
  const TdlNetwork *network = self->session->network;
  const TdlValue *picture = tdl_picture_input(network->graph);
  for (guint id = 0; id < self->histograms->len; id++) {
    const TdlValue *value = network->graph->values->pdata[id];
    const gboolean is_alone = self->members[id] == 1;
    if (value == picture && is_alone)
      ranges[id] = range_of_pixels(&tdl_description_feed(self->session->description)->pixels);
    else if (self->histograms->pdata[id] != NULL)
      ranges[id] = tdl_choose_range(self->histograms->pdata[id], value,
                                    is_alone ? tdl_network_activation_of(network, value) : NULL);
  }
}

static gboolean round_layers(const Calibration *self, GError **error) {
  const TdlSession *session = self->session;
  const TdlNetwork *network = session->network;
  for (guint i = 0; i < network->layers->len; i++) {
    const TdlNetworkLayer *layer = tdl_network_layer(network, i);
    TdlTunedLayer tuned = {
        layer->node->source_layer, 8, .through = layer->result->producer->source_layer,
        .input = session->ranges[tdl_network_range_of(network, layer->node->inputs[0])->id]};
    if (!tdl_session_report(session, "Rounding weights", (double)i / network->layers->len, error) ||
        !tdl_round_weights(self->moments->pdata[i], &tuned, error))
      return FALSE;
    tuned.input_factors = tdl_layer_own_factors(layer);
    g_array_append_val(session->bytes->layers, tuned);
  }
  return TRUE;
}

gboolean tdl_calibrate(TdlSession *session, GError **error) {
  const TdlNetwork *network = session->network;
  g_autoptr(GPtrArray) watched = g_ptr_array_new();
  g_autoptr(GPtrArray) histograms = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) moments = g_ptr_array_new_with_free_func((GDestroyNotify)tdl_moments_free);
  g_autofree guint *members = g_new0(guint, network->graph->values->len);
  g_autoptr(GRand) generator = g_rand_new_with_seed(1);
  Calibration self = {session, watched, histograms, members, moments, generator};
  for (guint i = 0; i < network->layers->len; i++) {
    g_ptr_array_add(moments, tdl_moments_new(tdl_network_layer(network, i), error));
    if (moments->pdata[i] == NULL)
      return FALSE;
  }
  choose_values(&self);
  if (!tdl_session_watch(session, "Finding ranges", watched, watch_value, &self, error))
    return FALSE;
  session->ranges = g_new0(TdlQuant, network->graph->values->len);
  session->bytes = tdl_tuning_new();
  choose_ranges(&self, session->ranges);
  return round_layers(&self, error);
}
