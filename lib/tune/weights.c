/* Weights are rounded one after another, and each one's error is made up for by those still to
 * come, as far as their inputs go together. That is Babai's nearest plane, known for networks as
 * GPTQ. It is done in small blocks, which keeps the cost linear. What error remains on average is
 * taken out of the bias. */
#include "tune/weights.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

#define LARGEST_BLOCK 64
/* Inputs are taken to have this much noise of their own, as a share of their mean power, so that
 * the rounding does not lean on what only the samples had. */
#define DAMPING 0.01
/* A bias must stay far within an int32, in steps of the sums. */
#define MOST_BIAS_STEPS 0x1p24
#define SMALLEST_SCALE 1e-20

typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

struct _TdlMoments {
  const TdlNetworkLayer *layer;
  int groups;
  int block, row; /* A row of a block's matrix is padded to whole vectors. */
  double count;
  float *window; /* groups * depth inputs, with room to read past them. */
  double *sums;
  float *products; /* For each input, a row: its products with those before it in its block. */
};

/* Goes on to the end of the last vector. */
static inline void add_multiple(float *to, const float *from, float factor, int count) {
  for (int i = 0; i < count; i += 4)
    *(Four *)(to + i) += *(const Four *)(from + i) * factor;
}

TdlMoments *tdl_moments_new(const TdlNetworkLayer *layer, GError **error) {
  const TdlNode *node = layer->node;
  const int taps = layer->depth / node->inputs[1]->type.shape.dims[1];
  const int block =
      MIN(layer->depth, taps <= LARGEST_BLOCK ? LARGEST_BLOCK / taps * taps : LARGEST_BLOCK);
  TdlMoments *moments = g_new(TdlMoments, 1);
  *moments = (TdlMoments){layer, node->op == TDL_OP_DENSE ? 1 : node->attrs.conv.groups, block,
                          (block + 3) / 4 * 4};
  const guint64 inputs = (guint64)moments->groups * layer->depth;
  moments->window = tdl_try_alloc(inputs + 4, sizeof(float), error);
  moments->sums = tdl_try_alloc(inputs, sizeof(double), error);
  moments->products = tdl_try_alloc(inputs, moments->row * sizeof(float), error);
  if (moments->window != NULL && moments->sums != NULL && moments->products != NULL)
    return moments;
  tdl_moments_free(moments);
  return NULL;
}

void tdl_moments_free(TdlMoments *moments) {
  if (moments == NULL)
    return;
  g_free(moments->window);
  g_free(moments->sums);
  g_free(moments->products);
  g_free(moments);
}

static void gather_window(const TdlNode *node, const float *input, gsize place, float *to) {
  const int *kernel = node->inputs[1]->type.shape.dims;
  if (node->op == TDL_OP_DENSE) {
    memcpy(to, input + place * kernel[1], kernel[1] * sizeof(float));
    return;
  }
  const int *in = node->inputs[0]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const TdlWindow *window = &node->attrs.conv.window;
  const gint64 top = (gint64)(place / out[3] % out[2]) * window->stride[0] - window->pad_before[0];
  const gint64 left = (gint64)(place % out[3]) * window->stride[1] - window->pad_before[1];
  const gsize plane = (gsize)in[2] * in[3];
  input += place / out[3] / out[2] * in[1] * plane;
  for (int channel = 0; channel < in[1]; channel++, input += plane) {
    for (gint64 ky = 0; ky < kernel[2]; ky++) {
      for (gint64 kx = 0; kx < kernel[3]; kx++) {
        const gint64 y = top + ky * window->dilation[0], x = left + kx * window->dilation[1];
        *to++ = y >= 0 && y < in[2] && x >= 0 && x < in[3] ? input[y * in[3] + x] : 0;
      }
    }
  }
}

static void add_window(TdlMoments *moments) {
  const int depth = moments->layer->depth;
  const float *window = moments->window;
  for (gsize group = 0, at = 0; group < (gsize)moments->groups; group++) {
    for (int i = 0, before = 0; i < depth; i++, at++) {
      moments->sums[at] += window[at];
      if (window[at] != 0)
        add_multiple(moments->products + at * moments->row, window + at - before, window[at],
                     before + 1);
      before = before + 1 < moments->block ? before + 1 : 0;
    }
  }
  moments->count++;
}

