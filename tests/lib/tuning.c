/* Tunings: the stored form, what binds one to its model, and the tuner's parts. */
#include <gio/gio.h>
#include <glib/gstdio.h>
#include <math.h>
#include <string.h>

#include "base/checksum.h"
#include "model/tuning/tuning.h"
#include "support/data.h"
#include "support/pools.h"
#include "support/tunable.h"
#include "tune/agreement.h"
#include "tune/frames.h"

#define N_OUTPUTS ((gsize)64 * 40)

static void test_checksum_is_xxh64(void) {
  /* From libxxhash 0.8.1. */
  static const struct {
    gsize size;
    guint64 seed, sum;
  } cases[] = {{0, 0, 0xef46db3751d8e999},   {3, 0, 0x9ff70a635a6209ab},
               {13, 1, 0x8bb7aea2b6c3bb88},  {32, 0, 0x91b0cb0931a8c629},
               {111, 5, 0xdd8936d0fcd97791}, {200, 0, 0x6daaa52505587dd5}};
  guint8 data[200];
  for (gsize i = 0; i < sizeof data; i++)
    data[i] = (guint8)(i * 7);
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
    g_assert_cmphex(tdl_checksum(data, cases[i].size, cases[i].seed), ==, cases[i].sum);
}

static char *write_beside(const char *model, const char *suffix, GBytes *bytes) {
  char *path = g_strconcat(model, suffix, NULL);
  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  g_assert_true(g_file_set_contents(path, size > 0 ? data : "", (gssize)size, NULL));
  return path;
}

/* In the test's own folder. */
static char *write_model(void) {
  g_mkdir_with_parents(g_get_user_cache_dir(), 0700);
  g_autoptr(GBytes) bytes = test_tunable_model();
  return write_beside(g_get_user_cache_dir(), "/model.onnx", bytes);
}

static GBytes *read_stored(void) {
  return test_read_file(
      g_test_get_filename(G_TEST_DIST, "tests", "lib", "stored", "version-1.tuning", NULL));
}

static TidlInferOptions *options_with(const char *name, const char *value) {
  TidlInferOptions *options = tidlinfer_options_new();
  tidlinfer_options_set(options, "device", "cpu.0", NULL);
  tidlinfer_options_set(options, "normalize", "signed", NULL);
  tidlinfer_options_set(options, "decoder", "none", NULL);
  g_assert_true(tidlinfer_options_set(options, name, value, NULL));
  return options;
}

static float *infer(TidlInferModel *model, const TidlInferOptions *options, guint seed) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, &error);
  g_assert_no_error(error);
  g_autoptr(TidlInferPool) pool = tidlinfer_pool_new(model, options, &error);
  g_assert_no_error(error);
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  g_autoptr(TidlInferImage) picture = test_tunable_picture(seed);
  g_assert_true(tidlinfer_stream_push_image(stream, description, picture, NULL, NULL));
  tidlinfer_stream_drain(stream);
  g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
  return memcpy(g_new(float, N_OUTPUTS), test_result_tensor(result, 0).data,
                N_OUTPUTS * sizeof(float));
}

/* As a share of the float model's output, by its plain evaluators, on a picture that is new. */
static double error_of(TidlInferModel *model, const char *device) {
  g_autoptr(TidlInferOptions) exact = options_with("precision", "model");
  g_autoptr(TidlInferOptions) tuned = options_with("device", device);
  tidlinfer_options_set(exact, "device", "ref", NULL);
  g_autofree float *expected = infer(model, exact, 1000), *found = infer(model, tuned, 1000);
  double errors = 0, squares = 0;
  for (gsize i = 0; i < N_OUTPUTS; i++) {
    errors += (expected[i] - found[i]) * (expected[i] - found[i]);
    squares += expected[i] * expected[i];
  }
  return sqrt(errors / squares);
}

/* Close to the float model, as the tuning says, but too far to be that model itself. */
static void assert_runs_tuned(const char *path, double most_error) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, &error);
  g_assert_no_error(error);
  /* A loaded model no longer needs the file, even for a later pool. */
  g_autofree char *tuning = g_strconcat(path, ".tuning", NULL);
  g_assert_cmpint(g_unlink(tuning), ==, 0);
  for (int i = 0; i < 2; i++) {
    const double share = error_of(model, i == 0 ? "cpu.0" : "ref");
    g_test_message("the error is %.4f", share);
    g_assert_cmpfloat(share, >, 1e-3);
    g_assert_cmpfloat(share, <, most_error);
  }
}

static void test_version_1_is_read(void) {
  g_autofree char *path = write_model();
  g_autoptr(GBytes) stored = read_stored();
  g_free(write_beside(path, ".tuning", stored));
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  test_assert_report(tidlinfer_model_inspect(model), "tuning/layers_8_bit", "3");
  test_assert_report(tidlinfer_model_inspect(model), "tuning/layers_16_bit", "3");
  assert_runs_tuned(path, 0.03);
}

