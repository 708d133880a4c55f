#include "emulators/ti/rig.h"

#include <glib/gstdio.h>
#include <stdlib.h>

TestBoard ti_board;
static char *folder;

static void remove_folder(void) {
  g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);
  for (const char *name; (name = g_dir_read_name(files)) != NULL;) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_remove(path);
  }
  g_rmdir(folder);
}

void test_ti_open(void) {
  g_setenv("TIDLINFER_TI_OPENCL", TI_EMULATOR, TRUE);
  ti_board = test_board_open(TI_EMULATOR);
  ti_board.request("");
}

gint64 test_ti_count(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *counters = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  return ti_board.count(counters);
}

void test_ti_expect_idle(void) {
  static const char *const counters[] = {"*:nets",      "cmem:blocks", "live:buffer",
                                         "live:kernel", "live:event",  "live:queue"};
  ti_board.request("");
  for (gsize i = 0; i < G_N_ELEMENTS(counters); i++)
    test_board_wait_for(&ti_board, counters[i], 0);
}

const char *test_ti_save(TestTidl *tidl, const char *lines) {
  static guint count;
  if (folder == NULL) {
    folder = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
    atexit(remove_folder);
  }
  g_autofree char *name = g_strdup_printf("model%u.txt", count++);
  g_autofree char *path = test_tidl_save(tidl, folder, name, lines);
  test_tidl_free(tidl);
  return g_intern_string(path);
}

TidlInferModel *test_ti_model(TestTidl *tidl, const char *lines) {
  g_autoptr(GError) error = NULL;
  TidlInferModel *model = tidlinfer_model_load(test_ti_save(tidl, lines), NULL, &error);
  g_assert_no_error(error);
  return model;
}

void test_ti_expect_error(GError **error, TidlInferError code, const char *text) {
  g_assert_error(*error, TIDLINFER_ERROR, (int)code);
  if (strstr((*error)->message, text) == NULL)
    g_error("\"%s\" lacks \"%s\"", (*error)->message, text);
  g_clear_error(error);
}
