#include "line.h"

#include "attributes.h"
#include "base/json.h"

#include <math.h>

#define NO_ENTRY (-1)

/* An attribute that an application gave one of these names is left out. */
static const char *const object_keys[] = {"label",   "class_id",  "score",    "box",
                                          "id",      "parent_id", "track_id", "predicted",
                                          "classes", "segments",  "error",    NULL};
static const char *const line_keys[] = {"source",  "frame",    "pts",      "time",  "stream_time",
                                        "width",   "height",   "inferred", "still", "classes",
                                        "objects", "segments", "error",    "zones", "lines",
                                        "events",  NULL};

static void open_labelled(GString *text, const char *label, int class_id, float score) {
  tdl_json_open(text, '{');
  tdl_json_string(tdl_json_key(text, "label"), label);
  if (class_id >= 0)
    tdl_json_unsigned(tdl_json_key(text, "class_id"), class_id);
  tdl_json_real(tdl_json_key(text, "score"), score, TDL_SCORE_DECIMALS);
}

static void append_classes(GString *text, const GArray *classes) {
  g_string_append_c(tdl_json_key(text, "classes"), '[');
  for (guint i = 0; i < classes->len; i++) {
    const TidlInferClass *class = &g_array_index(classes, TidlInferClass, i);
    open_labelled(text, class->label, class->class_id, class->score);
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

/* Adds pointers to the objects of an array. */
static void gather(GPtrArray *pointers, const GArray *objects) {
  for (guint i = 0; i < objects->len; i++)
    g_ptr_array_add(pointers, &g_array_index(objects, TidlInferObject, i));
}

static int best_first(gconstpointer a, gconstpointer b) {
  /* fmaxf() puts NaN last. */
  const float first = fmaxf((*(TidlInferObject *const *)a)->score, -INFINITY);
  const float second = fmaxf((*(TidlInferObject *const *)b)->score, -INFINITY);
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
    tdl_json_string(tdl_json_key(text, "error"), error);
  if (segments->len == 0)
    return;

  g_ptr_array_sort(segments, best_first);
  g_string_append_c(tdl_json_key(text, "segments"), '[');
  for (guint i = 0; i < segments->len; i++) {
    const TidlInferObject *segment = segments->pdata[i];
    open_labelled(text, segment->label, segment->class_id, segment->score);
    if (segment->mask)
      tdl_json_mask_members(text, segment->mask);
    g_string_append_c(text, '}');
  }
  g_string_append_c(text, ']');
}

static void append_object(GString *text, const EntryIndex *index, int id, gboolean with_id) {
  const TidlInferObject *object = TDL_META_OBJECT(index->meta, id);
  open_labelled(text, object->label, object->class_id, object->score);
  tdl_json_box(text, &object->box);
  if (with_id)
    tdl_json_unsigned(tdl_json_key(text, "id"), id);
  if (object->parent_id != TDL_NO_OBJECT)
    tdl_json_unsigned(tdl_json_key(text, "parent_id"), object->parent_id);
  if (object->track_id != 0)
    tdl_json_unsigned(tdl_json_key(text, "track_id"), object->track_id);
  if (object->predicted)
    g_string_append(tdl_json_key(text, "predicted"), "true");
  tdl_json_attributes(text, object->attributes, object_keys);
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

  g_string_append_c(tdl_json_key(text, "objects"), '[');
  for (guint i = 0; i < objects->len; i++)
    append_object(text, index, (TidlInferObject *)objects->pdata[i] - TDL_META_OBJECT(meta, 0),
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

  g_autoptr(GArray) classes = tdl_classes_new();
  for (int i = first[0]; i != NO_ENTRY; i = next[i])
    tdl_classes_merge(&classes, TDL_META_ENTRY(meta, i)->classes);
  append_classes(text, classes);
  append_objects(text, &index);
  g_autoptr(GPtrArray) attributes = tdl_meta_dup_attributes(meta);
  tdl_json_attributes(text, attributes, line_keys);
  append_segments_and_error(text, &index, TDL_NO_OBJECT);
  g_free(first);
  g_free(next);
}

static void append_count(GString *text, TdlShapeKind kind, const TdlClassCount *count) {
  if (kind == TDL_SHAPE_ZONE) {
    tdl_json_unsigned(tdl_json_key(text, "count"), count->count);
  } else {
    tdl_json_unsigned(tdl_json_key(text, "in"), count->in);
    tdl_json_unsigned(tdl_json_key(text, "out"), count->out);
  }
}

static void append_shapes(GString *text, const GArray *shapes, TdlShapeKind kind) {
  if (shapes->len == 0)
    return;
  g_string_append_c(tdl_json_key(text, kind == TDL_SHAPE_ZONE ? "zones" : "lines"), '[');
  for (guint i = 0; i < shapes->len; i++) {
    const TdlMetaShape *shape = TDL_META_SHAPE(shapes, i);
    tdl_json_open(text, '{');
    tdl_json_string(tdl_json_key(text, "name"), shape->name);
    append_count(text, kind, &(TdlClassCount){NULL, MAX(shape->count, 0), shape->in, shape->out});
    g_string_append_c(tdl_json_key(text, "classes"), '[');
    for (guint index = 0; shape->classes && index < shape->classes->len; index++) {
      const TdlClassCount *class = &g_array_index(shape->classes, TdlClassCount, index);
      tdl_json_open(text, '{');
      tdl_json_string(tdl_json_key(text, "label"), class->label);
      append_count(text, kind, class);
      g_string_append_c(text, '}');
    }
    g_string_append(text, "]}");
  }
  g_string_append_c(text, ']');
}

/* The times of what was `ago` nanoseconds before the frame. */
static void append_times(GString *text, const TdlFrameStamp *stamp, GstClockTime ago) {
  if (GST_CLOCK_TIME_IS_VALID(stamp->pts))
    tdl_json_unsigned(tdl_json_key(text, "pts"), stamp->pts - MIN(ago, stamp->pts));
  else
    g_string_append(tdl_json_key(text, "pts"), "null");
  if (GST_CLOCK_TIME_IS_VALID(stamp->stream_time))
    tdl_json_unsigned(tdl_json_key(text, "stream_time"),
                      stamp->stream_time - MIN(ago, stamp->stream_time));
  g_autoptr(GDateTime) time =
      stamp->time ? g_date_time_add(stamp->time, -(GTimeSpan)GST_TIME_AS_USECONDS(ago)) : NULL;
  if (time)
    tdl_json_time(tdl_json_key(text, "time"), time);
}

static void append_event(GString *text, const TdlFrameStamp *stamp, const TdlZoneEvent *event) {
  tdl_json_open(text, '{');
  tdl_json_string(tdl_json_key(text, "type"), tdl_event_type_name(event->type));
  tdl_json_string(tdl_json_key(text, "name"), event->name);
  if (event->track_id != 0) {
    tdl_json_unsigned(tdl_json_key(text, "track_id"), event->track_id);
    tdl_json_string(tdl_json_key(text, "label"), event->label);
  } else {
    tdl_json_unsigned(tdl_json_key(text, "count"), event->count);
  }
  if (event->ago > 0)
    append_times(text, stamp, (GstClockTime)(MIN(event->ago, G_MAXINT) * GST_SECOND + 0.5));
  if (event->dwell >= 0)
    tdl_json_real(tdl_json_key(text, "dwell"), (float)event->dwell, TDL_SCORE_DECIMALS);
  if (event->speed >= 0)
    tdl_json_real(tdl_json_key(text, "speed"), (float)event->speed, TDL_SCORE_DECIMALS);
  g_string_append_c(text, '}');
}

static void append_counts(GString *text, const TdlFrameStamp *stamp, const TdlMeta *meta) {
  if (meta->zones->len + meta->lines->len == 0)
    return;
  append_shapes(text, meta->zones, TDL_SHAPE_ZONE);
  append_shapes(text, meta->lines, TDL_SHAPE_LINE);
  g_string_append_c(tdl_json_key(text, "events"), '[');
  for (guint i = 0; i < meta->events->len; i++)
    append_event(text, stamp, &g_array_index(meta->events, TdlZoneEvent, i));
  g_string_append_c(text, ']');
}

void tdl_json_append_line(GString *text, const TdlFrameStamp *stamp, const TdlMeta *meta) {
  g_string_append_c(text, '{');
  tdl_json_string(tdl_json_key(text, "source"), stamp->source);
  tdl_json_unsigned(tdl_json_key(text, "frame"), stamp->number);
  append_times(text, stamp, 0);
  tdl_json_unsigned(tdl_json_key(text, "width"), meta->width);
  tdl_json_unsigned(tdl_json_key(text, "height"), meta->height);
  g_string_append(tdl_json_key(text, "inferred"), tdl_meta_is_inferred(meta) ? "true" : "false");
  if (tdl_meta_is_still(meta))
    g_string_append(tdl_json_key(text, "still"), "true");
  append_findings(text, meta);
  append_counts(text, stamp, meta);
  g_string_append(text, "}\n");
}
