/* Which layers are for an EVE, and which for the DSP after it. */
#include <tidlinfer/common.h>

#include "import/tidl/net.h"

#define FIRST_DSP_GROUP 2

static gboolean computes(const TdlTidlLayer *layer) {
  return layer->type != TDL_TIDL_DATA;
}

static gboolean is_for_dsp(const TdlTidlLayer *layer) {
  return computes(layer) && layer->group >= FIRST_DSP_GROUP;
}

/* The first EVE layer that reads from a DSP layer, or -1. */
static int find_way_back(const TdlTidlNet *net) {
  for (int i = 0; i < net->n_layers; i++) {
    const TdlTidlLayer *layer = &net->layers[i];
    for (int k = 0; computes(layer) && !is_for_dsp(layer) && k < layer->n_inputs; k++) {
      const TdlTidlTensor *tensor;
      if (is_for_dsp(
              &net->layers[tdl_tidl_find_producer(net, i, layer->inputs[k].data_id, &tensor)]))
        return i;
    }
  }
  return -1;
}

gboolean tdl_tidl_apply_group_map(TdlTidlNet *net, const TdlTidlConfig *config, GError **error) {
  for (int i = 0; i < net->n_layers; i++) {
    if (config->groups[i] == TDL_TIDL_NO_GROUP || !computes(&net->layers[i]))
      continue;
    if (config->groups[i] == 0) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                  "layerIndex2LayerGroupId puts layer %d in group 0, which is for data layers", i);
      return FALSE;
    }
    net->layers[i].group = config->groups[i];
  }
  const int way_back = config->has_group_map ? find_way_back(net) : -1;
  if (way_back >= 0)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                "layerIndex2LayerGroupId leaves layer %d in group 1, though it reads from a later "
                "group; add it to the map",
                way_back);
  return way_back < 0;
}

static gboolean is_split(const TdlTidlNet *net, const gboolean *on_dsp) {
  gboolean used[2] = {FALSE, FALSE};
  for (int i = 0; i < net->n_layers; i++)
    used[on_dsp[i]] |= computes(&net->layers[i]);
  return used[0] && used[1];
}

/* An EVE is slow at these, and they are cheap enough for one DSP to serve several EVEs. */
static void choose_trailing_layers(const TdlTidlNet *net, gboolean *on_dsp) {
  memset(on_dsp, 0, net->n_layers * sizeof *on_dsp);
  int first = 0;
  while (first < net->n_layers && !computes(&net->layers[first]))
    first++;
  for (int i = net->n_layers - 1; i > first; i--) {
    const int type = net->layers[i].type;
    on_dsp[i] =
        type == TDL_TIDL_POOLING || type == TDL_TIDL_INNER_PRODUCT || type == TDL_TIDL_SOFTMAX;
    if (!on_dsp[i] && type != TDL_TIDL_DATA)
      break;
  }
}

GVariant *tdl_tidl_layer_kinds(const TdlTidlNet *net, const TdlTidlConfig *config) {
  gboolean on_dsp[TDL_TIDL_MAX_LAYERS] = {FALSE};
  for (int i = 0; i < net->n_layers; i++)
    on_dsp[i] = is_for_dsp(&net->layers[i]);
  if (!config->has_group_map && (!is_split(net, on_dsp) || find_way_back(net) >= 0))
    choose_trailing_layers(net, on_dsp);
  if (!is_split(net, on_dsp))
    return NULL;
  const char *kinds[TDL_TIDL_MAX_LAYERS];
  for (int i = 0; i < net->n_layers; i++)
    kinds[i] = !computes(&net->layers[i]) ? "" : on_dsp[i] ? "dsp" : "eve";
  return g_variant_new_strv(kinds, net->n_layers);
}
