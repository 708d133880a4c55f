#include "painter.h"

#include "layout.h"
#include "maps.h"
#include "shapes.h"

#include <math.h>
#include <string.h>

#define MIN_KEYPOINT_SCORE 0.3f
#define DARK 0x101418
#define LIGHT 0xffffff
#define ZONE_COLOUR 0x00b4ff
#define LINE_COLOUR 0xffd400
#define MAX_WORDS 6
#define MOST_STACKED 4

/* Neighbours differ most, since low class numbers and consecutive tracks are seen together. */
static const guint32 palette[] = {
    0x19d3a2, 0xff5a5f, 0x3d8bff, 0xffc531, 0xb45cff, 0xff8a2b, 0x2fd4f2, 0xff5cb8,
    0x9be22d, 0x6b5bff, 0xf4f05a, 0x0f9d8a, 0xd92b4b, 0x9cc4ff, 0x2fae3c, 0xffb3a1,
};

/* The joints of COCO's 17 keypoints: the head, the arms, the trunk and the legs. */
#define N_COCO_KEYPOINTS 17
static const guint8 coco_limbs[][2] = {
    {0, 1}, {0, 2},  {1, 3},  {2, 4},   {5, 7},   {7, 9},   {6, 8},   {8, 10},
    {5, 6}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16},
};

typedef struct {
  TdlCanvas *canvas;
  TdlTextCache *texts;
  TdlStyle style;
  TdlTagLayout *layout;
} Painter;

/* Words on a patch of colour. Each is rendered alone, as few words make up many tags. */
typedef struct {
  const TdlTextImage *words[MAX_WORDS];
  int n_words;
  int width, above_baseline, below_baseline;
} Tag;

static guint32 class_colour(const char *label, int class_id) {
  return palette[(class_id >= 0 ? (guint)class_id : g_str_hash(label)) % G_N_ELEMENTS(palette)];
}

static guint32 object_colour(const TidlInferObject *object) {
  return object->track_id != 0 ? palette[(object->track_id - 1) % G_N_ELEMENTS(palette)]
                               : class_colour(object->label, object->class_id);
}

static guint32 text_colour(guint32 ground) {
  const guint32 luma = (2 * (ground >> 16 & 255) + 7 * (ground >> 8 & 255) + (ground & 255)) / 10;
  return luma > 135 ? DARK : LIGHT;
}

static int word_gap(const Painter *painter) {
  return (painter->style.font_size + 2) / 3;
}

static void tag_add(const Painter *painter, Tag *tag, const char *text) {
  const TdlTextImage *word = tdl_text_cache_get(painter->texts, text);
  if (!word)
    return;
  tag->width += word->width + word_gap(painter) * (tag->n_words == 0 ? 2 : 1);
  tag->above_baseline = MAX(tag->above_baseline, word->baseline);
  tag->below_baseline = MAX(tag->below_baseline, word->height - word->baseline);
  tag->words[tag->n_words++] = word;
}

static void tag_add_number(const Painter *painter, Tag *tag, const char *prefix, guint64 number) {
  char text[32];
  g_snprintf(text, sizeof text, "%s%" G_GUINT64_FORMAT, prefix, number);
  tag_add(painter, tag, text);
}

static void tag_add_score(const Painter *painter, Tag *tag, float score) {
  if (!painter->style.show_scores || !(score >= 0 && score <= 1))
    return;
  char text[8];
  g_snprintf(text, sizeof text, "%d%%", (int)lrintf(100 * score));
  tag_add(painter, tag, text);
}

static int tag_height(const Tag *tag) {
  return tag->above_baseline + tag->below_baseline;
}

/* Draws the tag as near to `x`, `y` as the frame allows, unless it `gives_way` to one that is
 * there.
 */
