#include "smear.h"

#include "overlay/between.h"
#include "overlay/samples.h"

/* Larger cells are sampled more thinly. */
#define SAMPLES_ACROSS_CELL 16

typedef struct {
  TdlSamples samples;
  int width, height; /* In samples. */
  int columns, rows;
  float *means;
} Cells;

static guint8 *sample_at(const TdlSamples *samples, int x, int y) {
  return samples->data + (samples->first_y + y) * samples->stride +
         (samples->first_x + x) * samples->step;
}

static float mean_of(const Cells *cells, int column, int row) {
  const int left = (int)((gint64)column * cells->width / cells->columns);
  const int right = (int)((gint64)(column + 1) * cells->width / cells->columns);
  const int top = (int)((gint64)row * cells->height / cells->rows);
  const int bottom = (int)((gint64)(row + 1) * cells->height / cells->rows);
  /* Odd, so that it does not fall in with stripes. */
  const int step = MIN(right - left, bottom - top) / SAMPLES_ACROSS_CELL | 1;
  gint64 sum = 0, count = 0;
  for (int y = top; y < bottom; y += step)
    for (int x = left; x < right; x += step, count++)
      sum += tdl_sample_read(&cells->samples, sample_at(&cells->samples, x, y));
  return (float)sum / (float)MAX(count, 1);
}

static void paint(const Cells *cells, const TdlRect *frame, const guint8 *coverage, int stride) {
  const TdlSamples *samples = &cells->samples;
  g_autofree TdlBetween *across = g_new(TdlBetween, cells->width);
  for (int x = 0; x < cells->width; x++)
    across[x] = tdl_between(x, 0, cells->width, cells->columns);
  g_autofree float *row = g_new0(float, cells->columns);
  for (int y = 0; y < cells->height; y++) {
    const TdlBetween down = tdl_between(y, 0, cells->height, cells->rows);
    const float *upper = cells->means + (gsize)down.before * cells->columns;
    const float *lower = cells->means + (gsize)down.after * cells->columns;
    for (int column = 0; column < cells->columns; column++)
      row[column] = upper[column] + (lower[column] - upper[column]) * down.weight + 0.5f;
    const int top = MAX(((samples->first_y + y) << samples->shift_y) - frame->y, 0);
    for (int x = 0; x < cells->width; x++) {
      const int left = MAX(((samples->first_x + x) << samples->shift_x) - frame->x, 0);
      const int share = coverage ? coverage[(gsize)top * stride + left] : 255;
      if (share == 0)
        continue;
      const float before = row[across[x].before];
      int value = (int)(before + (row[across[x].after] - before) * across[x].weight);
      guint8 *sample = sample_at(samples, x, y);
      if (share < 255)
        value = (value * share + tdl_sample_read(samples, sample) * (255 - share) + 127) / 255;
      tdl_sample_write(samples, sample, value);
    }
  }
}

void tdl_smear(TdlCanvas *canvas, TdlRect rect, int cell_size, const guint8 *coverage, int stride) {
  rect.x += canvas->frame.x;
  rect.y += canvas->frame.y;
  for (guint component = 0; component < GST_VIDEO_FRAME_N_COMPONENTS(&canvas->picture);
       component++) {
    Cells cells = {tdl_canvas_samples_under(canvas, component, rect)};
    cells.width = cells.samples.last_x - cells.samples.first_x + 1;
    cells.height = cells.samples.last_y - cells.samples.first_y + 1;
    cells.columns = CLAMP(rect.width / cell_size, 1, cells.width);
    cells.rows = CLAMP(rect.height / cell_size, 1, cells.height);
    g_autofree float *means = cells.means = g_new0(float, (gsize)cells.columns *cells.rows);
    for (int i = 0; i < cells.columns * cells.rows; i++)
      means[i] = mean_of(&cells, i % cells.columns, i / cells.columns);
    paint(&cells, &canvas->frame, coverage, stride);
  }
}
