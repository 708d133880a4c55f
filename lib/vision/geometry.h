/* How a region of a frame lies in a model's input. */
#pragma once

#include <tidlinfer/result.h>

typedef struct {
  int x, y, width, height;
} TdlRect;

typedef enum {
  TDL_FIT_STRETCH,
  /* Centred, with Ultralytics' rounding of the size and the borders. */
  TDL_FIT_LETTERBOX,
  TDL_FIT_LETTERBOX_TOP_LEFT,
  /* The largest centred part that has the input's aspect ratio. */
  TDL_FIT_CROP,
} TdlFit;

typedef struct {
  TdlRect region; /* What was asked for, in frame pixels; results are clipped to it. */
  TdlRect source; /* The part of the region that is read. */
  TdlRect target; /* Where that goes in the input; the rest is border. */
  int input_width, input_height;
  TidlInferMapping mapping;
} TdlPlacement;

/* Grows a box to whole pixels and clips it to the frame; NULL is the whole frame. Returns FALSE
 * if nothing is left, or if the box is empty or not finite. */
gboolean tdl_rect_from_box(const TidlInferBox *box, int frame_width, int frame_height,
                           TdlRect *rect);

/* `crop_fraction`, above 0 and up to 1, is the central share of each side that is used. */
TdlPlacement tdl_place(TdlRect region, int input_width, int input_height, TdlFit fit,
                       float crop_fraction);

/* Intersection over union; 0 if either box is empty. */
float tdl_box_iou(const TidlInferBox *a, const TidlInferBox *b);
