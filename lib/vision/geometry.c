#include "vision/geometry.h"

#include <math.h>

/* Grows one side of a box to whole pixels, and clips it to 0..limit. */
static gboolean cover(float start, float length, int limit, int *first, int *count) {
  if (!isfinite(start) || !isfinite(length) || length <= 0)
    return FALSE;
  /* A length too small to change the sum still touches one pixel. */
  const double from = floorf(start), to = MAX(ceilf(start + length), from + 1);
  *first = (int)CLAMP(from, 0, limit);
  *count = (int)CLAMP(to, 0, limit) - *first;
  return *count > 0;
}

gboolean tdl_rect_from_box(const TidlInferBox *box, int frame_width, int frame_height,
                           TdlRect *rect) {
  if (box == NULL) {
    *rect = (TdlRect){0, 0, frame_width, frame_height};
    return frame_width > 0 && frame_height > 0;
  }
  return cover(box->x, box->width, frame_width, &rect->x, &rect->width) &&
         cover(box->y, box->height, frame_height, &rect->y, &rect->height);
}

/* Halves go to even, as in Python. */
static int round_side(double length, int limit) {
  const double rounded = rint(length);
  return (int)CLAMP(rounded, 1, limit);
}

/* An odd margin leaves its extra pixel on the right or below. */
static TdlRect centre(TdlRect outer, double width, double height) {
  TdlRect inner = {.width = round_side(width, outer.width),
                   .height = round_side(height, outer.height)};
  inner.x = outer.x + (outer.width - inner.width) / 2;
  inner.y = outer.y + (outer.height - inner.height) / 2;
  return inner;
}

/* The largest centred part of `outer` that has the shape's aspect ratio, times `fraction`. */
static TdlRect inscribe(TdlRect outer, TdlRect shape, double fraction) {
  const double ratio =
      MIN((double)outer.width / shape.width, (double)outer.height / shape.height) * fraction;
  return centre(outer, shape.width * ratio, shape.height * ratio);
}

TdlPlacement tdl_place(TdlRect region, int input_width, int input_height, TdlFit fit,
                       float crop_fraction) {
  const double fraction = crop_fraction;
  const TdlRect input = {0, 0, input_width, input_height};
  const TdlRect source = fit == TDL_FIT_CROP
                             ? inscribe(region, input, fraction)
                             : centre(region, region.width * fraction, region.height * fraction);
  TdlRect target = input;
  if (fit == TDL_FIT_LETTERBOX || fit == TDL_FIT_LETTERBOX_TOP_LEFT)
    target = inscribe(input, source, 1);
  if (fit == TDL_FIT_LETTERBOX_TOP_LEFT)
    target.x = target.y = 0;

  const double scale_x = (double)source.width / target.width;
  const double scale_y = (double)source.height / target.height;
  const TidlInferMapping mapping = {(float)scale_x, (float)scale_y,
                                    (float)(source.x - target.x * scale_x),
                                    (float)(source.y - target.y * scale_y)};
  return (TdlPlacement){region, source, target, input_width, input_height, mapping};
}

float tdl_box_iou(const TidlInferBox *a, const TidlInferBox *b) {
  const float width = MIN(a->x + a->width, b->x + b->width) - MAX(a->x, b->x);
  const float height = MIN(a->y + a->height, b->y + b->height) - MAX(a->y, b->y);
  if (!(width > 0 && height > 0))
    return 0;
  const float common = width * height;
  const float iou = common / (a->width * a->height + b->width * b->height - common);
  /* Areas that overflow or underflow give NaN. */
  return iou > 0 ? MIN(iou, 1) : 0;
}
