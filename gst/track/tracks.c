#include "tracks.h"

#include <string.h>

GST_DEBUG_CATEGORY(tdl_track_debug);
#define GST_CAT_DEFAULT tdl_track_debug
#define TRACK "track %" G_GUINT64_FORMAT

/* A track's data: its object as it was last detected. */
typedef struct {
  TidlInferObject object;
  guint64 parent_track_id; /* 0 if it had no tracked parent. */
  GstObject *owner;
} Sighting;

typedef struct {
  char *element;
  TdlTracker *tracker;
  GHashTable *class_ids; /* By the quarks of the labels that it has given. */
  GArray *detections;    /* Those of the last update, whose embeddings are gone. */
} Source;

struct _TdlTracks {
  GArray *sources; /* In the order of their first objects, so a parent's is before its child's. */
  guint64 last_id;
  GstObject *owner;
};

static void sighting_free(Sighting *sighting) {
  GST_DEBUG_OBJECT(sighting->owner, TRACK " ends", sighting->object.track_id);
  tdl_object_clear(&sighting->object);
  g_free(sighting);
}

static void source_clear(Source *source) {
  g_free(source->element);
  tdl_tracker_free(source->tracker);
  g_hash_table_unref(source->class_ids);
  g_array_unref(source->detections);
}

TdlTracks *tdl_tracks_new(GstObject *owner) {
  TdlTracks *tracks = g_new0(TdlTracks, 1);
  tracks->owner = owner;
  tracks->sources = g_array_new(FALSE, FALSE, sizeof(Source));
  g_array_set_clear_func(tracks->sources, (GDestroyNotify)source_clear);
  return tracks;
}

void tdl_tracks_free(TdlTracks *tracks) {
  g_array_unref(tracks->sources);
  g_free(tracks);
}

void tdl_tracks_clear(TdlTracks *tracks) {
  g_array_set_size(tracks->sources, 0);
}

static void ensure_source(TdlTracks *tracks, const char *element) {
  for (guint i = 0; i < tracks->sources->len; i++)
    if (strcmp(g_array_index(tracks->sources, Source, i).element, element) == 0)
      return;
  Source source = {g_strdup(element),
                   tdl_tracker_new(&tracks->last_id, (GDestroyNotify)sighting_free),
                   g_hash_table_new(NULL, NULL), g_array_new(FALSE, FALSE, sizeof(TdlDetection))};
  g_array_append_val(tracks->sources, source);
}

/* One source's objects in one frame. */
typedef struct {
  const Source *source;
  const TdlTrackRules *rules;
  TdlMeta *meta;
  GstClockTime now;
  GstObject *owner;
  GArray *detections;
  GPtrArray *origins; /* The object of each. */
} Look;

/* People ride, sit on and carry things that fill much the same box, and a part may fill its
 * parent's. */
static guint kind_of(const Look *look, const TidlInferObject *object, GQuark label) {
  static const char *const people[] = {"person", "people", "pedestrian", "rider"};
  guint kind = look->rules->across_labels ? 0 : label;
  for (gsize i = 0; i < G_N_ELEMENTS(people) && kind == 0; i++)
    kind = g_ascii_strcasecmp(object->label, people[i]) == 0;
  return 2 * kind + (object->parent_id != TDL_NO_OBJECT);
}

/* Objects that an earlier tracker follows are left to it. */
static void gather(const Look *look, GArray *objects, gboolean weak) {
  for (guint i = 0; i < objects->len; i++) {
    TidlInferObject *object = &g_array_index(objects, TidlInferObject, i);
    if (object->track_id != 0 || strcmp(object->element, look->source->element) != 0 ||
        tdl_object_find(object, TDL_IGNORED))
      continue;
    const GQuark label = g_quark_from_string(object->label);
    TdlDetection detection = {object->box, object->score, label, kind_of(look, object, label),
                              weak};
    gsize size = 0;
    detection.embedding.values =
        (float *)tdl_attribute_get_floats(tdl_object_find(object, TDL_EMBEDDING), &size);
    detection.embedding.size = detection.embedding.values ? size : 0;
    g_array_append_val(look->detections, detection);
    g_ptr_array_add(look->origins, object);
  }
}

