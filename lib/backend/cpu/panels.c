#include "backend/cpu/panels.h"

#include "backend/cpu/program.h"

const TdlConvKernels *tdl_choose_kernels(const TdlKernels *kernels,
                                         const TdlConvKernels *const *list, int channels,
                                         gboolean depthwise, gboolean any_dot) {
  const TdlConvKernels *best = NULL;
  double lowest = 0;
  for (; *list != NULL; list++) {
    const TdlConvKernels *set = *list;
    if ((set->dot == 4 && !any_dot) || (set->has_tiles && depthwise))
      continue;
    const int block = set->lanes * (depthwise ? set->dot : 1);
    const int vectors = tdl_divide_up(channels, block) * (block / set->lanes);
    /* Even where lanes are paid for, an instruction has some cost of its own. */
    const double cost = vectors * (set->lanes + (kernels->pays_by_lane ? 2.0 : 40.0)) / set->dot;
    if (best == NULL || cost < lowest) {
      best = set;
      lowest = cost;
    }
  }
  return best;
}

int tdl_count_panels(const TdlConvKernels *set, int channels) {
  const int vectors = tdl_divide_up(channels, set->lanes);
  /* Eight pixels by three vectors read a quarter less of the weights than six by four. */
  if (set->dot == 1 && set->gemm[2].rows == 8 && vectors % 3 == 0)
    return vectors / 3;
  /* With few registers two vectors make the best tile, and three only take up an odd one. */
  return set->gemm[TDL_MAX_TILE_VECTORS - 1].run != NULL
             ? tdl_divide_up(vectors, TDL_MAX_TILE_VECTORS)
             : MAX(vectors / 2, 1);
}

TdlPanel tdl_panel(const TdlConvKernels *set, int channels, int index) {
  const int vectors = tdl_divide_up(channels, set->lanes), count = tdl_count_panels(set, channels);
  const int first = tdl_share_start(vectors, index, count);
  const int end = tdl_share_start(vectors, index + 1, count);
  return (TdlPanel){first * set->lanes, MIN(end * set->lanes, channels) - first * set->lanes,
                    end - first};
}
