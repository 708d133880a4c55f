/* Steps back through a graph from one element of a value. Where the graph picks rows by their
 * contents, the first row stands for whichever it picks. */
#pragma once

#include "graph/graph.h"

/* A model's head and stem are short, so a longer walk would find nothing of use. */
#define TDL_MAX_WALK 96

typedef struct {
  const TdlValue *value; /* NULL for no cell. */
  int at[TDL_MAX_RANK];
} TdlValueCell;

TdlValueCell tdl_value_cell(const TdlValue *value, gsize index);
gsize tdl_cell_index(const TdlValueCell *cell);
/* The cell of an elementwise node's input that goes into this one. */
TdlValueCell tdl_cell_in(const TdlValueCell *cell, const TdlValue *input);
/* The cell that this one is copied from, perhaps with another type; no cell if it is computed. */
TdlValueCell tdl_cell_source(const TdlValueCell *cell);

/* The constant that the value is, or is dequantised from; else NULL. */
const TdlValue *tdl_as_constant(const TdlValue *value);
/* Whether the value changes with the picture, unlike a constant or a size. */
gboolean tdl_follows_picture(const TdlValue *value);
