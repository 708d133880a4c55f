/* Finds the boxes that lie in a part of a frame, without looking at all the others. */
#pragma once

#include <tidlinfer/result.h>

typedef struct {
  float left, top, right, bottom;
} TdlEdges;

static inline TdlEdges tdl_edges_of(const TidlInferBox *box) {
  return (TdlEdges){box->x, box->y, box->x + box->width, box->y + box->height};
}

typedef struct _TdlBoxIndex TdlBoxIndex;

/* With room for `most` boxes. */
TdlBoxIndex *tdl_box_index_new(guint most);
void tdl_box_index_free(TdlBoxIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlBoxIndex, tdl_box_index_free)

/* Boxes are numbered from 0 as they are added. All come before the first search; none has a NaN. */
void tdl_box_index_add(TdlBoxIndex *index, TdlEdges box);
/* Counts the boxes that overlap or touch `part`. Their numbers come in no particular order, and
 * last until the next search. */
guint tdl_box_index_find(TdlBoxIndex *index, TdlEdges part, const guint **numbers);
