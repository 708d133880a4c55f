#include "backend/driver/xrt_guard.h"

#include <stdio.h>
#include <string.h>
#include <tidlinfer/common.h>

#define XRT_CORE "lib/libxrt_core.so.2"

gboolean tdl_xrt_is_safe(GError **error) {
  const char *folder = g_getenv("XILINX_XRT");
  g_autofree char *core = g_build_filename(folder != NULL ? folder : "", XRT_CORE, NULL);
  if (folder != NULL && folder[0] != '\0' && g_file_test(core, G_FILE_TEST_IS_REGULAR))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
              "Xilinx's runtime would abort: set XILINX_XRT to the folder that has " XRT_CORE);
  return FALSE;
}

static gboolean is_xrt(const char *library) {
  g_autofree char *name = g_path_get_basename(library);
  return strstr(name, "xilinxopencl") != NULL;
}

/* An .icd file holds the name of a driver's library. */
static gboolean registers_xrt(const char *folder, const char *name) {
  g_autofree char *path = g_build_filename(g_path_is_absolute(name) ? "/" : folder, name, NULL);
  if (!g_str_has_suffix(name, ".icd") || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return FALSE;
  FILE *file = fopen(path, "re");
  if (file == NULL)
    return FALSE;
  char library[4096];
  const gboolean found = fgets(library, sizeof library, file) != NULL && is_xrt(library);
  fclose(file);
  return found;
}

static gboolean folder_registers_xrt(const char *folder) {
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;)
    if (registers_xrt(folder, name))
      return TRUE;
  return FALSE;
}

static const char *variable(const char *name, const char *otherwise) {
  const char *value = g_getenv(name);
  return value != NULL && value[0] != '\0' ? value : otherwise;
}

/* OCL_ICD_VENDORS is a folder, an .icd file or a library. Khronos's loader adds the libraries in
 * OCL_ICD_FILENAMES. */
static gboolean loader_would_call_xrt(void) {
  const char *usual = variable("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors");
  const char *vendors = variable("OCL_ICD_VENDORS", usual);
  return folder_registers_xrt(vendors) || registers_xrt(usual, vendors) ||
         registers_xrt(".", vendors) || is_xrt(vendors) ||
         strstr(variable("OCL_ICD_FILENAMES", ""), "xilinxopencl") != NULL;
}

gboolean tdl_icd_loader_is_safe(GError **error) {
  if (!loader_would_call_xrt() || tdl_xrt_is_safe(error))
    return TRUE;
  g_prefix_error(error, "the OpenCL loader has a driver of Xilinx's; ");
  return FALSE;
}
