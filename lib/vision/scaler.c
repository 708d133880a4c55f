#include "vision/scaler.h"

#include <math.h>
#include <string.h>

#include "vision/taps.h"

/* How many output rows before its use a source row starts on its way into the cache. */
#define ROWS_AHEAD 1

typedef struct {
  int source_row; /* -1 for none. */
  gint16 *samples[3];
} ScaledRow;

struct _TdlScaler {
  TdlScaling scaling;
  const TdlPixelKernels *kernels;
  int row_bytes;
  TdlTaps across, down;

  /* Bilinear scaling goes across first, and keeps its two latest rows for the next output. */
  TdlColumns columns;
  ScaledRow rows[2];
  gint16 *samples;

  /* A box filter goes down first, over the bytes that the source covers. NULL if bilinear. */
  float *sums;
  int first_byte, n_bytes;

  const guint8 *plane;
  gssize stride;
};

/* The padding of a row repeats its last output. */
static int first_tap_byte(const TdlScaler *scaler, int x) {
  return scaler->across.first[MIN(x, scaler->scaling.target_width - 1)] * scaler->scaling.grid.step;
}

static gboolean outputs_share_windows(const TdlScaler *scaler, int per_window) {
  const int taps_bytes = scaler->across.count * scaler->scaling.grid.step;
  for (int x = 0; x < scaler->scaling.target_width; x += per_window)
    if (first_tap_byte(scaler, x + per_window - 1) + taps_bytes - first_tap_byte(scaler, x) >
        TDL_WINDOW_BYTES)
      return FALSE;
  return TRUE;
}

static void plan_columns(TdlScaler *scaler) {
  const TdlSampleGrid *grid = &scaler->scaling.grid;
  const TdlTaps *across = &scaler->across;
  const int width = tdl_pad_row(scaler->scaling.target_width);
  int per_window = 4;
  while (!outputs_share_windows(scaler, per_window))
    per_window /= 2;

  TdlColumns *columns = &scaler->columns;
  *columns = (TdlColumns){.width = width,
                          .per_window = per_window,
                          .n_components = grid->count,
                          .windows = g_new(gint32, width),
                          .taps = g_new(guint16, 2 * (gsize)width),
                          .weights = g_new(gint16, 2 * (gsize)width)};
  memcpy(columns->offsets, grid->offsets, sizeof columns->offsets);

  /* No window reaches past the row, since the plane may end there. */
  const int last_window = MAX(scaler->row_bytes - TDL_WINDOW_BYTES, 0);
  const int whole = 1 << TDL_COLUMN_WEIGHT_BITS;
  guint16 *taps = columns->taps;
  gint16 *weights = columns->weights;
  for (int x = 0, n_windows = 0; x < width; n_windows++) {
    const int window = MIN(first_tap_byte(scaler, x), last_window);
    columns->windows[n_windows] = window;
    for (const int end = x + per_window; x < end; x++, taps += 2, weights += 2) {
      const gsize output = MIN(x, scaler->scaling.target_width - 1);
      taps[0] = (guint16)(TDL_TAP_HIGH_BIT | (first_tap_byte(scaler, x) - window));
      taps[1] = (guint16)(taps[0] + (across->count - 1) * grid->step);
      weights[0] = (gint16)lrintf(across->weights[output * across->count] * (float)whole);
      weights[1] = (gint16)(whole - weights[0]);
    }
  }
}

static void plan_sums(TdlScaler *scaler) {
  scaler->first_byte = first_tap_byte(scaler, 0);
  scaler->n_bytes = first_tap_byte(scaler, scaler->scaling.target_width - 1) +
                    scaler->across.count * scaler->scaling.grid.step - scaler->first_byte;
  scaler->sums = g_new(float, scaler->n_bytes);
}

TdlScaler *tdl_scaler_new(const TdlScaling *scaling, const TdlPixelKernels *kernels) {
  const TdlSampleGrid *grid = &scaling->grid;
  const TdlRect *source = &scaling->source;
  TdlScaler *scaler = g_new0(TdlScaler, 1);
  scaler->scaling = *scaling;
  scaler->kernels = kernels;
  scaler->row_bytes = tdl_grid_row_bytes(grid, scaling->image_width);

  const TdlAxis across = {source->x, source->width, grid->shift[0], scaling->cosited[0],
                          scaling->target_width};
  const TdlAxis down = {source->y, source->height, grid->shift[1], scaling->cosited[1],
                        scaling->target_height};
  tdl_taps_init(&scaler->across, &across, scaling->filter == TDL_FILTER_AREA);
  tdl_taps_init(&scaler->down, &down, scaling->filter == TDL_FILTER_AREA);
  if (scaler->across.count > 2 || scaler->down.count > 2)
    plan_sums(scaler);
  else
    plan_columns(scaler);

  const gsize width = tdl_pad_row(scaling->target_width);
  scaler->samples = g_new0(gint16, 2 * width * grid->count);
  for (int row = 0; row < 2; row++)
    for (int c = 0; c < grid->count; c++)
      scaler->rows[row].samples[c] = scaler->samples + (row * grid->count + c) * width;
  return scaler;
}

