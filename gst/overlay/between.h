/* Linear interpolation between the centres of a row of cells. */
#pragma once

#include <glib.h>
#include <math.h>

/* A pixel lies `weight` of the way from one cell to the next. */
typedef struct {
  int before, after;
  float weight;
} TdlBetween;

/* `count` cells cover `length` pixels from `start` on. */
static inline TdlBetween tdl_between(int pixel, float start, float length, int count) {
  const float cell = fminf(fmaxf((pixel + 0.5f - start) / length * count - 0.5f, 0), count - 1);
  const int before = MIN((int)cell, count - 1);
  return (TdlBetween){before, MIN(before + 1, count - 1), cell - before};
}
