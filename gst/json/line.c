/* The text is written directly: json-glib's tree costs an allocation for every number, and its
 * generator gives 17 digits and writes NaN, which JSON lacks. */
#include "line.h"

#include <math.h>

#define PIXEL_DECIMALS 2
#define SCORE_DECIMALS 4
#define NO_ENTRY (-1)

static void append_unsigned(GString *text, guint64 value) {
  char digits[20], *end = digits + sizeof digits, *first = end;
  do
    *--first = (char)('0' + value % 10);
  while (value /= 10);
  g_string_append_len(text, first, end - first);
}

static void append_real(GString *text, float value, int decimals) {
  if (!isfinite(value)) {
    g_string_append(text, "null");
    return;
  }
  if (fabsf(value) >= 1e12f) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(text, g_ascii_formatd(digits, sizeof digits, "%.6e", value));
    return;
  }
  guint one = 10; /* There is always a decimal. */
  while (--decimals > 0)
    one *= 10;
  const guint64 scaled = llrint(fabs((double)value) * one);
  if (value < 0 && scaled > 0)
    g_string_append_c(text, '-');
  append_unsigned(text, scaled / one);
  g_string_append_c(text, '.');
  guint fraction = scaled % one;
  do {
    one /= 10;
    g_string_append_c(text, (char)('0' + fraction / one));
    fraction %= one;
  } while (fraction > 0 && one > 1);
}

/* Readers that split text into lines also split at some of these. */
static gboolean is_control(gunichar c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029;
}

static void append_string(GString *text, const char *string) {
  g_autofree char *repaired =
      g_utf8_validate(string, -1, NULL) ? NULL : g_utf8_make_valid(string, -1);
  g_string_append_c(text, '"');
  for (const char *at = repaired ? repaired : string; *at; at = g_utf8_next_char(at)) {
    const gunichar c = g_utf8_get_char(at);
    if (c == '"' || c == '\\')
      g_string_append_c(text, '\\');
    if (is_control(c))
      g_string_append_printf(text, "\\u%04x", c);
    else
      g_string_append_len(text, at, g_utf8_next_char(at) - at);
  }
  g_string_append_c(text, '"');
}

/* Puts a comma before all but the first item of an array or object. */
static void next_item(GString *text) {
  const char last = text->str[text->len - 1];
  if (last != '[' && last != '{')
    g_string_append_c(text, ',');
}

static void open_item(GString *text, char bracket) {
  next_item(text);
  g_string_append_c(text, bracket);
}

/* Returns `text`, for the value. */
static GString *key(GString *text, const char *name) {
  open_item(text, '"');
  g_string_append(text, name);
  return g_string_append(text, "\":");
}

static void append_box(GString *text, const TidlInferBox *box) {
  const float values[] = {box->x, box->y, box->width, box->height};
  g_string_append_c(key(text, "box"), '[');
  for (gsize i = 0; i < G_N_ELEMENTS(values); i++) {
    next_item(text);
    append_real(text, values[i], PIXEL_DECIMALS);
  }
  g_string_append_c(text, ']');
}

static void open_labelled(GString *text, const char *label, int class_id, float score) {
  open_item(text, '{');
  append_string(key(text, "label"), label);
  if (class_id >= 0)
    append_unsigned(key(text, "class_id"), class_id);
  append_real(key(text, "score"), score, SCORE_DECIMALS);
}