static gboolean paint_tag(const Painter *painter, const Tag *tag, int x, int y, guint32 colour,
                          gboolean gives_way) {
  TdlCanvas *canvas = painter->canvas;
  TdlRect place = {x, y, tag->width, tag_height(tag)};
  if (!tdl_tag_layout_take(painter->layout, &place, gives_way))
    return FALSE;
  x = place.x;
  y = place.y;
  const TdlInk ground = tdl_canvas_mix(canvas, colour, TDL_OPAQUE);
  const TdlInk ink = tdl_canvas_mix(canvas, text_colour(colour), TDL_OPAQUE);
  tdl_canvas_fill(canvas, place, &ground);
  for (int i = 0; i < tag->n_words; i++) {
    const TdlTextImage *word = tag->words[i];
    x += word_gap(painter);
    const TdlRect rect = {x, y + tag->above_baseline - word->baseline, word->width, word->height};
    tdl_canvas_blend(canvas, rect, word->coverage, word->stride, &ink);
    x += word->width;
  }
  return TRUE;
}

/* The masks and maps among some attributes. */
static void paint_grids(const Painter *painter, const GPtrArray *attributes, guint32 colour) {
  const int opacity = (int)lrint(painter->style.mask_opacity * TDL_OPAQUE);
  for (guint i = 0; opacity > 0 && i < TDL_N_ATTRIBUTES(attributes); i++) {
    const TdlAttribute *attribute = attributes->pdata[i];
    if (attribute->kind == TDL_KIND_MAP) {
      tdl_draw_map(painter->canvas, attribute, colour, opacity);
    } else if (attribute->kind == TDL_KIND_MASK) {
      const TdlInk ink = tdl_canvas_mix(painter->canvas, colour, opacity);
      tdl_draw_mask(painter->canvas, &attribute->mask, &ink);
    }
  }
}

static void paint_mask(const Painter *painter, const TidlInferObject *object) {
  paint_grids(painter, object->attributes, object_colour(object));
}

static void paint_keypoints(const Painter *painter, const TidlInferObject *object,
                            const TdlInk *ink) {
  const gsize count = object->n_keypoints;
  const TidlInferKeypoint *points = object->keypoints;
  if (count == 0)
    return;
  const float radius = painter->style.line_width / 2.0f;
  for (gsize i = 0; count == N_COCO_KEYPOINTS && i < G_N_ELEMENTS(coco_limbs); i++) {
    const TidlInferKeypoint *from = &points[coco_limbs[i][0]], *to = &points[coco_limbs[i][1]];
    if (from->score >= MIN_KEYPOINT_SCORE && to->score >= MIN_KEYPOINT_SCORE)
      tdl_draw_line(painter->canvas, from, to, radius, ink);
  }
  const TdlInk centre = tdl_canvas_mix(painter->canvas, LIGHT, TDL_OPAQUE);
  for (const TidlInferKeypoint *point = points; point < points + count; point++)
    if (point->score >= MIN_KEYPOINT_SCORE) {
      tdl_draw_line(painter->canvas, point, point, 2 * radius + 1, ink);
      tdl_draw_line(painter->canvas, point, point, radius + 0.5f, &centre);
    }
}

static void stroke(const Painter *painter, TdlMetaPoint from, TdlMetaPoint to, const TdlInk *ink) {
  tdl_draw_line(painter->canvas, &(TidlInferKeypoint){from.x, from.y},
                &(TidlInferKeypoint){to.x, to.y}, painter->style.line_width / 2.0f, ink);
}

/* The four of a turned box, or NULL. */
static const TdlMetaPoint *find_corners(const TidlInferObject *object) {
  gsize count;
  const float *numbers = tdl_attribute_get_floats(tdl_object_find(object, TDL_CORNERS), &count);
  return count == 8 ? (const TdlMetaPoint *)numbers : NULL;
}

static void paint_shape(const Painter *painter, const TidlInferObject *object) {
  const TdlInk ink = tdl_canvas_mix(painter->canvas, object_colour(object), TDL_OPAQUE);
  const TdlMetaPoint *corners = find_corners(object);
  for (int i = 0; corners && i < 4; i++)
    stroke(painter, corners[i], corners[(i + 1) % 4], &ink);
  TdlRect rect;
  if (!corners && tdl_canvas_round_box(painter->canvas, &object->box, &rect))
    tdl_draw_outline(painter->canvas, rect, painter->style.line_width, &ink);
  paint_keypoints(painter, object, &ink);
}