void tdl_scaler_free(TdlScaler *scaler) {
  tdl_taps_clear(&scaler->across);
  tdl_taps_clear(&scaler->down);
  g_free(scaler->columns.windows);
  g_free(scaler->columns.taps);
  g_free(scaler->columns.weights);
  g_free(scaler->samples);
  g_free(scaler->sums);
  g_free(scaler);
}

gboolean tdl_scaler_suits(const TdlScaler *scaler, const TdlScaling *scaling) {
  return memcmp(&scaler->scaling, scaling, sizeof *scaling) == 0;
}

void tdl_scaler_start(TdlScaler *scaler, const TidlInferImage *image) {
  scaler->plane = image->planes[scaler->scaling.grid.plane];
  scaler->stride = image->strides[scaler->scaling.grid.plane];
  scaler->rows[0].source_row = scaler->rows[1].source_row = -1;
}

static const guint8 *source_row(const TdlScaler *scaler, int row) {
  return scaler->plane + row * scaler->stride;
}

/* The scaled source row for tap `tap` of output `y`. Its two taps are neighbours, so their parity
 * keeps them in different slots. */
static const ScaledRow *scale_across(TdlScaler *scaler, int y, int tap) {
  const int row = scaler->down.first[y] + tap;
  ScaledRow *scaled = &scaler->rows[row % 2];
  if (scaled->source_row == row)
    return scaled;
  scaled->source_row = row;

  const guint8 *bytes = source_row(scaler, row);
  guint8 window[TDL_WINDOW_BYTES] = {0};
  if (scaler->row_bytes < TDL_WINDOW_BYTES)
    bytes = memcpy(window, bytes, scaler->row_bytes);

  const int last_output = scaler->scaling.target_height - 1;
  const int next = scaler->down.first[MIN(y + ROWS_AHEAD, last_output)] + tap;
  const int last = scaler->down.first[last_output] + scaler->down.count - 1;
  const guint8 *ahead = source_row(scaler, MIN(MAX(next, row + 2), last));
  scaler->kernels->scale_row(scaled->samples, bytes, ahead, &scaler->columns);
  return scaled;
}

static void get_bilinear_row(TdlScaler *scaler, int y, TdlRowPair *components) {
  const int whole = 1 << TDL_ROW_WEIGHT_BITS;
  const float upper_share = scaler->down.weights[(gsize)y * scaler->down.count];
  const int weight = whole - (int)lrintf(upper_share * (float)whole);
  /* A row without weight is not read. */
  const ScaledRow *upper = scale_across(scaler, y, weight == whole);
  const ScaledRow *lower = scale_across(scaler, y, weight != 0);
  for (int c = 0; c < scaler->scaling.grid.count; c++)
    components[c] = (TdlRowPair){upper->samples[c], lower->samples[c], (gint16)(weight % whole)};
}

static void sum_down(TdlScaler *scaler, int y) {
  const float *weights = scaler->down.weights + (gsize)y * scaler->down.count;
  memset(scaler->sums, 0, scaler->n_bytes * sizeof(float));
  for (int tap = 0; tap < scaler->down.count; tap++) {
    const guint8 *row = source_row(scaler, scaler->down.first[y] + tap) + scaler->first_byte;
    if (weights[tap] > 0)
      scaler->kernels->add_row(scaler->sums, row, weights[tap], scaler->n_bytes);
  }
}

static void sum_across(const TdlScaler *scaler, int offset, gint16 *samples) {
  const int step = scaler->scaling.grid.step, count = scaler->across.count;
  const float *weights = scaler->across.weights;
  for (int x = 0; x < scaler->scaling.target_width; x++, weights += count) {
    int byte = scaler->across.first[x] * step - scaler->first_byte + offset;
    float sum = 0;
    for (int tap = 0; tap < count; tap++, byte += step)
      sum += weights[tap] * scaler->sums[byte];
    samples[x] = (gint16)lrintf((MIN(sum, 255) - 128) * (1 << TDL_SAMPLE_BITS));
  }
}

static void get_box_row(TdlScaler *scaler, int y, TdlRowPair *components) {
  sum_down(scaler, y);
  for (int c = 0; c < scaler->scaling.grid.count; c++) {
    gint16 *samples = scaler->rows[0].samples[c];
    sum_across(scaler, scaler->scaling.grid.offsets[c], samples);
    components[c] = (TdlRowPair){samples, samples, 0};
  }
}

void tdl_scaler_get_row(TdlScaler *scaler, int y, TdlRowPair *components) {
  (scaler->sums != NULL ? get_box_row : get_bilinear_row)(scaler, y, components);
}
