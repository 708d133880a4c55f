/* Each colour component is shrunk to the means of small cells, which hides most noise. Light moves
 * a long stretch of a row the same way, also where it flickers in bands; what a cell has changed
 * beyond that is movement, if it stands out from the noise of the whole picture. */
#include "analytics/motion.h"

#include "analytics/zones/outline.h"
#include "vision/image.h"

#include <math.h>
#include <string.h>

enum {
  MAX_CELLS = 240, /* Along the longer side. */
  MIN_CELL = 4,    /* Samples on a side. */
  ROWS_READ = 4,   /* Of each cell. */
  RUN = 8,         /* Cells. The light is measured over a run and its two neighbours. */
  MAX_COMPONENTS = 3,
};

/* In levels of 0 to 255. The upper limit is for a picture that moves all over, which is no noise.
 */
#define MIN_THRESHOLD 6.0f
#define MAX_THRESHOLD 20.0f
/* Times the mean deviation, which makes five standard deviations. No cell adds more than this. */
#define NOISE_FACTOR 6.3f
#define MAX_DEVIATION 8.0f
/* The share by which light may change, and how much more than their mean it may move some cells. */
#define MAX_LIGHT 0.35f
#define UNEVEN_LIGHT 1.25f
/* What is overexposed says nothing about the light. */
#define WHITE 228.0f

typedef struct {
  int cell_width, cell_height, columns, rows;
  float *now, *before;
  float *weights; /* 0 for a cell that is ignored, or else 1. */
  float n_watched;
} Cells;

struct _TdlMotion {
  GArray *ignored;
  const TdlPixelFormat *format; /* NULL before the first picture. */
  TdlRect crop;
  Cells components[MAX_COMPONENTS];
  int n_components;
  guint16 *sums; /* Down the rows of a cell, for each value in a row of the picture. */
  float *excess; /* Of each cell of one component. */
};

TdlMotion *tdl_motion_new(GArray *ignored) {
  TdlMotion *motion = g_new0(TdlMotion, 1);
  motion->ignored = g_array_ref(ignored);
  return motion;
}

static void free_cells(TdlMotion *motion) {
  for (Cells *cells = motion->components; motion->n_components > 0; motion->n_components--) {
    g_free(cells->now);
    g_free(cells->before);
    g_free(cells++->weights);
  }
  g_free(motion->sums);
  g_free(motion->excess);
}

void tdl_motion_free(TdlMotion *motion) {
  free_cells(motion);
  g_array_unref(motion->ignored);
  g_free(motion);
}

/* Laying out the cells */

static TdlRect samples_of(const TdlSampleGrid *grid, const TdlRect *crop) {
  const int x = crop->x >> grid->shift[0], y = crop->y >> grid->shift[1];
  return (TdlRect){x, y, ((crop->x + crop->width - 1) >> grid->shift[0]) + 1 - x,
                   ((crop->y + crop->height - 1) >> grid->shift[1]) + 1 - y};
}

/* The last cell overlaps its neighbour, so that all are whole. */
static int cell_start(int index, int cell, int length) {
  return MIN(index * cell, length - cell);
}

/* A cell that only touches an area is ignored too, or a clock at the area's edge would count. */
static gboolean is_ignored(const GArray *areas, const Cells *cells, const TdlRect *samples,
                           int column, int row) {
  const int x = cell_start(column, cells->cell_width, samples->width);
  const int y = cell_start(row, cells->cell_height, samples->height);
  for (guint i = 0; i < areas->len; i++) {
    for (int corner = 0; corner < 4; corner++) {
      const TdlSpot spot = {(x + (corner & 1 ? cells->cell_width - 0.5 : 0.5)) / samples->width,
                            (y + (corner & 2 ? cells->cell_height - 0.5 : 0.5)) / samples->height};
      if (tdl_outline_contains(&g_array_index(areas, TdlOutline, i), spot))
        return TRUE;
    }
  }
  return FALSE;
}