/* Above a turned box, a tag starts or ends at the highest corner. */
static int tag_left(const Painter *painter, const Tag *tag, const TidlInferObject *object,
                    TdlRect rect) {
  const TdlMetaPoint *corners = find_corners(object), *highest = corners;
  for (int i = 1; corners && i < 4; i++)
    highest = corners[i].y < highest->y ? &corners[i] : highest;
  if (!highest)
    return rect.x;
  const int x = tdl_clamp_pixel(highest->x, painter->canvas->frame.width);
  return x < rect.x + rect.width / 2 ? x : MAX(x - tag->width, rect.x);
}

/* Above the box, else just inside its top, below it, or just inside its bottom. */
static gboolean paint_beside(const Painter *painter, const Tag *tag, const TidlInferObject *object,
                             TdlRect rect) {
  const int height = tag_height(tag), bottom = rect.y + rect.height;
  const int tops[] = {rect.y - height, rect.y, bottom, bottom - height};
  const int lefts[] = {tag_left(painter, tag, object, rect), rect.x + rect.width - tag->width};
  for (gsize i = 0; i < G_N_ELEMENTS(tops) * G_N_ELEMENTS(lefts); i++)
    if (paint_tag(painter, tag, lefts[i % 2], tops[i / 2], object_colour(object), TRUE))
      return TRUE;
  return FALSE;
}

static void paint_label(const Painter *painter, const TidlInferObject *object) {
  TdlRect rect;
  if (!tdl_canvas_round_box(painter->canvas, &object->box, &rect))
    return;
  Tag tag = {0};
  if (object->track_id != 0)
    tag_add_number(painter, &tag, "#", object->track_id);
  const char *text = tdl_attribute_get_text(tdl_object_find(object, TDL_TEXT));
  /* On a page of text, each line's label and score would hide the next line. */
  if (!text || !*text || strcmp(object->label, TDL_TEXT) != 0) {
    tag_add(painter, &tag, object->label);
    tag_add_score(painter, &tag, object->score);
  }
  if (text && *text)
    tag_add(painter, &tag, text);
  if (object->classes && object->classes->len > 0) {
    const TidlInferClass *best = &g_array_index(object->classes, TidlInferClass, 0);
    tag_add(painter, &tag, best->label);
    tag_add_score(painter, &tag, best->score);
  }
  if (paint_beside(painter, &tag, object, rect) || tag.n_words < 2)
    return;
  /* In a crowd only its first word may fit: the track's id, or else the label. */
  Tag first = {{tag.words[0]},
               1,
               tag.words[0]->width + 2 * word_gap(painter),
               tag.above_baseline,
               tag.below_baseline};
  paint_beside(painter, &first, object, rect);
}

/* Lists the frame's text and classes, then the colours of its segments, down the top left corner.
 */
static void paint_legend(const Painter *painter, const TdlScene *scene) {
  const int gap = word_gap(painter);
  g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
  int y = gap;
  for (guint i = 0; i < scene->attributes->len; i++) {
    const char *text = tdl_attribute_get_text(scene->attributes->pdata[i]);
    if (!text || !*text)
      continue;
    Tag tag = {0};
    tag_add(painter, &tag, text);
    paint_tag(painter, &tag, gap, y, DARK, FALSE);
    y += tag_height(&tag) + gap;
  }
  for (guint i = 0; i < scene->classes->len + scene->segments->len; i++) {
    Tag tag = {0};
    guint32 colour = DARK;
    if (i < scene->classes->len) {
      const TidlInferClass *class = scene->classes->pdata[i];
      tag_add(painter, &tag, class->label);
      tag_add_score(painter, &tag, class->score);
    } else {
      const TidlInferObject *segment = scene->segments->pdata[i - scene->classes->len];
      if (!g_hash_table_add(listed, (char *)segment->label))
        continue;
      tag_add(painter, &tag, segment->label);
      colour = object_colour(segment);
    }
    if (i > 0 && y + tag_height(&tag) > painter->canvas->frame.height)
      break;
    paint_tag(painter, &tag, gap, y, colour, FALSE);
    y += tag_height(&tag) + gap;
  }
}

static guint32 zone_colour(const TdlSceneShape *shown) {
  return shown->lit ? LIGHT : shown->kind == TDL_SHAPE_ZONE ? ZONE_COLOUR : LINE_COLOUR;
}

