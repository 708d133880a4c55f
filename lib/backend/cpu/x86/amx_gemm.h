/* Matrix kernels on AMX's tiles. They take the same panels as the AVX-512 kernels of the including
 * file, share their epilogue, and leave to them what is too thin to gain.
 *
 * That file has `Sum`, gemm_1() to gemm_4(), the three functions that templates/gemm.h declares,
 * and add_sums(). It defines AMX_PRODUCT, and VECTOR_CYCLES: the time in which AVX-512 multiplies
 * one word of 16 pixels by one vector. */
#pragma once

#include "backend/cpu/templates/template.h"
#include "backend/cpu/x86/amx.h"

/* Estimates for one tile of sums, from the throughputs in Intel's optimisation manual: to load and
 * multiply, and to clear, store and read back. */
#define STEP_CYCLES 20
#define TILE_CYCLES 56

#define BLOCK_PIXELS (2 * AMX_ROWS)
#define PIXELS_AT_ONCE 4

/* How one call is done. */
typedef struct {
  const TdlGemmArgs *args;
  const guint8 *weights;
  int vectors;
  /* Tiles take each tap in `steps` of so many words, and vectors take the few that are left. So
   * nothing is padded, and nothing past a tap is read. */
  int steps, words, cycles;
  /* A tile's rows lie `stride` apart, from the offset `lowest` to `highest`. */
  gint64 stride, lowest, highest;
} Plan;

/* Two tiles of pixels, times a whole panel. */
typedef struct {
  Sum sums[BLOCK_PIXELS][TDL_MAX_TILE_VECTORS];
  guint8 rows[BLOCK_PIXELS]; /* Of each pixel's sums. */
  const guint8 *inputs[2];   /* The second may be NULL. */
  int first, count, finished;
} TileBlock;

/* Memory that the next call will read. A little is fetched with each step. */
typedef struct {
  guintptr next, end, share;
} Stream;

static Stream make_stream(guintptr start, gsize bytes, gsize steps) {
  return (Stream){start, start + bytes, bytes / steps + 1};
}

TDL_INLINE void fetch_share(Stream *stream) {
  const guintptr end = MIN(stream->next + stream->share, stream->end);
  for (; stream->next < end; stream->next += 64)
    __builtin_prefetch((const void *)stream->next, 0, 2);
}

/* Stores the results of up to so many more pixels. */
typedef void (*Finish)(const Plan *plan, TileBlock *block, int pixels);

static void plan_steps(Plan *plan, int depth) {
  const int fewest = MAX(depth / AMX_ROWS, 1);
  plan->cycles = G_MAXINT;
  for (int steps = fewest; steps <= fewest + 2; steps++) {
    const int words = MIN(depth / steps, AMX_ROWS);
    const int cycles = steps * STEP_CYCLES + (depth - steps * words) * VECTOR_CYCLES;
    if (words > 0 && cycles < plan->cycles) {
      plan->steps = steps;
      plan->words = words;
      plan->cycles = cycles;
    }
  }
}

/* Fails where tiles would be slower, or would not fit between the first pixel and the last. */
static gboolean make_plan(Plan *plan) {
  const TdlGemmArgs *args = plan->args;
  const gint32 *offsets = args->pixel_offsets;
  if (args->pixels <= AMX_ROWS)
    return FALSE;
  plan_steps(plan, args->depth);
  if (((gint64)args->depth * VECTOR_CYCLES - plan->cycles) * args->taps <= TILE_CYCLES)
    return FALSE;
  gint32 lowest = offsets[0], highest = offsets[0];
  for (int i = 0; i < args->pixels; i++) {
    lowest = MIN(lowest, offsets[i]);
    highest = MAX(highest, offsets[i]);
  }
  plan->lowest = lowest;
  plan->highest = highest;
  /* One of these may be the jump to the next row of the image. */
  plan->stride = MIN((gint64)offsets[1] - offsets[0], (gint64)offsets[2] - offsets[1]);
  return plan->stride > 0 && plan->highest - plan->lowest >= AMX_ROWS * plan->stride;
}

