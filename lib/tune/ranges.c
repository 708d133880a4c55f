#include "tune/ranges.h"

#include <math.h>
#include <string.h>

#include "tune/network.h"

#define N_BINS (1 << TDL_HISTOGRAM_BITS)
#define DROPPED_BITS (32 - TDL_HISTOGRAM_BITS)
/* The largest values are the objects, and other scenes have more of them. So clipping counts for
 * more than it did in the samples. */
#define CLIPPING_WEIGHT 2
/* Each end is tried at so many places, from the extreme down to a 256th of it. */
#define CANDIDATES 96
#define CANDIDATES_AN_OCTAVE 12.0
#define SMALLEST_SCALE 1e-12
#define LARGEST_VALUE 1e20f

void tdl_histogram_add(TdlHistogram *histogram, const float *values, gsize count) {
  /* Neighbours are often in the same bin, and would wait for each other in one table. */
  g_autofree guint32 *counts = g_new0(guint32, (gsize)2 * N_BINS);
  for (gsize i = 0; i < count; i++) {
    guint32 bits;
    memcpy(&bits, &values[i], sizeof bits);
    counts[(gsize)(bits >> DROPPED_BITS) * 2 + i % 2]++;
  }
  const double weight = 1 / (double)MAX(count, 1);
  for (gsize bin = 0; bin < N_BINS; bin++)
    if (counts[2 * bin] + counts[2 * bin + 1] > 0)
      histogram->counts[bin] += (counts[2 * bin] + counts[2 * bin + 1]) * weight;
}

typedef struct {
  float x, y;
  double weight;
} Bin;

typedef struct {
  const TdlValue *value, *activated;
  GArray *bins;
  double rounding; /* The squared error that a step of 1 would cause. */
  double ends[2];  /* The lowest and highest. */
} Distribution;

static float activate(const Distribution *self, double x) {
  const float y = self->activated != NULL
                      ? tdl_activation_at(self->activated, self->value, (float)x)
                      : (float)x;
  return isfinite(y) ? y : 0;
}

static void read_bins(Distribution *self, const TdlHistogram *histogram) {
  for (guint32 bin = 0; bin < N_BINS; bin++) {
    const guint32 bits = bin << DROPPED_BITS | 1u << (DROPPED_BITS - 1);
    float x;
    memcpy(&x, &bits, sizeof x);
    /* Zero is stored exactly. */
    if (histogram->counts[bin] == 0 || bin % (N_BINS / 2) == 0 || !(fabsf(x) < LARGEST_VALUE))
      continue;
    const double nudge = MAX(fabsf(x), 1) / 64.0;
    const double slope = (activate(self, x + nudge) - activate(self, x - nudge)) / (2 * nudge);
    self->rounding += histogram->counts[bin] * slope * slope / 12;
    self->ends[0] = MIN(self->ends[0], x);
    self->ends[1] = MAX(self->ends[1], x);
    g_array_append_vals(self->bins, &(Bin){x, activate(self, x), histogram->counts[bin]}, 1);
  }
}

static double clipping_error(const Distribution *self, int side, double end) {
  const double at_end = activate(self, end);
  double sum = 0;
  for (guint i = 0; i < self->bins->len; i++) {
    const Bin *bin = &g_array_index(self->bins, Bin, i);
    if (side == 0 ? bin->x < end : bin->x > end)
      sum += bin->weight * (bin->y - at_end) * (bin->y - at_end);
  }
  return sum * CLIPPING_WEIGHT;
}

TdlQuant tdl_range_from(double low, double high) {
  low = MIN(low, 0);
  const double scale = MAX((MAX(high, 0) - low) / G_MAXUINT8, SMALLEST_SCALE);
  return (TdlQuant){(float)scale, (gint32)rint(-low / scale)};
}

TdlQuant tdl_choose_range(const TdlHistogram *histogram, const TdlValue *value,
                          const TdlValue *activated) {
  g_autoptr(GArray) bins = g_array_new(FALSE, FALSE, sizeof(Bin));
  Distribution self = {value, activated, bins};
  read_bins(&self, histogram);
  if (bins->len == 0)
    return tdl_range_from(-1, 1);

  double ends[2][CANDIDATES], errors[2][CANDIDATES], least = INFINITY, low = 0, high = 0;
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < CANDIDATES; i++) {
      ends[side][i] = self.ends[side] * exp2(-i / CANDIDATES_AN_OCTAVE);
      errors[side][i] = clipping_error(&self, side, ends[side][i]);
    }
  }
  for (int i = 0; i < CANDIDATES; i++) {
    for (int k = 0; k < CANDIDATES; k++) {
      const double step = (ends[1][k] - ends[0][i]) / G_MAXUINT8;
      const double error = errors[0][i] + errors[1][k] + self.rounding * step * step;
      if (error >= least)
        continue;
      least = error;
      low = ends[0][i];
      high = ends[1][k];
    }
  }
  return tdl_range_from(low, high);
}
