#include "backend/cpu/weights.h"

#include <string.h>

#include "base/memory.h"
#include "compile/match.h"

static TdlQuant weight_quant(const TdlValue *weights, int output) {
  const TdlChannelQuant *channels = weights->channels;
  return channels ? (TdlQuant){channels->scales[output], channels->zero_points[output]}
                  : weights->type.quant;
}

/* What an integer convolution's sums depend on. */
typedef struct {
  const TdlValue *weights;
  TdlTensor bias;                  /* int32 or float32; its data is NULL if there is none. */
  float input_scale, output_scale; /* The latter is 0 for float results. */
  double largest_inputs;           /* The most that one sum's inputs can add up to. */
} Sums;

static Sums sums_of(const TdlNode *node) {
  const TdlValue *bias = tdl_node_input(node, 2);
  const int *dims = node->inputs[1]->type.shape.dims;
  return (Sums){node->inputs[1], bias != NULL ? tdl_value_tensor(bias) : (TdlTensor){.data = NULL},
                node->inputs[0]->type.quant.scale, node->outputs[0]->type.quant.scale,
                255.0 * dims[1] * dims[2] * dims[3]};
}

/* The real value of one step of a sum. */
static float sum_step(const Sums *sums, int output) {
  return sums->input_scale * weight_quant(sums->weights, output).scale;
}

static double bias_in_steps(const Sums *sums, int output) {
  if (sums->bias.data == NULL)
    return 0;
  if (sums->bias.type.dtype == TDL_I32)
    return ((const gint32 *)sums->bias.data)[output];
  return (double)((const float *)sums->bias.data)[output] / sum_step(sums, output);
}

/* No sum may pass the range of int32, before or after it is scaled. Quantisers give a dead channel
 * a tiny scale, and with it a bias that fills the range. Its weights cannot move its result, so
 * they and the bias may be divided by a power of two. Returns that divisor, or 0 if none helps. */
static double sum_divisor(const Sums *sums, int output) {
  if (sums->output_scale == 0)
    return 255 * sums->largest_inputs <= G_MAXINT32;
  const double largest = 255 * sums->largest_inputs + fabs(bias_in_steps(sums, output));
  const double scale = sum_step(sums, output) / sums->output_scale, range = 0x1.fffp30;
  if (largest * MAX(scale, 1) < range)
    return 1;
  const double divisor = exp2(ceil(log2(largest / range)) + 1);
  const double error_in_steps = sums->largest_inputs * MIN(divisor / 2, 255) * scale;
  return divisor < 0x1p40 && largest * scale < range && error_in_steps < 0.05 ? divisor : 0;
}

static gboolean sums_fit(const TdlNode *node) {
  const Sums sums = sums_of(node);
  if (sums.bias.data != NULL && sums.bias.type.dtype != TDL_I32 && sums.bias.type.dtype != TDL_F32)
    return FALSE;
  for (int output = 0; output < sums.weights->type.shape.dims[0]; output++)
    if (sum_divisor(&sums, output) == 0)
      return FALSE;
  return TRUE;
}

gboolean tdl_conv_has_kernel(const TdlNode *node) {
  if (node->op != TDL_OP_CONV)
    return FALSE;
  const TdlValue *weights = node->inputs[1], *bias = tdl_node_input(node, 2);
  const TdlValue *residual = tdl_node_input(node, 3);
  if (!tdl_value_is_constant(weights) || (bias != NULL && !tdl_value_is_constant(bias)))
    return FALSE;
  if (tdl_is_float(node->inputs[0]))
    return tdl_is_float(weights) && tdl_is_float(node->outputs[0]) &&
           (bias == NULL || tdl_is_float(bias)) && (residual == NULL || tdl_is_float(residual)) &&
           tdl_activation_fuses(node->activation.kind);
  float min, max;
  const gboolean can_finish = tdl_is_float(node->outputs[0])
                                  ? residual == NULL || tdl_is_float(residual)
                                  : tdl_is_unsigned_byte(node->outputs[0]) && residual == NULL &&
                                        tdl_node_input(node, TDL_COMPUTED_QUANT) == NULL &&
                                        tdl_clamp_range(&node->activation, &min, &max);
  return can_finish && tdl_is_unsigned_byte(node->inputs[0]) && tdl_is_quantized_byte(weights) &&
         (!weights->channels || weights->channels->axis == 0) && sums_fit(node);
}

