/* Views of an output that hide the order of its axes. */
#pragma once

#include <math.h>

#include "vision/decoders/decoder.h"

/* A float output with a row for each candidate or cell. One of the steps is 1. */
typedef struct {
  guint output;
  int rows, columns;
  gsize row_step, column_step;
} TdlTable;

/* A table whose rows are the cells of a picture, in row-major order. */
typedef struct {
  TdlTable table;
  int width, height;
} TdlMap;

/* Reads a float output of rank 2 or more as rows by columns, or the other way round if
 * `columns_first`. Fails if it is empty or has a third axis longer than 1. */
gboolean tdl_table_of(const TdlModelView *model, guint output, gboolean columns_first,
                      TdlTable *table);
/* The first output from `start` on that has these sizes, in either order; 0 rows is any number. */
gboolean tdl_find_table(const TdlModelView *model, guint start, int rows, int columns,
                        TdlTable *table);
/* Reads a float output as 1xCxHxW, or as 1xHxWxC. */
gboolean tdl_map_of(const TdlModelView *model, guint output, gboolean channels_first, TdlMap *map);
/* Reads an output of any type that has one value a cell: 1xHxW, HxW, 1x1xHxW or 1xHxWx1. */
gboolean tdl_any_plane_of(const TdlModelView *model, guint output, TdlMap *map);
/* The same for a float output. */
gboolean tdl_plane_of(const TdlModelView *model, guint output, TdlMap *map);
/* Whether the map is the input's size over some stride, give or take a cell. */
gboolean tdl_map_covers_input(const TdlModelView *model, const TdlMap *map);
/* The cells whose centres lie in the picture rather than in its border; at least one. */
TdlRect tdl_map_picture_cells(const TdlMap *map, const TdlPlacement *placement);

TdlCellOrigin tdl_column_origin(const TdlModelView *model, const TdlTable *table, int column);
/* The form of the box that starts at this column. */
TdlBoxForm tdl_box_form(const TdlModelView *model, const TdlTable *table, int column);

/* Whether an output holds `length` numbers, which tdl_list_item() can read. */
gboolean tdl_is_list(const TdlType *type, int length);
float tdl_list_item(const TdlTensor *list, gsize index);

static inline const float *tdl_table_cell(const TdlDecodeJob *job, const TdlTable *table, int row,
                                          int column) {
  const float *data = job->outputs[table->output].data;
  return data + (gsize)row * table->row_step + (gsize)column * table->column_step;
}

static inline float tdl_table_at(const TdlDecodeJob *job, const TdlTable *table, int row,
                                 int column) {
  return *tdl_table_cell(job, table, row, column);
}

/* The largest of `count` values of a row, and in `index` its place among them. A NaN never wins,
 * and of equal values the first does. */
static inline float tdl_table_best(const TdlDecodeJob *job, const TdlTable *table, int row,
                                   int first, int count, int *index) {
  const float *cell = tdl_table_cell(job, table, row, first);
  float best = -INFINITY;
  int best_index = 0;
  for (int i = 0; i < count; i++) {
    const float value = cell[(gsize)i * table->column_step];
    if (value > best) {
      best = value;
      best_index = i;
    }
  }
  *index = best_index;
  return best;
}

/* The same over all columns, for `count` rows from `first` on. A row without a number gets -1. */
void tdl_table_best_columns(const TdlDecodeJob *job, const TdlTable *table, int first, int count,
                            gint32 *indices);

/* Steps through the rows in which one of `count` columns reaches `floor`. */
#define TDL_SCAN_BLOCK 256
typedef struct {
  const TdlDecodeJob *job;
  const TdlTable *table;
  int first, count;
  float floor;
  /* Private, and zero at the start. */
  int row;
  gint32 hits[TDL_SCAN_BLOCK];
} TdlScan;

/* Returns the next such row, or -1. */
int tdl_scan_next(TdlScan *scan);
/* For a decoder's needs(): the rows of such a scan, and `n_whole` columns of all rows. */
int tdl_scan_needs(const TdlTable *table, int first, int count, int n_whole, TdlTablePart *part);

static inline float tdl_sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

/* The cells that a stride leaves along a side. */
static inline int tdl_cells(int side, int stride) {
  return (side + stride - 1) / stride;
}
