/* The tile of templates/gemm.h for NEON, which can multiply a vector by one lane of another. So one
 * load brings several input words of a pixel, and none is spread over a register.
 *
 * The multiply-adds are assembly because a lane's number must be a constant even without
 * optimisation, because int16 lanes must lie in the lower registers, and to keep their order.
 * tests/kernels/arm_loops.py checks the loops that come of this. */
#pragma once

/* A tile's sums, its pixels' words and a line of weights fit the registers. */
#ifdef __aarch64__
typedef uint8x16_t Words;
#define TILE_ROWS_1 8
#define TILE_ROWS_2 8
#define TILE_ROWS_3 6
#define TILE_ROWS_4 4
#else
typedef uint8x8_t Words;
#define TILE_ROWS_1 6
#define TILE_ROWS_2 4
#define TILE_ROWS_3 3
#endif

#define WORDS_AT_ONCE ((int)sizeof(Words) / 4)
/* A word of int16 takes two instructions, and any other word one. */
#define STEPS_PER_WORD (PRODUCTS_PER_LANE == 2 ? 2 : 1)

#if defined(__aarch64__) && PRODUCTS_PER_LANE == 1
#define FIRST_STEP "fmla %0.4s, %1.4s, %2.s[%c3]"
#elif defined(__aarch64__) && PRODUCTS_PER_LANE == 2
#define FIRST_STEP "smlal %0.4s, %1.4h, %2.h[%c3]"
#define SECOND_STEP "smlal2 %0.4s, %1.8h, %2.h[%c3]"
#elif defined(__aarch64__)
#define FIRST_STEP "sdot %0.4s, %1.16b, %2.4b[%c3]"
#elif PRODUCTS_PER_LANE == 1
#define FIRST_STEP "vmla.f32 %q0, %q1, %P2[%c3]"
#else
#define FIRST_STEP "vmlal.s16 %q0, %e1, %P2[%c3]"
#define SECOND_STEP "vmlal.s16 %q0, %f1, %P2[%c3]"
#endif

/* The registers whose lanes an instruction can name. */
#if PRODUCTS_PER_LANE == 2
#define WORDS_REGISTER "x"
#elif defined(__aarch64__)
#define WORDS_REGISTER "w"
#define SECOND_STEP FIRST_STEP
#else
#define WORDS_REGISTER "t"
#define SECOND_STEP FIRST_STEP
#endif

#define STEP_CASE(number, instruction)                                    \
  case number:                                                            \
    __asm__ volatile(instruction                                          \
                     : "+w"(sum)                                          \
                     : "w"(weights), WORDS_REGISTER(words),               \
                       "i"((number) % (WORDS_AT_ONCE * STEPS_PER_WORD))); \
    break

TDL_INLINE Sum multiply_by_lane(Sum sum, Sum weights, Words words, const int lane) {
  switch (lane) {
    STEP_CASE(0, FIRST_STEP);
    STEP_CASE(1, SECOND_STEP);
    STEP_CASE(2, FIRST_STEP);
    STEP_CASE(3, SECOND_STEP);
    STEP_CASE(4, FIRST_STEP);
    STEP_CASE(5, SECOND_STEP);
    STEP_CASE(6, FIRST_STEP);
    STEP_CASE(7, SECOND_STEP);
  default:
    __builtin_unreachable();
  }
  return sum;
}

/* Reads one word or WORDS_AT_ONCE, and nothing more. */
TDL_INLINE Words load_words(const guint8 *from, const int count) {
  guint32 first;
  memcpy(&first, from, sizeof first);
#ifdef __aarch64__
  const Words words = count == 1 ? (Words)vdupq_n_u32(first) : vld1q_u8(from);
#else
  const Words words = count == 1 ? (Words)vdup_n_u32(first) : vld1_u8(from);
#endif
#if PRODUCTS_PER_LANE == 4
  return (Words)shift_inputs((vi)words);
#else
  return words;
#endif
}

/* Adds the products of each pixel's next `count` words, and moves the pixels and weights on. */
TDL_INLINE void multiply_words(Sum *sums, const guint8 **pixels, const guint8 **weights,
                               const int count, const int rows, const int vectors) {
  Words words[MAX_TILE_ROWS];
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    words[row] = load_words(pixels[row], count);
    pixels[row] += (gssize)4 * count;
    TDL_OPAQUE(pixels[row]);
  }
  TDL_UNROLL
  for (int word = 0; word < count; word++) {
    Sum line[TDL_MAX_TILE_VECTORS];
    TDL_UNROLL
    for (int v = 0; v < vectors; v++, *weights += VEC_BYTES) {
      line[v] = (Sum)vf_load(*weights);
#ifndef __aarch64__
      /* Its loads can move a pointer on, but take no offset. */
      TDL_OPAQUE(*weights);
#endif
    }
    TDL_UNROLL
    for (int step = 0; step < STEPS_PER_WORD; step++) {
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++) {
        const int v = i / rows, row = i % rows;
        sums[row * vectors + v] = multiply_by_lane(sums[row * vectors + v], line[v], words[row],
                                                   word * STEPS_PER_WORD + step);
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
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      pixels[row] = args->input + *tap + args->pixel_offsets[first + row];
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
