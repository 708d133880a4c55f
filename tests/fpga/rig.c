#include "fpga/rig.h"

#include <glib/gstdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/data.h"

#define EMULATOR "tests/emulators/gemx"
#define HEADER_BYTES 512
#define LENGTH_AT 304

static char *folder, *xclbin_path, *config_path;

static void remove_image(void) {
  g_remove(xclbin_path);
  g_remove(config_path);
  g_rmdir(folder);
}

static GBytes *read_built(const char *name) {
  g_autofree char *path = g_build_filename(g_getenv("G_TEST_BUILDDIR"), EMULATOR, name, NULL);
  return test_read_file(path);
}

/* The config_info.dat of the published build, with changes. */
static char *config_with(const char *changes) {
  g_autoptr(GBytes) file = read_built("config_info.dat");
  g_autofree char *text = g_strndup(g_bytes_get_data(file, NULL), g_bytes_get_size(file));
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  GString *config = g_string_new(changes);
  g_strdelimit(config->str, " ", '\n');
  for (char **line = lines; **line != '\0'; line++) {
    g_autofree char *key = g_strndup(*line, strcspn(*line, "=") + 1);
    if (strstr(changes, key) == NULL)
      g_string_append_printf(config, "\n%s", *line);
  }
  return g_string_free(config, FALSE);
}

GBytes *rig_xclbin(const char *design) {
  g_autoptr(GBytes) published = read_built("gemx.xclbin");
  g_autofree char *text = config_with(design);
  GString *xclbin = g_string_new_len(g_bytes_get_data(published, NULL), HEADER_BYTES);
  g_string_append(xclbin, text);
  memcpy(xclbin->str + LENGTH_AT, &(guint64){GUINT64_TO_LE(xclbin->len)}, sizeof(guint64));
  return g_string_free_to_bytes(xclbin);
}

TestBoard rig_use_image(const char *design, const char *claim) {
  if (folder == NULL) {
    folder = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
    xclbin_path = g_build_filename(folder, "gemx.xclbin", NULL);
    config_path = g_build_filename(folder, "config_info.dat", NULL);
    atexit(remove_image);
  }
  g_autoptr(GBytes) xclbin = rig_xclbin(design);
  g_autofree char *config = config_with(claim);
  g_assert_true(g_file_set_contents(xclbin_path, g_bytes_get_data(xclbin, NULL),
                                    (gssize)g_bytes_get_size(xclbin), NULL));
  g_assert_true(g_file_set_contents(config_path, config, -1, NULL));

  g_autofree char *xrt = g_build_filename(g_getenv("G_TEST_BUILDDIR"), EMULATOR, NULL);
  g_autofree char *library = g_build_filename(xrt, "lib", "libxilinxopencl.so.2", NULL);
  g_setenv("XILINX_XRT", xrt, TRUE);
  g_setenv("TIDLINFER_XCLBIN", xclbin_path, TRUE);
  return test_board_open(library);
}

char *rig_list_devices(GError **error) {
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  if (!tdl_gemx_backend.list_devices(devices, error))
    return NULL;
  GString *text = g_string_new("");
  for (guint i = 0; i < devices->len; i++) {
    const TdlDevice *device = &g_array_index(devices, TdlDevice, i);
    g_assert_cmpint(device->index, ==, i);
    g_string_append_printf(text, "%s\n", device->description);
    g_free(device->description);
  }
  return g_string_free(text, FALSE);
}
