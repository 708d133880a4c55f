#include "web/shapes.h"

#include "analytics/zones/outline.h"
#include "run/key_file_save.h"

#include <string.h>

static const char *const keys[N_SHAPES_KEYS] = {"zones", "lines", "ignore"};

struct Shapes {
  const char *path, *group;   /* The key file and the camera's group. Each may be NULL. */
  char *known[N_SHAPES_KEYS]; /* What the file said when it was last read or written. */
  GMutex lock;                /* For all below; the server's thread reads `texts` without it. */
  char *texts[N_SHAPES_KEYS];
  GstElement *elements[N_SHAPES_KEYS];
};

static const char *find_setting(const GArray *settings, const char *key) {
  for (guint i = 0; i < settings->len; i++) {
    if (strcmp(g_array_index(settings, Setting, i).name, key) == 0)
      return g_array_index(settings, Setting, i).value;
  }
  return NULL;
}

/* The group's own value, or else the general one. NULL if there is no such group. */
static const char *look_up(const KeyFile *file, const char *name, ShapesKey key) {
  for (guint i = 0; i < file->cameras->len; i++) {
    const KeyFileGroup *group = file->cameras->pdata[i];
    if (g_strcmp0(group->name, name) != 0)
      continue;
    const char *own = find_setting(group->settings, keys[key]);
    const char *general = find_setting(file->general, keys[key]);
    return own ? own : general ? general : "";
  }
  return NULL;
}

Shapes *shapes_new(const RunConfig *config, const Input *input) {
  Shapes *self = g_new0(Shapes, 1);
  const Options *options = input->options;
  self->path = config->key_file_path;
  self->group = options->origin ? input->name : NULL;
  g_mutex_init(&self->lock);
  for (ShapesKey key = 0; key < N_SHAPES_KEYS; key++) {
    const char *text = options_find(
        key == SHAPES_IGNORE ? options->properties : options->zones_properties, keys[key]);
    self->texts[key] = g_strdup(text ? text : "");
    self->known[key] = g_strdup(look_up(config->key_file, self->group, key));
  }
  return self;
}

void shapes_free(Shapes *self) {
  for (ShapesKey key = 0; key < N_SHAPES_KEYS; key++) {
    g_free(self->known[key]);
    g_free(self->texts[key]);
    gst_clear_object(&self->elements[key]);
  }
  g_mutex_clear(&self->lock);
  g_free(self);
}

void shapes_attach(Shapes *self, GstElement *inference, GstElement *zones) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  for (ShapesKey key = 0; key < N_SHAPES_KEYS; key++) {
    self->elements[key] = gst_object_ref(key == SHAPES_IGNORE ? inference : zones);
    g_object_set(self->elements[key], keys[key], self->texts[key], NULL);
  }
}

static void apply(Shapes *self, ShapesKey key, const char *text) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  g_free(self->texts[key]);
  self->texts[key] = g_strdup(text);
  if (self->elements[key])
    g_object_set(self->elements[key], keys[key], text, NULL);
}

static GArray *parse(ShapesKey key, const char *text, GError **error) {
  if (key == SHAPES_IGNORE)
    return tdl_areas_parse(text, error);
  return tdl_shapes_parse(text, key == SHAPES_ZONES ? TDL_SHAPE_ZONE : TDL_SHAPE_LINE, error);
}

char *shapes_get_revision(const Shapes *self, ShapesKey key) {
  return g_compute_checksum_for_string(G_CHECKSUM_SHA1, self->texts[key], -1);
}

static JsonObject *describe_outline(const TdlOutline *outline) {
  JsonArray *points = json_array_new();
  for (guint i = 0; i < outline->corners->len; i++) {
    JsonArray *point = json_array_new();
    json_array_add_double_element(point, g_array_index(outline->corners, TdlSpot, i).x);
    json_array_add_double_element(point, g_array_index(outline->corners, TdlSpot, i).y);
    json_array_add_array_element(points, point);
  }
  JsonObject *object = json_object_new();
  json_object_set_string_member(object, "name", outline->name);
  json_object_set_array_member(object, "points", points);
  return object;
}

JsonObject *shapes_describe(Shapes *self) {
  JsonObject *all = json_object_new();
  for (ShapesKey key = 0; key < N_SHAPES_KEYS; key++) {
    g_autoptr(GArray) outlines = parse(key, self->texts[key], NULL);
    JsonArray *list = json_array_new();
    for (guint i = 0; outlines && i < outlines->len; i++)
      json_array_add_object_element(list,
                                    describe_outline(&g_array_index(outlines, TdlOutline, i)));
    g_autofree char *revision = shapes_get_revision(self, key);
    JsonObject *object = json_object_new();
    json_object_set_string_member(object, "revision", revision);
    json_object_set_array_member(object, "list", list);
    json_object_set_object_member(all, keys[key], object);
  }
  return all;
}

static ShapesOutcome refuse(GError **error, ShapesOutcome outcome, char *message) {
  g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, message);
  g_free(message);
  return outcome;
}

static void remember(Shapes *self, ShapesKey key, const char *text) {
  g_free(self->known[key]);
  self->known[key] = g_strdup(text);
}

/* The viewer has not seen what somebody wrote into the file, so that must not be replaced. */
static ShapesOutcome take_edit(Shapes *self, ShapesKey key, const char *edited, GError **error) {
  g_autoptr(GArray) outlines = parse(key, edited, error);
  if (!outlines) {
    g_prefix_error(error, "the key %s in %s was edited, and has a mistake: ", keys[key],
                   self->path);
    return SHAPES_UNSAVED;
  }
  apply(self, key, edited);
  remember(self, key, edited);
  return refuse(error, SHAPES_OUTDATED,
                g_strdup_printf("the key %s in %s was edited meanwhile, and is now in use; make "
                                "your change again",
                                keys[key], self->path));
}

static ShapesOutcome save(Shapes *self, ShapesKey key, const char *text, GError **error) {
  if (!self->group)
    return refuse(error, SHAPES_UNSAVED,
                  g_strdup(self->path ? "this camera is on the command line, not in the key file"
                                      : "there is no key file; start the command with --config"));
  KeyFileStamp stamp;
  g_autoptr(KeyFile) file =
      key_file_stamp(self->path, &stamp, error) ? key_file_load(self->path, error) : NULL;
  if (!file)
    return SHAPES_UNSAVED;
  const char *stored = look_up(file, self->group, key);
  if (stored && g_strcmp0(stored, self->known[key]) != 0 && strcmp(stored, self->texts[key]) != 0)
    return take_edit(self, key, stored, error);
  if (!key_file_save(self->path, &stamp, self->group, keys[key], text, error))
    return SHAPES_UNSAVED;
  remember(self, key, text);
  return SHAPES_SAVED;
}

ShapesOutcome shapes_change(Shapes *self, ShapesKey key, const char *revision, const char *text,
                            GError **error) {
  g_autoptr(GArray) outlines = parse(key, text, error);
  if (!outlines)
    return SHAPES_MALFORMED;
  g_autofree char *current = shapes_get_revision(self, key);
  if (g_strcmp0(revision, current) != 0)
    return refuse(error, SHAPES_OUTDATED,
                  g_strdup("somebody else has changed these meanwhile; make your change again"));
  const ShapesOutcome outcome = save(self, key, text, error);
  if (outcome != SHAPES_OUTDATED)
    apply(self, key, text);
  return outcome;
}
