/* Pooling against a plain reference, and each instruction set against the portable path. */
#include "backend/cpu/pooling.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "support/data.h"
#include "support/guarded.h"

#define UNTOUCHED 0xa5

static const TdlDType dtypes[] = {TDL_F32, TDL_F16, TDL_U8, TDL_I8};

typedef struct {
  TestGuarded *memory;
  TdlTensor stored; /* Flat, and without quantisation. */
  gssize row_stride, pixel_stride;
} Image;

static void image_clear(Image *image) {
  test_guarded_free(image->memory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Image, image_clear)

static Image image_new(const TdlPoolingInfo *info, const int size[2], int gap, gboolean guard_end) {
  Image image = {.pixel_stride = info->channels + gap};
  image.row_stride = size[1] * image.pixel_stride + gap;
  const gsize count =
      (size[0] - 1) * image.row_stride + (size[1] - 1) * image.pixel_stride + info->channels;
  image.memory = test_guarded_new(count * tdl_dtype_size(info->dtype), guard_end);
  image.stored = (TdlTensor){{info->dtype, TDL_SHAPE((int)count)}, image.memory->data};
  memset(image.memory->data, UNTOUCHED, image.memory->size);
  return image;
}

static gsize index_of(const Image *image, int y, int x, int c) {
  return y * image->row_stride + x * image->pixel_stride + c;
}

/* Mostly negative, so that padding would win if it were zero. */
static void fill(Image *image, GRand *rand) {
  const TdlTensor *stored = &image->stored;
  for (int i = 0; i < stored->type.shape.dims[0]; i++) {
    const float real = (float)g_rand_double_range(rand, -8, 4);
    if (stored->type.dtype == TDL_F32)
      ((float *)stored->data)[i] = real;
    else if (stored->type.dtype == TDL_F16)
      ((guint16 *)stored->data)[i] = tdl_float_to_half(real);
    else
      ((guint8 *)stored->data)[i] = (guint8)g_rand_int(rand);
  }
}

/* In steps of the input's quantisation. */
static double pool_plainly(const TdlPoolingInfo *info, const Image *input, const int at[2], int c) {
  const TdlPoolAttrs *attrs = &info->attrs;
  const TdlWindow *window = &attrs->window;
  const int zero = info->input_quant.zero_point;
  double sum = 0, max = tdl_dtype_is_float(info->dtype) ? -INFINITY : tdl_dtype_min(info->dtype);
  int cells = 0;
  for (int tap = 0; tap < attrs->size[0] * attrs->size[1]; tap++) {
    const int taps[2] = {tap / attrs->size[1], tap % attrs->size[1]};
    int cell[2];
    gboolean real = TRUE, padded = TRUE;
    for (int a = 0; a < 2; a++) {
      cell[a] = at[a] * window->stride[a] - window->pad_before[a] + taps[a] * window->dilation[a];
      real &= cell[a] >= 0 && cell[a] < info->input_size[a];
      padded &= cell[a] < info->input_size[a] + window->pad_after[a];
    }
    cells += attrs->count_padding ? padded : real;
    if (real) {
      const double value = test_tensor_real(&input->stored, index_of(input, cell[0], cell[1], c));
      sum += value - zero;
      max = MAX(max, value);
    }
  }
  return attrs->average ? sum / MAX(cells, 1) : max - zero;
}

static void check_float(const TdlPoolingInfo *info, double got, double real) {
  const double wanted = CLAMP(real, info->min, info->max);
  if (!info->attrs.average) {
    g_assert_cmpfloat(got, ==, wanted);
    return;
  }
  /* A rounding for each addition along a row and down the rows, of values up to 8. */
  const double summing = (info->attrs.size[0] + info->attrs.size[1]) * 8 * FLT_EPSILON / 2;
  const double storing = info->dtype == TDL_F16 ? MAX(fabs(wanted), 0x1p-14) * 0x1p-11 : 0;
  g_assert_cmpfloat(fabs(got - wanted), <=, summing + storing);
}

static void check_byte(const TdlPoolingInfo *info, double got, double input_steps) {
  const double scale = info->output_quant.scale;
  const double ratio = info->input_quant.scale / scale;
  const double steps = CLAMP(input_steps * ratio, info->min / scale, info->max / scale);
  /* Other ratios are held in float32, which may tip a result that is all but a half. */
  const double slack = ratio == exp2(rint(log2(ratio))) ? 0 : 3e-5;
  const double low = tdl_dtype_min(info->dtype), high = tdl_dtype_max(info->dtype);
  const int zero = info->output_quant.zero_point;
  g_assert_cmpfloat(got, >=, CLAMP(rint(steps - slack) + zero, low, high));
  g_assert_cmpfloat(got, <=, CLAMP(rint(steps + slack) + zero, low, high));
}

/* Also checks that the gaps between the elements were left alone. */
static void check_output(const TdlPoolingInfo *info, const Image *input, Image *output) {
  const gsize size = tdl_dtype_size(info->dtype);
  for (int y = 0; y < info->output_size[0]; y++) {
    for (int x = 0; x < info->output_size[1]; x++) {
      for (int c = 0; c < info->channels; c++) {
        const gsize index = index_of(output, y, x, c);
        (size == 1 ? check_byte : check_float)(info, test_tensor_real(&output->stored, index),
                                               pool_plainly(info, input, (int[]){y, x}, c));
        memset(output->memory->data + index * size, UNTOUCHED, size);
      }
    }
  }
  for (gsize i = 0; i < output->memory->size; i++)
    g_assert_cmphex(output->memory->data[i], ==, UNTOUCHED);
}

static void run(const TdlPoolingInfo *info, TdlIsa isa, const Image *input, Image *output,
                int parts) {
  g_assert_cmpstr(tdl_pooling_validate(info), ==, NULL);
  TdlPooling *pooling = tdl_pooling_configure(info, isa);
  g_autoptr(TestGuarded) workspace = test_guarded_new(tdl_pooling_workspace(pooling), TRUE);
  memset(workspace->data, 0xff, workspace->size);
  const TdlPoolingBuffers buffers = {input->stored.data,  input->row_stride,  input->pixel_stride,
                                     output->stored.data, output->row_stride, output->pixel_stride};
  for (int part = 0; part < parts; part++)
    tdl_pooling_run(pooling, &buffers, workspace->data, part, parts);
  tdl_pooling_free(pooling);
}

static void check(const TdlPoolingInfo *info, GRand *rand) {
  const int gap = g_rand_boolean(rand) ? 0 : g_rand_int_range(rand, 1, 9);
  g_auto(Image) input = image_new(info, info->input_size, gap, g_rand_boolean(rand));
  g_auto(Image) portable = image_new(info, info->output_size, gap, g_rand_boolean(rand));
  fill(&input, rand);
  run(info, TDL_ISA_C, &input, &portable, g_rand_int_range(rand, 1, 5));
  for (TdlIsa isa = TDL_ISA_C + 1; isa < TDL_N_ISAS; isa++) {
    if (!tdl_isa_supported(isa))
      continue;
    g_auto(Image) output = image_new(info, info->output_size, gap, g_rand_boolean(rand));
    run(info, isa, &input, &output, g_rand_int_range(rand, 1, 5));
    g_assert_cmpmem(output.memory->data, output.memory->size, portable.memory->data,
                    portable.memory->size);
  }
  check_output(info, &input, &portable);
}

static void pick_axis(TdlPoolingInfo *info, int axis, GRand *rand) {
  TdlWindow *window = &info->attrs.window;
  const int size = info->attrs.size[axis] = g_rand_int_range(rand, 1, 7);
  const int stride = window->stride[axis] = g_rand_int_range(rand, 1, 4);
  window->dilation[axis] = g_rand_int_range(rand, 0, 4) ? 1 : g_rand_int_range(rand, 2, 4);
  const int before = window->pad_before[axis] = g_rand_int_range(rand, 0, size + 1);
  const int after = window->pad_after[axis] = g_rand_int_range(rand, 0, size + 1);
  const int reach = (size - 1) * window->dilation[axis] + 1;
  const int input = info->input_size[axis] =
      MAX(reach - before - after, 1) + g_rand_int_range(rand, 0, 8);
  const int room = input + before + after - reach;
  info->output_size[axis] = room / stride + 1;
  if (info->attrs.ceil_mode && room % stride && info->output_size[axis] * stride < input + before)
    info->output_size[axis]++;
}

static TdlQuant random_quant(TdlDType dtype, GRand *rand) {
  const double exponent = g_rand_double_range(rand, -6, -3);
  return (TdlQuant){(float)exp2(g_rand_boolean(rand) ? rint(exponent) : exponent),
                    (int)tdl_dtype_min(dtype) + g_rand_int_range(rand, 0, 256)};
}

static void pick_arithmetic(TdlPoolingInfo *info, GRand *rand) {
  const gboolean clamped = g_rand_int_range(rand, 0, 4) == 0;
  info->min = clamped ? -2 : -INFINITY;
  info->max = clamped ? 3 : INFINITY;
  if (tdl_dtype_is_float(info->dtype))
    return;
  info->input_quant = random_quant(info->dtype, rand);
  info->output_quant = g_rand_boolean(rand) ? info->input_quant : random_quant(info->dtype, rand);
}

static void test_random_shapes(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int round = 0; round < 1200; round++) {
    TdlPoolingInfo info = {.dtype = dtypes[round % 4], .attrs.average = round / 4 % 2};
    info.channels = (int)exp(g_rand_double_range(rand, 0, log(330)));
    info.attrs.count_padding = g_rand_boolean(rand);
    info.attrs.ceil_mode = g_rand_boolean(rand);
    pick_axis(&info, 0, rand);
    pick_axis(&info, 1, rand);
    pick_arithmetic(&info, rand);
    check(&info, rand);
  }
}