static Cells cells_new(const TdlRect *samples, int side, const GArray *ignored) {
  Cells cells = {MIN(side, samples->width), MIN(side, samples->height),
                 (samples->width + side - 1) / side, (samples->height + side - 1) / side};
  const gsize count = (gsize)cells.columns * cells.rows;
  cells.now = g_new(float, count);
  cells.before = g_new(float, count);
  float *weight = cells.weights = g_new(float, count);
  for (int row = 0; row < cells.rows; row++)
    for (int column = 0; column < cells.columns; column++)
      cells.n_watched += *weight++ = is_ignored(ignored, &cells, samples, column, row) ? 0 : 1;
  return cells;
}

static void lay_out(TdlMotion *motion, const TidlInferImage *image) {
  free_cells(motion);
  const TdlPixelFormat *format = motion->format = image->format;
  const TdlRect *crop = &image->crop;
  motion->crop = *crop;
  const int side = MAX((MAX(crop->width, crop->height) + MAX_CELLS - 1) / MAX_CELLS, MIN_CELL);
  int row_bytes = 0;
  for (const TdlSampleGrid *grid = format->grids; grid < format->grids + format->n_grids; grid++) {
    const TdlRect samples = samples_of(grid, crop);
    row_bytes = MAX(row_bytes, samples.width * grid->step);
    for (int i = 0; i < grid->count; i++)
      motion->components[motion->n_components++] = cells_new(&samples, side, motion->ignored);
  }
  motion->sums = g_new(guint16, row_bytes);
  motion->excess = g_new(float, (gsize)motion->components->columns * motion->components->rows);
}

/* Shrinking */

static void add_bytes(guint16 *restrict sums, const guint8 *restrict bytes, int count) {
  enum { BLOCK = 16 }; /* Compilers make vector code of a loop of fixed length. */
  int done = 0;
  for (; done + BLOCK <= count; done += BLOCK)
    for (int i = 0; i < BLOCK; i++)
      sums[done + i] += bytes[done + i];
  for (; done < count; done++)
    sums[done] += bytes[done];
}

static void add_words(guint16 *sums, const guint8 *bytes, int count, const TdlSampleType *type) {
  const int high = !type->big_endian;
  for (int i = 0; i < count; i++, bytes += 2)
    sums[i] += (guint8)((bytes[high] << 8 | bytes[!high]) >> (8 - type->spare_bits));
}

static guint sum_cell(const guint16 *sums, gsize step, int count) {
  guint total = 0;
  /* A product adds up four neighbours in its top word. */
  for (guint64 four; step == 1 && count >= 4; sums += 4, count -= 4) {
    memcpy(&four, sums, sizeof four);
    total += (guint)(four * G_GUINT64_CONSTANT(0x0001000100010001) >> 48);
  }
  for (int i = 0; i < count; i++)
    total += sums[i * step];
  return total;
}

/* Inlined, it would run out of registers. */
static G_GNUC_NO_INLINE void sum_across(const guint16 *sums, gsize step, int width, float scale,
                                        const Cells *cells, float *means) {
  for (int column = 0; column < cells->columns; column++) {
    const guint16 *first = sums + cell_start(column, cells->cell_width, width) * step;
    means[column] = (float)sum_cell(first, step, cells->cell_width) * scale;
  }
}

static void shrink(TdlMotion *motion, const TidlInferImage *image, const TdlSampleGrid *grid,
                   const Cells *cells) {
  const TdlRect samples = samples_of(grid, &image->crop);
  const int size = tdl_sample_bytes(&image->format->type), step = grid->step / size;
  const int n_read = MIN(cells->cell_height, ROWS_READ), count = samples.width * step;
  const guint8 *left = image->planes[grid->plane] + (gssize)samples.x * grid->step;
  for (int row = 0; row < cells->rows; row++) {
    memset(motion->sums, 0, count * sizeof *motion->sums);
    const int top = samples.y + cell_start(row, cells->cell_height, samples.height);
    for (int i = 0; i < n_read; i++) {
      const int y = top + i * cells->cell_height / n_read;
      const guint8 *bytes = left + (gssize)y * image->strides[grid->plane];
      if (size == 1)
        add_bytes(motion->sums, bytes, count);
      else
        add_words(motion->sums, bytes, count, &image->format->type);
    }
    for (int i = 0; i < grid->count; i++)
      sum_across(motion->sums + grid->offsets[i] / size, step, samples.width,
                 1.0f / (float)(n_read * cells->cell_width), cells,
                 cells[i].now + (gsize)row * cells->columns);
  }
}

