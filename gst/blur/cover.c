#include "cover.h"

#include "classes.h"

#include <string.h>

/* A held box can be given up once this share of it is inside a new one. */
#define FOUND_AGAIN 0.5
#define MAX_HELD 512

/* Where an object was that the detector may be missing. */
typedef struct {
  TidlInferBox box;
  GstClockTime time;
} Held;

void tdl_cover_init(TdlCover *cover) {
  *cover = (TdlCover){g_array_new(FALSE, FALSE, sizeof(Held)),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void tdl_cover_forget(TdlCover *cover) {
  g_array_set_size(cover->held, 0);
}

void tdl_cover_clear(TdlCover *cover) {
  g_array_unref(cover->held);
  g_hash_table_unref(cover->frame_models);
}

static gboolean has_looked(const TdlMetaEntry *entry) {
  return tdl_status_has_results(entry->status);
}

static gboolean can_find(const TdlMetaEntry *entry) {
  static const char *const describers[] = {"classification", "embedding", "ctc", "none", NULL};
  if (g_strcmp0(entry->decoder, "map") == 0)
    return tdl_attributes_find(entry->attributes, TDL_MATTE) != NULL;
  return !entry->decoder || !g_strv_contains(describers, entry->decoder);
}

/* Whether the frame went only through models that cannot find objects, such as a classifier.
 * Another plugin may decode their tensors, but only its first object shows that it is there. */
static gboolean lacks_finder(TdlCover *cover, const TdlMeta *meta) {
  gboolean has_tensors = FALSE, has_objects = FALSE;
  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if (has_looked(entry) ? can_find(entry) : i == 0)
      return FALSE;
    has_tensors |= g_strcmp0(entry->decoder, "none") == 0 && entry->tensors->len > 0;
  }
  for (guint id = 0; id < meta->objects->len; id++)
    has_objects |= !TDL_META_OBJECT(meta, id)->predicted;
  cover->has_other_decoder |= has_tensors && has_objects;
  return meta->entries->len > 0 && !has_objects && !(has_tensors && cover->has_other_decoder);
}

/* What is missing from the results is not shown by `background` anyway. */
static const char *find_cause(TdlCover *cover, const TdlMeta *meta, const TdlBlurRules *rules) {
  if (lacks_finder(cover, meta))
    return "no model looks for objects; use a detector, or set its decoder";
  for (guint i = 0; i < meta->entries->len && !rules->background; i++)
    if (TDL_META_ENTRY(meta, i)->incomplete)
      return TDL_META_ENTRY(meta, i)->incomplete;
  return NULL;
}

/* A cascade also skips a frame that has no object for it. */
static gboolean is_unseen(TdlCover *cover, const TdlMeta *meta) {
  gboolean unseen = meta->entries->len == 0 && meta->objects->len == 0;
  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if (entry->object_id != TDL_NO_OBJECT)
      continue;
    const gboolean is_known = g_hash_table_contains(cover->frame_models, entry->element);
    if (!has_looked(entry))
      unseen |= i == 0 || is_known || entry->status == TDL_STATUS_FAILED;
    else if (!is_known)
      g_hash_table_add(cover->frame_models, g_strdup(entry->element));
  }
  return unseen;
}

static void add(GArray *patches, const TidlInferBox *box, const TdlAttribute *shape) {
  const TdlPatch patch = {*box, shape};
  g_array_append_val(patches, patch);
}

static const TdlAttribute *shape_of(const TidlInferObject *object) {
  const TdlAttribute *matte = tdl_object_find(object, TDL_MATTE);
  return matte ? matte : tdl_object_find(object, TDL_MASK);
}

static gboolean is_chosen(const TidlInferObject *object, const TdlBlurRules *rules) {
  return tdl_object_has_class(object, rules->classes);
}

/* What is only predicted or suspected is never shown, and is hidden by its whole box. */
static void add_objects(GArray *patches, const TdlMeta *meta, const TdlBlurRules *rules) {
  const gboolean by_shape = rules->background || rules->shape == TDL_BLUR_MASK;
  for (guint id = 0; id < meta->objects->len; id++) {
    const TidlInferObject *object = TDL_META_OBJECT(meta, id);
    if (is_chosen(object, rules) && !(rules->background && object->predicted))
      add(patches, &object->box, by_shape && !object->predicted ? shape_of(object) : NULL);
  }
}

