/* Adds a meta's findings to the buffer's GstAnalyticsRelationMeta. */
#include "internal.h"

/* The relation meta keeps a byte for each pair of entries. */
#define MAX_ENTRIES 4096
/* It grows by its first size, with a copy each time. */
#define MIN_ENTRIES 32
#define BYTES_AN_ENTRY 64
/* A GRAY8 picture has these besides 0. */
#define MAX_REGIONS 255

static gboolean has_room(TdlRelations *relations) {
  return gst_analytics_relation_get_length(relations) < MAX_ENTRIES;
}

static void relate(TdlRelations *relations, GstAnalyticsRelTypes type, guint from, guint to) {
  gst_analytics_relation_meta_set_relation(relations, type, from, to);
}

static void add_detection(TdlRelations *relations, const TdlMeta *meta, TidlInferObject *object) {
  const GstVideoRectangle box = tdl_meta_box_to_pixels(meta, &object->box);
  GstAnalyticsODMtd detection;
  if (!gst_analytics_relation_meta_add_od_mtd(relations, g_quark_from_string(object->label), box.x,
                                              box.y, box.w, box.h, object->score, &detection))
    return;
  object->analytics_id = (int)detection.id;

  const int parent = object->parent_id == TDL_NO_OBJECT
                         ? TDL_NO_OBJECT
                         : TDL_META_OBJECT(meta, object->parent_id)->analytics_id;
  if (parent != TDL_NO_OBJECT) {
    relate(relations, GST_ANALYTICS_REL_TYPE_CONTAIN, parent, detection.id);
    relate(relations, GST_ANALYTICS_REL_TYPE_IS_PART_OF, detection.id, parent);
  }
  GstAnalyticsMtd mask;
  if (object->mask &&
      tdl_masks_mirror(relations, GST_SEGMENTATION_TYPE_INSTANCE, object, 1, &mask)) {
    relate(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, detection.id, mask.id);
    relate(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, mask.id, detection.id);
  }
}

static void add_track(TdlRelations *relations, const TidlInferObject *object) {
  GstAnalyticsTrackingMtd track;
  if (!gst_analytics_relation_meta_add_tracking_mtd(relations, object->track_id, object->first_seen,
                                                    &track))
    return;
  gst_analytics_tracking_mtd_update_last_seen(&track, object->last_seen);
  relate(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, object->analytics_id, track.id);
}

/* Returns FALSE if there was none to add. */
static gboolean add_classes(TdlRelations *relations, const GArray *classes, gboolean all,
                            GstAnalyticsClsMtd *added) {
  if (!classes)
    return FALSE;
  g_autofree float *scores = g_new(float, classes->len);
  g_autofree GQuark *labels = g_new(GQuark, classes->len);
  gsize count = 0;
  for (guint i = 0; i < classes->len; i++) {
    const TidlInferClass *class = &g_array_index(classes, TidlInferClass, i);
    if (all || !class->mirrored) {
      scores[count] = class->score;
      labels[count++] = g_quark_from_string(class->label);
    }
  }
  return count > 0 &&
         gst_analytics_relation_meta_add_cls_mtd(relations, count, scores, labels, added);
}

static void mirror_object(TdlRelations *relations, const TdlMeta *meta, TidlInferObject *object) {
  const gboolean is_new = object->analytics_id == TDL_NO_OBJECT;
  if (is_new)
    add_detection(relations, meta, object);
  if (object->analytics_id == TDL_NO_OBJECT)
    return;
  if (object->track_id != 0 && (is_new || !object->track_mirrored))
    add_track(relations, object);
  GstAnalyticsClsMtd classes;
  if (add_classes(relations, object->classes, is_new, &classes))
    relate(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, object->analytics_id, classes.id);
}

/* One picture, and the classes that name its regions. */
static void add_segments(TdlRelations *relations, const TidlInferObject *segments, guint count,
                         int detection) {
  float scores[MAX_REGIONS];
  GQuark labels[MAX_REGIONS];
  for (guint i = 0; i < count; i++) {
    scores[i] = segments[i].score;
    labels[i] = g_quark_from_string(segments[i].label);
  }
  GstAnalyticsMtd picture, names;
  if (!tdl_masks_mirror(relations, GST_SEGMENTATION_TYPE_SEMANTIC, segments, count, &picture) ||
      !gst_analytics_relation_meta_add_cls_mtd(relations, count, scores, labels, &names))
    return;
  relate(relations, GST_ANALYTICS_REL_TYPE_N_TO_N, picture.id, names.id);
  if (detection != TDL_NO_OBJECT)
    relate(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, detection, picture.id);
}

static void mirror_segments(TdlRelations *relations, const GArray *all, int detection) {
  for (guint start = 0, count; start < all->len; start += count) {
    const TidlInferObject *segments = &g_array_index(all, TidlInferObject, start);
    count = 1;
    while (count < MIN(all->len - start, MAX_REGIONS) &&
           tdl_masks_share_grid(segments->mask, segments[count].mask))
      count++;
    add_segments(relations, segments, count, detection);
  }
}

static void mirror_entry(TdlRelations *relations, const TdlMeta *meta, const TdlMetaEntry *entry,
                         GstBuffer *buffer) {
  if (entry->object_id == TDL_NO_OBJECT) {
    GstAnalyticsClsMtd classes;
    add_classes(relations, entry->classes, TRUE, &classes);
    mirror_segments(relations, entry->segments, TDL_NO_OBJECT);
    tdl_tensors_mirror_frame(entry, buffer);
    return;
  }
  const int detection = TDL_META_OBJECT(meta, entry->object_id)->analytics_id;
  if (detection != TDL_NO_OBJECT && has_room(relations)) {
    mirror_segments(relations, entry->segments, detection);
    tdl_tensors_mirror_object(entry, relations, detection);
  }
}

/* GStreamer's overlay keeps its picture through frames that have no relation meta, so a frame that
 * was skipped gets none. */
static gboolean has_results(const TdlMeta *meta) {
  for (guint i = 0; i < meta->entries->len; i++)
    if (tdl_status_has_results(TDL_META_ENTRY(meta, i)->status))
      return TRUE;
  return meta->objects->len > 0;
}

static TdlRelations *add_relations(const TdlMeta *meta, GstBuffer *buffer) {
  const gsize entries = CLAMP(meta->objects->len, MIN_ENTRIES, MAX_ENTRIES);
  GstAnalyticsRelationMetaInitParams sizes = {entries, entries * BYTES_AN_ENTRY};
  return gst_buffer_add_analytics_relation_meta_full(buffer, &sizes);
}

void tdl_analytics_mirror(TdlMeta *meta, GstBuffer *buffer) {
  TdlRelations *relations = gst_buffer_get_analytics_relation_meta(buffer);
  tdl_links_check(meta, relations);
  if (!relations && has_results(meta))
    relations = add_relations(meta, buffer);
  if (!relations)
    return;

  for (guint id = 0; id < meta->objects->len && has_room(relations); id++)
    mirror_object(relations, meta, TDL_META_OBJECT(meta, id));
  for (guint i = 0; i < meta->entries->len; i++)
    if (!TDL_META_ENTRY(meta, i)->mirrored)
      mirror_entry(relations, meta, TDL_META_ENTRY(meta, i), buffer);
  if (!has_room(relations))
    GST_WARNING("the analytics meta is full, with %d entries; TidlInferMeta has all", MAX_ENTRIES);
  meta->analytics_count = gst_analytics_relation_get_length(relations);
  tdl_links_mark(meta, TRUE);
}