/* Comparing */

typedef struct {
  float weight, level, change;
} Run;

/* Writes by how much each cell has changed beyond what light explains, which may add to the levels,
 * multiply them, or leave them be. Returns the sum of the cells' deviations. */
static float compare_row(const Cells *cells, int row, float *excess) {
  const gsize first = (gsize)row * cells->columns;
  const float *now = cells->now + first, *before = cells->before + first;
  const float *weights = cells->weights + first;
  Run runs[MAX_CELLS / RUN + 2] = {{0}};
  for (int start = 0; start < cells->columns; start += RUN) {
    Run run = {0};
    for (int i = start; i < MIN(start + RUN, cells->columns); i++) {
      const float change = now[i] - before[i];
      const float weight = before[i] > WHITE && fabsf(change) < MIN_THRESHOLD ? 0 : weights[i];
      run =
          (Run){run.weight + weight, run.level + weight * before[i], run.change + weight * change};
    }
    runs[start / RUN + 1] = run;
  }
  float deviations = 0;
  for (int start = 0; start < cells->columns; start += RUN) {
    const Run *near = &runs[start / RUN];
    const float weight = MAX(near[0].weight + near[1].weight + near[2].weight, 1);
    const float level = MAX((near[0].level + near[1].level + near[2].level) / weight, 1);
    const float mean_change = (near[0].change + near[1].change + near[2].change) / weight;
    const float gain = CLAMP(mean_change / level, -MAX_LIGHT, MAX_LIGHT), added = gain * level;
    const float sign = gain < 0 ? -1 : 1;
    for (int i = start; i < MIN(start + RUN, cells->columns); i++) {
      const float change = now[i] - before[i], multiplied = gain * before[i];
      const float most = UNEVEN_LIGHT * MAX(sign * added, sign * multiplied);
      excess[i] = weights[i] * MAX(sign * change - most, -sign * change);
      const float deviation = MIN(fabsf(change - added), fabsf(change - multiplied));
      deviations += weights[i] * MIN(deviation, MAX_DEVIATION);
    }
  }
  return deviations;
}

static gboolean has_changed_neighbour(const Cells *cells, const float *excess, int column, int row,
                                      float threshold) {
  for (int y = MAX(row - 1, 0); y <= MIN(row + 1, cells->rows - 1); y++)
    for (int x = MAX(column - 1, 0); x <= MIN(column + 1, cells->columns - 1); x++)
      if ((x != column || y != row) && excess[y * cells->columns + x] > threshold)
        return TRUE;
  return FALSE;
}

static gboolean has_changed(const Cells *cells, float *excess) {
  float deviations = 0;
  for (int row = 0; row < cells->rows; row++)
    deviations += compare_row(cells, row, excess + (gsize)row * cells->columns);
  const float noise = NOISE_FACTOR * deviations / MAX(cells->n_watched, 1);
  const float threshold = CLAMP(noise, MIN_THRESHOLD, MAX_THRESHOLD);
  for (int i = 0; i < cells->columns * cells->rows; i++)
    if (excess[i] > threshold &&
        (excess[i] > 2 * threshold ||
         has_changed_neighbour(cells, excess, i % cells->columns, i / cells->columns, threshold)))
      return TRUE;
  return FALSE;
}

gboolean tdl_motion_detect(TdlMotion *motion, const TidlInferImage *image) {
  const TdlPixelFormat *format = image->format;
  gboolean changed =
      format != motion->format || memcmp(&image->crop, &motion->crop, sizeof motion->crop) != 0;
  if (changed)
    lay_out(motion, image);
  Cells *cells = motion->components, *end = cells + motion->n_components;
  for (const TdlSampleGrid *grid = format->grids; cells < end; cells += grid++->count)
    shrink(motion, image, grid, cells);
  for (cells = motion->components; cells < end && !changed; cells++)
    changed = has_changed(cells, motion->excess);
  for (cells = motion->components; cells < end && changed; cells++) {
    float *spare = cells->before;
    cells->before = cells->now;
    cells->now = spare;
  }
  return changed;
}