/* One output's weights less their zero point. They last until the next call. */
static const gint16 *centre(const TdlWeights *weights, int output) {
  const Sums sums = sums_of(weights->node);
  const int flip = sums.weights->type.dtype == TDL_I8 ? 128 : 0, depth = weights->depth;
  const int zero = weight_quant(sums.weights, output).zero_point + flip;
  const double divisor = sum_divisor(&sums, output);
  const guint8 *restrict stored =
      (const guint8 *)g_bytes_get_data(sums.weights->bytes, NULL) + (gsize)output * depth;
  gint16 *restrict centred = weights->centred;
  for (int i = 0; i < depth; i++)
    centred[i] = (gint16)((stored[i] ^ flip) - zero);
  for (int i = 0; i < depth && divisor > 1; i++)
    centred[i] = (gint16)rint(centred[i] / divisor);
  return centred;
}

/* The layer brings in the input's scale and zero point, which it may learn only as it runs. */
static void read_real_results(TdlWeights *weights, const Sums *sums, int output, guint32 sum) {
  weights->sums[output] = sum;
  weights->scales[output] = weight_quant(sums->weights, output).scale;
  weights->real_biases[output] =
      sums->bias.data != NULL && sums->bias.type.dtype == TDL_F32
          ? ((const float *)sums->bias.data)[output]
          : (float)(bias_in_steps(sums, output) * sum_step(sums, output));
}

/* The least that must be taken from weights in this range for them to fit int8. */
static int offset_for(int min, int max) {
  return max > G_MAXINT8 ? max - G_MAXINT8 : MIN(min - G_MININT8, 0);
}

static int offset_of(const TdlWeights *weights, int output, int common) {
  return weights->offsets != NULL ? weights->offsets[output] : common;
}

/* Zero points that differ spread the weights over more than 8 bits, but not those of one output. */
static gboolean find_offsets(TdlWeights *weights, GError **error) {
  const TdlValue *value = weights->node->inputs[1];
  weights->offsets = tdl_try_alloc(weights->outputs, sizeof(gint32), error);
  for (int output = 0; weights->offsets != NULL && output < weights->outputs; output++) {
    const int least =
        (int)tdl_dtype_min(value->type.dtype) - weight_quant(value, output).zero_point;
    weights->offsets[output] = offset_for(least, least + G_MAXUINT8);
  }
  weights->fit_bytes = TRUE;
  return weights->offsets != NULL;
}

static gboolean read_integers(TdlWeights *weights, const TdlNode *node, GError **error) {
  const int depth = weights->depth;
  weights->node = node;
  weights->centred = tdl_try_alloc(depth, sizeof(gint16), error);
  weights->scales = tdl_try_alloc(weights->outputs, sizeof(float), error);
  if (weights->centred == NULL || weights->scales == NULL)
    return FALSE;
  if (tdl_is_float(node->outputs[0]) &&
      ((weights->sums = tdl_try_alloc(weights->outputs, sizeof(guint32), error)) == NULL ||
       (weights->real_biases = tdl_try_alloc(weights->outputs, sizeof(float), error)) == NULL))
    return FALSE;
  const Sums sums = sums_of(node);
  gint16 min = 0, max = 0;
  for (int output = 0; output < weights->outputs; output++) {
    const gint16 *centred = centre(weights, output);
    const double divisor = sum_divisor(&sums, output);
    guint32 sum = 0;
    for (int i = 0; i < depth; i++) {
      sum += (guint32)centred[i];
      min = MIN(min, centred[i]);
      max = MAX(max, centred[i]);
    }
    if (weights->sums != NULL) {
      read_real_results(weights, &sums, output, sum);
      continue;
    }
    weights->biases[output] = (guint32)(gint32)rint(bias_in_steps(&sums, output) / divisor) -
                              sum * (guint32)node->inputs[0]->type.quant.zero_point;
    weights->scales[output] = sum_step(&sums, output) / sums.output_scale * (float)divisor;
  }
  weights->offset = offset_for(min, max);
  weights->fit_bytes = max - min <= G_MAXUINT8 && weights->offset <= G_MAXINT8;
  return weights->fit_bytes || weights->sums == NULL || find_offsets(weights, error);
}

