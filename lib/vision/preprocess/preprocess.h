/* One pass from a frame to a model's input: crop, scale, turn, convert, normalise and quantise. */
#pragma once

#include <tidlinfer/image.h>

#include "graph/tensor.h"
#include "simd/isa.h"
#include "vision/geometry.h"

typedef enum { TDL_CHANNELS_RGB, TDL_CHANNELS_BGR, TDL_CHANNELS_GRAY } TdlChannelOrder;
typedef enum { TDL_FILTER_BILINEAR, TDL_FILTER_AREA } TdlFilter;

/* Pixels are scaled and rounded to whole values from 0 to 255, as in training code. The model then
 * gets real = (pixel - mean) / std. */
typedef struct {
  TdlChannelOrder channel_order;
  float mean[3], std[3]; /* In the order of the model's channels. */
  float pad_value;       /* The border's pixel value. */
  TdlFilter filter;
} TdlPixelSettings;

/* The least range that holds 0 and every real that a pixel can become. */
void tdl_pixel_range(const TdlPixelSettings *pixels, double *low, double *high);

/* The input, of the placement's size. Reals are quantised with `quant`, or just rounded for an
 * integer type without one. Any layout and element type works; interleaved and planar float32,
 * uint8 and int8 are fast. */
typedef struct {
  void *data;
  TdlDType dtype;
  TdlQuant quant;
  gssize x_stride, y_stride, channel_stride; /* In elements. */
} TdlInputBuffer;

/* Scratch rows, and tables that are kept while the geometry stays the same. For one thread. */
typedef struct _TdlPreprocessor TdlPreprocessor;

TdlPreprocessor *tdl_preprocessor_new(void);
/* For comparing instruction sets. The set must be supported. */
TdlPreprocessor *tdl_preprocessor_new_for_isa(TdlIsa isa);
void tdl_preprocessor_free(TdlPreprocessor *preprocessor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlPreprocessor, tdl_preprocessor_free)

/* Writes every element of the input, and no other byte. */
void tdl_preprocess(TdlPreprocessor *preprocessor, const TidlInferImage *image,
                    const TdlPlacement *placement, const TdlPixelSettings *settings,
                    const TdlInputBuffer *input);

/* The size of the frame, which is the image's crop. */
void tdl_image_frame_size(const TidlInferImage *image, int *width, int *height);
