/* The tile of templates/gemm.h for i8mm. One usmmla multiplies two words of two pixels by those of
 * two channels, so the sums of a pair of pixels are kept as squares of two by two.
 *
 * The set `pairs_words`. tests/cross/loops.py checks the loops that come of this. */
#pragma once

/* The sums, the pairs of pixels and two vectors of weights fit the registers. */
#define TILE_ROWS_1 8
#define TILE_ROWS_2 8
#define TILE_ROWS_3 8
#define TILE_ROWS_4 6

/* Turns two pixels' vectors into the squares of channels 0 and 1 and of 2 and 3, or back. */
TDL_INLINE void swap_halves(Sum *first, Sum *second) {
  const int64x2_t a = (int64x2_t)*first, b = (int64x2_t)*second;
  *first = (Sum)vzip1q_s64(a, b);
  *second = (Sum)vzip2q_s64(a, b);
}

/* Assembly keeps the order, and each sum in its register. */
TDL_INLINE Sum multiply_squares(Sum sum, vi pixels, vi weights) {
  __asm__ volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(pixels), "w"(weights));
  return sum;
}

/* Adds the next two words of each pixel. A tap's odd word is paired with weights of zero. */
TDL_INLINE void multiply_pairs(Sum *sums, const guint8 **pixels, const guint8 **weights,
                               const gboolean is_odd, const int rows, const int vectors) {
  const int pairs = (rows + 1) / 2;
  vi words[MAX_TILE_ROWS / 2];
  TDL_UNROLL
  for (int pair = 0, row = 0; pair < pairs; pair++, row += 2)
    words[pair] = (vi)vcombine_u8(vld1_u8(pixels[row]), vld1_u8(pixels[MIN(row + 1, rows - 1)]));
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    pixels[row] += 8;
    TDL_OPAQUE(pixels[row]);
  }
  TDL_UNROLL
  for (int v = 0; v < vectors; v++) {
    const vi line = vi_load(*weights + v * VEC_BYTES);
    const vi low = is_odd ? vzip1q_s32(line, vi_set(0)) : line;
    const vi high =
        is_odd ? vzip2q_s32(line, vi_set(0)) : vi_load(*weights + (vectors + v) * VEC_BYTES);
    TDL_UNROLL
    for (int pair = 0; pair < pairs; pair++) {
      const int i = 2 * pair * vectors + v;
      sums[i] = multiply_squares(sums[i], words[pair], low);
      sums[i + vectors] = multiply_squares(sums[i + vectors], words[pair], high);
    }
  }
  *weights += VEC_BYTES * vectors * (is_odd ? 1 : 2);
  TDL_OPAQUE(*weights);
}

TDL_INLINE void swap_all_halves(Sum *sums, const int rows, const int vectors) {
  const int squares = (rows + 1) / 2 * vectors;
  TDL_UNROLL
  for (int i = 0; i < squares; i++) {
    const int first = i / vectors * 2 * vectors + i % vectors;
    swap_halves(&sums[first], &sums[first + vectors]);
  }
}

TDL_INLINE void gemm_tile(const TdlGemmArgs *args, int first, const int rows, const int vectors) {
  Sum sums[MAX_TILE_ROWS * TDL_MAX_TILE_VECTORS];
  const guint8 *weights = start_tile(sums, args, first, rows, vectors);
  /* A single pixel is paired with itself. */
  TDL_UNROLL
  for (int v = 0; v < rows % 2 * vectors; v++)
    sums[rows * vectors + v] = vi_set(0);
  swap_all_halves(sums, rows, vectors);
  const gint32 *tap = args->tap_offsets, *const taps_end = tap + args->taps;
  do {
    const guint8 *pixels[MAX_TILE_ROWS];
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      pixels[row] = args->input + *tap + args->pixel_offsets[first + row];
    int left = args->depth;
    for (; left >= 2; left -= 2)
      multiply_pairs(sums, pixels, &weights, FALSE, rows, vectors);
    if (left > 0)
      multiply_pairs(sums, pixels, &weights, TRUE, rows, vectors);
  } while (++tap != taps_end);
  swap_all_halves(sums, rows, vectors);
  finish_tile(sums, args, first, rows, vectors);
}

/* For spin(). */
#define SPUN_PER_LANE 8

TDL_INLINE vi load_words(const guint8 *from, int count) {
  return vi_set(*from);
}

TDL_INLINE Sum spin_once(Sum sum, vi words) {
  return multiply_squares(sum, words, words);
}
