/* The tile of templates/gemm.h for NEON, which can multiply a vector by one lane of another. So one
 * load brings four input words of a pixel, and none is spread over a register.
 *
 * The multiply-adds are assembly, because int16 lanes must lie in the lower registers, and to keep
 * their order. tests/cross/loops.py checks the loops that come of this. */
#pragma once

/* A tile's sums, its pixels' words and a line of weights fit the registers. */
#ifdef __aarch64__
#define TILE_ROWS_1 8
#define TILE_ROWS_2 8
#define TILE_ROWS_3 6
#define TILE_ROWS_4 4
#else
#define TILE_ROWS_1 4
#define TILE_ROWS_2 4
#define TILE_ROWS_3 3
#endif

#define WORDS_AT_ONCE 4
/* A word of int16 takes two instructions, and any other word one. */
#define STEPS (PRODUCTS_PER_LANE == 2 ? 2 : 1)

/* ARMv7 names a lane within the register's lower half, "e", or its upper, "f". */
#if defined(__aarch64__) && PRODUCTS_PER_LANE == 1
#define FIRST_STEP(half) "fmla %0.4s, %1.4s, %2.s[%c3]"
#elif defined(__aarch64__) && PRODUCTS_PER_LANE == 2
#define FIRST_STEP(half) "smlal %0.4s, %1.4h, %2.h[%c3]"
#define LAST_STEP(half) "smlal2 %0.4s, %1.8h, %2.h[%c3]"
#elif defined(__aarch64__)
#define FIRST_STEP(half) "sdot %0.4s, %1.16b, %2.4b[%c3]"
#elif PRODUCTS_PER_LANE == 1
#define FIRST_STEP(half) "vmla.f32 %q0, %q1, %" half "2[%c3]"
#else
#define FIRST_STEP(half) "vmlal.s16 %q0, %e1, %" half "2[%c3]"
#define LAST_STEP(half) "vmlal.s16 %q0, %f1, %" half "2[%c3]"
#endif
#ifndef LAST_STEP
#define LAST_STEP FIRST_STEP
#endif

/* The registers, and the words in each, that an instruction can name. */
#ifdef __aarch64__
#define WIDE_LANE_REGISTERS "w"
#define NAMED_WORDS 4
#else
#define WIDE_LANE_REGISTERS "t"
#define NAMED_WORDS 2
#endif
#if PRODUCTS_PER_LANE == 2
#define LANE_REGISTERS "x"
#else
#define LANE_REGISTERS WIDE_LANE_REGISTERS
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the instruction must be a bare string. */
#define MULTIPLY(instruction, lane) \
  __asm__ volatile(instruction : "+w"(sum) : "w"(weights), LANE_REGISTERS(words), "i"(lane))
/* NOLINTEND(bugprone-macro-parentheses) */

#define WORD_CASE(number, half)                                              \
  case number:                                                               \
    if (step == 0)                                                           \
      MULTIPLY(FIRST_STEP(half), (number) % NAMED_WORDS * STEPS);            \
    else                                                                     \
      MULTIPLY(LAST_STEP(half), (number) % NAMED_WORDS * STEPS + STEPS - 1); \
    break

TDL_INLINE Sum multiply_by_lane(Sum sum, Sum weights, vi words, const int word, const int step) {
  switch (word) {
    WORD_CASE(0, "e");
    WORD_CASE(1, "e");
    WORD_CASE(2, "f");
    WORD_CASE(3, "f");
  default:
    __builtin_unreachable();
  }
  return sum;
}

/* Reads one word or WORDS_AT_ONCE, and nothing more. */
TDL_INLINE vi load_words(const guint8 *from, const int count) {
  gint32 first;
  memcpy(&first, from, sizeof first);
  const vi words = count == 1 ? vi_set(first) : vi_load(from);
#if PRODUCTS_PER_LANE == 4
  return (vi)shift_inputs(words);
#else
  return words;
#endif
}

/* Returns where the next line starts. */
TDL_INLINE const guint8 *load_line(Sum *line, const guint8 *from, const int vectors) {
  int v = 0;
#if !defined(__aarch64__) && !defined(__clang__)
  /* ARMv7's loads take no offset, so each costs an addition. gcc has no name for the double one. */
  if (vectors >= 2) {
    float32x4x2_t pair;
    __asm__ volatile("vld1.32 %h0, [%1]!" : "=w"(pair), "+r"(from) : : "memory");
    line[v++] = (Sum)pair.val[0];
    line[v++] = (Sum)pair.val[1];
  }
#endif
  TDL_UNROLL
  for (; v < vectors; v++, from += VEC_BYTES)
    line[v] = (Sum)vf_load(from);
  return from;
}

/* Adds the products of each pixel's next `count` words, and moves the pixels and weights on. */
TDL_INLINE void multiply_words(Sum *sums, const guint8 **pixels, const guint8 **weights,
                               const int count, const int rows, const int vectors) {
  vi words[MAX_TILE_ROWS];
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    words[row] = load_words(pixels[row], count);
    pixels[row] += (gssize)4 * count;
    TDL_OPAQUE(pixels[row]);
  }
  TDL_UNROLL
  for (int word = 0; word < count; word++) {
    Sum line[TDL_MAX_TILE_VECTORS];
    *weights = load_line(line, *weights, vectors);
    TDL_UNROLL
    for (int step = 0; step < STEPS; step++) {
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++) {
        const int v = i / rows, row = i % rows;
        sums[row * vectors + v] =
            multiply_by_lane(sums[row * vectors + v], line[v], words[row], word, step);
      }
    }
  }
  TDL_OPAQUE(*weights);
}

TDL_INLINE void gemm_tile(const TdlGemmArgs *args, int first, const int rows, const int vectors) {
  Sum sums[MAX_TILE_ROWS * TDL_MAX_TILE_VECTORS];
  const guint8 *weights = start_tile(sums, args, first, rows, vectors);
  const gint32 *tap = args->tap_offsets, *const taps_end = tap + args->taps;
  do {
    const guint8 *pixels[MAX_TILE_ROWS];
    /* Read again for each tap, or the offsets would take the registers of the loops' counts. */
    const gint32 *offsets = args->pixel_offsets + first;
    TDL_OPAQUE(offsets);
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      pixels[row] = args->input + *tap + offsets[row];
    int left = args->depth;
    for (; left >= WORDS_AT_ONCE; left -= WORDS_AT_ONCE)
      multiply_words(sums, pixels, &weights, WORDS_AT_ONCE, rows, vectors);
    for (; left > 0; left--) {
      multiply_words(sums, pixels, &weights, 1, rows, vectors);
      TDL_OPAQUE(left);
    }
  } while (++tap != taps_end);
  finish_tile(sums, args, first, rows, vectors);
}

/* For spin(). Arm's multipliers are quick to pass on a sum, but slow to take one as a factor. */
TDL_INLINE Sum spin_once(Sum sum, vi words) {
  TDL_UNROLL
  for (int step = 0; step < STEPS; step++)
    sum = multiply_by_lane(sum, (Sum)words, words, 0, step);
  return sum;
}
