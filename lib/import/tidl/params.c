/* The arrays of the params file, which follow one another without a header or padding. */
#include <math.h>

#include "import/tidl/builder.h"

#define Q_ONE 256.0

typedef enum { STORED_U8 = 1, STORED_U16 = 2, STORED_I16, STORED_F32 } Stored;

static gsize size_of(Stored stored) {
  return stored == STORED_U8 ? 1 : stored == STORED_F32 ? 4 : 2;
}

/* Elements may lie at odd offsets. */
static double element(const guint8 *data, Stored stored) {
  if (stored == STORED_U8)
    return data[0];
  if (stored == STORED_F32) {
    float value;
    memcpy(&value, data, sizeof value);
    return value;
  }
  const int bits = data[0] | data[1] << 8;
  return stored == STORED_I16 ? (gint16)bits : bits;
}

static TdlValue *take(TdlTidlBuilder *builder, TdlShape shape, Stored stored, double zero,
                      double scale) {
  const TdlType type = {TDL_F32, shape};
  g_autoptr(GError) cause = NULL;
  if (!tdl_type_check(&type, &cause))
    tdl_graph_fail(builder->graph, cause->code, "its parameters are wrong: %s", cause->message);
  if (builder->graph->error != NULL)
    return NULL;
  const gsize count = tdl_shape_count(&shape), size = size_of(stored);
  if (count > builder->params_left / size)
    return tdl_tidl_invalid(builder, "the params file ends before this layer's parameters do; is "
                                     "it cut short, or that of another net?");
  float *values = g_try_new(float, count + 1);
  if (values == NULL)
    return tdl_graph_fail(builder->graph, TIDLINFER_ERROR_LIMIT,
                          "there is not enough memory for its parameters");
  for (gsize i = 0; i < count; i++)
    values[i] = (float)((element(builder->params + i * size, stored) - zero) * scale);
  builder->params += count * size;
  builder->params_left -= count * size;
  g_autoptr(GBytes) bytes = g_bytes_new_take(values, count * sizeof *values);
  return tdl_graph_add_constant(builder->graph, builder->graph->origin_name, &type, bytes);
}

static double inverse_of(TdlTidlBuilder *builder, const char *name, int q) {
  if (q < 1)
    tdl_tidl_invalid(builder, "its %s is %d, not above 0", name, q);
  return 1.0 / MAX(q, 1);
}

TdlValue *tdl_tidl_take_weights(TdlTidlBuilder *builder, TdlShape shape, int zero, int weights_q) {
  return take(builder, shape, (Stored)builder->net->weight_size, zero,
              Q_ONE * inverse_of(builder, "weightsQ", weights_q));
}

TdlValue *tdl_tidl_take_biases(TdlTidlBuilder *builder, TdlShape shape, int bias_q) {
  return take(builder, shape, STORED_I16, 0, Q_ONE * inverse_of(builder, "biasQ", bias_q));
}

TdlValue *tdl_tidl_take_slopes(TdlTidlBuilder *builder, TdlShape shape, const TdlTidlRelu *relu) {
  return take(builder, shape, (Stored)builder->net->slope_size, relu->zero_slope,
              inverse_of(builder, "slopeQ", relu->slope_q));
}

TdlValue *tdl_tidl_take_floats(TdlTidlBuilder *builder, int count) {
  TdlValue *array = take(builder, TDL_SHAPE(count), STORED_F32, 0, 1);
  for (int i = 0; array != NULL && i < count; i++)
    if (!isfinite(tdl_value_real(array, i)))
      return tdl_tidl_invalid(builder, "one of its parameters is not a finite number");
  return array;
}