/* `tidlblur` must still hide what the detector found, under the label that it gave. */
static void keep_as_weak(TdlMeta *meta, const TidlInferObject *object) {
  TidlInferObject copy = tdl_object_copy(object);
  copy.parent_id = TDL_NO_OBJECT;
  g_array_append_val(meta->weak_objects, copy);
}

static void remove_repeats(TdlMeta *meta, gboolean *repeats) {
  for (guint id = 0; id < meta->objects->len; id++) {
    const TidlInferObject *object = TDL_META_OBJECT(meta, id);
    repeats[id] |= object->parent_id != TDL_NO_OBJECT && repeats[object->parent_id];
    if (repeats[id])
      keep_as_weak(meta, object);
  }
  tdl_meta_remove_objects(meta, repeats);
}

static void give_usual_label(const Look *look, const TdlDetection *detection,
                             TidlInferObject *object) {
  GHashTable *class_ids = look->source->class_ids;
  g_hash_table_insert(class_ids, GUINT_TO_POINTER(detection->label),
                      GINT_TO_POINTER(object->class_id));
  const GQuark usual = detection->track->votes[0].label;
  if (usual == detection->label)
    return;
  GST_DEBUG_OBJECT(look->owner, TRACK " was found as %s, but is usually %s", object->track_id,
                   object->label, g_quark_to_string(usual));
  keep_as_weak(look->meta, object);
  g_free((char *)object->label);
  object->label = g_strdup(g_quark_to_string(usual));
  object->class_id = GPOINTER_TO_INT(g_hash_table_lookup(class_ids, GUINT_TO_POINTER(usual)));
}

static void remember(const Look *look, TdlTrack *track, TidlInferObject *object) {
  if (!track->data) {
    GST_DEBUG_OBJECT(look->owner, TRACK " starts: %s at %.0f,%.0f with score %.2f", track->id,
                     object->label, object->box.x, object->box.y, object->score);
    track->data = g_new(Sighting, 1);
    *(Sighting *)track->data = (Sighting){{.first_seen = look->now}, .owner = look->owner};
  }
  Sighting *sighting = track->data;
  object->first_seen = sighting->object.first_seen;
  object->last_seen = look->now;
  tdl_object_clear(&sighting->object);
  sighting->object = tdl_object_copy(object);
  sighting->parent_track_id = object->parent_id == TDL_NO_OBJECT
                                  ? 0
                                  : TDL_META_OBJECT(look->meta, object->parent_id)->track_id;
}

static void log_update(const Look *look) {
  const TdlTracker *tracker = look->source->tracker;
  const TdlVector shift = tdl_tracker_get_camera_shift(tracker);
  if (ABS(shift.x) + ABS(shift.y) > look->meta->width / 100.0)
    GST_DEBUG_OBJECT(look->owner, "the camera has moved: all is %.0f,%.0f off", shift.x, shift.y);
  const TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++)
    if (track->n_misses == 1)
      GST_DEBUG_OBJECT(look->owner, TRACK " is %s", track->id,
                       track->hidden ? "hidden by another object" : "lost");
}

/* Whether the detector has given the last update's detections again for a still frame. */
static gboolean is_still(const Look *look) {
  const GArray *last = look->source->detections;
  if (!tdl_meta_repeated_by(look->meta, look->source->element) ||
      look->detections->len != last->len)
    return FALSE;
  for (guint i = 0; i < last->len; i++) {
    const TidlInferBox *a = &g_array_index(look->detections, TdlDetection, i).box,
                       *b = &g_array_index(last, TdlDetection, i).box;
    if (a->x != b->x || a->y != b->y || a->width != b->width || a->height != b->height)
      return FALSE;
  }
  return TRUE;
}

static void match(const Look *look, TdlAge step) {
  TdlTracker *tracker = look->source->tracker;
  if (is_still(look)) {
    tdl_tracker_hold(tracker, step, look->rules->max_age);
    return;
  }
  GArray *detections = g_array_set_size(look->source->detections, 0);
  g_array_append_vals(detections, look->detections->data, look->detections->len);
  tdl_tracker_advance(tracker, step, look->meta->width, look->meta->height);
  tdl_tracker_update(tracker, (TdlDetection *)detections->data, detections->len,
                     look->rules->max_age);
  log_update(look);
}

