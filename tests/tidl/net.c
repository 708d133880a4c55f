/* What the graph of a TIDL net promises, and nets that cannot be trusted. */
#include "import/tidl/config.h"
#include "import/tidl/tidl.h"
#include "support/tidl_writer.h"

static TdlGraph *import(const TestTidl *tidl, GError **error) {
  g_autoptr(GBytes) net = test_tidl_net_bytes(tidl);
  g_autoptr(GBytes) params = test_tidl_params_bytes(tidl);
  return tdl_tidl_import(net, params, NULL, error);
}

static void check_tensor(const TdlGraph *graph, const TdlTidlNet *net, int index,
                         const TdlTidlTensor *tensor) {
  const TdlValue *found = NULL;
  for (guint i = 0; i < graph->values->len; i++) {
    const TdlValue *value = graph->values->pdata[i];
    if (tdl_tidl_data_id(value->name) == tensor->data_id) {
      g_assert_null(found);
      found = value;
    }
  }
  g_assert_nonnull(found);
  const int type = net->layers[index].type;
  if (type != TDL_TIDL_DATA)
    g_assert_cmpint(found->producer->source_layer, ==, index);
  if (type == TDL_TIDL_DETECTION_OUTPUT)
    g_assert_cmpuint(tdl_type_bytes(&found->type), ==, tensor->dims[TDL_TIDL_W]);
  else
    g_assert_cmpmem(found->type.shape.dims, found->type.shape.rank * sizeof(int), tensor->dims,
                    sizeof tensor->dims);
}

static void check_boundaries(TestTidl *made) {
  g_autoptr(TestTidl) tidl = made;
  g_autoptr(TdlGraph) graph = import(tidl, NULL);
  for (int i = 0; i < tidl->net.n_layers; i++)
    for (int k = 0; k < tidl->net.layers[i].n_outputs; k++)
      check_tensor(graph, &tidl->net, i, &tidl->net.layers[i].outputs[k]);
  TDL_FOR_EACH_NODE (node, graph)
    for (guint i = 0; i < node->n_inputs; i++) {
      const TdlValue *input = node->inputs[i];
      if (input != NULL && !tdl_value_is_constant(input) && tdl_tidl_data_id(input->name) < 0)
        g_assert_cmpint(input->producer->source_layer, ==, node->source_layer);
    }
}

static void test_only_whole_tensors_pass_between_layers(void) {
  check_boundaries(test_tidl_classifier());
  check_boundaries(test_tidl_segmenter());
  check_boundaries(test_tidl_detector());
  check_boundaries(test_tidl_medley());
}

static void test_the_source_is_the_newer_layout_with_the_map_applied(void) {
  g_autoptr(TestTidl) tidl = test_tidl_classifier();
  for (int i = 0; i < TDL_TIDL_MAX_LAYERS; i++)
    tidl->net.layers[i].stride_offset_method = TDL_TIDL_OFFSET_CENTRE;
  g_autoptr(GBytes) old = test_tidl_old_net_bytes(tidl);
  g_autoptr(GBytes) params = test_tidl_params_bytes(tidl);
  g_autoptr(TdlTidlConfig) config = tdl_tidl_config_new();
  config->has_group_map = TRUE;
  config->groups[6] = tidl->net.layers[6].group = 2;
  config->quant_margin = 9;
  g_autoptr(TdlGraph) graph = tdl_tidl_import(old, params, config, NULL);
  g_assert_cmpmem(g_bytes_get_data(graph->source, NULL), g_bytes_get_size(graph->source),
                  &tidl->net, sizeof tidl->net);

  g_autoptr(GVariant) kept = g_variant_lookup_value(graph->source_details, "params", NULL);
  g_assert_true(g_variant_get_data(kept) == g_bytes_get_data(params, NULL));
  int margin = 0;
  g_variant_lookup(graph->source_details, "quant-margin", "i", &margin);
  g_assert_cmpint(margin, ==, 9);
}

static void check_refused(const TestTidl *tidl, const char *cause) {
  g_autoptr(GError) error = NULL;
  g_assert_null(import(tidl, &error));
  if (strstr(error->message, cause) == NULL)
    g_error("\"%s\" does not say \"%s\"", error->message, cause);
}

typedef struct {
  glong offset;
  gint32 value;
  const char *cause;
} Damage;

#define AT(member) G_STRUCT_OFFSET(TdlTidlNet, member)

static void check_damage(TestTidl *(*make)(void), const Damage *damage) {
  for (; damage->cause != NULL; damage++) {
    g_autoptr(TestTidl) tidl = make();
    G_STRUCT_MEMBER(gint32, &tidl->net, damage->offset) = damage->value;
    check_refused(tidl, damage->cause);
  }
}

