/* Copies and conversions between random layouts, against element-by-element arithmetic. */
#include "compile/convert.h"

#include <math.h>
#include <string.h>

#include "support/data.h"

#define FILLER 0x5a

/* A port with its memory. Element 0 is at `binding.data`, which negative strides move inwards. */
typedef struct {
  TdlPort port;
  TdlBinding binding;
  guint8 *memory;
} Buffer;

static void buffer_clear(Buffer *buffer) {
  g_free(buffer->memory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_clear)

static TdlShape random_shape(GRand *rand) {
  static const int sizes[] = {1, 2, 2, 3, 3, 3, 4, 4, 5, 7, 8, 9, 15, 16, 17, 32, 33, 70, 131};
  TdlShape shape;
  do {
    shape = (TdlShape){.rank = g_rand_int_range(rand, 0, 5)};
    for (int i = 0; i < shape.rank; i++)
      shape.dims[i] = sizes[g_rand_int_range(rand, 0, G_N_ELEMENTS(sizes))];
  } while (tdl_shape_count(&shape) > 12000);
  return shape;
}

/* Axes in any order, some padded or stepped. A source may also reverse or repeat one. */
static Buffer random_layout(GRand *rand, TdlType type, gboolean is_source) {
  int order[TDL_MAX_RANK] = {0};
  for (int i = 0; i < type.shape.rank; i++) {
    const int other = g_rand_int_range(rand, 0, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  Buffer buffer = {.port.type = type};
  gssize extent = 1, origin = 0;
  for (int i = 0; i < type.shape.rank; i++) {
    const int axis = order[i], oddity = g_rand_int_range(rand, 0, 16);
    extent += oddity < 2;
    buffer.port.strides[axis] = extent;
    if (is_source && oddity == 2) {
      buffer.port.strides[axis] = -extent;
      origin += extent * (type.shape.dims[axis] - 1);
    } else if (is_source && oddity == 3) {
      buffer.port.strides[axis] = 0;
    }
    extent *= type.shape.dims[axis];
  }
  buffer.port.bytes = extent * tdl_dtype_size(type.dtype);
  buffer.memory = memset(g_malloc(buffer.port.bytes), FILLER, buffer.port.bytes);
  buffer.binding.data = buffer.memory + origin * tdl_dtype_size(type.dtype);
  return buffer;
}

static guint8 *element(const Buffer *buffer, gsize index) {
  const TdlType *type = &buffer->port.type;
  gssize offset = 0;
  for (int axis = type->shape.rank - 1; axis >= 0; axis--) {
    g_assert(type->shape.dims[axis] > 0);
    offset += (gssize)(index % type->shape.dims[axis]) * buffer->port.strides[axis];
    index /= type->shape.dims[axis];
  }
  return (guint8 *)buffer->binding.data + offset * (gssize)tdl_dtype_size(type->dtype);
}

static double real_at(const Buffer *buffer, gsize index) {
  TdlTensor one = {buffer->port.type, element(buffer, index)};
  if (buffer->port.scale_per_frame)
    one.type.quant = buffer->binding.quant;
  return test_tensor_real(&one, 0);
}

/* Wipes the elements, so that only a write outside them is left to see. */
static void assert_gaps_untouched(Buffer *buffer) {
  for (gsize i = 0; i < tdl_shape_count(&buffer->port.type.shape); i++)
    memset(element(buffer, i), FILLER, tdl_dtype_size(buffer->port.type.dtype));
  for (gsize i = 0; i < buffer->port.bytes; i++)
    g_assert_cmpuint(buffer->memory[i], ==, FILLER);
}

static void test_copy(void) {
  static const TdlDType dtypes[] = {TDL_U8, TDL_U8, TDL_I16, TDL_F32, TDL_F32, TDL_I64};
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int round = 0; round < 8000; round++) {
    const TdlType type = {dtypes[round % G_N_ELEMENTS(dtypes)], random_shape(rand)};
    const gsize size = tdl_dtype_size(type.dtype);
    g_auto(Buffer) source = random_layout(rand, type, TRUE);
    g_auto(Buffer) target = random_layout(rand, type, FALSE);
    guint32 noise = g_rand_int(rand);
    for (gsize i = 0; i < source.port.bytes; i++)
      source.memory[i] = (noise = noise * 1664525 + 1013904223) >> 24;
    tdl_copy_strided(&type.shape, size, source.binding.data, source.port.strides,
                     target.binding.data, target.port.strides);
    for (gsize i = 0, count = tdl_shape_count(&type.shape); i < count; i++)
      g_assert_cmpmem(element(&target, i), size, element(&source, i), size);
    assert_gaps_untouched(&target);
  }
}

static TdlType random_type(GRand *rand, TdlDType dtype, TdlShape shape) {
  TdlType type = {dtype, shape};
  if (!tdl_dtype_is_float(dtype) && dtype != TDL_BOOL && g_rand_int_range(rand, 0, 4) > 0)
    type.quant =
        (TdlQuant){(float)g_rand_double_range(rand, 0.1, 2), g_rand_int_range(rand, 0, 99)};
  return type;
}

static void fill_with_values(GRand *rand, Buffer *buffer) {
  const TdlDType dtype = buffer->port.type.dtype;
  for (gsize i = 0; i < tdl_shape_count(&buffer->port.type.shape); i++) {
    const float real = (float)g_rand_double_range(rand, -300, 300);
    const guint16 half = tdl_float_to_half(real);
    const gint64 whole = dtype == TDL_BOOL ? real > 0 : (gint64)real; /* Little-endian. */
    memcpy(element(buffer, i),
           dtype == TDL_F32   ? (const void *)&real
           : dtype == TDL_F16 ? (const void *)&half
                              : (const void *)&whole,
           tdl_dtype_size(dtype));
  }
}

static void assert_nearest(const TdlType *type, double actual, double wanted) {
  if (type->dtype == TDL_BOOL) {
    g_assert_cmpfloat(actual, ==, wanted != 0);
  } else if (type->dtype == TDL_F16 && fabs(wanted) > 65504) {
    g_assert_cmpfloat(fabs(actual), >=, 65504);
  } else if (tdl_dtype_is_float(type->dtype)) {
    const double precision = type->dtype == TDL_F16 ? 0x1.001p-11 : 0x1p-24;
    g_assert_cmpfloat(fabs(actual - wanted), <=, MAX(fabs(wanted) * precision, 0x1p-25));
  } else {
    const double step = type->quant.scale == 0 ? 1 : type->quant.scale;
    const double low = ((double)tdl_dtype_min(type->dtype) - type->quant.zero_point) * step;
    const double high = ((double)tdl_dtype_max(type->dtype) - type->quant.zero_point) * step;
    /* The 8-bit path multiplies by a reciprocal, in float. */
    g_assert_cmpfloat(fabs(actual - CLAMP(wanted, low, high)), <=, step * 0.5001);
  }
}

static void test_every_pair(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(2);
  for (int round = 0; round < 12 * TDL_N_DTYPES * TDL_N_DTYPES; round++) {
    const TdlShape shape = random_shape(rand);
    const TdlType to = random_type(rand, round / TDL_N_DTYPES % TDL_N_DTYPES, shape);
    g_auto(Buffer) source =
        random_layout(rand, random_type(rand, round % TDL_N_DTYPES, shape), TRUE);
    g_auto(Buffer) target = random_layout(rand, to, FALSE);
    fill_with_values(rand, &source);
    tdl_convert(&source.port, &source.binding, &target.port, &target.binding);
    for (gsize i = 0, count = tdl_shape_count(&shape); i < count; i++)
      assert_nearest(&to, real_at(&target, i), real_at(&source, i));
    assert_gaps_untouched(&target);
  }
}

static void test_sign_change_is_exact(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(3);
  for (int round = 0; round < 100; round++) {
    const TdlShape shape = random_shape(rand);
    const TdlType types[] = {{TDL_U8, shape, {0.37f, 131}}, {TDL_I8, shape, {0.37f, 3}}};
    g_auto(Buffer) source = random_layout(rand, types[round % 2], TRUE);
    g_auto(Buffer) target = random_layout(rand, types[1 - round % 2], FALSE);
    fill_with_values(rand, &source);
    tdl_convert(&source.port, &source.binding, &target.port, &target.binding);
    for (gsize i = 0, count = tdl_shape_count(&shape); i < count; i++)
      g_assert_cmpfloat(real_at(&target, i), ==, real_at(&source, i));
  }
}

static void test_scale_per_frame(void) {
  static const TdlDType dtypes[] = {TDL_U8, TDL_I8, TDL_U16, TDL_I16};
  g_autoptr(GRand) rand = g_rand_new_with_seed(4);
  for (int round = 0; round < 200; round++) {
    const TdlShape shape = random_shape(rand);
    const TdlDType dtype = dtypes[round % 4];
    g_auto(Buffer) source = random_layout(rand, (TdlType){TDL_F32, shape}, TRUE);
    g_auto(Buffer) scaled = random_layout(rand, (TdlType){dtype, shape}, FALSE);
    g_auto(Buffer) back = random_layout(rand, (TdlType){TDL_F32, shape}, FALSE);
    scaled.port.scale_per_frame = TRUE;
    fill_with_values(rand, &source);
    tdl_convert(&source.port, &source.binding, &scaled.port, &scaled.binding);
    tdl_convert(&scaled.port, &scaled.binding, &back.port, &back.binding);
    const double step = scaled.binding.quant.scale;
    g_assert_cmpfloat(step, <=, 600.0 / (double)(tdl_dtype_max(dtype) - tdl_dtype_min(dtype) - 1));
    for (gsize i = 0, count = tdl_shape_count(&shape); i < count; i++)
      g_assert_cmpfloat(fabs(real_at(&back, i) - real_at(&source, i)), <=, step * 0.5 + 1e-4);
  }
}

static void test_values_that_are_not_finite(void) {
  float reals[] = {NAN, INFINITY, -INFINITY, 2, -1};
  gint16 stored[5];
  const TdlPort from = tdl_port_dense(&(TdlType){TDL_F32, TDL_SHAPE(5)});
  TdlPort to = tdl_port_dense(&(TdlType){TDL_I16, TDL_SHAPE(5)});
  to.scale_per_frame = TRUE;
  TdlBinding target = {stored};
  tdl_convert(&from, &(TdlBinding){reals}, &to, &target);
  g_assert_cmpfloat(target.quant.scale, ==, (float)(2.0 / 32767));
  const gint16 wanted[] = {0, 32767, -32768, 32767};
  g_assert_cmpmem(stored, sizeof wanted, wanted, sizeof wanted);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/convert/copy", test_copy);
  g_test_add_func("/convert/every-pair", test_every_pair);
  g_test_add_func("/convert/sign-change-is-exact", test_sign_change_is_exact);
  g_test_add_func("/convert/scale-per-frame", test_scale_per_frame);
  g_test_add_func("/convert/not-finite", test_values_that_are_not_finite);
  return g_test_run();
}