static void update(Look *look, TdlAge step) {
  g_autoptr(GArray) detections = look->detections = g_array_new(FALSE, FALSE, sizeof(TdlDetection));
  g_autoptr(GPtrArray) origins = look->origins = g_ptr_array_new();
  gather(look, look->meta->objects, FALSE);
  const guint n_results = detections->len;
  gather(look, look->meta->weak_objects, TRUE);
  match(look, step);

  g_autofree gboolean *repeats = NULL;
  for (guint i = 0; i < n_results; i++) {
    const TdlDetection *detection = &g_array_index(look->source->detections, TdlDetection, i);
    TidlInferObject *object = origins->pdata[i];
    if (detection->track) {
      object->track_id = detection->track->id;
      give_usual_label(look, detection, object);
      remember(look, detection->track, object);
    } else if (detection->repeat) {
      GST_DEBUG_OBJECT(look->owner, "the %s at %.0f,%.0f repeats an object of another label",
                       object->label, object->box.x, object->box.y);
      repeats = repeats ? repeats : g_new0(gboolean, look->meta->objects->len);
      repeats[object - TDL_META_OBJECT(look->meta, 0)] = TRUE;
    }
  }
  if (repeats)
    remove_repeats(look->meta, repeats);
}

/* Extends a table from track ids to object ids with the objects that it lacks. */
static void index_tracks(GHashTable *ids, const TdlMeta *meta, guint *n_indexed) {
  for (; *n_indexed < meta->objects->len; ++*n_indexed) {
    guint64 *track_id = g_new(guint64, 1);
    *track_id = TDL_META_OBJECT(meta, *n_indexed)->track_id;
    g_hash_table_insert(ids, track_id, GUINT_TO_POINTER(*n_indexed));
  }
}

/* Adds the last sighting, keypoints and mask too, moved to where the track is now. */
static void add_prediction(TdlMeta *meta, const TdlTrack *track, int parent_id) {
  const Sighting *sighting = track->data;
  const TidlInferBox from = sighting->object.box, to = tdl_kalman_get_box(&track->filter);
  TidlInferBox visible = to;
  if (!tdl_meta_clip_box(&visible, &(TidlInferBox){0, 0, meta->width, meta->height}))
    return;

  TidlInferObject object = tdl_object_copy(&sighting->object);
  const TidlInferMapping move = tdl_mapping_between(&from, &to);
  tdl_object_move(&object, &move);
  object.box = visible;
  object.parent_id = parent_id;
  object.predicted = TRUE;
  g_array_append_val(meta->objects, object);
}

/* A child goes with its parent: it is not predicted once that is gone. */
static void add_predictions(TdlMeta *meta, const TdlTracker *tracker, TdlAgeLimit max_age) {
  g_autoptr(GHashTable) ids = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
  guint n_indexed = 0;
  const TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++) {
    if (!tdl_track_is_predicted(track, max_age))
      continue;
    const guint64 *parent = &((const Sighting *)track->data)->parent_track_id;
    gpointer parent_id = GINT_TO_POINTER(TDL_NO_OBJECT);
    if (*parent != 0)
      index_tracks(ids, meta, &n_indexed);
    if (*parent == 0 || g_hash_table_lookup_extended(ids, parent, NULL, &parent_id))
      add_prediction(meta, track, GPOINTER_TO_INT(parent_id));
  }
}

void tdl_tracks_follow(TdlTracks *tracks, TdlMeta *meta, GstClockTime now, TdlAge step,
                       const TdlTrackRules *rules) {
  for (guint id = 0; id < meta->objects->len; id++)
    ensure_source(tracks, TDL_META_OBJECT(meta, id)->element);

  for (guint i = 0; i < tracks->sources->len; i++) {
    const Source *source = &g_array_index(tracks->sources, Source, i);
    if (tdl_meta_missed_by(meta, source->element))
      tdl_tracker_advance(source->tracker, step, meta->width, meta->height);
    else
      update(&(Look){source, rules, meta, now, tracks->owner}, step);
    add_predictions(meta, source->tracker, rules->max_age);
  }
}
