#include "import/tidl/tidl.h"

#include "import/import.h"
#include "import/tidl/builder.h"
#include "import/tidl/describe.h"
#include "import/tidl/net.h"

static GVariant *gather_details(const TdlTidlNet *net, GBytes *params,
                                const TdlTidlConfig *config) {
  g_auto(GVariantDict) details = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert_value(&details, "params",
                              g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, params, TRUE));
  g_variant_dict_insert(&details, "quant-history-1", "i", config->quant_history_1);
  g_variant_dict_insert(&details, "quant-history-2", "i", config->quant_history_2);
  g_variant_dict_insert(&details, "quant-margin", "i", config->quant_margin);
  GVariant *kinds = tdl_tidl_layer_kinds(net, config);
  if (kinds != NULL)
    g_variant_dict_insert_value(&details, "layer-kinds", kinds);
  return g_variant_ref_sink(g_variant_dict_end(&details));
}

TdlGraph *tdl_tidl_import(GBytes *net_file, GBytes *params, const TdlTidlConfig *config,
                          GError **error) {
  g_autoptr(TdlTidlConfig) defaults = tdl_tidl_config_new();
  config = config != NULL ? config : defaults;
  TdlTidlNet *net = tdl_tidl_read_net(net_file, error);
  if (net == NULL)
    return NULL;
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  graph->source = g_bytes_new_take(net, sizeof *net);
  graph->external_bytes = g_bytes_get_size(params);
  graph->source_format = tdl_tidl_importer.format;
  if (!tdl_tidl_apply_group_map(net, config, error) || !tdl_tidl_build(graph, net, params, error) ||
      !tdl_graph_verify(graph, error))
    return NULL;
  graph->source_details = gather_details(net, params, config);
  return g_steal_pointer(&graph);
}

/* TI's programs would feed the net pictures of the wrong size. A subgraph gets no pictures. */
static gboolean check_stated_size(const TdlTidlConfig *config, const TdlShape *shape,
                                  GError **error) {
  const struct {
    const char *key;
    int stated, actual;
  } sizes[] = {{"inWidth", config->width, shape->dims[TDL_TIDL_W]},
               {"inHeight", config->height, shape->dims[TDL_TIDL_H]},
               {"inNumChannels", config->channels, shape->dims[TDL_TIDL_C]}};
  for (gsize i = 0; i < G_N_ELEMENTS(sizes) && config->inputs.conversion == NULL; i++)
    if (sizes[i].stated != 0 && sizes[i].stated != sizes[i].actual) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                  "%s is %d, but the net's input has %d", sizes[i].key, sizes[i].stated,
                  sizes[i].actual);
      return FALSE;
    }
  return TRUE;
}

static gboolean check_given_shapes(const TdlGraph *graph, const TdlImportOptions *options,
                                   GError **error) {
  for (guint i = 0; i < MIN(graph->inputs->len, options->n_shapes); i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    TdlShape shape = input->type.shape;
    if (!tdl_import_fix_shape(options, i, input->name, &shape, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean recognises(GBytes *bytes) {
  return tdl_tidl_is_net(bytes) || tdl_tidl_is_config(bytes);
}

static gboolean read_model(GBytes *bytes, const TdlImportOptions *options, TdlImported *imported,
                           GError **error) {
  if (tdl_tidl_is_net(bytes) || options->folder == NULL) {
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                        tdl_tidl_is_net(bytes)
                            ? "the file is a TIDL net; give the config whose netBinFile names it"
                            : "a TIDL config names other files, so it must be given by its path");
    return FALSE;
  }
  g_autoptr(TdlTidlConfig) config = tdl_tidl_config_parse(bytes, error);
  g_autoptr(GBytes) net = config ? tdl_tidl_read_net_file(config, options->folder, error) : NULL;
  g_autoptr(GBytes) params = net ? tdl_tidl_read_params_file(config, options->folder, error) : NULL;
  if (params == NULL || (imported->graph = tdl_tidl_import(net, params, config, error)) == NULL)
    return FALSE;
  const TdlType *input = &((const TdlValue *)imported->graph->inputs->pdata[0])->type;
  tdl_tidl_describe(config->preprocessing, input, imported->metadata);
  return check_stated_size(config, &input->shape, error) &&
         check_given_shapes(imported->graph, options, error);
}

const TdlImporter tdl_tidl_importer = {"tidl", recognises, read_model};