static TdlPoolingInfo square(TdlDType dtype, gboolean average, int side, int channels, int size,
                             int stride, int pad) {
  const int output = (side + 2 * pad - size) / stride + 1;
  return (TdlPoolingInfo){
      .attrs = {{{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}}, {size, size}, average},
      .dtype = dtype,
      .channels = channels,
      .input_size = {side, side},
      .output_size = {output, output},
      .min = -INFINITY,
      .max = INFINITY};
}

static void test_shapes_of_real_models(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(2);
  for (gsize i = 0; i < G_N_ELEMENTS(dtypes); i++) {
    const TdlDType dtype = dtypes[i];
    TdlPoolingInfo infos[] = {
        square(dtype, FALSE, 16, 96, 2, 2, 0), square(dtype, FALSE, 28, 24, 3, 2, 1),
        square(dtype, FALSE, 9, 290, 3, 2, 0), square(dtype, FALSE, 13, 128, 5, 1, 2),
        square(dtype, FALSE, 13, 17, 9, 1, 4), square(dtype, FALSE, 13, 17, 13, 1, 6),
        square(dtype, TRUE, 7, 1280, 7, 1, 0), square(dtype, TRUE, 33, 160, 33, 1, 0),
    };
    for (gsize shape = 0; shape < G_N_ELEMENTS(infos); shape++) {
      pick_arithmetic(&infos[shape], rand);
      check(&infos[shape], rand);
    }
  }
}

