#include "graph/ops/ranking.h"

gint64 tdl_ranking_key(const TdlElements *x, gsize index) {
  if (!tdl_dtype_is_float(x->dtype) && x->channels == NULL)
    return tdl_get_int(x, index);
  const union {
    double real;
    gint64 bits;
  } value = {tdl_get_real(x, index)};
  if (isnan(value.real))
    return G_MAXINT64;
  return value.bits < 0 ? -(value.bits & G_MAXINT64) : value.bits;
}

/* Without branches, which a heap would mispredict half of the time. */
static gboolean precedes(const TdlRankEntry *a, const TdlRankEntry *b) {
  return (a->key > b->key) | ((a->key == b->key) & (a->index < b->index));
}

/* The candidates are a binary heap. */
static void sift_down(TdlRanking *ranking, int parent) {
  TdlRankEntry *heap = ranking->candidates;
  const TdlRankEntry sinking = heap[parent];
  for (int child; (child = 2 * parent + 1) < ranking->count; parent = child) {
    child += precedes(&heap[MIN(child + 1, ranking->count - 1)], &heap[child]);
    if (!precedes(&heap[child], &sinking))
      break;
    heap[parent] = heap[child];
  }
  heap[parent] = sinking;
}

void tdl_ranking_start(TdlRanking *ranking) {
  for (int parent = ranking->count / 2 - 1; parent >= 0; parent--)
    sift_down(ranking, parent);
}

int tdl_ranking_pop(TdlRanking *ranking) {
  const int best = ranking->candidates[0].index;
  ranking->candidates[0] = ranking->candidates[--ranking->count];
  sift_down(ranking, 0);
  return best;
}