void tdl_moments_add(TdlMoments *moments, const float *input, int places, GRand *generator) {
  const TdlNode *node = moments->layer->node;
  const int all = (int)(tdl_shape_count(&node->outputs[0]->type.shape) / moments->layer->outputs);
  /* A transposed convolution has no one window, so its weights are rounded plainly. */
  for (int i = 0; i < MIN(places, all) && node->op != TDL_OP_CONV_TRANSPOSE; i++) {
    gather_window(node, input, places < all ? g_rand_int_range(generator, 0, all) : i,
                  moments->window);
    add_window(moments);
  }
}

/* From the Cholesky factor of a block's moments: shares[j][i] is how much of weight j's error the
 * earlier weight i takes on. It is all zeros if the moments are of no use. */
static void find_shares(const float *products, int size, int row, float (*shares)[LARGEST_BLOCK]) {
  double factor[LARGEST_BLOCK][LARGEST_BLOCK], power = 0;
  memset(shares, 0, size * sizeof *shares);
  for (int i = 0; i < size; i++)
    power += products[i * row + i] / (double)size;
  for (int j = 0; j < size && power > 0 && isfinite(power); j++) {
    const double noise = power * DAMPING;
    double rest = products[j * row + j] + noise;
    for (int i = 0; i < j; i++) {
      double sum = products[j * row + i];
      for (int k = 0; k < i; k++)
        sum -= factor[j][k] * factor[i][k];
      factor[j][i] = sum / factor[i][i];
      shares[j][i] = (float)(factor[j][i] / factor[i][i]);
      rest -= factor[j][i] * factor[j][i];
    }
    factor[j][j] = sqrt(MAX(rest, noise));
  }
}

/* Returns the sum of the weights' errors, each times the sum of its input. */
static double round_block(const float *weights, float scale, const double *sums,
                          float (*shares)[LARGEST_BLOCK], int size, gint8 *rounded) {
  float owed[LARGEST_BLOCK] = {0};
  double drift = 0;
  for (int j = size - 1; j >= 0; j--) {
    const float exact = weights[j] / scale, wanted = exact + owed[j];
    const float steps = wanted > -G_MAXINT8 ? MIN(wanted, G_MAXINT8) : -G_MAXINT8;
    rounded[j] = (gint8)((int)(steps + 128.5f) - 128);
    const float mistake = exact - rounded[j];
    add_multiple(owed, shares[j], mistake, j);
    drift += mistake * sums[j];
  }
  return drift * scale;
}

static float *find_scales(const TdlNetworkLayer *layer, const float *weights, const float *biases,
                          float input_scale) {
  float *scales = g_new(float, layer->outputs);
  for (int output = 0; output < layer->outputs; output++) {
    float largest = 0;
    for (int i = 0; i < layer->depth; i++, weights++)
      largest = fabsf(*weights) > largest ? fabsf(*weights) : largest;
    const double least =
        fmax(fabsf(biases[output]) / input_scale / MOST_BIAS_STEPS, SMALLEST_SCALE);
    scales[output] = (float)MIN(MAX(largest / (double)G_MAXINT8, least), G_MAXFLOAT);
  }
  return scales;
}

gboolean tdl_round_weights(const TdlMoments *moments, TdlTunedLayer *tuned, GError **error) {
  const TdlNetworkLayer *layer = moments->layer;
  const gsize depth = layer->depth, group_outputs = layer->outputs / moments->groups;
  g_autofree float *biases = NULL;
  g_autofree float *weights = tdl_layer_weights(layer, &biases, error);
  gint8 *rounded = weights != NULL ? tdl_try_alloc(layer->outputs, depth, error) : NULL;
  if (rounded == NULL)
    return FALSE;
  float *scales = find_scales(layer, weights, biases, tuned->input.scale);
  float shares[LARGEST_BLOCK][LARGEST_BLOCK];
  for (gsize group = 0; group < (gsize)moments->groups; group++) {
    for (gsize first = 0; first < depth; first += moments->block) {
      const int size = (int)MIN((gsize)moments->block, depth - first);
      const gsize input = group * depth + first;
      find_shares(moments->products + input * moments->row, size, moments->row, shares);
      for (gsize output = group * group_outputs; output < (group + 1) * group_outputs; output++) {
        const gsize at = output * depth + first;
        const double drift = round_block(weights + at, scales[output], moments->sums + input,
                                         shares, size, rounded + at);
        if (moments->count > 0 && isfinite(drift))
          biases[output] += (float)(drift / moments->count);
      }
    }
  }
  tuned->weights = g_bytes_new_take(rounded, layer->outputs * depth);
  tuned->scales = g_bytes_new_take(scales, layer->outputs * sizeof(float));
  tuned->biases = g_bytes_new_take(g_steal_pointer(&biases), layer->outputs * sizeof(float));
  return TRUE;
}
