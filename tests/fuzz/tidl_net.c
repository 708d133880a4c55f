/* TIDL's net and params files. A net is mostly empty slots, so an input holds only the parts that
 * are in use, and then the params. */
#include "fuzz.h"
#include "import/tidl/tidl.h"
#include "support/tidl_writer.h"

#define CONFIG "netBinFile = net\nparamsBinFile = params\n"

typedef void (*Transfer)(GByteArray *input, void *part, gsize size);

static void pack(GByteArray *input, void *part, gsize size) {
  g_byte_array_append(input, part, size);
}

static void unpack(GByteArray *input, void *part, gsize size) {
  size = MIN(size, input->len);
  if (size > 0) {
    memcpy(part, input->data, size);
    g_byte_array_remove_range(input, 0, size);
  }
}

static gsize tensor_bytes(int count) {
  return CLAMP(count, 0, TDL_TIDL_MAX_BUFFERS) * sizeof(TdlTidlTensor);
}

static void transfer_net(GByteArray *input, TdlTidlNet *net, Transfer transfer) {
  transfer(input, net, G_STRUCT_OFFSET(TdlTidlNet, layers));
  for (int i = 0; i < MIN(net->n_layers, TDL_TIDL_MAX_LAYERS); i++) {
    TdlTidlLayer *layer = &net->layers[i];
    transfer(input, layer, G_STRUCT_OFFSET(TdlTidlLayer, inputs));
    transfer(input, layer->inputs, tensor_bytes(layer->n_inputs));
    transfer(input, layer->outputs, tensor_bytes(layer->n_outputs));
    transfer(input, &layer->group, sizeof layer->group);
    transfer(input, &layer->stride_offset_method, sizeof layer->stride_offset_method);
  }
}

void fuzz_add_seeds(GPtrArray *seeds) {
  TestTidl *(*const makers[])(void) = {test_tidl_classifier, test_tidl_segmenter,
                                       test_tidl_detector, test_tidl_medley};
  for (gsize i = 0; i < 2 * G_N_ELEMENTS(makers); i++) {
    g_autoptr(TestTidl) tidl = makers[i / 2]();
    tidl->net.reserved = (gint32)(i % 2); /* Asks for the old layout. */
    GByteArray *input = g_byte_array_new();
    transfer_net(input, &tidl->net, pack);
    g_byte_array_append(input, tidl->params->data, tidl->params->len);
    g_ptr_array_add(seeds, g_byte_array_free_to_bytes(input));
  }
}

/* A net repeats each size in several places, so a change may apply to the next few words that have
 * the same value. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
  const int words = (int)(size / sizeof(gint32));
  if (words == 0 || g_rand_int_range(rand, 0, 4) == 0)
    return LLVMFuzzerMutate(data, size, g_rand_boolean(rand) ? room : MAX(size, 1));
  gint32 old = 0;
  gsize at = 0;
  for (int tries = g_rand_int_range(rand, 1, 12); old == 0 && tries > 0; tries--)
    memcpy(&old, data + (at = g_rand_int_range(rand, 0, words) * sizeof old), sizeof old);
  const guint32 values[] = {g_rand_int_range(rand, -1, 20),
                            old + 1u,
                            old - 1u,
                            old * 2u,
                            G_MAXUINT32 >> g_rand_int_range(rand, 1, 24),
                            G_MININT32};
  const guint32 value = values[g_rand_int_range(rand, 0, G_N_ELEMENTS(values))];
  for (int left = g_rand_boolean(rand) ? 1 : 1 << g_rand_int_range(rand, 1, 7);
       left > 0 && at + sizeof old <= size; at += sizeof old)
    if (memcmp(data + at, &old, sizeof old) == 0) {
      memcpy(data + at, &value, sizeof value);
      left--;
    }
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(TestTidl) tidl = test_tidl_new();
  g_byte_array_append(tidl->params, data, size);
  transfer_net(tidl->params, &tidl->net, unpack);
  g_autoptr(GBytes) net =
      tidl->net.reserved % 2 != 0 ? test_tidl_old_net_bytes(tidl) : test_tidl_net_bytes(tidl);
  g_autoptr(GBytes) params = test_tidl_params_bytes(tidl);
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlGraph) graph = tdl_tidl_import(net, params, NULL, &error);
  if (!fuzz_check_outcome(graph, error))
    return 0;
  fuzz_write_file("net", g_bytes_get_data(net, NULL), g_bytes_get_size(net));
  fuzz_write_file("params", tidl->params->len > 0 ? tidl->params->data : data, tidl->params->len);
  fuzz_use_model(fuzz_write_file("config.txt", CONFIG, strlen(CONFIG)));
  return 0;
}
