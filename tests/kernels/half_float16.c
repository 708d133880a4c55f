/* The float16 kernels in plain C, with the arithmetic of Arm's FMLA on halves. */
#include "backend/cpu/portable/vec.h"
#include "graph/tensor.h"

typedef struct {
  guint16 lanes[8];
} vh;
typedef vh Inputs;

static vh vh_load(const guint8 *from) {
  vh x;
  memcpy(&x, from, sizeof x);
  return x;
}

#define load_inputs vh_load
#define vh_zero() ((vh){{0}})

#define vh_add_product(sum, weights, inputs, lane) ((sum) = add_product(sum, weights, inputs, lane))
static G_GNUC_NO_INLINE vh add_product(vh sum, vh weights, Inputs inputs, int lane) {
  const float x = tdl_half_to_float(inputs.lanes[lane]);
  for (int i = 0; i < 8; i++)
    sum.lanes[i] = tdl_float_to_half(tdl_half_to_float(sum.lanes[i]) +
                                     tdl_half_to_float(weights.lanes[i]) * x);
  return sum;
}

static G_GNUC_NO_INLINE void vh_widen(vh x, vf *floats) {
  for (int i = 0; i < 8; i++)
    floats[i / 4][i % 4] = tdl_half_to_float(x.lanes[i]);
}

static G_GNUC_NO_INLINE vi narrow_scaled(vf a, vf b, vf factor) {
  vh x;
  for (int i = 0; i < 8; i++)
    x.lanes[i] = tdl_float_to_half((i < 4 ? a : b)[i % 4] * factor[i % 4]);
  return vi_load(&x);
}

#define KERNEL_SET "c"
#define HALF_KERNELS test_half_float16
#include "backend/cpu/templates/half_float16.h"
