/* Requests made of images: what reaches the model, what comes back, and when pixels are let go. */
#include <math.h>

#include "emulators/accelerator.h"
#include "support/data.h"
#include "support/describing.h"
#include "support/pools.h"

#define WIDTH 10
#define HEIGHT 8
#define PLAIN "decoder=none;channel-order=rgb;fit=stretch;"

/* An RGB frame whose release can be watched, and can run more code. */
typedef struct {
  guint8 pixels[2 * HEIGHT][2 * WIDTH][3];
  gint released;
  GDestroyNotify then;
  gpointer data;
} Frame;

static void release_frame(gpointer data) {
  Frame *frame = data;
  if (frame->then != NULL)
    frame->then(frame->data);
  g_atomic_int_inc(&frame->released);
}

static gboolean try_push(TidlInferStream *stream, TidlInferDescription *description, Frame *frame,
                         const TidlInferBox *region, GError **error) {
  for (gsize i = 0; i < sizeof frame->pixels; i++)
    ((guint8 *)frame->pixels)[i] = (guint8)(i * 37 + i / 7);
  g_autoptr(TidlInferImage) image =
      tidlinfer_image_new("RGB", 2 * WIDTH, 2 * HEIGHT, (const guint8 *[]){frame->pixels[0][0]},
                          (int[]){sizeof frame->pixels[0]}, release_frame, frame, NULL);
  return tidlinfer_stream_push_image(stream, description, image, region, error);
}

static void push(TidlInferStream *stream, TidlInferDescription *description, Frame *frame) {
  g_assert_true(try_push(stream, description, frame, NULL, NULL));
}

static TidlInferDescription *describe(TidlInferModel *model, const char *text) {
  g_autoptr(TidlInferOptions) options = test_options(text);
  g_autoptr(GError) error = NULL;
  TidlInferDescription *description = tidlinfer_description_new(model, options, &error);
  g_assert_no_error(error);
  return description;
}

/* Both outputs are the input's real values: one by way of the accelerator, one through the host. */
static TidlInferModel *echo_model(TdlDType dtype, gboolean channels_last) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", dtype,
                  channels_last ? TDL_SHAPE(1, HEIGHT, WIDTH, 3) : TDL_SHAPE(1, 3, HEIGHT, WIDTH));
  test_onnx_numbers(onnx, "same", TDL_F32, "3x3x1x1[1,0,0,0,1,0,0,0,1]");
  test_onnx_node(onnx, "real = Cast(x) to=1");
  test_onnx_node(onnx, "planes = Transpose(real) perm=%s",
                 channels_last ? "[0,3,1,2]" : "[0,1,2,3]");
  test_onnx_node(onnx, "y = Conv(planes, same)");
  test_onnx_node(onnx, "minus = Neg(planes)");
  test_onnx_node(onnx, "z = Neg(minus)");
  test_onnx_output(onnx, "y");
  test_onnx_output(onnx, "z");
  return test_model_load(onnx);
}

/* A region of the model's own size is not scaled, so each value follows from one pixel. */
static void check_echo(TdlDType dtype, gboolean channels_last, const char *device,
                       double tolerance) {
  static const double mean[] = {20, 128, 200}, std[] = {0.7, 3, 7};
  g_autoptr(TidlInferModel) model = echo_model(dtype, channels_last);
  g_autoptr(TidlInferDescription) description =
      describe(model, PLAIN "mean=20,128,200;std=0.7,3,7");
  g_autoptr(TidlInferStream) stream = test_stream_new(model, device);
  Frame frame = {0};
  g_assert_true(try_push(stream, description, &frame, &(TidlInferBox){3, 5, WIDTH, HEIGHT}, NULL));
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
  g_assert_cmpint(g_atomic_int_get(&frame.released), ==, 1);
  g_assert_cmpmem(tidlinfer_result_get_mapping(result), sizeof(TidlInferMapping),
                  &((TidlInferMapping){1, 1, 3, 5}), sizeof(TidlInferMapping));

  for (guint output = 0; output < 2; output++) {
    const TdlTensor tensor = test_result_tensor(result, output);
    for (int i = 0; i < 3 * HEIGHT * WIDTH; i++) {
      const int c = i / (HEIGHT * WIDTH), y = i / WIDTH % HEIGHT, x = i % WIDTH;
      double wanted = (frame.pixels[5 + y][3 + x][c] - mean[c]) / std[c];
      if (dtype == TDL_U8)
        wanted = CLAMP(round(wanted), 0, 255);
      g_assert_cmpfloat_with_epsilon(test_tensor_real(&tensor, i), wanted, tolerance);
    }
  }
}

