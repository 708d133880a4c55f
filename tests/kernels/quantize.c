/* Meson runs this three times: compiled by ORC, as ORC's plain C, and in ORC's emulator. */
#include "simd/quantize.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <orc/orc.h>
#include <orc/orcparse.h>

#include "simd/isa.h"
#include "support/guarded.h"

static void test_known_values(void) {
  static const struct {
    float real;
    int u8, i8; /* At a scale of 0.5, with zero points of 101 and -3. */
  } cases[] = {
      {0, 101, -3},        {-0.0f, 101, -3},    {0.25f, 101, -3},     {0.75f, 103, -1},
      {1.25f, 103, -1},    {-0.25f, 101, -3},   {-0.75f, 99, -5},     {0.2500001f, 102, -2},
      {1.45f, 104, 0},     {65, 231, 127},      {77, 255, 127},       {78, 255, 127},
      {-51, 0, -105},      {-63, 0, -128},      {2e4f, 255, 127},     {-2e4f, 0, -128},
      {-6291456, 0, -128}, {-6291457, 0, -128}, {-1e7f, 0, -128},     {3e9f, 255, 127},
      {FLT_MAX, 255, 127}, {-FLT_MAX, 0, -128}, {INFINITY, 255, 127}, {-INFINITY, 0, -128},
      {NAN, 101, -3},      {-NAN, 101, -3},     {1e-42f, 101, -3},
  };
  /* Long enough for ORC's vector loop and for its ends. */
  enum { COUNT = 37 };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    float reals[COUNT];
    guint8 u8[COUNT];
    gint8 i8[COUNT];
    for (int at = 0; at < COUNT; at++)
      reals[at] = cases[i].real;
    tdl_quantize_u8(u8, reals, COUNT, 0.5f, 101);
    tdl_quantize_i8(i8, reals, COUNT, 0.5f, -3);
    for (int at = 0; at < COUNT; at++) {
      g_assert_cmpint(u8[at], ==, cases[i].u8);
      g_assert_cmpint((int)i8[at], ==, cases[i].i8);
    }
  }
}

static float random_real(GRand *rand, float scale) {
  const float half = ((float)g_rand_int_range(rand, -300, 300) + 0.5f) * scale;
  const union {
    guint32 bits;
    float value;
  } any = {g_rand_int(rand)};
  const float choices[] = {half, nextafterf(half, INFINITY), nextafterf(half, -INFINITY),
                           (float)g_rand_double_range(rand, -300, 300) * scale, any.value};
  return choices[g_rand_int_range(rand, 0, G_N_ELEMENTS(choices))];
}

static void check_random_array(GRand *rand, gboolean is_signed) {
  const gsize count = g_rand_int_range(rand, 0, 200);
  const int low = is_signed ? -128 : 0, zero_point = low + g_rand_int_range(rand, 0, 256);
  const float scale = exp2f((float)g_rand_double_range(rand, -12, 6));
  g_autoptr(TestGuarded) floats = test_guarded_new(count * sizeof(float), g_rand_boolean(rand));
  g_autoptr(TestGuarded) bytes = test_guarded_new(count, g_rand_boolean(rand));
  float *reals = (float *)floats->data;
  guint8 *u8 = bytes->data;
  gint8 *i8 = (gint8 *)bytes->data;
  for (gsize i = 0; i < count; i++)
    reals[i] = random_real(rand, scale);

  if (is_signed)
    tdl_quantize_i8(i8, reals, count, scale, zero_point);
  else
    tdl_quantize_u8(u8, reals, count, scale, zero_point);
  for (gsize i = 0; i < count; i++) {
    const double steps = isnan(reals[i]) ? 0 : rintf(reals[i] * (1 / scale));
    g_assert_cmpint(is_signed ? i8[i] : u8[i], ==, CLAMP(steps + zero_point, low, low + 255));
  }

  if (is_signed)
    tdl_dequantize_i8(reals, i8, count, scale, zero_point);
  else
    tdl_dequantize_u8(reals, u8, count, scale, zero_point);
  for (gsize i = 0; i < count; i++)
    g_assert_cmpfloat(reals[i], ==, scale * (float)((is_signed ? i8[i] : u8[i]) - zero_point));
}

static void test_random_arrays(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int round = 0; round < 1000; round++)
    check_random_array(rand, round % 2);
}

static void test_float_state_is_kept(void) {
  float reals[] = {0.5f, 1.5f, 2.25f, NAN, FLT_MAX};
  guint8 stored[G_N_ELEMENTS(reals)];
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  feraiseexcept(FE_DIVBYZERO);
  tdl_quantize_u8(stored, reals, G_N_ELEMENTS(reals), 1, 0);
  tdl_dequantize_u8(reals, stored, G_N_ELEMENTS(reals), 0.1f, 0);
  const int flags = fetestexcept(FE_ALL_EXCEPT);
  volatile float one = 1, smallest = FLT_TRUE_MIN;
  volatile float rounded = one + 0x1p-30f, denormal = smallest + smallest;
  fesetround(FE_TONEAREST);

  g_assert_cmpmem(stored, sizeof stored, ((guint8[]){0, 2, 2, 0, 255}), sizeof stored);
  g_assert_cmphex(flags, ==, FE_DIVBYZERO);
  g_assert_cmpfloat(rounded, >, 1);
  g_assert_cmpfloat(denormal, >, 0);
}

/* A program that ORC cannot compile still gives right results, so nothing else would show it. */
static void test_programs_compile(void) {
  orc_init();
#ifdef TDL_HAVE_NEON
  if (tdl_isa_supported(TDL_ISA_NEON))
    g_assert_cmpstr(orc_target_get_name(orc_target_get_default()), ==, "neon");
#endif
  if (g_getenv("ORC_CODE") != NULL || orc_target_get_default() == NULL) {
    g_test_skip("ORC makes no machine code here");
    return;
  }
  g_autofree char *path = g_test_build_filename(G_TEST_DIST, "lib/simd/programs.orc", NULL);
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
  OrcProgram **programs;
  const int count = orc_parse(text, &programs);
  g_assert_cmpint(count, >, 0);
  for (int i = 0; i < count; i++) {
    g_test_message("%s", orc_program_get_name(programs[i]));
    g_assert_cmphex(orc_program_compile(programs[i]), ==, ORC_COMPILE_RESULT_OK);
    orc_program_free(programs[i]);
  }
  free(programs);
}

static gpointer quantize_one(gpointer done) {
  guint8 stored;
  tdl_quantize_u8(&stored, &(float){6}, 1, 2, 0);
  g_atomic_int_set((gint *)done, stored);
  return NULL;
}

/* It must run first, since the programs are compiled once. */
static void test_compiling_waits_for_others(void) {
  gint done = 0;
  orc_once_mutex_lock();
  GThread *thread = g_thread_new("quantize", quantize_one, &done);
  g_usleep(200 * G_TIME_SPAN_MILLISECOND);
  g_assert_cmpint(g_atomic_int_get(&done), ==, 0);
  orc_once_mutex_unlock();
  g_thread_join(thread);
  g_assert_cmpint(done, ==, 3);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/quantize/compiling-waits-for-others", test_compiling_waits_for_others);
  g_test_add_func("/quantize/known-values", test_known_values);
  g_test_add_func("/quantize/random-arrays", test_random_arrays);
  g_test_add_func("/quantize/float-state-is-kept", test_float_state_is_kept);
  g_test_add_func("/quantize/programs-compile", test_programs_compile);
  return g_test_run();
}
