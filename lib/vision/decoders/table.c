#include "vision/decoders/table.h"

#include <string.h>

/* The compiler's own vectors, which become SSE or NEON. */
typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef gint32 Flags __attribute__((vector_size(16), aligned(4), may_alias));
#define LANES 4

static TdlTable make_table(guint output, int rows, int columns, gboolean columns_first) {
  return (TdlTable){output, rows, columns, columns_first ? 1 : columns, columns_first ? rows : 1};
}

static const TdlShape *float_shape(const TdlModelView *model, guint output) {
  const TdlType *type = output < model->n_outputs ? &model->outputs[output] : NULL;
  return type != NULL && type->dtype == TDL_F32 && tdl_shape_count(&type->shape) > 0 ? &type->shape
                                                                                     : NULL;
}

gboolean tdl_table_of(const TdlModelView *model, guint output, gboolean columns_first,
                      TdlTable *table) {
  const TdlShape *shape = float_shape(model, output);
  if (shape == NULL || shape->rank < 2)
    return FALSE;
  const int outer = shape->dims[shape->rank - 2], inner = shape->dims[shape->rank - 1];
  *table = make_table(output, columns_first ? inner : outer, columns_first ? outer : inner,
                      columns_first);
  return tdl_shape_count(shape) == (gsize)outer * inner;
}

gboolean tdl_find_table(const TdlModelView *model, guint start, int rows, int columns,
                        TdlTable *table) {
  for (guint output = start; output < model->n_outputs; output++)
    for (int columns_first = 0; columns_first < 2; columns_first++)
      if (tdl_table_of(model, output, columns_first, table) && table->columns == columns &&
          (rows == 0 || table->rows == rows))
        return TRUE;
  return FALSE;
}

gboolean tdl_map_of(const TdlModelView *model, guint output, gboolean channels_first, TdlMap *map) {
  const TdlShape *shape = float_shape(model, output);
  if (shape == NULL || shape->rank != 4 || shape->dims[0] != 1)
    return FALSE;
  map->height = shape->dims[channels_first ? 2 : 1];
  map->width = shape->dims[channels_first ? 3 : 2];
  map->table = make_table(output, map->width * map->height, shape->dims[channels_first ? 1 : 3],
                          channels_first);
  return TRUE;
}

gboolean tdl_any_plane_of(const TdlModelView *model, guint output, TdlMap *map) {
  const TdlShape *shape = &model->outputs[output].shape;
  const int last = shape->rank - (shape->rank == 4 && shape->dims[3] == 1 ? 2 : 1);
  if (last < 1 || tdl_shape_count(shape) == 0)
    return FALSE;
  const int width = shape->dims[last], height = shape->dims[last - 1];
  *map = (TdlMap){{output, width * height, 1, 1, 1}, width, height};
  return tdl_shape_count(shape) == (gsize)map->table.rows;
}

gboolean tdl_plane_of(const TdlModelView *model, guint output, TdlMap *map) {
  return float_shape(model, output) != NULL && tdl_any_plane_of(model, output, map);
}

gboolean tdl_map_covers_input(const TdlModelView *model, const TdlMap *map) {
  const gint64 skew = (gint64)map->width * model->height - (gint64)map->height * model->width;
  return MIN(map->width, map->height) > 1 && ABS(skew) <= MAX(model->width, model->height);
}

static void cut_border(int start, int size, int side, int cells, int *first, int *count) {
  const double scale = (double)cells / side;
  *first = MIN((int)ceil(start * scale - 0.5), cells - 1);
  *count = MAX((int)ceil((start + size) * scale - 0.5) - *first, 1);
}

TdlRect tdl_map_picture_cells(const TdlMap *map, const TdlPlacement *placement) {
  const TdlRect *picture = &placement->target;
  TdlRect cells;
  cut_border(picture->x, picture->width, placement->input_width, map->width, &cells.x,
             &cells.width);
  cut_border(picture->y, picture->height, placement->input_height, map->height, &cells.y,
             &cells.height);
  return cells;
}

TdlCellOrigin tdl_column_origin(const TdlModelView *model, const TdlTable *table, int column) {
  if (model->trace == NULL || column >= table->columns)
    return (TdlCellOrigin){0};
  return model->trace(model->graph, table->output, (gsize)column * table->column_step);
}

TdlBoxForm tdl_box_form(const TdlModelView *model, const TdlTable *table, int column) {
  return model->trace_box(model->graph, table->output, (gsize)column * table->column_step,
                          (gsize)(column + 2) * table->column_step);
}

gboolean tdl_is_list(const TdlType *type, int length) {
  return (type->dtype == TDL_F32 || type->dtype == TDL_I32 || type->dtype == TDL_I64) &&
         tdl_shape_count(&type->shape) == (gsize)length;
}

