#include "painter.h"

#include "overlay/maps.h"
#include "overlay/shapes.h"
#include "smear.h"

#include <math.h>

/* A face is then about one cell of a person's box, and three of its own. */
#define CELLS_ACROSS_OBJECT 3
#define CELLS_ACROSS_FRAME 12
#define LEAST_CELL 4
#define GREY 0x404040
#define WHITE 0xffffff

/* A grey picture of the frame's size, on which patches are drawn in white. */
typedef struct {
  GstBuffer *buffer;
  TdlCanvas canvas;
} Stencil;

static void stencil_open(Stencil *stencil, const TdlRect *frame) {
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_GRAY8, frame->width, frame->height);
  info.colorimetry.range = GST_VIDEO_COLOR_RANGE_0_255;
  stencil->buffer = gst_buffer_new_wrapped(g_malloc0(info.size), info.size);
  tdl_canvas_open(&stencil->canvas, &info, stencil->buffer);
}

static void stencil_clear(Stencil *stencil) {
  if (!stencil->buffer)
    return;
  tdl_canvas_close(&stencil->canvas);
  gst_buffer_unref(stencil->buffer);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stencil, stencil_clear)

/* A mask is widened by `reach` pixels, since its edge is coarse. */
static void draw_patch(Stencil *stencil, const TdlPatch *patch, float reach) {
  TdlCanvas *canvas = &stencil->canvas;
  const TdlInk white = tdl_canvas_mix(canvas, WHITE, TDL_OPAQUE);
  TdlRect rect;
  if (!patch->shape) {
    if (tdl_canvas_round_box(canvas, &patch->box, &rect))
      tdl_canvas_fill(canvas, rect, &white);
    return;
  }
  if (patch->shape->kind == TDL_KIND_MAP) {
    tdl_draw_map(canvas, patch->shape, WHITE, TDL_OPAQUE);
    return;
  }
  static const float shifts[][2] = {{0, 0}, {-1, -1}, {1, -1}, {-1, 1}, {1, 1}};
  for (gsize i = 0; i < (reach > 0 ? G_N_ELEMENTS(shifts) : 1); i++) {
    TidlInferMask mask = patch->shape->mask;
    mask.box.x += shifts[i][0] * reach;
    mask.box.y += shifts[i][1] * reach;
    tdl_draw_mask(canvas, &mask, &white);
  }
}

static void smear_through(TdlCanvas *canvas, TdlRect rect, int cell, const Stencil *stencil) {
  const GstVideoFrame *picture = &stencil->canvas.picture;
  tdl_smear(canvas, rect, MAX(cell, LEAST_CELL), picture->data[0], picture->info.stride[0]);
}

static void hide_patch(TdlCanvas *canvas, const TdlPatch *patch, double margin, Stencil *stencil) {
  const TidlInferBox *box = &patch->box;
  const float side = fminf(box->width, box->height), reach = (float)margin * side + 1;
  const TidlInferBox wider = {box->x - reach, box->y - reach, box->width + 2 * reach,
                              box->height + 2 * reach};
  TdlRect rect;
  if (!tdl_canvas_round_box(canvas, &wider, &rect))
    return;
  const int cell =
      MAX(tdl_clamp_pixel(side + 2 * reach, G_MAXUINT16) / CELLS_ACROSS_OBJECT, LEAST_CELL);
  if (!patch->shape) {
    tdl_smear(canvas, rect, cell, NULL, 0);
    return;
  }
  if (!stencil->buffer)
    stencil_open(stencil, &canvas->frame);
  /* A segment's box is its whole region. */
  const int frame_side = MIN(canvas->frame.width, canvas->frame.height);
  draw_patch(stencil, patch, fminf(reach / 2, (float)frame_side / 50));
  smear_through(canvas, rect, MIN(cell, frame_side / CELLS_ACROSS_FRAME * 2), stencil);
}

static void hide_background(TdlCanvas *canvas, const GArray *patches, Stencil *stencil) {
  stencil_open(stencil, &canvas->frame);
  for (guint i = 0; i < patches->len; i++)
    draw_patch(stencil, &g_array_index(patches, TdlPatch, i), 0);
  guint8 *coverage = stencil->canvas.picture.data[0];
  for (gsize i = 0, size = stencil->canvas.picture.info.size; i < size; i++)
    coverage[i] = 255 - coverage[i];
  const TdlRect all = {0, 0, canvas->frame.width, canvas->frame.height};
  smear_through(canvas, all, MIN(all.width, all.height) / CELLS_ACROSS_FRAME, stencil);
}

void tdl_blur_paint(TdlCanvas *canvas, const GArray *patches, const TdlBlurRules *rules) {
  g_auto(Stencil) stencil = {NULL};
  if (canvas->frame.width == 0 || canvas->frame.height == 0)
    return;
  if (!patches) {
    const TdlInk grey = tdl_canvas_mix(canvas, GREY, TDL_OPAQUE);
    tdl_canvas_fill(canvas, (TdlRect){0, 0, canvas->frame.width, canvas->frame.height}, &grey);
  } else if (rules->background) {
    hide_background(canvas, patches, &stencil);
  } else {
    for (guint i = 0; i < patches->len; i++)
      hide_patch(canvas, &g_array_index(patches, TdlPatch, i), rules->margin, &stencil);
  }
}