static void append_classes(GString *text, const GArray *classes) {
  g_string_append_c(key(text, "classes"), '[');
  for (guint i = 0; i < classes->len; i++) {
    const TdlMetaClass *class = &g_array_index(classes, TdlMetaClass, i);
    open_labelled(text, class->label, class->class_id, class->score);
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

static void append_keypoints(GString *text, const TdlMetaObject *object) {
  gsize count;
  const TidlInferKeypoint *points = tdl_meta_object_get_keypoints(object, &count);
  g_string_append_c(key(text, "keypoints"), '[');
  for (gsize i = 0; i < count; i++) {
    open_item(text, '[');
    append_real(text, points[i].x, PIXEL_DECIMALS);
    append_real(g_string_append_c(text, ','), points[i].y, PIXEL_DECIMALS);
    append_real(g_string_append_c(text, ','), points[i].score, SCORE_DECIMALS);
    g_string_append_c(text, ']');
  }
  g_string_append_c(text, ']');
}

static void append_mask_members(GString *text, const TdlMetaMask *mask) {
  append_box(text, &mask->box);
  g_string_append_printf(key(text, "size"), "[%d,%d]", mask->rows, mask->columns);
  g_string_append_c(key(text, "counts"), '[');
  gsize n_counts;
  const guint32 *counts = tdl_meta_mask_get_counts(mask, &n_counts);
  for (gsize i = 0; i < n_counts; i++) {
    next_item(text);
    append_unsigned(text, counts[i]);
  }
  g_string_append_c(text, ']');
}

/* Adds pointers to the objects of an array. */
static void gather(GPtrArray *pointers, const GArray *objects) {
  for (guint i = 0; i < objects->len; i++)
    g_ptr_array_add(pointers, &g_array_index(objects, TdlMetaObject, i));
}

static int best_first(gconstpointer a, gconstpointer b) {
  /* fmaxf() puts NaN last. */
  const float first = fmaxf((*(TdlMetaObject *const *)a)->score, -INFINITY);
  const float second = fmaxf((*(TdlMetaObject *const *)b)->score, -INFINITY);
  return (first < second) - (first > second);
}

/* The entries of each object, and of the frame, as linked lists. */
typedef struct {
  const TdlMeta *meta;
  int *first; /* By object id + 1. */
  int *next;  /* By entry. */
} EntryIndex;

/* Writes what the entries on an object, or on the frame, have besides classes. */
static void append_segments_and_error(GString *text, const EntryIndex *index, int object_id) {
  if (index->first[object_id + 1] == NO_ENTRY)
    return;
  g_autoptr(GPtrArray) segments = g_ptr_array_new();
  const char *error = NULL;
  for (int i = index->first[object_id + 1]; i != NO_ENTRY; i = index->next[i]) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(index->meta, i);
    gather(segments, entry->segments);
    if (entry->status == TDL_STATUS_FAILED && !error)
      error = entry->error ? entry->error : "inference failed";
  }
  if (error)
    append_string(key(text, "error"), error);
  if (segments->len == 0)
    return;

  g_ptr_array_sort(segments, best_first);
  g_string_append_c(key(text, "segments"), '[');
  for (guint i = 0; i < segments->len; i++) {
    const TdlMetaObject *segment = segments->pdata[i];
    open_labelled(text, segment->label, segment->class_id, segment->score);
    append_mask_members(text, &segment->mask);
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

static void append_object(GString *text, const EntryIndex *index, int id, gboolean with_id) {
  const TdlMetaObject *object = TDL_META_OBJECT(index->meta, id);
  open_labelled(text, object->label, object->class_id, object->score);
  append_box(text, &object->box);
  if (with_id)
    append_unsigned(key(text, "id"), id);
  if (object->parent_id != TDL_NO_OBJECT)
    append_unsigned(key(text, "parent_id"), object->parent_id);
  if (object->track_id != 0)
    append_unsigned(key(text, "track_id"), object->track_id);
  if (object->predicted)
    g_string_append(key(text, "predicted"), "true");
  if (object->keypoints)
    append_keypoints(text, object);
  if (object->mask.counts) {
    g_string_append_c(key(text, "mask"), '{');
    append_mask_members(text, &object->mask);
    g_string_append_c(text, '}');
  }
  if (object->classes)
    append_classes(text, object->classes);
  append_segments_and_error(text, index, id);
  g_string_append_c(text, '}');
}

static void append_objects(GString *text, const EntryIndex *index) {
  const TdlMeta *meta = index->meta;
  gboolean has_children = FALSE;
  for (guint id = 0; id < meta->objects->len; id++)
    has_children |= TDL_META_OBJECT(meta, id)->parent_id != TDL_NO_OBJECT;
  g_autoptr(GPtrArray) objects = g_ptr_array_sized_new(meta->objects->len);
  gather(objects, meta->objects);
  g_ptr_array_sort(objects, best_first);

  g_string_append_c(key(text, "objects"), '[');
  for (guint i = 0; i < objects->len; i++)
    append_object(text, index, (TdlMetaObject *)objects->pdata[i] - TDL_META_OBJECT(meta, 0),
                  has_children);
  g_string_append_c(text, ']');
}

static void append_findings(GString *text, const TdlMeta *meta) {
  int *first = g_new(int, meta->objects->len + 1);
  int *next = g_new0(int, meta->entries->len + 1);
  for (guint i = 0; i <= meta->objects->len; i++)
    first[i] = NO_ENTRY;
  for (int i = (int)meta->entries->len - 1; i >= 0; i--) {
    int *head = &first[TDL_META_ENTRY(meta, i)->object_id + 1];
    next[i] = *head;
    *head = i;
  }
  const EntryIndex index = {meta, first, next};

  g_autoptr(GArray) classes = tdl_meta_classes_new();
  for (int i = first[0]; i != NO_ENTRY; i = next[i])
    tdl_meta_classes_merge(classes, TDL_META_ENTRY(meta, i)->classes);
  append_classes(text, classes);
  append_objects(text, &index);
  append_segments_and_error(text, &index, TDL_NO_OBJECT);
  g_free(first);
  g_free(next);
}

static void append_shapes(GString *text, const GArray *shapes, TdlShapeKind kind) {
  if (shapes->len == 0)
    return;
  g_string_append_c(key(text, kind == TDL_SHAPE_ZONE ? "zones" : "lines"), '[');
  for (guint i = 0; i < shapes->len; i++) {
    const TdlMetaShape *shape = TDL_META_SHAPE(shapes, i);
    open_item(text, '{');
    append_string(key(text, "name"), shape->name);
    if (kind == TDL_SHAPE_ZONE) {
      append_unsigned(key(text, "count"), MAX(shape->count, 0));
    } else {
      append_unsigned(key(text, "in"), shape->in);
      append_unsigned(key(text, "out"), shape->out);
    }
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

static void append_counts(GString *text, const TdlMeta *meta) {
  if (meta->zones->len + meta->lines->len == 0)
    return;
  append_shapes(text, meta->zones, TDL_SHAPE_ZONE);
  append_shapes(text, meta->lines, TDL_SHAPE_LINE);
  g_string_append_c(key(text, "events"), '[');
  for (guint i = 0; i < meta->events->len; i++) {
    const TdlZoneEvent *event = &g_array_index(meta->events, TdlZoneEvent, i);
    open_item(text, '{');
    append_string(key(text, "type"), tdl_event_type_name(event->type));
    append_string(key(text, "name"), event->name);
    append_unsigned(key(text, "track_id"), event->track_id);
    append_string(key(text, "label"), event->label);
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

void tdl_json_append_line(GString *text, const TdlFrameStamp *stamp, const TdlMeta *meta) {
  g_string_append_c(text, '{');
  append_string(key(text, "source"), stamp->source);
  append_unsigned(key(text, "frame"), stamp->number);
  if (GST_CLOCK_TIME_IS_VALID(stamp->pts))
    append_unsigned(key(text, "pts"), stamp->pts);
  else
    g_string_append(key(text, "pts"), "null");
  if (stamp->time) {
    g_autofree char *second = g_date_time_format(stamp->time, "%Y-%m-%dT%H:%M:%S");
    g_string_append_printf(key(text, "time"), "\"%s.%03dZ\"", second,
                           g_date_time_get_microsecond(stamp->time) / 1000);
  }
  append_unsigned(key(text, "width"), meta->width);
  append_unsigned(key(text, "height"), meta->height);
  const gboolean inferred =
      meta->entries->len > 0 && tdl_meta_inferred_by(meta, TDL_META_ENTRY(meta, 0)->element);
  g_string_append(key(text, "inferred"), inferred ? "true" : "false");
  append_findings(text, meta);
  append_counts(text, meta);
  g_string_append(text, "}\n");
}
