/* The tiles in which a GPU can compute a matrix product, and which of them suit a layer. */
#pragma once

#include "backend/opencl/code.h"

/* The steps of the depth whose inputs make one vector. */
#define TDL_CL_RUN 4

typedef struct {
  int rows, columns;   /* Of work-items. */
  int pixels, vectors; /* Of one work-item: `rows` apart, and `columns` apart. */
  int splits;          /* So many sets of rows and columns each sum a part of the depth. */
  /* The steps of the depth that go through local memory at a time. With 0, each work-item reads
   * its own operands. */
  int slice;
} TdlClTile;

/* So many products, each of pixels by vectors of output channels. */
typedef struct {
  gint64 count, pixels;
  int vectors, depth;
  int loads;        /* For a run of a pixel's inputs. */
  gboolean carries; /* A work-item keeps further sums beside its own. */
} TdlClMatrices;

typedef struct {
  const TdlClTile *tile;
  guint guesses; /* As in TdlClVariant. */
} TdlClCandidate;

#define TDL_CL_MOST_CANDIDATES (2 * TDL_CL_N_GPUS + 1)

static inline int tdl_cl_tile_items(const TdlClTile *tile) {
  return tile->rows * tile->columns * tile->splits;
}

guint tdl_cl_count_tiles(void);
/* Lists the tiles that are worth timing, the likeliest first, and returns their number. The last
 * is one that any GPU can launch. */
guint tdl_cl_choose_tiles(const TdlClMatrices *matrices, const TdlClStyle *style,
                          TdlClCandidate candidates[TDL_CL_MOST_CANDIDATES]);
