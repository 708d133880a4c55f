/* Chooses where a graph's values lie, for back ends whose kernels take strided views. */
#pragma once

#include "compile/view.h"

/* How a node is run. */
typedef enum {
  TDL_METHOD_NOTHING, /* Its output is empty. */
  TDL_METHOD_VIEW,
  TDL_METHOD_CONCAT,
  TDL_METHOD_LAYER,        /* Row by row on channels-last images. */
  TDL_METHOD_ELEMENT_WISE, /* In any order of axes. */
  TDL_METHOD_ALONG_AXES,   /* Over some axes, which must be innermost. */
  TDL_METHOD_MATMUL,
  TDL_METHOD_ATTENTION,
  TDL_METHOD_GRID_SAMPLE,
  TDL_METHOD_TOP_K,
  TDL_METHOD_REFERENCE, /* By the reference evaluator, on row-major tensors. */
} TdlMethod;

typedef struct {
  TdlOrder order; /* That in which its producer would write it. */
  gboolean has_view;
  TdlView view;
  gboolean written; /* A step for an earlier node has already made it. */
  TdlMethod method; /* Of the node whose first output it is. */
} TdlSlot;

typedef struct {
  const TdlGraph *graph;
  TdlSlot *slots; /* By value id. */
  TdlMethod (*method)(const TdlNode *node);
  /* The view in the value's slot, which is first given a new buffer if it has none. */
  TdlView (*place)(gpointer user_data, const TdlValue *value);
  /* These add a step that copies: to a view, or to a new dense buffer. */
  void (*copy)(gpointer user_data, const TdlView *from, const TdlView *to);
  TdlView (*rearrange)(gpointer user_data, const TdlView *view, TdlOrder order);
  gpointer user_data;
} TdlLayout;

/* Sets every slot's order and the views of inputs, and gives a view to each value that can be
 * written straight into an output or a concatenation. The first buffers are the graph's inputs,
 * and the next its outputs, which are row-major. */
void tdl_lay_out(const TdlLayout *layout);

/* These run a node of TDL_METHOD_VIEW or TDL_METHOD_CONCAT, or put a value in its place. They copy
 * only what is not there yet. */
void tdl_layout_make_view(const TdlLayout *layout, const TdlNode *node);
void tdl_layout_fill_concat(const TdlLayout *layout, const TdlNode *node);
void tdl_layout_copy_into(const TdlLayout *layout, const TdlValue *value, const TdlView *place);

/* The mask of the axes that a node of TDL_METHOD_ALONG_AXES works along. */
guint tdl_inner_axes(const TdlNode *node);
