/* An FPGA image's two files. Each input is read as both. */
#include <string.h>

#include "backend/gemx/image.h"
#include "fuzz.h"

void fuzz_add_seeds(GPtrArray *seeds) {
  guint8 xclbin[512] = "xclbin2";
  memcpy(xclbin + 304, &(guint64){GUINT64_TO_LE(sizeof xclbin)}, sizeof(guint64));
  memcpy(xclbin + 352, "xilinx_u200", sizeof "xilinx_u200");
  g_ptr_array_add(seeds, g_bytes_new(xclbin, sizeof xclbin));

  g_autofree char *path = fuzz_source_path("tests/emulators/gemx/config_info.dat"), *config = NULL;
  g_assert_true(g_file_get_contents(path, &config, NULL, NULL));
  fuzz_add_text_in_all_encodings(seeds, config);
}

static void read_config(GBytes *bytes) {
  g_autoptr(GError) error = NULL;
  TdlGemxBuild build;
  guint kernels;
  const gboolean accepted = tdl_gemx_parse_config(bytes, &build, &kernels, &error);
  if (!fuzz_check_outcome(accepted ? &build : NULL, error))
    return;
  const guint blocks[] = {build.block_m, build.block_k, build.block_n};
  for (gsize i = 0; i < G_N_ELEMENTS(blocks); i++)
    g_assert_true(blocks[i] > 0 && blocks[i] % 32 == 0 && blocks[i] <= TDL_GEMX_LARGEST_BLOCK);
  g_assert_true(kernels > 0 && kernels <= TDL_GEMX_MOST_KERNELS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(GBytes) bytes = g_bytes_new(data, size);
  g_autoptr(GError) error = NULL;
  g_autofree char *board = tdl_gemx_check_xclbin(bytes, &error);
  if (fuzz_check_outcome(board, error))
    g_assert_true(g_utf8_validate(board, -1, NULL));
  read_config(bytes);
  return 0;
}
