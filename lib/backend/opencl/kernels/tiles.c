#include "backend/opencl/kernels/tiles.h"

/* All numbers are powers of two. A slice of either operand has a vector for every work-item, or
 * more. After a change, look for spills with tests/opencl/offline.py. */
/* clang-format off */
static const TdlClTile tiles[] = {
  /* rows, columns, pixels, vectors, splits, slice */
  {16, 16, 8, 2,  1,  16},
  {16,  8, 8, 2,  1,  16},
  {16, 16, 8, 1,  1,  16},
  { 8, 16, 8, 1,  1,  16},
  {16, 16, 4, 1,  1,  16},
  {16,  8, 8, 1,  1,  16},
  {16,  8, 4, 1,  1,  16},
  { 8, 16, 4, 1,  1,  16},
  {16,  4, 4, 1,  1,  16},
  {16,  8, 4, 1,  2,  32},
  { 8,  8, 4, 1,  4,  64},
  { 4,  8, 4, 1,  8,  64},
  { 4,  4, 4, 1, 16, 128},
  { 8,  8, 4, 2,  1,   0},
  { 8,  8, 4, 1,  1,   0},
  {32,  2, 4, 1,  1,   0},
  {16,  4, 2, 1,  1,   0},
  { 8,  2, 2, 1,  8,   0},
  { 2,  8, 4, 1,  8,   0},
  { 1, 16, 1, 1,  4,   0},
  { 1,  4, 1, 1, 64,   0},
  { 4,  4, 2, 1,  1,   0},
};
/* clang-format on */

#define SMALLEST (&tiles[G_N_ELEMENTS(tiles) - 1])

/* Costs are in the time of a multiply-add, and for a vector of operands. */
typedef struct {
  int units, lanes, resident; /* A unit has so many lanes, and holds so many work-items. */
  double local_read, global_read;
  int most_sums; /* Vectors of them, in a work-item's registers. */
} Gpu;

static const Gpu gpus[TDL_CL_N_GPUS] = {
    [TDL_CL_GPU_INTEGRATED] = {6, 128, 1024, 5, 12, 8},
    [TDL_CL_GPU_DISCRETE] = {100, 128, 1024, 4, 12, 16},
    [TDL_CL_GPU_MOBILE] = {4, 32, 512, 8, 8, 4},
};

/* In cycles: until a read of global memory arrives, and between a work-item's instructions. */
#define LATENCY 400
#define ISSUE 2
#define BARRIERS 24
#define FINISH_OF_A_VECTOR 40
#define SET_UP 60

static gint64 parts(gint64 number, int part) {
  return (number + part - 1) / part;
}

static int steps_a_turn(const TdlClTile *tile) {
  return tile->slice > 0 ? tile->slice : tile->splits * TDL_CL_RUN;
}

/* A work-item's share of a slice of the inputs. */
static int runs_read(const TdlClTile *tile) {
  return tile->slice / TDL_CL_RUN * tile->pixels / tile->columns / tile->splits;
}

/* Intel's GPUs have 128 registers for a work-item. These bounds are where its compiler spills. */
static gboolean fits_registers(const TdlClTile *tile, const TdlClMatrices *matrices,
                               const TdlClStyle *style) {
  const int sums = tile->pixels * tile->vectors;
  if (style->many_registers || sums < 8)
    return TRUE;
  return sums == 8 && runs_read(tile) * matrices->loads <= (matrices->carries ? 0 : 8);
}

/* What a work-item does in one turn of the loop over the depth. */
static double cost_of_a_turn(const Gpu *gpu, const TdlClTile *tile, int loads) {
  const double runs = (double)steps_a_turn(tile) / TDL_CL_RUN / tile->splits;
  const double products = runs * TDL_CL_RUN * tile->pixels * tile->vectors * 4;
  if (tile->slice == 0)
    return products + (tile->pixels * loads + TDL_CL_RUN * tile->vectors) * gpu->global_read;
  const int inputs = runs_read(tile);
  const int weights = tile->slice * tile->vectors / tile->rows / tile->splits;
  const double reads = runs * (tile->pixels + TDL_CL_RUN * tile->vectors);
  return products + (reads + inputs + weights) * gpu->local_read +
         (inputs * loads + weights) * 2 * gpu->global_read + BARRIERS;
}

/* A unit is bound by its lanes if it has enough work-groups, and else by their waits. */
static double estimate(const Gpu *gpu, const TdlClTile *tile, const TdlClMatrices *matrices) {
  const int items = tdl_cl_tile_items(tile);
  const double turns = (double)parts(matrices->depth, steps_a_turn(tile));
  const double ending = tile->splits > 1 ? 2 * gpu->local_read + 4 : FINISH_OF_A_VECTOR;
  const double work = turns * cost_of_a_turn(gpu, tile, matrices->loads) +
                      tile->pixels * tile->vectors * ending +
                      (tile->splits > 1 ? 2 * SET_UP : SET_UP);
  const gint64 groups = parts(matrices->count * parts(matrices->pixels, tile->rows * tile->pixels) *
                                  parts(matrices->vectors, tile->columns * tile->vectors),
                              gpu->units);
  const double busy = (double)groups * items * work / gpu->lanes;
  const double waiting =
      (double)parts(groups, gpu->resident / items) * ((turns + 1) * LATENCY + work * ISSUE);
  return MAX(busy, waiting) + MIN(busy, waiting) / 4;
}

static const TdlClTile *best_besides(const Gpu *gpu, const TdlClMatrices *matrices,
                                     const TdlClStyle *style, const TdlClCandidate *taken,
                                     guint n_taken) {
  /* A second guess may be bolder. */
  const int most_sums = gpu->most_sums * (n_taken > 0 ? 2 : 1);
  const TdlClTile *best = NULL;
  for (const TdlClTile *tile = tiles; tile < SMALLEST; tile++) {
    gboolean is_taken = FALSE;
    for (guint i = 0; i < n_taken; i++)
      is_taken |= taken[i].tile == tile;
    if (!is_taken && tile->pixels * tile->vectors <= most_sums &&
        fits_registers(tile, matrices, style) &&
        (best == NULL || estimate(gpu, tile, matrices) < estimate(gpu, best, matrices)))
      best = tile;
  }
  return best;
}

guint tdl_cl_count_tiles(void) {
  return G_N_ELEMENTS(tiles);
}

guint tdl_cl_choose_tiles(const TdlClMatrices *matrices, const TdlClStyle *style,
                          TdlClCandidate candidates[TDL_CL_MOST_CANDIDATES]) {
  if (style->tile > 0) {
    candidates[0] = (TdlClCandidate){&tiles[style->tile - 1]};
    return 1;
  }
  guint count = 0;
  for (guint gpu = 0; gpu < TDL_CL_N_GPUS; gpu++) {
    const TdlClTile *best = best_besides(&gpus[gpu], matrices, style, NULL, 0);
    guint i = 0;
    while (i < count && candidates[i].tile != best)
      i++;
    if (i == count)
      candidates[count++] = (TdlClCandidate){best};
    candidates[i].guesses |= 1u << gpu;
  }
  for (guint gpu = 0; gpu < TDL_CL_N_GPUS; gpu++, count++)
    candidates[count] =
        (TdlClCandidate){best_besides(&gpus[gpu], matrices, style, candidates, count)};
  candidates[count] = (TdlClCandidate){SMALLEST};
  return count + 1;
}
