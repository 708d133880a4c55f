/* Finds and reads the two files that a config names. */
#include <stdlib.h>

#include "import/description/text.h"
#include "import/tidl/config.h"

/* Far more than the heaps of any board hold. */
#define MAX_FILE_BYTES ((gsize)256 << 20)

/* The folders that relative paths may count from, in order. TI's library knows only the first. */
static GPtrArray *list_bases(const char *folder) {
  GPtrArray *bases = g_ptr_array_new_with_free_func(g_free);
  g_ptr_array_add(bases, g_strdup("."));
  char *real = realpath(folder, NULL);
  if (real == NULL)
    return bases;
  g_ptr_array_add(bases, g_strdup(real));
  free(real);
  for (const char *last; strcmp(last = bases->pdata[bases->len - 1], G_DIR_SEPARATOR_S) != 0;)
    g_ptr_array_add(bases, g_path_get_dirname(last));
  return bases;
}

/* Returns NULL if nothing is there. */
static char *locate(const char *base, const char *written) {
  g_autofree char *path =
      g_path_is_absolute(written) ? g_strdup(written) : g_build_filename(base, written, NULL);
  if (!g_file_test(path, G_FILE_TEST_EXISTS))
    g_strdelimit(path, "\\", G_DIR_SEPARATOR); /* TI's tools also run on Windows. */
  return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

static GBytes *read_named(const char *path, GError **error) {
  GBytes *bytes = tdl_read_file(path, MAX_FILE_BYTES, error);
  if (bytes == NULL)
    tdl_prefix_error_with_path(error, path);
  return bytes;
}

static gboolean read_both(const char *net_path, const char *params_path, GBytes **net,
                          GBytes **params, GError **error) {
  g_autoptr(GBytes) first = read_named(net_path, error);
  if (first == NULL || (*params = read_named(params_path, error)) == NULL)
    return FALSE;
  *net = g_steal_pointer(&first);
  return TRUE;
}

gboolean tdl_tidl_read_files(const TdlTidlConfig *config, const char *folder, GBytes **net,
                             GBytes **params, GError **error) {
  g_autoptr(GPtrArray) bases = list_bases(folder);
  gboolean found_net = FALSE;
  for (guint i = 0; i < bases->len; i++) {
    g_autofree char *net_path = locate(bases->pdata[i], config->net_file);
    g_autofree char *params_path = locate(bases->pdata[i], config->params_file);
    if (net_path != NULL && params_path != NULL)
      return read_both(net_path, params_path, net, params, error);
    found_net |= net_path != NULL;
  }
  const char *missing = found_net ? config->params_file : config->net_file;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE, "%s \"%s\" %s",
              found_net ? "paramsBinFile" : "netBinFile", missing,
              g_path_is_absolute(missing) ? "does not exist"
              : found_net ? "was not found from the folder that netBinFile counts from"
                          : "was not found from the working directory, the config's folder or its "
                            "parents");
  return FALSE;
}