/* Lays a tile over the block's next pixels. It runs on from one row of the image to the next, and
 * the sums of what lies between are ignored. The last tile starts early, to end in time. */
static const guint8 *place_tile(const Plan *plan, TileBlock *block, int first_row) {
  const TdlGemmArgs *args = plan->args;
  int pixel = block->first + block->count;
  if (pixel == args->pixels)
    return NULL;
  gint64 start = args->pixel_offsets[pixel];
  while (start + (AMX_ROWS - 1) * plan->stride > plan->highest)
    start -= plan->stride;
  for (int row = 0; row < AMX_ROWS && pixel < args->pixels; row++)
    if (args->pixel_offsets[pixel] == start + row * plan->stride)
      block->rows[pixel++ - block->first] = (guint8)(first_row + row);
  block->count = pixel - block->first;
  return args->input + start;
}

/* One step of two by two tiles. Each load comes just before its first use. */
TDL_INLINE void multiply_tiles(const Plan *plan, const TileBlock *block, gssize at,
                               const guint8 *weights, gboolean is_wide) {
  const gssize line = plan->vectors * VEC_BYTES;
  AMX_LOAD(4, block->inputs[0] + at, plan->stride);
  AMX_LOAD(6, weights, line);
  AMX_MULTIPLY(0, 4, 6);
  if (is_wide) {
    AMX_LOAD(7, weights + VEC_BYTES, line);
    AMX_MULTIPLY(1, 4, 7);
  }
  if (block->inputs[1] == NULL)
    return;
  AMX_LOAD(5, block->inputs[1] + at, plan->stride);
  AMX_MULTIPLY(2, 5, 6);
  if (is_wide)
    AMX_MULTIPLY(3, 5, 7);
}

TDL_INLINE void store_tiles(TileBlock *block, int vector, gboolean is_wide) {
  const gssize stride = sizeof block->sums[0];
  AMX_STORE(0, &block->sums[0][vector], stride);
  if (is_wide)
    AMX_STORE(1, &block->sums[0][vector + 1], stride);
  if (block->inputs[1] == NULL)
    return;
  AMX_STORE(2, &block->sums[AMX_ROWS][vector], stride);
  if (is_wide)
    AMX_STORE(3, &block->sums[AMX_ROWS][vector + 1], stride);
}

static gsize steps_in_block(const Plan *plan) {
  return (gsize)(plan->vectors + 1) / 2 * plan->args->taps * plan->steps;
}

/* The vector units finish the block before, a little after each step, while the tiles multiply. */
static void multiply_block(const Plan *plan, TileBlock *block, TileBlock *before, Finish finish,
                           Stream streams[2]) {
  const TdlGemmArgs *args = plan->args;
  const gssize line = plan->vectors * VEC_BYTES;
  const gsize steps = steps_in_block(plan);
  const int share = PIXELS_AT_ONCE * (int)((BLOCK_PIXELS / PIXELS_AT_ONCE + steps - 1) / steps);
  for (int vector = 0; vector < plan->vectors; vector += 2) {
    const gboolean is_wide = vector + 1 < plan->vectors;
    AMX_ZERO(0);
    AMX_ZERO(1);
    AMX_ZERO(2);
    AMX_ZERO(3);
    for (gssize tap = 0; tap < args->taps; tap++) {
      const guint8 *weights = plan->weights + tap * args->depth * line + vector * VEC_BYTES;
      for (gssize word = 0; word < (gssize)plan->steps * plan->words; word += plan->words) {
        multiply_tiles(plan, block, args->tap_offsets[tap] + 4 * word, weights + word * line,
                       is_wide);
        fetch_share(&streams[0]);
        fetch_share(&streams[1]);
        if (before->finished < before->count)
          finish(plan, before, share);
      }
    }
    store_tiles(block, vector, is_wide);
  }
}

