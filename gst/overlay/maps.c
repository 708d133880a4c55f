#include "maps.h"

#include "between.h"
#include "shapes.h"
#include "vision/grid.h"

#include <math.h>
#include <string.h>

#define N_LEVELS 256

/* Ever lighter, so that the order shows to the colour-blind too. */
static const guint32 scale[] = {0x10083c, 0x4a2ab0, 0xc83c8c, 0xff8c28, 0xfff08c};

static guint32 scale_colour(int level) {
  const int last = G_N_ELEMENTS(scale) - 1, top = N_LEVELS - 1;
  const int stop = MIN(level * last / top, last - 1), share = level * last - stop * top;
  guint32 colour = 0;
  for (int shift = 0; shift < 24; shift += 8)
    colour |=
        ((scale[stop] >> shift & 255) * (top - share) + (scale[stop + 1] >> shift & 255) * share) /
            top
        << shift;
  return colour;
}

static float blend(float before, float after, float weight) {
  return before + (after - before) * weight;
}

void tdl_draw_map(TdlCanvas *canvas, const TdlAttribute *attribute, guint32 tint, int opacity) {
  const TidlInferMap *map = &attribute->map;
  TdlRect rect;
  if (map->n_values == 0 || !tdl_canvas_round_box(canvas, &map->box, &rect))
    return;
  const gboolean is_matte = strcmp(attribute->name, TDL_MATTE) == 0;
  float least = 0, most = 1;
  if (!is_matte)
    tdl_map_get_range(map, &least, &most);
  const float gain = most > least ? (N_LEVELS - 1) / (most - least) : 0;
  TdlInk inks[N_LEVELS];
  for (int level = 0; level < N_LEVELS; level++)
    inks[level] = is_matte ? tdl_canvas_mix(canvas, tint, opacity * level / (N_LEVELS - 1))
                           : tdl_canvas_mix(canvas, scale_colour(level), opacity);

  g_autofree TdlBetween *across = g_new(TdlBetween, rect.width);
  for (int x = 0; x < rect.width; x++)
    across[x] = tdl_between(rect.x + x, map->box.x, map->box.width, map->columns);
  g_autofree float *row = g_new0(float, map->columns);
  g_autofree guint8 *levels = g_malloc_n(rect.height, rect.width);
  guint8 *next = levels;
  for (int y = 0; y < rect.height; y++) {
    const TdlBetween down = tdl_between(rect.y + y, map->box.y, map->box.height, map->rows);
    const float *upper = map->values + (gsize)down.before * map->columns;
    const float *lower = map->values + (gsize)down.after * map->columns;
    for (int column = 0; column < map->columns; column++)
      row[column] = (blend(upper[column], lower[column], down.weight) - least) * gain + 0.5f;
    for (const TdlBetween *place = across; place < across + rect.width; place++) {
      const float level = blend(row[place->before], row[place->after], place->weight);
      *next++ = level > 0 ? (guint8)MIN(level, N_LEVELS - 1) : 0;
    }
  }
  tdl_canvas_blend_inks(canvas, rect, levels, inks);
}