/* Every exact half, for every even number of cells up to 200: channel c averages c + 0.5. */
static void test_halves_go_to_even(void) {
  for (int cells = 2; cells <= 200; cells += 2) {
    TdlPoolingInfo info = square(TDL_U8, TRUE, 1, 255, 1, 1, 0);
    info.attrs.size[1] = info.input_size[1] = cells;
    g_auto(Image) input = image_new(&info, info.input_size, 0, TRUE);
    for (int i = 0; i < cells * 255; i++)
      input.memory->data[i] = (guint8)(i % 255 + i / 255 % 2);
    for (TdlIsa isa = 0; isa < TDL_N_ISAS; isa++) {
      if (!tdl_isa_supported(isa))
        continue;
      g_auto(Image) output = image_new(&info, info.output_size, 0, TRUE);
      run(&info, isa, &input, &output, 1);
      for (int c = 0; c < 255; c++)
        g_assert_cmpint(output.memory->data[c], ==, c + c % 2);
    }
  }
}

/* Each float16 and the next, from zero through the denormals to infinity, have a tie between them.
 */
static void test_every_float16_tie(void) {
  enum { INFINITE = 0x7c00, SIGN = 0x8000, CHANNELS = 2 * INFINITE };
  TdlPoolingInfo info = square(TDL_F16, TRUE, 1, CHANNELS, 1, 1, 0);
  info.attrs.size[1] = info.input_size[1] = 2;
  g_auto(Image) input = image_new(&info, info.input_size, 0, TRUE);
  guint16 *cells = input.stored.data;
  for (int c = 0; c < CHANNELS; c++) {
    cells[c] = (guint16)(c / 2 + c % 2 * SIGN);
    cells[CHANNELS + c] = cells[c] + 1;
  }
  for (TdlIsa isa = 0; isa < TDL_N_ISAS; isa++) {
    if (!tdl_isa_supported(isa))
      continue;
    g_auto(Image) output = image_new(&info, info.output_size, 0, TRUE);
    run(&info, isa, &input, &output, 1);
    for (int c = 0; c < CHANNELS; c++)
      g_assert_cmphex(((guint16 *)output.stored.data)[c], ==, cells[c] + cells[c] % 2);
  }
}

