/* A canvas's samples, whatever their format. */
#pragma once

#include "canvas.h"

/* The samples of one component under a rectangle. A sample may cover several pixels. */
typedef struct {
  guint8 *data;
  gssize stride, step;
  int shift_x, shift_y;
  int first_x, last_x, first_y, last_y;
  int value;      /* The ink's. */
  int spare_bits; /* Below the value in its word; -1 for a sample of one byte. */
  gboolean big_endian;
} TdlSamples;

/* `rect` is in the picture's pixels, and lies within it. */
TdlSamples tdl_canvas_samples_under(TdlCanvas *canvas, guint component, TdlRect rect);

static inline int tdl_sample_read(const TdlSamples *samples, const guint8 *sample) {
  if (G_LIKELY(samples->spare_bits < 0))
    return *sample;
  return (sample[!samples->big_endian] << 8 | sample[samples->big_endian]) >> samples->spare_bits;
}

static inline void tdl_sample_write(const TdlSamples *samples, guint8 *sample, int value) {
  if (G_LIKELY(samples->spare_bits < 0)) {
    *sample = (guint8)value;
    return;
  }
  sample[samples->big_endian] = (guint8)(value << samples->spare_bits);
  sample[!samples->big_endian] = (guint8)(value << samples->spare_bits >> 8);
}