static void test_counts_and_links_are_checked(void) {
  static const Damage damage[] = {
      {AT(n_layers), 257, "has 257 layers"},
      {AT(n_layers), -1, "has -1 layers"},
      {AT(n_layers), 7, "no output"},
      {AT(weight_size), 4, "take 4, 1, 2 and 1 bytes"},
      {AT(quantization_style), 0, "quantizationStyle 0"},
      {AT(layers[2].type), 255, "layer 2: it has type 255"},
      {AT(layers[2].type), TDL_TIDL_SCALE, "scale_2: TIDL defines no parameters"},
      {AT(layers[2].n_inputs), 17, "17 inputs"},
      {AT(layers[2].n_outputs), 0, "0 outputs"},
      {AT(layers[2].inputs[0].data_id), 6, "tensor 6, which no earlier layer makes"},
      {AT(layers[2].outputs[0].data_id), 0, "negative or taken"},
      {AT(layers[2].outputs[0].element_type), 3, "elementType 3"},
      {0},
  };
  check_damage(test_tidl_classifier, damage);
}

static void test_shapes_are_checked(void) {
  static const Damage classifier[] = {
      {AT(layers[0].outputs[0].dims[2]), 0, "a dimension of 0"},
      {AT(layers[3].inputs[0].dims[3]), 9, "in another shape"},
      {AT(layers[2].convolution.n_in_channels), 4, "it takes 4 channels"},
      {AT(layers[2].convolution.n_groups), 0, "in 0 groups"},
      {AT(layers[2].convolution.n_out_channels), G_MAXINT, "convolution_2: its parameters"},
      {AT(layers[2].convolution.stride_w), 0, "stride 0"},
      {AT(layers[2].convolution.pad_h), G_MAXINT, "padding 2147483647"},
      {AT(layers[2].convolution.pooling.stride_w), 3, "outside the image"},
      {AT(layers[3].convolution.pad_w), 0, "shape of 1x16x8x6, but the net says 1x16x8x8"},
      {AT(layers[5].inner_product.n_in_nodes), 15, "inner_product_5"},
      {0},
  };
  static const Damage medley[] = {
      {AT(layers[10].crop.offset_w), 5, "reaches outside"},
      {AT(layers[10].crop.offset_h), -1, "reaches outside"},
      {AT(layers[7].eltwise.type), 3, "eltWiseType is 3"},
      {0},
  };
  static const Damage detector[] = {
      {AT(layers[15].detection.keep_top_k), 6, "keepTopK 6"},
      {AT(layers[15].detection.n_classes), 4, "priors do not fit"},
      {AT(layers[15].detection.n_prior_values), 20, "priors do not fit"},
      {AT(layers[15].detection.code_type), 1, "only codeType 2"},
      {0},
  };
  check_damage(test_tidl_classifier, classifier);
  check_damage(test_tidl_medley, medley);
  check_damage(test_tidl_detector, detector);
}

static void test_q_values_are_checked(void) {
  static const Damage classifier[] = {
      {AT(layers[0].outputs[0].data_q), 0, "dataQ is 0"},
      {AT(layers[2].convolution.weights_q), 0, "weightsQ is 0"},
      {AT(layers[5].inner_product.bias_q), -1, "biasQ is -1"},
      {0},
  };
  check_damage(test_tidl_classifier, classifier);
  check_damage(test_tidl_medley, (Damage[]){{AT(layers[4].relu.slope_q), 0, "slopeQ is 0"}, {0}});
}

static void test_the_params_must_have_the_exact_length(void) {
  g_autoptr(TestTidl) tidl = test_tidl_classifier();
  test_tidl_biases(tidl, "0");
  check_refused(tidl, "2 bytes longer");
  g_byte_array_set_size(tidl->params, tidl->params->len - 3);
  check_refused(tidl, "inner_product_5: the params file ends");
  g_byte_array_set_size(tidl->params, 0);
  check_refused(tidl, "batch_norm_1: the params file ends");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/tidl-net/only-whole-tensors-pass-between-layers",
                  test_only_whole_tensors_pass_between_layers);
  g_test_add_func("/tidl-net/the-source-is-the-newer-layout-with-the-map-applied",
                  test_the_source_is_the_newer_layout_with_the_map_applied);
  g_test_add_func("/tidl-net/counts-and-links-are-checked", test_counts_and_links_are_checked);
  g_test_add_func("/tidl-net/shapes-are-checked", test_shapes_are_checked);
  g_test_add_func("/tidl-net/q-values-are-checked", test_q_values_are_checked);
  g_test_add_func("/tidl-net/the-params-must-have-the-exact-length",
                  test_the_params_must_have_the_exact_length);
  return g_test_run();
}
