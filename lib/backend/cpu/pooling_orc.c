/* The portable pooling kernels. Totals for a whole run lie in scratch, so that one call of a
 * program takes one cell of every window. */
#include "backend/cpu/pooling_kernels.h"

#include <math.h>
#include <string.h>

#include "graph/tensor.h"
#include "simd/orc_scope.h"

enum { ROW_TOTALS, ROW_PARTS, ROW_WIDENED, N_SCRATCH_ROWS };

static void *scratch_row(const TdlPoolingRun *run, int row) {
  return (float *)run->scratch + (gsize)row * MAX(run->n_outputs, run->columns) * run->channels;
}

static gsize count_totals(const TdlPoolingRun *run) {
  return (gsize)run->n_outputs * run->channels;
}

/* ORC knows nothing of float16. */
static const float *widen(const TdlPoolingRun *run, const guint8 *cells, int step, int count) {
  float *const widened = scratch_row(run, ROW_WIDENED), *to = widened;
  for (int pixel = 0; pixel < count; pixel++)
    for (int c = 0; c < run->channels; c++)
      *to++ = tdl_half_to_float(((const guint16 *)(cells + (gssize)pixel * step))[c]);
  return widened;
}

typedef struct {
  TdlPoolingType type;
  gboolean average;
  int total_step; /* The bytes of one output's totals. */
} Folding;

static void fold(const TdlPoolingRun *run, const Folding *folding, void *totals, int total_step,
                 const guint8 *cells, int step, int count) {
  const int channels = run->channels, flip = run->finish.flip;
  if (folding->type == TDL_POOLING_BYTES) {
    if (folding->average)
      tdl_orc_pool_add_bytes(totals, total_step, cells, step, flip, channels, count);
    else
      tdl_orc_pool_max_bytes(totals, total_step, cells, step, flip, channels, count);
    return;
  }
  const float *reals = (const float *)cells;
  if (folding->type == TDL_POOLING_F16) {
    reals = widen(run, cells, step, count);
    step = folding->total_step;
  }
  if (folding->average)
    tdl_orc_pool_add_floats(totals, total_step, reals, step, channels, count);
  else
    tdl_orc_pool_max_floats(totals, total_step, reals, step, channels, count);
}

/* Adds one row of every window to its totals, in whichever direction takes fewer calls. */
static void fold_row(const TdlPoolingRun *run, const Folding *folding, guint8 *totals, int row) {
  const guint8 *cells = run->input + row * run->row_step;
  if (run->n_outputs >= run->columns)
    for (int column = 0; column < run->columns; column++)
      fold(run, folding, totals, folding->total_step, cells + column * run->column_step,
           (int)run->window_step, run->n_outputs);
  else
    for (gssize output = 0; output < run->n_outputs; output++)
      fold(run, folding, totals + output * folding->total_step, 0,
           cells + output * run->window_step, (int)run->column_step, run->columns);
}

static void pool_bytes(const TdlPoolingRun *run, gboolean average) {
  const TdlPoolingFinish *finish = &run->finish;
  const Folding folding = {TDL_POOLING_BYTES, average, run->channels * (average ? 4 : 1)};
  void *totals =
      memset(scratch_row(run, ROW_TOTALS), 0, (gsize)run->n_outputs * folding.total_step);
  TdlOrcScope scope;
  tdl_orc_enter(&scope);
  for (int row = 0; row < run->rows; row++)
    fold_row(run, &folding, totals, row);
  if (average)
    tdl_orc_pool_requantize(run->output, (int)run->output_step, totals, folding.total_step,
                            finish->bias, finish->divisor, finish->inverse, finish->min,
                            finish->max, finish->zero_point, finish->flip, run->channels,
                            run->n_outputs);
  else
    tdl_orc_pool_store_bytes(run->output, (int)run->output_step, totals, folding.total_step,
                             (int)finish->min + finish->zero_point,
                             (int)finish->max + finish->zero_point, finish->flip, run->channels,
                             run->n_outputs);
  tdl_orc_leave(&scope);
}

static void total_floats(const TdlPoolingRun *run, const Folding *folding, float *totals) {
  const gsize count = count_totals(run);
  for (gsize i = 0; i < count; i++)
    totals[i] = folding->average ? 0 : -INFINITY;
  for (int row = 0; row < run->rows; row++) {
    if (!folding->average || row == 0) {
      fold_row(run, folding, (guint8 *)totals, row);
      continue;
    }
    void *parts = memset(scratch_row(run, ROW_PARTS), 0, count * sizeof(float));
    fold_row(run, folding, parts, row);
    tdl_orc_pool_add_floats(totals, 0, parts, 0, (int)count, 1);
  }
}

static void narrow(const TdlPoolingRun *run, const float *reals) {
  for (int output = 0; output < run->n_outputs; output++)
    for (int c = 0; c < run->channels; c++)
      ((guint16 *)(run->output + output * run->output_step))[c] = tdl_float_to_half(*reals++);
}

static void pool_floats(const TdlPoolingRun *run, TdlPoolingType type, gboolean average) {
  const TdlPoolingFinish *finish = &run->finish;
  const Folding folding = {type, average, run->channels * (int)sizeof(float)};
  const gboolean is_half = type == TDL_POOLING_F16;
  float *totals = scratch_row(run, ROW_TOTALS);
  float *results = is_half ? scratch_row(run, ROW_WIDENED) : (void *)run->output;
  TdlOrcScope scope;
  tdl_orc_enter(&scope);
  total_floats(run, &folding, totals);
  tdl_orc_pool_store_floats(results, is_half ? folding.total_step : (int)run->output_step, totals,
                            folding.total_step, average ? finish->inverse : 1, finish->min,
                            finish->max, run->channels, run->n_outputs);
  if (is_half)
    narrow(run, results);
  tdl_orc_leave(&scope);
}

static void max_bytes(const TdlPoolingRun *run) {
  pool_bytes(run, FALSE);
}

static void max_f16(const TdlPoolingRun *run) {
  pool_floats(run, TDL_POOLING_F16, FALSE);
}

static void max_f32(const TdlPoolingRun *run) {
  pool_floats(run, TDL_POOLING_F32, FALSE);
}

static void average_bytes(const TdlPoolingRun *run) {
  pool_bytes(run, TRUE);
}

static void average_f16(const TdlPoolingRun *run) {
  pool_floats(run, TDL_POOLING_F16, TRUE);
}

static void average_f32(const TdlPoolingRun *run) {
  pool_floats(run, TDL_POOLING_F32, TRUE);
}

const TdlPoolingKernels tdl_pooling_kernels_orc = {
    .name = "orc",
    .scratch_rows = N_SCRATCH_ROWS,
    .max = {max_bytes, max_f16, max_f32},
    .average = {average_bytes, average_f16, average_f32},
};
