/* Puts a frame's results into its meta. A region's tiles keep their own entries and tensors, and
 * what they found is merged and given to the region. */
#include "analytics/text_line.h"
#include "analytics/zones/outline.h"
#include "frame.h"
#include "meta/internal.h"
#include "vision/grid.h"

typedef struct {
  TdlMeta *meta;
  const TdlSetup *setup;
  const TdlTiling *tiling;
  const char *element;
  const TdlFrameRequest *views; /* The region, then its tiles; or the parts of a line. */
  guint n_views;
} Region;

/* An object stands where it does for zones. */
static gboolean is_ignored(const Region *region, const TidlInferBox *box) {
  const GArray *areas = region->setup->ignored;
  const TdlSpot feet = {(box->x + box->width / 2.0) / region->meta->width,
                        ((double)box->y + box->height) / region->meta->height};
  for (guint i = 0; i < areas->len; i++)
    if (tdl_outline_contains(&g_array_index(areas, TdlOutline, i), feet))
      return TRUE;
  return FALSE;
}

static void add_sightings(GArray *sightings, const TdlFrameRequest *view, gboolean weak) {
  const TidlInferObject *(*get)(const TidlInferResult *, guint) =
      weak ? tidlinfer_result_get_weak_object : tidlinfer_result_get_object;
  TdlSighting sighting = {.view = view->region, .weak = weak};
  for (guint i = 0; (sighting.object = get(view->result, i)); i++)
    g_array_append_val(sightings, sighting);
}

/* Returns FALSE if there may be more objects than were added. */
static gboolean add_objects(const Region *region) {
  g_autoptr(GArray) sightings = g_array_new(FALSE, FALSE, sizeof(TdlSighting));
  gboolean is_truncated = FALSE;
  for (guint v = 0; v < region->n_views; v++) {
    is_truncated |= tidlinfer_result_is_truncated(region->views[v].result);
    add_sightings(sightings, &region->views[v], FALSE);
    add_sightings(sightings, &region->views[v], TRUE);
  }
  g_autoptr(GArray) merged =
      region->n_views == 1 ? g_array_ref(sightings)
                           : tdl_merge_sightings(&region->views->region,
                                                 (TdlSighting *)sightings->data, sightings->len);

  guint added[2] = {0, 0};
  for (guint i = 0; i < merged->len; i++) {
    const TdlSighting *found = &g_array_index(merged, TdlSighting, i);
    const gboolean ignored = is_ignored(region, &found->object->box);
    if (ignored ? found->weak : added[found->weak]++ >= region->setup->max_detections)
      continue;
    TidlInferObject *object =
        (found->weak || ignored ? tdl_meta_add_weak_object : tdl_meta_add_object)(
            region->meta, region->element, region->views->object_id, found->object);
    if (ignored)
      tdl_object_take(object, tdl_attribute_new_number(TDL_IGNORED, 1));
  }
  return !is_truncated && added[FALSE] <= region->setup->max_detections;
}

/* Keeps the first of each class, up to `limit` of them. */
static void drop_repeats(GArray *classes, guint limit) {
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  TidlInferClass *all = (TidlInferClass *)classes->data;
  guint kept = 0;
  for (guint i = 0; i < classes->len && kept < limit; i++) {
    const TidlInferClass class = all[i];
    if (g_hash_table_add(seen, GINT_TO_POINTER(class.class_id))) {
      all[i] = all[kept];
      all[kept++] = class;
    }
  }
  g_array_set_size(classes, kept);
}

/* Keeps the best score of each class. */
static void merge_classes(const Region *region, TdlMetaEntry *entries) {
  GArray *classes = entries->classes;
  for (guint v = 1; v < region->n_views; v++) {
    tdl_classes_merge(&classes, entries[v].classes);
    g_array_set_size(entries[v].classes, 0);
    drop_repeats(classes, region->setup->max_detections);
  }
}

/* Each place takes its values from the tile whose middle is nearest. What has no places, such as
 * text, is the whole region's. */
static void merge_attributes(const Region *region, TdlMetaEntry *entries) {
  const TidlInferBox *area = &region->views->region;
  g_autoptr(GPtrArray) own = tdl_attributes_ref(entries->attributes);
  g_autofree TdlPiece *pieces = g_new(TdlPiece, region->n_views);
  for (guint i = 0; i < TDL_N_ATTRIBUTES(own); i++) {
    const TdlAttribute *like = own->pdata[i];
    pieces[0] = (TdlPiece){like, *area};
    for (guint v = 1; v < region->n_views; v++)
      pieces[v] = (TdlPiece){tdl_attributes_find(entries[v].attributes, like->name),
                             tdl_tile_core(area, region->tiling, (int)v - 1)};
    tdl_attributes_take(&entries->attributes, tdl_join_pieces(like, area, pieces, region->n_views));
  }
  for (guint v = 1; v < region->n_views; v++)
    tdl_attributes_clear(&entries[v].attributes);
}

