/* What all formats share: telling files apart, and settling dynamic shapes. */
#include "import/import.h"

#include <string.h>

static void assert_message_has(const GError *error, const char *text) {
  if (error == NULL || strstr(error->message, text) == NULL)
    g_test_fail_printf("\"%s\" is not in: %s", text, error != NULL ? error->message : "no error");
}

#define FILE_START(text) text, sizeof(text) - 1

static void test_look_alikes(void) {
  static const struct {
    const char *data;
    gsize size;
    const char *called;
  } files[] = {
      {FILE_START(""), "empty"},
      {FILE_START("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n"), "Git LFS"},
      {FILE_START("\n\n<!DOCTYPE html>\n<html lang=\"en\">"), "web page"},
      {FILE_START("PK\3\4\0\0\10\10\0\0\0\0\0\0\0\0\0\0best/data.pkl"), "PyTorch checkpoint"},
      {FILE_START("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"),
       "PyTorch checkpoint"},
      {FILE_START("PK\3\4\24\0\0\0\0\0model.onnx"), "ZIP archive"},
      {FILE_START("\x89HDF\r\n\x1a\n"), "Keras"},
      {FILE_START("\x1f\x8b\x08\0"), "gzip"},
      {FILE_START("\x40\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\""), "safetensors"},
      {FILE_START("<?xml version=\"1.0\"?>\n<net name=\"m\" version=\"11\">"), "OpenVINO"},
      {FILE_START("\xff\xd8\xff\xe0"), "JPEG"},
      {FILE_START("person\nbicycle\n"), "text"},
      {FILE_START("\1\2\3\4\5\6\7\0\1"), "not an ONNX or TFLite model, nor a TIDL config"},
      {FILE_START("\x08\x07\x12\x07pyt"), "truncated"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new(files[i].data, files[i].size);
    g_assert_null(tdl_import(bytes, NULL, &error));
    g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL);
    assert_message_has(error, files[i].called);
  }
}

static void expect_shape(const TdlImportOptions *options, TdlShape shape, const char *expected) {
  g_autoptr(GError) error = NULL;
  g_assert_true(tdl_import_fix_shape(options, 0, "x", &shape, &error));
  g_autofree char *text = tdl_shape_to_string(&shape);
  g_assert_cmpstr(text, ==, expected);
}

static void expect_error(const TdlImportOptions *options, TdlShape shape, TidlInferError code,
                         const char *text) {
  g_autoptr(GError) error = NULL;
  g_assert_false(tdl_import_fix_shape(options, 0, "x", &shape, &error));
  g_assert_error(error, TIDLINFER_ERROR, (int)code);
  assert_message_has(error, text);
}

static void test_dynamic_batch(void) {
  const TdlImportOptions none = {0};
  expect_shape(&none, TDL_SHAPE(-1, 3, 24, 32), "1x3x24x32");
  expect_shape(&none, TDL_SHAPE(-1, -1, 24, 32), "1x3x24x32");
  expect_shape(&none, TDL_SHAPE(-1, 28, 28), "1x28x28");
  expect_shape(&none, TDL_SHAPE(-1, 100, 4), "1x100x4");
  expect_shape(&none, TDL_SHAPE(-1, 2), "1x2");
  expect_shape(&none, TDL_SHAPE(4, 3, 24, 32), "4x3x24x32");
}

static void test_dynamic_size(void) {
  const TdlImportOptions sized = {.width = 64, .height = 48};
  expect_shape(&sized, TDL_SHAPE(-1, 3, -1, -1), "1x3x48x64");
  expect_shape(&sized, TDL_SHAPE(1, 1, -1, -1), "1x1x48x64");
  expect_shape(&sized, TDL_SHAPE(-1, -1, -1, 3), "1x48x64x3");
  expect_shape(&sized, TDL_SHAPE(-1, -1, -1, -1), "1x3x48x64");
  expect_shape(&sized, TDL_SHAPE(3, -1, -1), "3x48x64");
  expect_shape(&sized, TDL_SHAPE(-1, -1, 3), "48x64x3");
  expect_shape(&sized, TDL_SHAPE(1, 3, 48, -1), "1x3x48x64");
  expect_error(&sized, TDL_SHAPE(1, 3, 32, -1), TIDLINFER_ERROR_SETTING, "1x3x32x?");
  expect_error(&sized, TDL_SHAPE(1, -1), TIDLINFER_ERROR_SETTING, "fixed shape");
  expect_error(&(TdlImportOptions){0}, TDL_SHAPE(1, 3, -1, -1), TIDLINFER_ERROR_SETTING,
               "set input-size");
}

static void test_given_shape(void) {
  const TdlImportOptions given = {.shapes = &TDL_SHAPE(2, 3, 5), .n_shapes = 1};
  expect_shape(&given, TDL_SHAPE(-1, 3, -1), "2x3x5");
  expect_error(&given, TDL_SHAPE(-1, 4, -1), TIDLINFER_ERROR_INPUT, "?x4x?");
  expect_error(&given, TDL_SHAPE(-1, 3), TIDLINFER_ERROR_INPUT, "2x3x5");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/import/look-alikes", test_look_alikes);
  g_test_add_func("/import/dynamic-batch", test_dynamic_batch);
  g_test_add_func("/import/dynamic-size", test_dynamic_size);
  g_test_add_func("/import/given-shape", test_given_shape);
  return g_test_run();
}