/* From a line's middle towards the side that is "in". */
static void paint_arrow(const Painter *painter, const TdlMetaPoint *ends, const TdlInk *ink) {
  const float dx = ends[1].x - ends[0].x, dy = ends[1].y - ends[0].y;
  const float scale = (3 + 1.5f * painter->style.line_width) / hypotf(dx, dy);
  const float x = dx * scale, y = dy * scale;
  const TdlMetaPoint foot = {ends[0].x + dx / 2, ends[0].y + dy / 2};
  const TdlMetaPoint tip = {foot.x - 3 * y, foot.y + 3 * x};
  stroke(painter, foot, tip, ink);
  stroke(painter, tip, (TdlMetaPoint){tip.x + y + x, tip.y - x + y}, ink);
  stroke(painter, tip, (TdlMetaPoint){tip.x + y - x, tip.y - x - y}, ink);
}

static void paint_zone(const Painter *painter, const TdlSceneShape *shown) {
  const TdlInk ink = tdl_canvas_mix(painter->canvas, zone_colour(shown), TDL_OPAQUE);
  gsize count;
  const TdlMetaPoint *points = tdl_meta_shape_get_points(shown->shape, &count);
  for (gsize i = shown->kind == TDL_SHAPE_LINE; i < count; i++)
    stroke(painter, points[(i + count - 1) % count], points[i], &ink);
  if (shown->kind == TDL_SHAPE_LINE && count == 2)
    paint_arrow(painter, points, &ink);
}

/* Above the shape's first point, so that the user can place it. */
static void paint_counts(const Painter *painter, const TdlSceneShape *shown) {
  const TdlMetaShape *shape = shown->shape;
  gsize count;
  const TdlMetaPoint *points = tdl_meta_shape_get_points(shape, &count);
  if (count == 0)
    return;
  Tag tag = {0};
  g_autofree char *name = g_strconcat(shape->name, ":", NULL);
  tag_add(painter, &tag, name);
  if (shown->kind == TDL_SHAPE_ZONE) {
    tag_add_number(painter, &tag, "", MAX(shape->count, 0));
  } else {
    tag_add_number(painter, &tag, "in ", shape->in);
    tag_add_number(painter, &tag, "out ", shape->out);
  }
  const int x = tdl_clamp_pixel(points->x, painter->canvas->frame.width);
  const int y = tdl_clamp_pixel(points->y, painter->canvas->frame.height);
  /* Shapes that share that point have theirs one below the other. */
  for (int row = -1; row <= MOST_STACKED; row++)
    if (paint_tag(painter, &tag, x, y + row * tag_height(&tag), zone_colour(shown),
                  row < MOST_STACKED))
      break;
}

/* Backwards, so that the best lies on top. */
static void paint_each(const Painter *painter, const GPtrArray *objects,
                       void (*paint)(const Painter *, const TidlInferObject *)) {
  for (guint i = objects->len; i-- > 0;)
    paint(painter, objects->pdata[i]);
}

void tdl_paint_scene(TdlCanvas *canvas, const TdlScene *scene, const TdlStyle *style,
                     TdlTextCache *texts) {
  Painter painter = {canvas, texts, *style};
  const int side = (int)sqrt((double)canvas->frame.width * canvas->frame.height);
  if (style->line_width == 0)
    painter.style.line_width = MAX((side + 180) / 360, 2);
  if (style->font_size == 0)
    painter.style.font_size = MAX(side / 56, 11);

  paint_grids(&painter, scene->attributes, palette[0]);
  paint_each(&painter, scene->segments, paint_mask);
  paint_each(&painter, scene->objects, paint_mask);
  for (guint i = 0; i < scene->shapes->len; i++)
    paint_zone(&painter, &g_array_index(scene->shapes, TdlSceneShape, i));
  paint_each(&painter, scene->objects, paint_shape);
  if (style->show_labels) {
    tdl_text_cache_begin_frame(texts, painter.style.font_size, canvas->frame.width * 2 / 3);
    g_auto(TdlTagLayout) layout;
    tdl_tag_layout_init(painter.layout = &layout, canvas->frame.width, canvas->frame.height);
    paint_legend(&painter, scene);
    for (guint i = 0; i < scene->shapes->len; i++)
      paint_counts(&painter, &g_array_index(scene->shapes, TdlSceneShape, i));
    for (guint i = 0; i < scene->objects->len; i++)
      paint_label(&painter, scene->objects->pdata[i]);
  }
}