static void test_pixels_reach_every_port(void) {
  test_emulator_reset(TEST_EMULATOR_DEFAULTS);
  for (int i = 0; i < 4; i++) {
    const TdlDType dtype = i < 2 ? TDL_F32 : TDL_U8;
    check_echo(dtype, i % 2, "device=ref", 1e-4);
    check_echo(dtype, i % 2, "device=cpu", 1e-4);
    /* Values reach 336, and two 16-bit ports each round by up to 2^-7. */
    check_echo(dtype, i % 2, "device=emu", 0x1p-6);
  }
}

static void test_bad_requests(void) {
  static const TidlInferBox regions[] = {{5, 5, 0, 3},   {5, 5, 3, -3},  {20, 0, 5, 5},
                                         {-9, -9, 9, 9}, {NAN, 0, 5, 5}, {0, 0, INFINITY, 5}};
  g_autoptr(TidlInferModel) model = test_small_model(), other = test_small_model();
  g_autoptr(TidlInferDescription) description = describe(model, PLAIN "mean=0;std=255");
  g_autoptr(TidlInferDescription) foreign = describe(other, PLAIN "mean=0;std=255");
  g_autoptr(TidlInferStream) stream = test_stream_new(model, "");
  for (gsize i = 0; i <= G_N_ELEMENTS(regions); i++) {
    Frame frame = {0};
    g_autoptr(GError) error = NULL;
    const gboolean last = i == G_N_ELEMENTS(regions);
    g_assert_false(
        try_push(stream, last ? foreign : description, &frame, last ? NULL : &regions[i], &error));
    g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INPUT);
    g_assert_cmpint(frame.released, ==, 1);
  }
  g_assert_null(tidlinfer_stream_pop(stream));

  Frame frame = {0};
  g_assert_true(
      try_push(stream, description, &frame, &(TidlInferBox){19.5f, 15.5f, 99, 0.1f}, NULL));
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
  g_assert_null(tidlinfer_result_get_error(result));
  g_assert_cmpfloat(tidlinfer_result_get_mapping(result)->offset_x, ==, 19);
}

/* Three classes, which are the frame's mean red, green and blue. */
static TidlInferModel *colour_classifier(void) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 3, HEIGHT, WIDTH));
  test_onnx_node(onnx, "means = GlobalAveragePool(x)");
  test_onnx_node(onnx, "flat = Flatten(means)");
  test_onnx_node(onnx, "y = Softmax(flat)");
  test_onnx_output(onnx, "y");
  return test_model_load(onnx);
}

/* One batch mixes descriptions, and requests that take their tensors with those that do not. */
static void test_each_request_has_its_description(void) {
  test_emulator_reset(TEST_EMULATOR_DEFAULTS);
  g_autoptr(TidlInferModel) model = colour_classifier();
  g_autoptr(TidlInferStream) stream =
      test_stream_new(model, "device=emu.0 batch-size=4 batch-timeout=600000");
  Frame frames[12] = {0};
  for (int i = 0; i < 12; i++) {
    static const char *const means[] = {"0,255,255", "255,0,255", "255,255,0"};
    g_autofree char *text =
        g_strdup_printf("decoder=classification;std=50;mean=%s;attach-tensors=%s", means[i % 3],
                        i % 5 < 2 ? "true" : "false");
    g_autoptr(TidlInferDescription) description = describe(model, text);
    push(stream, description, &frames[i]);
  }
  for (int i = 0; i < 12; i++) {
    g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
    g_assert_cmpint(tidlinfer_result_get_class(result, 0)->class_id, ==, i % 3);
    g_assert_cmpint(tidlinfer_result_get_tensor(result, 0) != NULL, ==, i % 5 < 2);
  }
}

