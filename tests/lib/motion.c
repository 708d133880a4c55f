/* Motion, in pictures that are made here: a textured scene with noise, light and an object. */
#include "analytics/motion.h"

#include "analytics/zones/outline.h"
#include "support/picture.h"

#include <math.h>

enum { WIDTH = 322, HEIGHT = 121, SIDE = 8 };

typedef struct {
  double noise; /* A standard deviation. */
  double gain, offset, bands, phase;
  double x, contrast; /* Of a square. */
} Scene;

static gboolean look(TdlMotion *motion, GRand *rand, Scene scene) {
  guint8 *pixels = g_malloc((gsize)WIDTH * HEIGHT);
  for (int y = 0; y < HEIGHT; y++) {
    const double light = 1 + scene.gain + scene.bands * sin(y / 6.0 + scene.phase);
    for (int x = 0; x < WIDTH; x++) {
      const double backdrop = x > 280 ? 300 : 60 + 45 * ((x / 37 + y / 23) % 3);
      const double cover =
          y >= 50 && y < 50 + SIDE ? MIN(x + 1, scene.x + SIDE) - MAX(x, scene.x) : 0;
      const double noise =
          2 * (g_rand_double(rand) + g_rand_double(rand) + g_rand_double(rand)) - 3;
      const double level = (backdrop + MAX(cover, 0) * scene.contrast) * light + scene.offset;
      pixels[y * WIDTH + x] = (guint8)CLAMP(level + scene.noise * noise, 0, 255);
    }
  }
  g_autoptr(GBytes) bytes = g_bytes_new_take(pixels, (gsize)WIDTH * HEIGHT);
  g_autoptr(TidlInferImage) image =
      tidlinfer_image_new_from_bytes("GRAY8", WIDTH, HEIGHT, bytes, NULL);
  return tdl_motion_detect(motion, image);
}

static TdlMotion *motion_new(const char *ignore) {
  g_autoptr(GArray) areas = tdl_areas_parse(ignore, NULL);
  return tdl_motion_new(areas);
}

static void test_noise_and_light(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int kind = 0; kind < 5; kind++) {
    g_autoptr(TdlMotion) motion = motion_new(NULL);
    for (int i = 0; i < 20; i++) {
      const Scene scenes[] = {{8},
                              {2, .gain = i % 2 ? 0.1 : -0.1},
                              {2, .bands = 0.1, .phase = i},
                              {2, .offset = i},
                              {2, .gain = -0.015 * i}};
      if (look(motion, rand, scenes[kind]) != (i == 0))
        g_error("frame %d of scene %d is misjudged", i, kind);
    }
  }
}

static void test_light_switch(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(2);
  g_autoptr(TdlMotion) motion = motion_new(NULL);
  for (int i = 0; i < 10; i++)
    g_assert_cmpint(look(motion, rand, (Scene){2, i < 5 ? 0 : -0.8}), ==, i % 5 == 0);
}

/* It must be noticed before it has moved by half its size, also while the light flickers. */
static void test_small_slow_object(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(3);
  for (int contrast = -40; contrast <= 40; contrast += 80) {
    g_autoptr(TdlMotion) motion = motion_new(NULL);
    double noticed = 0;
    for (int i = 0; i < 100; i++) {
      const Scene scene = {3, i % 2 * 0.03, .x = 100 + i * 0.2, .contrast = contrast};
      if (look(motion, rand, scene))
        noticed = scene.x;
      g_assert_cmpfloat(scene.x - noticed, <, SIDE / 2.0);
    }
  }
}

static void test_ignored_area(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(4);
  g_autoptr(TdlMotion) motion = motion_new("0,0 0.503,0 0.503,1 0,1");
  g_assert_true(look(motion, rand, (Scene){2}));
  for (int x = 4; x + SIDE <= 162; x += 10)
    g_assert_false(look(motion, rand, (Scene){2, .x = x, .contrast = 100}));
  g_assert_true(look(motion, rand, (Scene){2, .x = 165, .contrast = 100}));
}

static gboolean look_at(TdlMotion *motion, GRand *rand, const TestPicture *picture, int width) {
  g_autoptr(TidlInferImage) image =
      test_picture_pack(picture, rand, g_rand_int_range(rand, 0, TEST_N_ROW_LAYOUTS));
  g_assert_true(
      tidlinfer_image_set_crop(image, picture->width - width, 0, width, picture->height, NULL));
  return tdl_motion_detect(motion, image);
}

static void fill(TestPicture *picture, int component, int level, gsize count) {
  for (gsize i = 0; i < count; i++)
    picture->components[component][i] = (guint16)(level << (picture->bits - 8));
}

/* Padding and alpha are random each time. */
static void test_formats(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(5);
  g_autoptr(TdlMotion) motion = motion_new(NULL);
  static const int sizes[][3] = {{1, 1, 1}, {67, 35, 67}, {70, 9, 41}, {1921, 3, 1921}};
  for (gsize f = 0; f < G_N_ELEMENTS(test_picture_formats); f++) {
    for (gsize s = 0; s < G_N_ELEMENTS(sizes); s++) {
      const int width = sizes[s][0], height = sizes[s][1], shown = sizes[s][2];
      const int count = g_str_has_prefix(test_picture_formats[f], "GRAY") ? 1 : 3;
      g_autoptr(TestPicture) picture =
          test_picture_new(rand, test_picture_formats[f], width, height);
      for (int c = 0; c < count; c++)
        fill(picture, c, 60, (gsize)width * height);
      g_assert_true(look_at(motion, rand, picture, shown));
      for (int c = 0; c < count; c++) {
        fill(picture, c, 63, (gsize)width * height);
        g_assert_false(look_at(motion, rand, picture, shown));
        fill(picture, c, 130, (gsize)width * height);
        g_assert_true(look_at(motion, rand, picture, shown));
      }
    }
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/motion/noise-and-light-are-none", test_noise_and_light);
  g_test_add_func("/motion/a-light-switch-counts-once", test_light_switch);
  g_test_add_func("/motion/a-small-slow-object-counts", test_small_slow_object);
  g_test_add_func("/motion/an-ignored-area-does-not", test_ignored_area);
  g_test_add_func("/motion/each-component-of-each-format-counts", test_formats);
  return g_test_run();
}
