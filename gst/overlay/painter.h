/* How a scene looks. */
#pragma once

#include "canvas.h"
#include "scene.h"
#include "text.h"

typedef struct {
  gboolean show_labels, show_scores, show_zones;
  int line_width, font_size; /* In pixels; 0 follows the frame's size. */
  double mask_opacity;
} TdlStyle;

void tdl_paint_scene(TdlCanvas *canvas, const TdlScene *scene, const TdlStyle *style,
                     TdlTextCache *texts);