static void add_segments(GArray *patches, const TdlMetaEntry *entry, const TdlBlurRules *rules) {
  const TdlAttribute *matte = tdl_attributes_find(entry->attributes, TDL_MATTE);
  if (matte)
    add(patches, &matte->map.box, matte);
  for (guint i = 0; i < entry->segments->len; i++) {
    const TidlInferObject *segment = &g_array_index(entry->segments, TidlInferObject, i);
    if (rules->classes ? is_chosen(segment, rules) : !tdl_segment_is_background(segment))
      add(patches, &segment->box, shape_of(segment));
  }
}

/* What a cascade would have found in an object that it did not look at is not known. */
static void add_doubts(GArray *patches, const TdlMeta *meta, const TdlBlurRules *rules) {
  gboolean has_cascade = FALSE, has_missed_all = FALSE;
  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    has_cascade |= strcmp(entry->element, TDL_META_ENTRY(meta, 0)->element) != 0;
    if (!has_looked(entry) && entry->object_id != TDL_NO_OBJECT)
      add(patches, &entry->region, NULL);
    has_missed_all |= !has_looked(entry) && entry->object_id == TDL_NO_OBJECT;
  }
  for (guint id = 0; has_missed_all && id < meta->objects->len; id++)
    add(patches, &TDL_META_OBJECT(meta, id)->box, NULL);
  for (guint i = 0; i < meta->weak_objects->len; i++) {
    const TidlInferObject *object = &g_array_index(meta->weak_objects, TidlInferObject, i);
    if (is_chosen(object, rules) || (has_cascade && tdl_object_find(object, TDL_IGNORED)))
      add(patches, &object->box, NULL);
  }
}

static float area_of(const TidlInferBox *box) {
  return box->width * box->height;
}

/* An object stands for only one held box, the most like its own, since another may be that of
 * someone who is now partly behind it. */
static void release_own(GArray *all_held, const TidlInferBox *box) {
  int own = -1;
  float best = 0;
  for (guint i = 0; i < all_held->len; i++) {
    const TidlInferBox *held = &g_array_index(all_held, Held, i).box;
    TidlInferBox shared = *held;
    if (!tdl_meta_clip_box(&shared, box) || area_of(&shared) < FOUND_AGAIN * area_of(held))
      continue;
    const float likeness = area_of(&shared) / (area_of(held) + area_of(box) - area_of(&shared));
    if (likeness > best) {
      best = likeness;
      own = (int)i;
    }
  }
  if (own >= 0)
    g_array_remove_index_fast(all_held, own);
}

/* The first `n_objects` patches are those of this frame's objects. */
static void add_held(TdlCover *cover, GArray *patches, guint n_objects, GstClockTime time,
                     GstClockTime hold) {
  for (guint i = 0; i < MIN(n_objects, MAX_HELD); i++)
    release_own(cover->held, &g_array_index(patches, TdlPatch, i).box);
  for (guint i = cover->held->len; i-- > 0;) {
    const Held *held = &g_array_index(cover->held, Held, i);
    if (time > held->time + hold)
      g_array_remove_index_fast(cover->held, i);
    else
      add(patches, &held->box, NULL);
  }
  for (guint i = 0; hold > 0 && i < n_objects && cover->held->len < MAX_HELD; i++) {
    const Held held = {g_array_index(patches, TdlPatch, i).box, time};
    g_array_append_val(cover->held, held);
  }
}

GArray *tdl_cover_choose(TdlCover *cover, const TdlMeta *meta, GstClockTime time,
                         const TdlBlurRules *rules, const char **cause) {
  *cause = find_cause(cover, meta, rules);
  if (is_unseen(cover, meta) || *cause)
    return NULL;
  GArray *patches = g_array_new(FALSE, FALSE, sizeof(TdlPatch));
  add_objects(patches, meta, rules);
  if (!rules->background) {
    add_held(cover, patches, patches->len, time, rules->hold);
    add_doubts(patches, meta, rules);
  }
  for (guint i = 0; i < meta->entries->len; i++)
    add_segments(patches, TDL_META_ENTRY(meta, i), rules);
  return patches;
}