static void dawdle(gpointer unused) {
  g_usleep(50);
}

/* Requests are waiting, batched, being read and running when the cancel comes. */
static void test_cancel_releases_images(void) {
  g_autoptr(TidlInferModel) model = test_small_model();
  g_autoptr(TidlInferDescription) description = describe(model, PLAIN "mean=0;std=255");
  test_emulator_reset(TEST_EMULATOR_DEFAULTS);
  g_autoptr(TidlInferPool) pool = test_pool_new(model, "device=emu.0,cpu batch-size=10");
  for (gulong round = 0; round < 60; round++) {
    g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
    g_autofree Frame *frames = g_new0(Frame, 25);
    for (int i = 0; i < 25; i++) {
      frames[i].then = dawdle;
      push(stream, description, &frames[i]);
    }
    g_usleep(round * 5);
    tidlinfer_stream_cancel(stream);
    for (int i = 0; i < 25; i++)
      g_assert_cmpint(g_atomic_int_get(&frames[i].released), ==, 1);
  }
}

/* Each frame owns a reference to the stream, so the last release ends the stream and the pool. */
static void test_release_ends_the_pool(void) {
  g_autoptr(TidlInferModel) model = test_small_model();
  g_autoptr(TidlInferDescription) description = describe(model, PLAIN "mean=0;std=255");
  for (int round = 0; round < 40; round++) {
    TestEmulatorSetup setup = TEST_EMULATOR_DEFAULTS;
    setup.groups_per_device = 0; /* The last round's pool may not have given back a lease yet. */
    test_emulator_reset(setup);
    TidlInferStream *stream =
        test_stream_new(model, "device=emu,cpu batch-size=16 batch-timeout=5");
    Frame frames[9] = {0};
    const int count = 1 + round % 9;
    for (int i = 0; i < count; i++) {
      frames[i] = (Frame){.then = g_object_unref, .data = g_object_ref(stream)};
      push(stream, description, &frames[i]);
    }
    g_object_unref(stream);
    test_emulator_wait_until_unused();
    for (int i = 0; i < count; i++)
      while (!g_atomic_int_get(&frames[i].released))
        g_usleep(100);
  }
}

/* EOPs that are all inside releases must not wait for each other. */
static void test_release_cancels(void) {
  g_autoptr(TidlInferModel) model = test_small_model();
  g_autoptr(TidlInferDescription) description = describe(model, PLAIN "mean=0;std=255");
  test_emulator_reset(TEST_EMULATOR_DEFAULTS);
  g_autoptr(TidlInferPool) pool =
      test_pool_new(model, "device=emu,cpu batch-size=32 batch-timeout=600000");
  for (int round = 0; round < 40; round++) {
    g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
    Frame frames[16];
    for (int i = 0; i < 16; i++) {
      frames[i] = (Frame){.then = (GDestroyNotify)tidlinfer_stream_cancel, .data = stream};
      push(stream, description, &frames[i]);
    }
    tidlinfer_stream_drain(stream);
    g_assert_null(tidlinfer_stream_pop(stream));
    for (int i = 0; i < 16; i++)
      while (!g_atomic_int_get(&frames[i].released))
        g_usleep(100);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/requests/pixels-reach-every-port", test_pixels_reach_every_port);
  g_test_add_func("/requests/bad-requests", test_bad_requests);
  g_test_add_func("/requests/each-has-its-description", test_each_request_has_its_description);
  g_test_add_func("/requests/cancel-releases-images", test_cancel_releases_images);
  g_test_add_func("/requests/release-ends-the-pool", test_release_ends_the_pool);
  g_test_add_func("/requests/release-cancels", test_release_cancels);
  return g_test_run();
}
