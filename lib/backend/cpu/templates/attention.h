/* Attention of a panel of queries to all keys.
 *
 * A query has a lane, so the softmax needs nothing across lanes, and both products broadcast their
 * other operand, which may then have any size. Keys go in blocks whose weights stay in the first
 * cache; the sums so far are rescaled whenever a block raises a query's largest score. */
#pragma once

#include <float.h>

#include "backend/cpu/templates/activation.h"

/* The sums of a tile, a line of the panel and a broadcast element fill the registers. */
#define ATTENTION_ROWS (VEC_REGISTERS / 4)

/* Adds to each row of `sums` the panel's lines, weighted by a row of the matrix. */
TDL_INLINE void attention_tile(vf *sums, const float *matrix, gssize row_stride, gssize step,
                               const float *panel, int lines, const int vectors) {
  const float *const end = panel + (gssize)lines * vectors * VEC_LANES;
  do {
    vf line[TDL_ATTENTION_VECTORS];
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++)
      line[v] = vf_load(panel + v * VEC_LANES);
    TDL_UNROLL
    for (int row = 0; row < ATTENTION_ROWS; row++) {
      const vf x = vf_set(matrix[row * row_stride]);
      TDL_UNROLL
      for (int v = 0; v < vectors; v++)
        sums[row * vectors + v] = vf_fma(x, line[v], sums[row * vectors + v]);
    }
    matrix += step;
    panel += (gssize)vectors * VEC_LANES;
    TDL_OPAQUE(matrix);
  } while (panel != end);
}

TDL_INLINE void store_attention_tile(float *to, const vf *sums, const int vectors) {
  TDL_UNROLL
  for (gssize i = 0; i < (gssize)ATTENTION_ROWS * vectors; i++)
    vf_store(to + i * VEC_LANES, sums[i]);
}

TDL_INLINE void score_keys(const TdlAttentionArgs *at, int first, int count, const int vectors) {
  for (gssize key = 0; key < count; key += ATTENTION_ROWS) {
    vf sums[ATTENTION_ROWS * TDL_ATTENTION_VECTORS];
    TDL_UNROLL
    for (int i = 0; i < ATTENTION_ROWS * vectors; i++)
      sums[i] = vf_set(0);
    attention_tile(sums, at->keys + (first + key) * at->depth, at->depth, 1, at->queries, at->depth,
                   vectors);
    store_attention_tile(at->weights + key * vectors * VEC_LANES, sums, vectors);
  }
}

TDL_INLINE void add_bias(const TdlAttentionArgs *at, int first, int count, const int vectors) {
  float *scores = at->weights;
  for (gssize key = first; key < first + count; key++) {
    const float *bias = at->bias + key * at->bias_stride;
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++, scores += VEC_LANES)
      vf_store(scores, vf_load(scores) +
                           (at->bias_repeats ? vf_set(*bias) : vf_load(bias + v * VEC_LANES)));
  }
}

/* What each query has seen so far. */
typedef struct {
  vf largest[TDL_ATTENTION_VECTORS], total[TDL_ATTENTION_VECTORS];
  vf decay[TDL_ATTENTION_VECTORS]; /* What the last block did to the weights before it. */
} Running;

TDL_INLINE void weigh_keys(float *scores, int count, Running *running, const int vectors) {
  const gssize width = (gssize)vectors * VEC_LANES;
  /* Two chains, since each maximum waits for the one before. */
  vf largest[TDL_ATTENTION_VECTORS], other[TDL_ATTENTION_VECTORS], total[TDL_ATTENTION_VECTORS];
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++) {
    largest[v] = running->largest[v];
    other[v] = vf_max(vf_load(scores + (count - 1) * width + v * VEC_LANES), largest[v]);
  }
  for (gssize key = 0; key + 1 < count; key += 2) {
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++) {
      largest[v] = vf_max(vf_load(scores + key * width + v * VEC_LANES), largest[v]);
      other[v] = vf_max(vf_load(scores + (key + 1) * width + v * VEC_LANES), other[v]);
    }
  }
  TDL_UNROLL
  for (int v = 0; v < vectors; v++) {
    largest[v] = vf_max(largest[v], other[v]);
    running->decay[v] = power_of_two((running->largest[v] - largest[v]) * LOG2_E);
    running->largest[v] = largest[v];
    total[v] = vf_set(0);
  }
  for (int key = 0; key < count; key++) {
    TDL_UNROLL
    for (int v = 0; v < vectors; v++, scores += VEC_LANES) {
      const vf weight = power_of_two((vf_load(scores) - largest[v]) * LOG2_E);
      vf_store(scores, weight);
      total[v] += weight;
    }
  }
  TDL_UNROLL
  for (int v = 0; v < vectors; v++)
    running->total[v] = vf_fma(running->total[v], running->decay[v], total[v]);
}

TDL_INLINE void add_values(const TdlAttentionArgs *at, int first, int count, const vf *decay,
                           const int vectors) {
  for (gssize row = 0; row < at->value_depth; row += ATTENTION_ROWS) {
    float *results = at->results + row * vectors * VEC_LANES;
    vf sums[ATTENTION_ROWS * TDL_ATTENTION_VECTORS];
    TDL_UNROLL
    for (gssize i = 0; i < (gssize)ATTENTION_ROWS * vectors; i++)
      sums[i] = first == 0 ? vf_set(0) : vf_load(results + i * VEC_LANES) * decay[i % vectors];
    attention_tile(sums, at->values + (gssize)first * at->value_depth + row, 1, at->value_depth,
                   at->weights, count, vectors);
    store_attention_tile(results, sums, vectors);
  }
}

TDL_INLINE void attend_with(const TdlAttentionArgs at, const int vectors) {
  for (gssize i = 0; i < (gssize)at.depth * vectors; i++)
    vf_store(at.queries + i * VEC_LANES, vf_load(at.queries + i * VEC_LANES) * at.scale);
  /* Not minus infinity, so that a block of masked keys gets weights of 0 rather than NaN. */
  Running running;
  TDL_UNROLL
  for (int v = 0; v < vectors; v++) {
    running.largest[v] = vf_set(-FLT_MAX);
    running.total[v] = running.decay[v] = vf_set(0);
  }
  for (int first = 0; first < at.n_keys; first += at.block) {
    const int count = MIN(at.block, at.n_keys - first);
    score_keys(&at, first, count, vectors);
    if (at.bias != NULL)
      add_bias(&at, first, count, vectors);
    weigh_keys(at.weights, count, &running, vectors);
    add_values(&at, first, count, running.decay, vectors);
  }
  const vf zero = vf_set(0), undefined = vf_set(at.guarded ? 0 : NAN);
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++) {
    const vf total = running.total[v], scale = 1 / total;
    for (gssize row = 0; row < at.value_depth; row++) {
      float *result = at.results + (row * vectors + v) * VEC_LANES;
      vf_store(result, vf_if_less(zero, total, vf_load(result) * scale, undefined));
    }
  }
}

static void attend(const TdlAttentionArgs *args) {
  if (args->vectors == 1)
    attend_with(*args, 1);
  else if (args->vectors == 2)
    attend_with(*args, 2);
  else
    attend_with(*args, TDL_ATTENTION_VECTORS);
}