static void assert_blames_tuning(const GError *error, const char *cause) {
  g_assert_nonnull(error);
  g_test_message("%s", error->message);
  g_assert_nonnull(strstr(error->message, cause));
  g_assert_nonnull(strstr(error->message, "model.onnx.tuning"));
  g_assert_nonnull(strstr(error->message, "tune` again, or set precision=model"));
}

/* Takes `tuning`. */
static void assert_refused(const char *path, GBytes *tuning, const char *cause) {
  g_free(write_beside(path, ".tuning", tuning));
  g_bytes_unref(tuning);
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, &error);
  g_autoptr(TidlInferPool) pool = model != NULL ? tidlinfer_pool_new(model, NULL, &error) : NULL;
  assert_blames_tuning(error, cause);
  g_autoptr(TidlInferOptions) options = options_with("precision", "model");
  g_autoptr(TidlInferModel) plain = tidlinfer_model_load(path, options, NULL);
  g_assert_nonnull(plain);
}

static GBytes *with_byte(GBytes *bytes, gsize at, guint8 byte) {
  GByteArray *copy = g_bytes_unref_to_array(g_bytes_ref(bytes));
  copy->data[at] = byte;
  return g_byte_array_free_to_bytes(copy);
}

static void test_bad_tunings_are_refused(void) {
  g_autofree char *path = write_model();
  g_autoptr(GBytes) stored = read_stored();
  const gsize size = g_bytes_get_size(stored);
  assert_refused(path, g_bytes_new("", 0), "empty");
  assert_refused(path, g_bytes_new("<html>", 6), "no tuning");
  assert_refused(path, g_bytes_new_from_bytes(stored, 0, size - 100), "cut short");
  assert_refused(path, with_byte(stored, size - 100, 0x55), "damaged");
  assert_refused(path, with_byte(stored, strlen("[tidlinfer tuning]\nversion="), '2'), "newer");

  g_autoptr(TdlTuning) tuning = tdl_tuning_parse(stored, NULL);
  g_array_index(tuning->layers, TdlTunedLayer, 0).through = 10;
  assert_refused(path, tdl_tuning_to_bytes(tuning, NULL), "does not fit");
  tuning->input_shapes[0] = '2';
  assert_refused(path, tdl_tuning_to_bytes(tuning, NULL), "2x3x16x16, but that is now 1x3x16x16");

  g_autoptr(GBytes) model = test_tunable_model();
  g_autoptr(GBytes) changed = with_byte(model, 1, 7);
  g_free(write_beside(path, "", changed));
  assert_refused(path, g_bytes_ref(stored), "the model has changed");
}

static void test_feeding_is_bound(void) {
  static const char *const changes[][3] = {{"normalize", "unit", "mean=127.5,127.5,127.5"},
                                           {"channel-order", "bgr", "channel-order=rgb"},
                                           {"fit", "letterbox", "fit=stretch"},
                                           {"resize", "area", "resize=bilinear"},
                                           {"std", "127.5,127.5,127.50", NULL},
                                           {"threshold", "0.1", NULL}};
  g_autofree char *path = write_model();
  g_autoptr(GBytes) stored = read_stored();
  g_free(write_beside(path, ".tuning", stored));
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(changes); i++) {
    g_autoptr(TidlInferOptions) options = options_with(changes[i][0], changes[i][1]);
    g_autoptr(GError) error = NULL;
    g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, &error);
    if (changes[i][2] != NULL)
      assert_blames_tuning(error, changes[i][2]);
    else
      g_assert_no_error(error);
  }
}

static TidlInferTuner *tuner_with_pictures(const char *path) {
  g_autoptr(TidlInferOptions) options = options_with("fit", "stretch");
  TidlInferTuner *tuner = tidlinfer_tuner_new(path, options, NULL);
  for (guint seed = 0; seed < 30; seed++) {
    g_autoptr(TidlInferImage) picture = test_tunable_picture(seed);
    g_assert_true(tidlinfer_tuner_add_image(tuner, picture, seed, NULL));
  }
  return tuner;
}

static void test_a_higher_agreement_spares_layers(void) {
  static const double goals[] = {0.9, 0.98};
  g_autofree char *path = write_model();
  g_autoptr(TidlInferTuner) tuner = tuner_with_pictures(path);
  for (int i = 0; i < 2; i++) {
    g_autoptr(GVariant) report = tidlinfer_tuner_run(tuner, goals[i], NULL, NULL, NULL);
    g_assert_cmpfloat(test_report_number(g_variant_ref(report), "agreement"), >=, goals[i]);
    const double in_8_bits = test_report_number(g_variant_ref(report), "layers_8_bit");
    g_assert_true(i == 0 ? in_8_bits == 6 : in_8_bits < 6);
    g_free(tidlinfer_tuner_save(tuner, NULL));
    if (in_8_bits > 0)
      assert_runs_tuned(path, 1.5 * (1 - goals[i]));
  }
}

