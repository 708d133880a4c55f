/* A packed R-tree: the boxes are sorted into upright strips, and each strip from top to bottom, so
 * that neighbours in the array are neighbours in the frame. A binary tree holds their bounds. */
#include "vision/box_index.h"

#include <math.h>
#include <stdlib.h>

#define LEAF_BOXES 8
/* Sorting costs about as much as this many looks at every box, which most frames never need. */
#define SEARCHES_WITHOUT_TREE 64

typedef struct {
  TdlEdges box;
  guint number;
} Entry;

struct _TdlBoxIndex {
  Entry *entries;
  guint *found;
  guint n_entries, n_found, n_searches;
  /* Node 1 is the root, and node i holds 2i and 2i + 1. The leaves start at node `n_leaves`. */
  TdlEdges *bounds;
  guint n_leaves;
};

TdlBoxIndex *tdl_box_index_new(guint most) {
  TdlBoxIndex *index = g_new(TdlBoxIndex, 1);
  *index = (TdlBoxIndex){g_new(Entry, most), g_new(guint, most)};
  return index;
}

void tdl_box_index_free(TdlBoxIndex *index) {
  g_free(index->entries);
  g_free(index->found);
  g_free(index->bounds);
  g_free(index);
}

void tdl_box_index_add(TdlBoxIndex *index, TdlEdges box) {
  index->entries[index->n_entries] = (Entry){box, index->n_entries};
  index->n_entries++;
}

static int leftmost_first(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  return (a->box.left > b->box.left) - (a->box.left < b->box.left);
}

static int topmost_first(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  return (a->box.top > b->box.top) - (a->box.top < b->box.top);
}

static void sort_into_strips(Entry *entries, guint count) {
  guint strip = LEAF_BOXES;
  while (strip / LEAF_BOXES < count / strip)
    strip *= 2;
  qsort(entries, count, sizeof(Entry), leftmost_first);
  for (guint first = 0; first < count; first += strip)
    qsort(entries + first, MIN(strip, count - first), sizeof(Entry), topmost_first);
}

static void widen(TdlEdges *bounds, const TdlEdges *box) {
  *bounds = (TdlEdges){MIN(bounds->left, box->left), MIN(bounds->top, box->top),
                       MAX(bounds->right, box->right), MAX(bounds->bottom, box->bottom)};
}

static void build_tree(TdlBoxIndex *index) {
  sort_into_strips(index->entries, index->n_entries);
  index->n_leaves = 1u << g_bit_storage(index->n_entries / LEAF_BOXES);
  const guint n_nodes = 2 * index->n_leaves;
  TdlEdges *bounds = index->bounds = g_new(TdlEdges, n_nodes);
  for (guint node = 0; node < n_nodes; node++)
    bounds[node] = (TdlEdges){INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (guint i = 0; i < index->n_entries; i++)
    widen(&bounds[index->n_leaves + i / LEAF_BOXES], &index->entries[i].box);
  for (guint node = n_nodes - 1; node > 1; node--)
    widen(&bounds[node / 2], &bounds[node]);
}

/* Without branches, which no processor could predict here. */
static gboolean meet(const TdlEdges *a, const TdlEdges *b) {
  return (a->left <= b->right) & (b->left <= a->right) & (a->top <= b->bottom) &
         (b->top <= a->bottom);
}

static void search_entries(TdlBoxIndex *index, const TdlEdges *part, guint first, guint end) {
  guint n_found = index->n_found;
  for (guint i = first; i < end; i++) {
    index->found[n_found] = index->entries[i].number;
    n_found += meet(&index->entries[i].box, part);
  }
  index->n_found = n_found;
}

static void search_node(TdlBoxIndex *index, const TdlEdges *part, guint node) {
  if (!meet(&index->bounds[node], part))
    return;
  if (node < index->n_leaves) {
    search_node(index, part, 2 * node);
    search_node(index, part, 2 * node + 1);
  } else {
    const guint first = (node - index->n_leaves) * LEAF_BOXES;
    search_entries(index, part, first, MIN(first + LEAF_BOXES, index->n_entries));
  }
}

guint tdl_box_index_find(TdlBoxIndex *index, TdlEdges part, const guint **numbers) {
  if (index->n_searches++ == SEARCHES_WITHOUT_TREE && index->n_entries > LEAF_BOXES)
    build_tree(index);
  index->n_found = 0;
  if (index->bounds != NULL)
    search_node(index, &part, 1);
  else
    search_entries(index, &part, 0, index->n_entries);
  *numbers = index->found;
  return index->n_found;
}
