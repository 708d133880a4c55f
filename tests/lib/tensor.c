#include "graph/tensor.h"

#include <math.h>

static void test_halves_follow_ieee_754(void) {
  static const struct {
    guint16 half;
    float value;
  } exact[] = {{0x3c00, 1},        {0xc000, -2},          {0x7bff, 65504},   {0x0400, 0x1p-14f},
               {0x0001, 0x1p-24f}, {0x3555, 0x1.554p-2f}, {0x7c00, INFINITY}};
  for (gsize i = 0; i < G_N_ELEMENTS(exact); i++)
    g_assert_cmpfloat(tdl_half_to_float(exact[i].half), ==, exact[i].value);
  for (guint half = 0; half <= 0xffff; half++)
    if (!isnan(tdl_half_to_float(half)))
      g_assert_cmphex(tdl_float_to_half(tdl_half_to_float(half)), ==, half);

  g_assert_cmphex(tdl_float_to_half(1 + 0x1p-11f), ==, 0x3c00);
  g_assert_cmphex(tdl_float_to_half(1 + 0x3p-11f), ==, 0x3c02);
  g_assert_cmphex(tdl_float_to_half(65520), ==, 0x7c00);
  g_assert_true(isnan(tdl_half_to_float(tdl_float_to_half(NAN))));
}

static void test_broadcast(void) {
  TdlShape result;
  g_assert_true(tdl_shape_broadcast(&TDL_SHAPE(8, 1, 6, 1), &TDL_SHAPE(7, 1, 5), &result));
  g_assert_true(tdl_shape_equal(&result, &TDL_SHAPE(8, 7, 6, 5)));
  g_assert_false(tdl_shape_broadcast(&TDL_SHAPE(2, 3), &TDL_SHAPE(2), &result));
}

static void test_impossible_types_are_refused(void) {
  const TdlType bad[] = {
      {TDL_F32, TDL_SHAPE(1, -3)},           {TDL_F32, TDL_SHAPE(65536, 65536, 65536, 65536)},
      {TDL_F32, TDL_SHAPE(0, 65536, 65536)}, {TDL_U8, TDL_SHAPE(4), {0.5f, 256}},
      {TDL_U8, TDL_SHAPE(4), {NAN, 0}},      {TDL_F32, TDL_SHAPE(4), {0.5f, 0}},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(bad); i++)
    g_assert_false(tdl_type_check(&bad[i], NULL));
  g_assert_true(tdl_type_check(&(TdlType){TDL_I8, TDL_SHAPE(0, 4), {0.5f, -128}}, NULL));
}

static void test_image_axes(void) {
  TdlImageAxes axes;
  g_assert_true(tdl_shape_image_axes(&TDL_SHAPE(1, 3, 240, 320), &axes));
  g_assert_cmpmem(&axes, sizeof axes, (&(TdlImageAxes){3, 2, 1}), sizeof axes);
  g_assert_true(tdl_shape_image_axes(&TDL_SHAPE(1, 240, 320, 3), &axes));
  g_assert_cmpmem(&axes, sizeof axes, (&(TdlImageAxes){2, 1, 3}), sizeof axes);
  g_assert_true(tdl_shape_image_axes(&TDL_SHAPE(1, 28, 28), &axes));
  g_assert_cmpmem(&axes, sizeof axes, (&(TdlImageAxes){2, 1, 0}), sizeof axes);
  g_assert_false(tdl_shape_image_axes(&TDL_SHAPE(2, 3, 240, 320), &axes));
  g_assert_false(tdl_shape_image_axes(&TDL_SHAPE(1, 8, 20, 20), &axes));
  g_assert_false(tdl_shape_image_axes(&TDL_SHAPE(1, 1000), &axes));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/tensor/halves-follow-ieee-754", test_halves_follow_ieee_754);
  g_test_add_func("/tensor/broadcast", test_broadcast);
  g_test_add_func("/tensor/impossible-types-are-refused", test_impossible_types_are_refused);
  g_test_add_func("/tensor/image-axes", test_image_axes);
  return g_test_run();
}
