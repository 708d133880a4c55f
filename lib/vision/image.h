/* Where the samples of an image lie, and what they mean. */
#pragma once

#include <tidlinfer/image.h>

#include "vision/geometry.h"

#define TDL_MAX_PLANES 3
#define TDL_BT601_KR 0.299
#define TDL_BT601_KB 0.114

typedef enum { TDL_COLOUR_YUV, TDL_COLOUR_RGB, TDL_COLOUR_GRAY } TdlColourModel;

/* Components that are sampled at the same places, and lie side by side in one plane. */
typedef struct {
  int plane;
  int step;       /* The bytes from one sample to the next. */
  int shift[2];   /* 1 where there is one sample to two pixels: across, then down. */
  int count;      /* Of components. */
  int offsets[3]; /* Of each component within the step. */
} TdlSampleGrid;

typedef struct {
  const char *name;
  TdlColourModel model;
  int n_grids;
  TdlSampleGrid grids[3]; /* Their components, in turn, are Y, U and V, or R, G and B, or grey. */
} TdlPixelFormat;

typedef struct {
  double kr, kb;
  gboolean full_range;
} TdlColorimetry;

/* Nothing changes once it has been pushed, so any thread may read it. */
struct _TidlInferImage {
  const TdlPixelFormat *format;
  int width, height;
  const guint8 *planes[TDL_MAX_PLANES];
  int strides[TDL_MAX_PLANES];
  TdlRect crop;
  TdlColorimetry colorimetry;
  gboolean cosited[2]; /* Across, then down. */
  GDestroyNotify release;
  gpointer user_data;
};

/* The bytes that hold a row of the grid's samples, in an image of this width. */
static inline int tdl_grid_row_bytes(const TdlSampleGrid *grid, int width) {
  return (((width - 1) >> grid->shift[0]) + 1) * grid->step;
}
