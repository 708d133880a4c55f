/* Finds places for a frame's tags in which they do not hide each other. */
#pragma once

#include "vision/geometry.h"

/* Which cells of a coarse grid over the frame are taken. */
typedef struct {
  int width, height, cell, columns;
  guint8 *taken;
} TdlTagLayout;

void tdl_tag_layout_init(TdlTagLayout *layout, int width, int height);
void tdl_tag_layout_clear(TdlTagLayout *layout);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlTagLayout, tdl_tag_layout_clear)

/* Moves a tag into the frame, and takes its place. Returns FALSE, and takes nothing, if that is not
 * free and the tag `may_fail`. */
gboolean tdl_tag_layout_take(TdlTagLayout *layout, TdlRect *tag, gboolean may_fail);