float tdl_list_item(const TdlTensor *list, gsize index) {
  if (list->type.dtype == TDL_F32)
    return ((const float *)list->data)[index];
  return list->type.dtype == TDL_I32 ? (float)((const gint32 *)list->data)[index]
                                     : (float)((const gint64 *)list->data)[index];
}

/* Reading a cache line of each column at a time spares the cache, however far apart they lie. */
#define LINE_VECTORS 4

static void best_columns_of_line(const float *cells, const TdlTable *table, gint32 *indices) {
  Floats best[LINE_VECTORS];
  Flags *places = (Flags *)indices;
  for (int v = 0; v < LINE_VECTORS; v++) {
    best[v] = (Floats){0} - INFINITY;
    places[v] = (Flags){0} - 1;
  }
  for (int column = 0; column < table->columns; column++, cells += table->column_step)
    for (int v = 0; v < LINE_VECTORS; v++) {
      const Floats values = ((const Floats *)cells)[v];
      const Flags wins = values > best[v];
      best[v] = (Floats)(((Flags)values & wins) | ((Flags)best[v] & ~wins));
      places[v] = (column & wins) | (places[v] & ~wins);
    }
}

void tdl_table_best_columns(const TdlDecodeJob *job, const TdlTable *table, int first, int count,
                            gint32 *indices) {
  int i = 0;
  for (; table->row_step == 1 && i + LINE_VECTORS * LANES <= count; i += LINE_VECTORS * LANES)
    best_columns_of_line(tdl_table_cell(job, table, first + i, 0), table, indices + i);
  for (; i < count; i++)
    if (tdl_table_best(job, table, first + i, 0, table->columns, &indices[i]) == -INFINITY)
      indices[i] = -1;
}

static gboolean any_reaches(const float *values, int count, float floor) {
  Flags hits = {0};
  int i = 0;
  for (; i + LANES <= count; i += LANES)
    hits |= *(const Floats *)(values + i) >= floor;
  for (; i < count; i++)
    hits[0] |= values[i] >= floor;
  return (hits[0] | hits[1] | hits[2] | hits[3]) != 0;
}

/* Where a column is contiguous, a block of rows is tested a column at a time. */
static void mark_block(TdlScan *scan) {
  const int rows = MIN(TDL_SCAN_BLOCK, scan->table->rows - scan->row);
  const float floor = scan->floor;
  memset(scan->hits, 0, sizeof scan->hits);
  for (int column = scan->first; column < scan->first + scan->count; column++) {
    const float *values = tdl_table_cell(scan->job, scan->table, scan->row, column);
    int i = 0;
    for (; i + LANES <= rows; i += LANES)
      *(Flags *)(scan->hits + i) |= *(const Floats *)(values + i) >= floor;
    for (; i < rows; i++)
      scan->hits[i] |= values[i] >= floor;
  }
}

static int next_in_rows(TdlScan *scan) {
  const float *first = tdl_table_cell(scan->job, scan->table, 0, scan->first);
  const gsize step = scan->table->row_step;
  const int rows = scan->table->rows;
  int row = scan->row;
  if (scan->count == 1)
    while (row < rows && !(first[row * step] >= scan->floor))
      row++;
  else
    while (row < rows && !any_reaches(first + row * step, scan->count, scan->floor))
      row++;
  scan->row = row + 1;
  return row < rows ? row : -1;
}

int tdl_scan_needs(const TdlTable *table, int first, int count, int n_whole, TdlTablePart *part) {
  *part = (TdlTablePart){
      table->rows, table->columns, (int)table->row_step, (int)table->column_step, first,
      count,       n_whole};
  return (int)table->output;
}

/* Here `row` counts the rows that the job has. */
static int next_of_part(TdlScan *scan) {
  while (scan->row < (int)scan->job->rows->len) {
    const int row = g_array_index(scan->job->rows, int, scan->row++);
    for (int column = scan->first; column < scan->first + scan->count; column++)
      if (tdl_table_at(scan->job, scan->table, row, column) >= scan->floor)
        return row;
  }
  return -1;
}

int tdl_scan_next(TdlScan *scan) {
  if (scan->job->rows != NULL)
    return next_of_part(scan);
  if (scan->table->column_step == 1)
    return next_in_rows(scan);
  for (; scan->row < scan->table->rows; scan->row++) {
    if (scan->row % TDL_SCAN_BLOCK == 0)
      mark_block(scan);
    if (scan->hits[scan->row % TDL_SCAN_BLOCK])
      return scan->row++;
  }
  return -1;
}
