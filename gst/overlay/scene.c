#include "scene.h"

#include "classes.h"

#include <string.h>

GST_DEBUG_CATEGORY(tdl_overlay_debug);
#define GST_CAT_DEFAULT tdl_overlay_debug

/* An event that showed for one frame would be missed. */
#define LIT_FRAMES 8

typedef struct {
  char *element;
  TdlMeta *meta;
  gboolean on_regions; /* It ran on the regions of others, and also skips a frame that has none. */
} Held;

static void held_clear(Held *held) {
  g_free(held->element);
  tdl_meta_free(held->meta);
}

void tdl_scene_init(TdlScene *scene) {
  *scene = (TdlScene){g_ptr_array_new(),
                      g_ptr_array_new(),
                      g_ptr_array_new(),
                      g_ptr_array_new(),
                      g_array_new(FALSE, FALSE, sizeof(TdlSceneShape)),
                      .held = g_array_new(FALSE, FALSE, sizeof(Held))};
  g_array_set_clear_func(scene->held, (GDestroyNotify)held_clear);
  for (TdlShapeKind kind = 0; kind < TDL_N_SHAPE_KINDS; kind++)
    scene->lit[kind] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void empty(TdlScene *scene) {
  g_ptr_array_set_size(scene->objects, 0);
  g_ptr_array_set_size(scene->segments, 0);
  g_ptr_array_set_size(scene->classes, 0);
  g_ptr_array_set_size(scene->attributes, 0);
  g_array_set_size(scene->shapes, 0);
  g_clear_pointer(&scene->current, tdl_meta_free);
}

void tdl_scene_forget(TdlScene *scene) {
  empty(scene);
  g_array_set_size(scene->held, 0);
}

void tdl_scene_clear(TdlScene *scene) {
  empty(scene);
  g_ptr_array_unref(scene->objects);
  g_ptr_array_unref(scene->segments);
  g_ptr_array_unref(scene->classes);
  g_ptr_array_unref(scene->attributes);
  g_array_unref(scene->shapes);
  g_array_unref(scene->held);
  for (TdlShapeKind kind = 0; kind < TDL_N_SHAPE_KINDS; kind++)
    g_hash_table_unref(scene->lit[kind]);
}

/* The element whose skipping takes away what `element` found in the object `id`: the first of the
 * cascade. Gives NULL if that object is tracked, for then the tracker stands in. */
static const char *origin(const TdlMeta *meta, const char *element, int id) {
  for (; id != TDL_NO_OBJECT; id = TDL_META_OBJECT(meta, id)->parent_id) {
    const TidlInferObject *object = TDL_META_OBJECT(meta, id);
    if (object->element[0] == '\0')
      continue;
    if (object->track_id != 0)
      return NULL;
    element = object->element;
  }
  return element;
}

/* Adds the findings that have `only` as their origin, or all if it is NULL. */
static void add_findings(TdlScene *scene, const TdlMeta *meta, const char *only) {
  for (guint id = 0; id < meta->objects->len; id++)
    if (!only || g_strcmp0(origin(meta, NULL, (int)id), only) == 0)
      g_ptr_array_add(scene->objects, TDL_META_OBJECT(meta, id));

  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if (only && g_strcmp0(origin(meta, entry->element, entry->object_id), only) != 0)
      continue;
    if (entry->object_id == TDL_NO_OBJECT && entry->classes->len > 0)
      g_ptr_array_add(scene->classes, &g_array_index(entry->classes, TidlInferClass, 0));
    for (guint index = 0; index < TDL_N_ATTRIBUTES(entry->attributes); index++) {
      TdlAttribute *attribute = entry->attributes->pdata[index];
      if (attribute->kind == TDL_KIND_MAP || strcmp(attribute->name, TDL_TEXT) == 0)
        g_ptr_array_add(scene->attributes, attribute);
    }
    for (guint index = 0; index < entry->segments->len; index++) {
      TidlInferObject *segment = &g_array_index(entry->segments, TidlInferObject, index);
      if (!tdl_segment_is_background(segment))
        g_ptr_array_add(scene->segments, segment);
    }
  }
}

static gboolean is_held(const TdlScene *scene, const char *element) {
  for (guint i = 0; i < scene->held->len; i++)
    if (strcmp(g_array_index(scene->held, Held, i).element, element) == 0)
      return TRUE;
  return FALSE;
}

/* Shows what is held for the elements that missed this frame, and drops the rest. */
static void add_held(TdlScene *scene) {
  const TdlMeta *current = scene->current;
  for (guint i = scene->held->len; i-- > 0;) {
    const Held *held = &g_array_index(scene->held, Held, i);
    if (!tdl_meta_missed_by(current, held->element) ||
        (held->on_regions && current->objects->len == 0)) {
      g_array_remove_index(scene->held, i);
      continue;
    }
    GST_DEBUG("%s did not infer this frame, so its last results are drawn", held->element);
    tdl_meta_resize(held->meta, current->width, current->height);
    add_findings(scene, held->meta, held->element);
  }
}

static gboolean has_expired(gpointer name, gpointer frames_left, gpointer unused) {
  return --*(int *)frames_left == 0;
}

static void light_up(TdlScene *scene, const GArray *events) {
  for (TdlShapeKind kind = 0; kind < TDL_N_SHAPE_KINDS; kind++)
    g_hash_table_foreach_remove(scene->lit[kind], has_expired, NULL);
  for (guint i = 0; i < events->len; i++) {
    const TdlZoneEvent *event = &g_array_index(events, TdlZoneEvent, i);
    int *frames_left = g_new(int, 1);
    *frames_left = LIT_FRAMES;
    g_hash_table_insert(scene->lit[tdl_event_type_shape_kind(event->type)], g_strdup(event->name),
                        frames_left);
  }
}

static void add_shapes(TdlScene *scene, const GArray *shapes, TdlShapeKind kind) {
  for (guint i = 0; i < shapes->len; i++) {
    const TdlMetaShape *shape = TDL_META_SHAPE(shapes, i);
    const TdlSceneShape shown = {shape, kind, g_hash_table_contains(scene->lit[kind], shape->name)};
    g_array_append_val(scene->shapes, shown);
  }
}

gboolean tdl_scene_update(TdlScene *scene, GstBuffer *buffer, int width, int height,
                          gboolean with_shapes) {
  empty(scene);
  const TdlMeta *meta = scene->current = tdl_meta_read(buffer, width, height);
  add_held(scene);
  add_findings(scene, meta, NULL);
  light_up(scene, meta->events);
  if (with_shapes) {
    add_shapes(scene, meta->zones, TDL_SHAPE_ZONE);
    add_shapes(scene, meta->lines, TDL_SHAPE_LINE);
  }

  for (guint i = 0; i < meta->entries->len; i++) {
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, i);
    if (tdl_status_has_results(entry->status) && !is_held(scene, entry->element) &&
        origin(meta, entry->element, entry->object_id) == entry->element) {
      Held held = {g_strdup(entry->element), tdl_meta_copy(meta),
                   entry->object_id != TDL_NO_OBJECT};
      g_array_append_val(scene->held, held);
    }
  }
  return scene->objects->len + scene->segments->len + scene->classes->len + scene->attributes->len +
             scene->shapes->len >
         0;
}
