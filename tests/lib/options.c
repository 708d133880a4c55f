#include "model/options.h"

#include "support/describing.h"

static void test_values_are_checked(void) {
  static const struct {
    const char *name, *good, *bad[5];
  } cases[] = {
      {"precision", "half", {"16", ""}},
      {"performance-hint", "latency", {"fast", ""}},
      {"batch-size", "0", {"-1", "1025", "4.5", "4x"}},
      {"batch-timeout", "250", {"-1", "99999999999"}},
      {"input-size", "640x480", {"640", "0x480", "640x480x3", "20000x20", "-1x-1"}},
      {"input-shapes", "1x3x224x224, 1x2", {"", "1x,2", "1x3,", "1x1x1x1x1x1x1x1x1"}},
      {"attach-tensors", "false", {"maybe"}},
      {"channel-order", "bgr", {"rgba", "rgb, bgr"}},
      {"mean", "1.5, -2, 3e1", {"1,2", "1,2,3,4", "nan", "1e99", "1;2;3"}},
      {"std", "-255", {"0", "1,0,1", "inf"}},
      {"fit", "letterbox-top-left", {"letter"}},
      {"pad-value", "114", {"256", "-1"}},
      {"crop-fraction", "0.875", {"0", "1.1"}},
      {"resize", "area", {"cubic"}},
      {"decoder", "yolov8-pose", {"yolo"}},
      {"threshold", "1", {"1.01", "-0.1", "0,5", "high"}},
      {"iou-threshold", "0", {"2"}},
      {"max-detections", "1", {"0", "1000000"}},
      {"classes", "person,dog", {""}},
  };
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_assert_null(tidlinfer_options_get(options, cases[i].name));
    g_assert_true(tidlinfer_options_set(options, cases[i].name, cases[i].good, NULL));
    for (gsize k = 0; k < G_N_ELEMENTS(cases[i].bad) && cases[i].bad[k] != NULL; k++) {
      g_autoptr(GError) error = NULL;
      g_assert_false(tidlinfer_options_set(options, cases[i].name, cases[i].bad[k], &error));
      test_assert_error_has(error, TIDLINFER_ERROR_SETTING, cases[i].name);
      g_assert_cmpstr(tidlinfer_options_get(options, cases[i].name), ==, cases[i].good);
    }
  }
}

static void test_errors_say_what_is_allowed(void) {
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  g_autoptr(GError) error = NULL;
  g_assert_false(tidlinfer_options_set(options, "decoder", "yolo\xff", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_SETTING, "yolov8-seg");
  g_assert_true(g_utf8_validate(error->message, -1, NULL));
  g_clear_error(&error);
  g_assert_false(tidlinfer_options_set(options, "treshold", "0.5", &error));
  test_assert_error_has(error, TIDLINFER_ERROR_SETTING, "treshold");
}

static void test_typed_reading(void) {
  g_autoptr(TidlInferOptions) original =
      test_options("fit= LetterBox ;batch-size=4;mean=1,2,3;std=255;input-shapes=1x3,7");
  g_autoptr(TidlInferOptions) options = tidlinfer_options_copy(original);
  g_assert_true(tidlinfer_options_set(original, "fit", NULL, NULL));
  g_assert_cmpstr(tdl_options_word(original, "fit", "crop"), ==, "crop");
  g_assert_cmpstr(tdl_options_word(options, "fit", "crop"), ==, "letterbox");
  g_assert_cmpint(tdl_options_int(options, "batch-size", 0), ==, 4);
  g_assert_cmpint(tdl_options_int(NULL, "batch-size", 7), ==, 7);

  float values[3];
  g_assert_cmpuint(tdl_options_channels(options, "mean", values), ==, 3);
  g_assert_cmpfloat(values[2], ==, 3);
  g_assert_cmpuint(tdl_options_channels(options, "std", values), ==, 1);
  g_assert_cmpfloat(values[2], ==, 255);
  g_autoptr(GArray) shapes = tdl_options_shapes(options, "input-shapes");
  g_assert_cmpuint(shapes->len, ==, 2);
  g_assert_true(tdl_shape_equal(&g_array_index(shapes, TdlShape, 0), &TDL_SHAPE(1, 3)));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/options/values-are-checked", test_values_are_checked);
  g_test_add_func("/options/errors-say-what-is-allowed", test_errors_say_what_is_allowed);
  g_test_add_func("/options/typed-reading", test_typed_reading);
  return g_test_run();
}