gboolean tdl_weights_read(TdlWeights *weights, const TdlNode *node, GError **error) {
  const TdlValue *value = node->inputs[1], *bias = tdl_node_input(node, 2);
  const int outputs = value->type.shape.dims[0];
  *weights =
      (TdlWeights){outputs, (int)(tdl_shape_count(&value->type.shape) / outputs),
                   tdl_is_float(value), .biases = tdl_try_alloc(outputs, sizeof(guint32), error)};
  if (weights->biases == NULL)
    return FALSE;
  if (!weights->is_float)
    return read_integers(weights, node, error);
  weights->floats = g_bytes_get_data(value->bytes, NULL);
  if (bias != NULL)
    memcpy(weights->biases, g_bytes_get_data(bias->bytes, NULL), outputs * sizeof(float));
  return TRUE;
}

void tdl_weights_clear(TdlWeights *weights) {
  g_free(weights->centred);
  g_free(weights->scales);
  g_free(weights->biases);
  g_free(weights->sums);
  g_free(weights->offsets);
  g_free(weights->real_biases);
}

void tdl_weights_shift_inputs(TdlWeights *weights, const TdlConvKernels *set, int offset) {
  for (int output = 0; output < weights->outputs && set->input_shift != 0; output++) {
    const gint16 *centred = centre(weights, output);
    for (int i = 0; i < weights->depth; i++)
      weights->biases[output] +=
          (guint32)((centred[i] - offset_of(weights, output, offset)) * set->input_shift);
  }
}

void tdl_weights_pack(const TdlWeights *weights, int output, const int *places, int dot,
                      guint8 *lane, gsize stride) {
  const int depth = weights->depth, offset = offset_of(weights, output, weights->offset);
  const gsize first = (gsize)output * depth;
  if (dot == 1) {
    const guint8 *from = weights->floats + first * sizeof(float);
    for (int i = 0; i < depth; i++)
      memcpy(lane + places[i] * stride, from + i * sizeof(float), sizeof(float));
    return;
  }
  const gint16 *from = centre(weights, output);
  for (int i = 0; i < depth; i++) {
    const gsize place = places[i];
    if (dot == 2)
      memcpy(lane + place / 2 * stride + place % 2 * sizeof(gint16), &from[i], sizeof(gint16));
    else
      lane[place / 4 * stride + place % 4] = (guint8)(from[i] - offset);
  }
}

void tdl_weights_pack_in_order(const TdlWeights *weights, int output, int dot,
                               guint8 *restrict words) {
  const int depth = weights->depth, offset = offset_of(weights, output, weights->offset);
  const gsize first = (gsize)output * depth;
  if (dot == 1) {
    memcpy(words, weights->floats + first * sizeof(float), depth * sizeof(float));
  } else if (dot == 2) {
    memcpy(words, centre(weights, output), depth * sizeof(gint16));
  } else {
    const gint16 *from = centre(weights, output);
    for (int i = 0; i < depth; i++)
      words[i] = (guint8)(from[i] - offset);
  }
}

void tdl_weights_split_words(const TdlConvKernels *set, guint8 *vectors, gsize bytes) {
  gint16 w[8];
  for (gsize at = 0; at < bytes && set->splits_words; at += sizeof w) {
    memcpy(w, vectors + at, sizeof w);
    memcpy(vectors + at, (gint16[]){w[0], w[2], w[4], w[6], w[1], w[3], w[5], w[7]}, sizeof w);
  }
}

void tdl_weights_arrange_panel(const TdlConvKernels *set, guint8 *rows, gsize row_bytes, int taps,
                               int depth) {
  tdl_weights_split_words(set, rows, row_bytes * taps * depth);
  guint32 a[4], b[4];
  for (gsize tap = 0; tap < (gsize)taps && set->pairs_words; tap++) {
    for (int word = 0; word + 1 < depth; word += 2) {
      guint8 *first = rows + (tap * depth + word) * row_bytes, *second = first + row_bytes;
      for (gsize at = 0; at < row_bytes; at += sizeof a) {
        memcpy(a, first + at, sizeof a);
        memcpy(b, second + at, sizeof b);
        memcpy(first + at, (guint32[]){a[0], b[0], a[1], b[1]}, sizeof a);
        memcpy(second + at, (guint32[]){a[2], b[2], a[3], b[3]}, sizeof b);
      }
    }
  }
}