static void multiply_blocks(const Plan *plan, Finish finish) {
  const TdlGemmArgs *args = plan->args;
  TileBlock blocks[2], *block = &blocks[0], *before = &blocks[1];
  before->first = before->count = before->finished = 0;
  const gsize steps = steps_in_block(plan) * ((args->pixels + BLOCK_PIXELS - 1) / BLOCK_PIXELS);
  Stream streams[] = {
      make_stream(args->upcoming, (gsize)args->pixels * args->upcoming_bytes, steps),
      make_stream(args->ahead, args->ahead_bytes, steps)};
  amx_configure(plan->words);
  while (before->first + before->count < args->pixels) {
    block->first = before->first + before->count;
    block->count = block->finished = 0;
    block->inputs[0] = place_tile(plan, block, 0);
    block->inputs[1] = place_tile(plan, block, AMX_ROWS);
    multiply_block(plan, block, before, finish, streams);
    TileBlock *const spare = before;
    before = block;
    block = spare;
  }
  finish(plan, before, BLOCK_PIXELS);
}

TDL_INLINE void finish_pixels(const Plan *plan, TileBlock *block, const int rows,
                              const int vectors) {
  const TdlGemmArgs *args = plan->args;
  const int first = block->first + block->finished, taken = plan->steps * plan->words;
  Sum sums[PIXELS_AT_ONCE * TDL_MAX_TILE_VECTORS];
  start_tile(sums, args, first, rows, vectors);
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i] =
        add_sums(sums[i], block->sums[block->rows[block->finished + i / vectors]][i % vectors]);
  for (gssize tap = 0; taken < args->depth && tap < args->taps; tap++) {
    for (gssize word = taken; word < args->depth; word++) {
      const guint8 *input = args->input + args->tap_offsets[tap] + 4 * word;
      const guint8 *line = plan->weights + (tap * args->depth + word) * vectors * VEC_BYTES;
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++)
        sums[i] = multiply_add(sums[i], input + args->pixel_offsets[first + i / vectors],
                               (Sum)vf_load(line + i % vectors * VEC_BYTES));
    }
  }
  finish_tile(sums, args, first, rows, vectors);
  block->finished += rows;
}

TDL_INLINE void finish_block(const Plan *plan, TileBlock *block, int pixels, const int vectors) {
  const int end = MIN(block->finished + pixels, block->count);
  while (block->finished + PIXELS_AT_ONCE <= end)
    finish_pixels(plan, block, PIXELS_AT_ONCE, vectors);
  while (block->finished < end)
    finish_pixels(plan, block, 1, vectors);
}

#define DEFINE_AMX_GEMM(vectors)                                                     \
  static void amx_finish_##vectors(const Plan *plan, TileBlock *block, int pixels) { \
    finish_block(plan, block, pixels, vectors);                                      \
  }                                                                                  \
  static void amx_gemm_##vectors(const TdlGemmArgs *args) {                          \
    Sum unused[TDL_MAX_TILE_VECTORS];                                                \
    Plan plan = {args, start_tile(unused, args, 0, 1, vectors), vectors};            \
    if (make_plan(&plan))                                                            \
      multiply_blocks(&plan, amx_finish_##vectors);                                  \
    else                                                                             \
      gemm_##vectors(args);                                                          \
  }

DEFINE_AMX_GEMM(1)
DEFINE_AMX_GEMM(2)
DEFINE_AMX_GEMM(3)
DEFINE_AMX_GEMM(4)

static guint64 amx_spin(int rounds) {
  /* A round of these takes ten times as long as one of vectors. */
  rounds = rounds / 10 + 1;
  amx_configure(AMX_ROWS);
  for (int round = 0; round < rounds; round++) {
    AMX_MULTIPLY(0, 4, 6);
    AMX_MULTIPLY(1, 4, 7);
    AMX_MULTIPLY(2, 5, 6);
    AMX_MULTIPLY(3, 5, 7);
  }
  amx_release();
  return (guint64)rounds * 4 * AMX_ROWS * AMX_ROWS * VEC_LANES * PRODUCTS_PER_LANE;
}

#define AMX_GEMM(vectors) \
  { amx_gemm_##vectors, BLOCK_PIXELS }
#define AMX_GEMM_KERNELS \
  { AMX_GEMM(1), AMX_GEMM(2), AMX_GEMM(3), AMX_GEMM(4) }