static void test_extreme_scales(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(3);
  for (int i = 0; i < 4; i++) {
    TdlPoolingInfo info = square(TDL_I8, i / 2, 6, 40, 3, 1, 1);
    info.input_quant = (TdlQuant){i % 2 ? 1e30f : 1e-30f, 100};
    info.output_quant = (TdlQuant){i % 2 ? 1e-30f : 1e30f, -7};
    check(&info, rand);
  }
}

static void test_flush_to_zero_is_left_off(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(4);
  const TdlPoolingInfo info = square(TDL_F32, TRUE, 4, 9, 2, 2, 0);
  check(&info, rand);
  volatile float smallest = FLT_TRUE_MIN;
  g_assert_cmpfloat(smallest + smallest, >, 0);
}

static void test_refusals(void) {
  TdlPoolingInfo bad[8];
  for (gsize i = 0; i < G_N_ELEMENTS(bad); i++)
    bad[i] = square(TDL_U8, TRUE, 8, 4, 2, 2, 0);
  g_assert_null(tdl_pooling_validate(&bad[0]));
  bad[0].dtype = TDL_I32;
  bad[1].channels = 0;
  bad[2].attrs.window.stride[1] = 0;
  bad[3].attrs.window.pad_after[0] = -1;
  bad[4].output_quant = (TdlQuant){1, 256};
  bad[5].min = NAN;
  bad[6].input_size[0] = G_MAXINT;
  bad[7] = square(TDL_U8, TRUE, 4096, 1, 4096, 1, 0);
  for (gsize i = 0; i < G_N_ELEMENTS(bad); i++)
    g_assert_nonnull(tdl_pooling_validate(&bad[i]));
}

static void test_kernel_name(void) {
  const TdlPoolingInfo info = square(TDL_U8, TRUE, 8, 4, 2, 2, 0);
  TdlPooling *pooling = tdl_pooling_configure(&info, TDL_ISA_C);
  g_assert_cmpstr(tdl_pooling_kernel_name(pooling), ==, "average_u8_orc");
  tdl_pooling_free(pooling);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/pooling/random-shapes", test_random_shapes);
  g_test_add_func("/pooling/shapes-of-real-models", test_shapes_of_real_models);
  g_test_add_func("/pooling/halves-go-to-even", test_halves_go_to_even);
  g_test_add_func("/pooling/every-float16-tie", test_every_float16_tie);
  g_test_add_func("/pooling/extreme-scales", test_extreme_scales);
  g_test_add_func("/pooling/flush-to-zero-is-left-off", test_flush_to_zero_is_left_off);
  g_test_add_func("/pooling/refusals", test_refusals);
  g_test_add_func("/pooling/kernel-name", test_kernel_name);
  return g_test_run();
}
