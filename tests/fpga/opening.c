/* Finding the kernels: images that are served, and the reasons for those that are not. */
#include <glib/gstdio.h>
#include <string.h>

#include "backend/gemx/image.h"
#include "fpga/rig.h"
#include "support/opencl.h"

#define CARD "Alveo U200 (emulated), "

static void assert_devices(const char *design, const char *claim, const char *wanted) {
  rig_use_image(design, claim);
  g_autoptr(GError) error = NULL;
  g_autofree char *found = rig_list_devices(&error);
  g_assert_no_error(error);
  g_assert_cmpstr(found, ==, wanted);
}

static void assert_none(const char *reason) {
  g_autoptr(GError) error = NULL;
  g_assert_null(rig_list_devices(&error));
  g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE);
  if (strstr(error->message, reason) == NULL)
    g_error("\"%s\" does not say \"%s\"", error->message, reason);
}

/* The emulator has two cards. */
#define TWICE(text) text text

static void test_builds(void) {
  assert_devices("", "", TWICE(CARD "GEMX kernel 0: FCN, dialect 8, blocks of 128x128x128\n"));
  assert_devices(RIG_AWKWARD, RIG_AWKWARD,
                 TWICE(CARD "GEMX kernel 0: FCN, dialect 7, blocks of 32x64x96\n"));
  assert_devices(RIG_GEMM_ONLY " GEMX_numKernels=2", RIG_GEMM_ONLY " GEMX_numKernels=2",
                 TWICE(CARD "GEMX kernel 0: GEMM, dialect 8, blocks of 128x128x128\n" CARD
                            "GEMX kernel 1: GEMM, dialect 8, blocks of 128x128x128\n"));
}

static void test_harmless_claims(void) {
  assert_devices(RIG_GEMM_ONLY, "",
                 TWICE(CARD "GEMX kernel 0: GEMM, dialect 8, blocks of 128x128x128\n"));
  assert_devices("", RIG_GEMM_ONLY " GEMX_numKernels=3",
                 TWICE(CARD "GEMX kernel 0: FCN, dialect 8, blocks of 128x128x128\n"));
}

static void test_false_claims(void) {
  const TestBoard board = rig_use_image("GEMX_keepMacBits=0", "");
  const gint64 live = board.count("live:*");
  assert_none("got a test product wrong");
  rig_use_image("GEMX_runFcn=0", "");
  assert_none("neither the GEMM nor the FCN");
  board.request("rules:count");
  rig_use_image("", "GEMX_gemmKBlocks=2");
  assert_none("got a test product wrong");
  board.request("");
  g_assert_cmpint(board.count("live:*"), ==, live);
}