static gboolean count_down(const char *stage, double fraction, gpointer calls) {
  g_assert_true(fraction >= 0 && fraction <= 1);
  return --*(int *)calls > 0;
}

static void test_tuning_can_be_cancelled(void) {
  g_autofree char *path = write_model();
  g_autoptr(TidlInferTuner) tuner = tuner_with_pictures(path);
  for (int after = 1; after < 160; after += 37) {
    int calls = after;
    g_autoptr(GError) error = NULL;
    g_assert_null(tidlinfer_tuner_run(tuner, 0.99, count_down, &calls, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  }
}

/* Each frame shows its number. */
static void test_frames_set_aside_have_no_neighbours(void) {
  enum { N_FRAMES = 1000 };
  const TdlFeed feed = {.width = 2, .height = 1, .crop_fraction = 1};
  TdlFrames *frames = tdl_frames_new(&feed);
  for (int i = 0; i < N_FRAMES; i++) {
    const guint8 pixels[] = {i % 250, i / 250, 0, 255, 255, 255};
    g_autoptr(TidlInferImage) image =
        tidlinfer_image_new("RGB", 2, 1, (const guint8 *[]){pixels}, (int[]){6}, NULL, NULL, NULL);
    g_assert_true(tdl_frames_add(frames, image, 0, NULL));
  }
  g_autoptr(GArray) learnt = tdl_samples_new();
  g_autoptr(GArray) aside = tdl_samples_new();
  tdl_frames_divide(frames, learnt, aside);
  tdl_frames_free(frames);
  g_assert_true(learnt->len > 80 && aside->len > 20 && learnt->len + aside->len < 200);
  for (guint i = 0; i < learnt->len * aside->len; i++) {
    const guint8 *a =
        g_bytes_get_data(g_array_index(learnt, TdlSample, i / aside->len).pixels, NULL);
    const guint8 *b =
        g_bytes_get_data(g_array_index(aside, TdlSample, i % aside->len).pixels, NULL);
    g_assert_cmpint(abs(a[0] - b[0] + 250 * (a[1] - b[1])), >, 15);
  }
}

static void add_box(TdlFindings *findings, int class_id, float score, float x) {
  tdl_objects_append(findings->objects,
                     tdl_object_new(g_strdup(""), class_id, score, (TidlInferBox){x, 0, 10, 10}));
}

static void test_agreement_of_known_boxes(void) {
  TdlFindings expected = {.objects = tdl_objects_new()}, found = {.objects = tdl_objects_new()};
  add_box(&expected, 0, 0.9f, 0); /* Found with a lower score. */
  add_box(&found, 0, 0.8f, 0);
  add_box(&expected, 0, 0.6f, 100); /* Moved, to an overlap of 0.6. */
  add_box(&found, 0, 0.6f, 102.5f);
  add_box(&expected, 0, 0.5f, 200); /* Taken for something else. */
  add_box(&found, 1, 0.5f, 200);
  add_box(&expected, 0, 0.1f, 300); /* Too faint to count. */
  TdlAgreement agreement = {.least_score = 0.3f};
  tdl_agreement_add(&agreement, &expected, &found);
  g_assert_cmpfloat_with_epsilon(agreement.shared, 0.8 + 0.6 * 0.6 / 0.9, 1e-5);
  g_assert_cmpfloat_with_epsilon(agreement.total, 0.9 + 0.6 + 0.5 + 0.5, 1e-5);
  g_assert_cmpuint(agreement.finds, ==, 3);
  tdl_findings_clear(&expected);
  tdl_findings_clear(&found);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_autofree char *folder = g_dir_make_tmp("tuning-XXXXXX", NULL);
  g_setenv("XDG_CACHE_HOME", folder, TRUE);
  g_setenv("XDG_DATA_HOME", folder, TRUE);
  g_test_add_func("/tuning/checksum", test_checksum_is_xxh64);
  g_test_add_func("/tuning/version-1", test_version_1_is_read);
  g_test_add_func("/tuning/refusals", test_bad_tunings_are_refused);
  g_test_add_func("/tuning/feeding", test_feeding_is_bound);
  g_test_add_func("/tuning/search", test_a_higher_agreement_spares_layers);
  g_test_add_func("/tuning/cancel", test_tuning_can_be_cancelled);
  g_test_add_func("/tuning/set-aside", test_frames_set_aside_have_no_neighbours);
  g_test_add_func("/tuning/agreement", test_agreement_of_known_boxes);
  const int status = g_test_run();
  g_autofree char *model = g_build_filename(folder, "model.onnx", NULL);
  g_autofree char *tuning = g_strconcat(model, ".tuning", NULL);
  g_unlink(model);
  g_unlink(tuning);
  g_rmdir(folder);
  return status;
}
