/* TIDL configs, beside a sound net and its params. */
#include "fuzz.h"
#include "import/tidl/config.h"
#include "support/tidl_writer.h"

#define FILES "netBinFile = \"net\"\nparamsBinFile = params # bare\n"

void fuzz_add_seeds(GPtrArray *seeds) {
  static const char *const texts[] = {
      FILES "inWidth = 16\ninHeight = 16\ninNumChannels = 3\npreProcType = 4\nnumFrames = 1\n",
      FILES "# A comment\n\nlayerIndex2LayerGroupId = { {5, 2}, {6, 2}, {300, 1} }\n"
            "enableTrace = true\ninData = in.y\noutData = \"out\"\npreProcType=3\n",
      FILES "quantHistoryParam1 = 40\nquantHistoryParam2 = 0\nquantMargin = +20\n",
      FILES "inConvType = 0\ninIsSigned = 0\ninScaleF2Q = 1.5e1\ninIsNCHW = 0\n"
            "outConvType = 0 2\noutIsSigned = 1, 0\noutScaleF2Q = 255.0 1\noutIsNCHW = 1 1\n",
  };
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
    fuzz_add_text_in_all_encodings(seeds, texts[i]);
}

static gboolean write_model(void) {
  g_autoptr(TestTidl) tidl = test_tidl_classifier();
  fuzz_write_file("net", &tidl->net, sizeof tidl->net);
  fuzz_write_file("params", tidl->params->data, tidl->params->len);
  return TRUE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static gboolean written;
  written = written || write_model();
  g_autoptr(GBytes) bytes = g_bytes_new(data, size);
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlTidlConfig) config = tdl_tidl_config_parse(bytes, &error);
  /* A mutation is not to send the reader to the machine's other files. */
  if (!fuzz_check_outcome(config, error) ||
      (strcmp(config->net_file, "net") == 0 && strcmp(config->params_file, "params") == 0))
    fuzz_use_model(fuzz_write_file("config.txt", data, size));
  return 0;
}