static void test_refused_builds(void) {
  static const char *const cases[][2] = {
      {"GEMX_dataType=float", "computes in float; use one built with GEMX_dataType=short"},
      {"GEMX_XdataType=short", "GEMX_XdataType=int32_t"},
      {"GEMX_keepMacBits=0", "GEMX_keepMacBits=1"},
      {"GEMX_macBits=32", "GEMX_macBits is \"32\", and must be from 48"},
      {"GEMX_numInstr=8", "GEMX_numInstr is \"8\", and must be 16"},
      {"GEMX_gemmMBlocks=0", "GEMX_gemmMBlocks is \"0\""},
      {"GEMX_gemmNBlocks=99999999999999999999", "GEMX_gemmNBlocks"},
      {"GEMX_numKernels=5", "from 1 to 4"},
      {"GEMX_runFcn=0", "neither the GEMM nor the FCN"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    const TestBoard board = rig_use_image("", cases[i][0]);
    const gint64 launches = board.count("*:ran:*");
    assert_none(cases[i][1]);
    g_assert_cmpint(board.count("*:ran:*"), ==, launches);
  }
}

static void test_config_as_saved(void) {
  static const char text[] = "\xef\xbb\xbfGEMX_dataType = short\r\n\r\nGEMX_keepMacBits=1 "
                             "GEMX_gemmMBlocks=1\tGEMX_gemmKBlocks=2\r\nGEMX_gemmNBlocks=3\r\n"
                             "GEMX_fpgaDdrBanks=XCL_MEM_DDR_BANK0,XCL_MEM_DDR_BANK3\r\nGEMX_";
  g_autoptr(GBytes) config = g_bytes_new_static(text, strlen(text));
  TdlGemxBuild build;
  guint kernels;
  g_assert_true(tdl_gemx_parse_config(config, &build, &kernels, NULL));
  g_assert_true(build.block_m == 32 && build.block_k == 64 && build.block_n == 96 && !build.fcn);
  g_assert_cmpuint(kernels, ==, 1);
}

static void replace_xclbin(const void *data, gsize size) {
  g_assert_true(g_file_set_contents(g_getenv("TIDLINFER_XCLBIN"), data, (gssize)size, NULL));
}

static void test_bad_files(void) {
  rig_use_image("", "");
  g_autoptr(GByteArray) xclbin = g_bytes_unref_to_array(rig_xclbin(""));
  replace_xclbin("<html>", 6);
  assert_none("it is no xclbin");
  replace_xclbin(xclbin->data, 100);
  assert_none("cut short");
  replace_xclbin(xclbin->data, xclbin->len - 1);
  assert_none("cut short");
  memcpy(xclbin->data + 352, "other_board", sizeof "other_board");
  replace_xclbin(xclbin->data, xclbin->len);
  assert_none("is no other_board");

  g_autofree char *folder = g_path_get_dirname(g_getenv("TIDLINFER_XCLBIN"));
  g_autofree char *config = g_build_filename(folder, "config_info.dat", NULL);
  g_remove(config);
  assert_none("the config_info.dat that belongs beside");
  g_setenv("TIDLINFER_XCLBIN", folder, TRUE);
  assert_none("it is a folder");
}

/* The numbers are sizeof and offsetof of struct axlf, from a program that was compiled with the
 * xclbin.h of XRT 2.13. */
static void test_header_of_xrt(void) {
  enum { BYTES = 496, SIGNATURE_LENGTH = 8, LENGTH = 304, PLATFORM = 352, UUID = 416 };
  guint8 file[BYTES + 100];
  memset(file, 0xff, sizeof file);
  memcpy(file, "xclbin2", sizeof "xclbin2");
  memcpy(file + SIGNATURE_LENGTH, &(gint32){GINT32_TO_LE(100)}, sizeof(gint32));
  memset(file + PLATFORM, 'x', UUID - PLATFORM);
  g_autofree char *longest = g_strnfill(UUID - PLATFORM, 'x');
  g_autoptr(GBytes) xclbin = g_bytes_new_static(file, sizeof file);
  for (guint64 length = BYTES - 1; length <= sizeof file + 1; length++) {
    memcpy(file + LENGTH, &(guint64){GUINT64_TO_LE(length)}, sizeof length);
    g_autofree char *board = tdl_gemx_check_xclbin(xclbin, NULL);
    g_assert_cmpstr(board, ==, length >= BYTES && length <= sizeof file ? longest : NULL);
  }
}

static void test_libraries_in_lib64(void) {
  rig_use_image("", "");
  g_autofree char *emulator =
      g_build_filename(g_getenv("XILINX_XRT"), "lib/libxilinxopencl.so.2", NULL);
  g_autofree char *library = g_canonicalize_filename(emulator, NULL);
  g_autofree char *root = test_xrt_new("lib64", "20.197", library);
  g_setenv("XILINX_XRT", root, TRUE);
  g_autofree char *found = rig_list_devices(NULL);
  g_assert_nonnull(found);
  test_remove_folder(root);
}

static void test_environment(void) {
  rig_use_image("", "");
  g_assert_true(tdl_gemx_backend.worth_listing());
  g_unsetenv("XILINX_XRT");
  assert_none("set XILINX_XRT");
  g_unsetenv("TIDLINFER_XCLBIN");
  g_assert_false(tdl_gemx_backend.worth_listing());
  assert_none("set TIDLINFER_XCLBIN");
}

static void test_faults(void) {
  const TestBoard board = rig_use_image("", "");
  const gint64 live = board.count("live:*");
  board.request("fpga.*:error");
  assert_none("ended without running its instructions");
  board.request("fpga.*:fail:after=1");
  assert_none("the GEMX kernel gave");
  board.request("fpga.*:refuse");
  assert_none("clEnqueueTask gave");
  g_assert_cmpint(board.count("live:*"), ==, live);
  board.request("fpga.0:fail");
  assert_devices("", "", CARD "GEMX kernel 0: FCN, dialect 8, blocks of 128x128x128\n");
  board.request("");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_setenv("TIDLINFER_EMULATOR_FPGAS", "2", TRUE);
  g_test_add_func("/fpga/opening/builds", test_builds);
  g_test_add_func("/fpga/opening/harmless-claims", test_harmless_claims);
  g_test_add_func("/fpga/opening/false-claims", test_false_claims);
  g_test_add_func("/fpga/opening/refused-builds", test_refused_builds);
  g_test_add_func("/fpga/opening/config-as-saved", test_config_as_saved);
  g_test_add_func("/fpga/opening/bad-files", test_bad_files);
  g_test_add_func("/fpga/opening/header-of-xrt", test_header_of_xrt);
  g_test_add_func("/fpga/opening/libraries-in-lib64", test_libraries_in_lib64);
  g_test_add_func("/fpga/opening/environment", test_environment);
  g_test_add_func("/fpga/opening/faults", test_faults);
  return g_test_run();
}
