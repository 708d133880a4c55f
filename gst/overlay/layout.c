#include "layout.h"

#include <string.h>

#define MOST_CELLS_ACROSS 1024

void tdl_tag_layout_init(TdlTagLayout *layout, int width, int height) {
  const int cell = MAX(width, height) / MOST_CELLS_ACROSS + 1, columns = width / cell + 1;
  *layout = (TdlTagLayout){width, height, cell, columns, g_malloc0_n(height / cell + 1, columns)};
}

void tdl_tag_layout_clear(TdlTagLayout *layout) {
  g_free(layout->taken);
}

gboolean tdl_tag_layout_take(TdlTagLayout *layout, TdlRect *tag, gboolean may_fail) {
  tag->x = MAX(MIN(tag->x, layout->width - tag->width), 0);
  tag->y = MAX(MIN(tag->y, layout->height - tag->height), 0);
  const int left = tag->x / layout->cell, top = tag->y / layout->cell;
  const int right = MIN(tag->x + tag->width, layout->width) / layout->cell;
  const int bottom = MIN(tag->y + tag->height, layout->height) / layout->cell;
  guint8 *first = layout->taken + left;
  for (gssize row = top; may_fail && row < bottom; row++)
    if (memchr(first + row * layout->columns, TRUE, right - left))
      return FALSE;
  for (gssize row = top; row < bottom; row++)
    memset(first + row * layout->columns, TRUE, right - left);
  return TRUE;
}