/* Each pixel takes its class from the tile whose middle is nearest. */
static void stitch_segment(const Region *region, const TidlInferObject *like, GArray *segments) {
  const TidlInferBox *area = &region->views->region;
  g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(TdlPiece));
  for (guint v = 1; v < region->n_views; v++) {
    const TidlInferObject *segment;
    for (guint i = 0; (segment = tidlinfer_result_get_segment(region->views[v].result, i)); i++) {
      if (segment->class_id != like->class_id)
        continue;
      const TdlPiece piece = {tdl_object_find(segment, TDL_MASK),
                              tdl_tile_core(area, region->tiling, (int)v - 1)};
      g_array_append_val(pieces, piece);
    }
  }
  g_autoptr(TdlAttribute) mask =
      tdl_join_pieces(tdl_object_find(like, TDL_MASK), area, (TdlPiece *)pieces->data, pieces->len);
  const TidlInferObject whole = {like->label, like->class_id, tdl_mask_coverage(&mask->mask),
                                 *area};
  if (whole.score > 0)
    tdl_object_take(
        tdl_meta_objects_append(segments, region->element, region->views->object_id, &whole),
        g_steal_pointer(&mask));
}

static int best_segment_first(gconstpointer first, gconstpointer second) {
  const float a = ((const TidlInferObject *)first)->score,
              b = ((const TidlInferObject *)second)->score;
  return (a < b) - (a > b);
}

static void merge_segments(const Region *region, TdlMetaEntry *entries) {
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  g_array_set_size(entries->segments, 0);
  for (guint v = 1; v < region->n_views; v++) {
    g_array_set_size(entries[v].segments, 0);
    const TidlInferObject *segment;
    for (guint i = 0; (segment = tidlinfer_result_get_segment(region->views[v].result, i)); i++) {
      if (g_hash_table_add(seen, GINT_TO_POINTER(segment->class_id)))
        stitch_segment(region, segment, entries->segments);
    }
  }
  g_array_sort(entries->segments, best_segment_first);
}

static void join_line(const Region *region, TdlMetaEntry *entries) {
  const guint count = region->views->n_parts;
  g_autofree const GPtrArray **parts = g_new0(const GPtrArray *, count);
  for (guint v = 0; v < region->n_views; v++)
    parts[region->views[v].part] = entries[v].attributes;
  GPtrArray *joined = tdl_line_join(region->views->line, parts, count);
  for (guint v = 0; v < region->n_views; v++)
    tdl_attributes_clear(&entries[v].attributes);
  entries->attributes = joined;
}

static void add_region(const Region *region) {
  TdlMeta *meta = region->meta;
  const guint first = meta->entries->len;
  for (const TdlFrameRequest *view = region->views; view < region->views + region->n_views; view++)
    tdl_meta_add_result(meta, region->element, region->setup->engine->name, view->object_id,
                        &view->region, view->result);
  TdlMetaEntry *entries = TDL_META_ENTRY(meta, first);
  if (region->views->n_parts > 0) {
    join_line(region, entries);
  } else if (region->n_views > 1) {
    merge_classes(region, entries);
    merge_attributes(region, entries);
    merge_segments(region, entries);
  }
  if (!add_objects(region))
    entries->incomplete =
        g_strdup("there are more objects than max-detections, or the model's own limit, allows");
  tdl_attributes_remove(&entries->attributes, TDL_LETTERS); /* They only serve to join parts. */
  tdl_meta_describe_object(meta, entries);
}

GstBuffer *tdl_frame_finish(TdlFrame *frame, const char *element) {
  const TdlSetup *setup = frame->setup;
  const guint count = frame->requests->len, first = frame->meta->entries->len;
  for (guint i = 0, end = 0; i < count; i = end) {
    const int object_id = TDL_FRAME_REQUEST(frame, i)->object_id;
    while (end < count && TDL_FRAME_REQUEST(frame, end)->object_id == object_id)
      end++;
    const Region region = {frame->meta, setup, &frame->tiling, element, TDL_FRAME_REQUEST(frame, i),
                           end - i};
    add_region(&region);
    tdl_tensor_group_identify(setup->tensors, TDL_META_ENTRY(frame->meta, first + i));
  }
  if (frame->error || count == 0) {
    TdlMetaEntry *entry = tdl_meta_add_entry(frame->meta, element, setup->engine->name,
                                             frame->error ? TDL_STATUS_FAILED : TDL_STATUS_SKIPPED,
                                             TDL_NO_OBJECT, NULL);
    entry->error = frame->error ? g_utf8_make_valid(frame->error->message, -1) : NULL;
  }
  for (guint i = first; i < frame->meta->entries->len; i++) {
    TdlMetaEntry *entry = TDL_META_ENTRY(frame->meta, i);
    entry->decoder = g_strdup(setup->decoder);
    if (!entry->incomplete)
      entry->incomplete = g_strdup(frame->lost_class);
    if (frame->is_still)
      entry->status = TDL_STATUS_STILL;
  }

  GstBuffer *buffer = gst_buffer_make_writable(g_steal_pointer(&frame->buffer));
  tdl_meta_write(frame->meta, buffer);
  return buffer;
}
