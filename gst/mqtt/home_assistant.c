#include "home_assistant.h"

#include "base/json.h"
#include "json/reader.h"

#include <string.h>

/* What stays the same for all entities of a kind, as members of a JSON object. */
#define COUNT "\"platform\":\"sensor\",\"state_class\":\"measurement\""
#define TOTAL "\"platform\":\"sensor\",\"state_class\":\"total_increasing\""
#define OCCUPANCY "\"platform\":\"binary_sensor\",\"device_class\":\"occupancy\""
#define PICTURE "\"platform\":\"image\",\"content_type\":\"image/jpeg\""
#define SNAPSHOT "snapshot"

typedef struct {
  char *name;
  const char *kind;
  guint64 last_line; /* The number of the last one that had it. */
  gboolean is_removed;
} Entity;

struct TdlHomeAssistant {
  TdlOutbox *outbox;
  char *topic, *device_id, *config_topic;
  char *availability; /* Members of the description. */
  gboolean has_snapshots;
  GTree *entities; /* By the end of its topic. */
  guint64 n_lines;
  gboolean has_changed;
};

/* Letters and digits, and _ with the hexadecimal value of any other byte. */
static char *escape_id(const char *text) {
  GString *id = g_string_new(NULL);
  for (; *text; text++)
    g_string_append_printf(id, g_ascii_isalnum(*text) ? "%c" : "_%02x", (guchar)*text);
  return g_string_free(id, FALSE);
}

static void entity_free(gpointer entity) {
  g_free(((Entity *)entity)->name);
  g_free(entity);
}

static int compare_keys(gconstpointer a, gconstpointer b, gpointer unused) {
  return strcmp(a, b);
}

TdlHomeAssistant *tdl_home_assistant_new(const TdlMqttSettings *settings, TdlOutbox *outbox,
                                         gboolean has_snapshots) {
  GString *availability = g_string_new("\"availability_topic\":");
  tdl_json_string(availability, settings->will_topic);
  tdl_json_string(tdl_json_key(availability, "payload_available"), settings->birth_message);
  tdl_json_string(tdl_json_key(availability, "payload_not_available"), settings->will_message);
  g_autofree char *id = escape_id(settings->topic);
  TdlHomeAssistant *self = g_new(TdlHomeAssistant, 1);
  *self = (TdlHomeAssistant){
      .outbox = tdl_outbox_ref(outbox),
      .topic = g_strdup(settings->topic),
      .device_id = g_strconcat("tidlinfer-", id, NULL),
      .config_topic =
          g_strdup_printf("%s/device/tidlinfer-%s/config", settings->discovery_prefix, id),
      .availability = g_string_free(availability, FALSE),
      .has_snapshots = has_snapshots,
      .entities = g_tree_new_full(compare_keys, NULL, g_free, entity_free),
  };
  return self;
}

void tdl_home_assistant_free(TdlHomeAssistant *self) {
  tdl_outbox_unref(self->outbox);
  g_tree_unref(self->entities);
  g_free(self->topic);
  g_free(self->device_id);
  g_free(self->config_topic);
  g_free(self->availability);
  g_free(self);
}

static void set_text(TdlHomeAssistant *self, const char *key, const char *text) {
  g_autofree char *topic = g_strconcat(self->topic, "/", key, NULL);
  tdl_outbox_set_state(self->outbox, topic, g_bytes_new(text, strlen(text)));
}

/* `state` may be NULL. */
static void note(TdlHomeAssistant *self, const char *key, const char *name, const char *kind,
                 const char *state) {
  Entity *entity = g_tree_lookup(self->entities, key);
  if (!entity) {
    entity = g_new(Entity, 1);
    *entity = (Entity){g_strdup(name), kind, .is_removed = TRUE};
    g_tree_insert(self->entities, g_strdup(key), entity);
  }
  self->has_changed |= entity->is_removed;
  entity->is_removed = FALSE;
  entity->last_line = self->n_lines;
  if (state)
    set_text(self, key, state);
}

/* A negative number is not known. */
static void note_number(TdlHomeAssistant *self, const char *group, const char *name,
                        const char *what, const char *kind, gint64 number) {
  g_autofree char *id = name ? escape_id(name) : NULL;
  g_autofree char *key = name ? g_strjoin("/", group, id, what, NULL) : g_strdup(what);
  g_autofree char *title = name ? g_strjoin(" ", name, what, NULL) : g_strdup(what);
  g_autofree char *state = strcmp(kind, OCCUPANCY) == 0
                               ? g_strdup(number > 0 ? "ON" : "OFF")
                               : g_strdup_printf("%" G_GINT64_FORMAT, number);
  note(self, key, title, kind, number >= 0 ? state : NULL);
}

static void note_count(TdlHomeAssistant *self, const char *zone, gint64 count) {
  note_number(self, "zones", zone, "count", COUNT, count);
  note_number(self, "zones", zone, "occupancy", OCCUPANCY, count);
}

/* Not those that a cascade found in others. A frame that was skipped says nothing. */
static gint64 count_objects(JsonObject *line) {
  g_autoptr(GList) objects = tdl_line_list_objects(line, "objects");
  gint64 count = 0;
  for (const GList *link = objects; link; link = link->next)
    count += !json_object_has_member(link->data, "parent_id");
  JsonNode *inferred = json_object_get_member(line, "inferred");
  return count > 0 ||
                 (inferred && JSON_NODE_HOLDS_VALUE(inferred) && json_node_get_boolean(inferred))
             ? count
             : -1;
}

static gboolean remove_if_gone(gpointer key, gpointer value, gpointer data) {
  TdlHomeAssistant *self = data;
  Entity *entity = value;
  if (entity->last_line != self->n_lines && !entity->is_removed) {
    entity->is_removed = self->has_changed = TRUE;
    set_text(self, key, "");
  }
  return FALSE;
}

typedef struct {
  const TdlHomeAssistant *self;
  GString *text;
} Description;

/* Home Assistant removes an entity that has nothing but its platform. */
static gboolean describe_entity(gpointer key, gpointer value, gpointer data) {
  const TdlHomeAssistant *self = ((Description *)data)->self;
  GString *text = ((Description *)data)->text;
  const Entity *entity = value;
  g_autofree char *id = g_strdelimit(g_strdup(key), "/", '-');
  g_string_append_c(tdl_json_key(text, id), '{');
  g_string_append_len(text, entity->kind,
                      entity->is_removed ? (gssize)strcspn(entity->kind, ",") : -1);
  if (!entity->is_removed) {
    g_autofree char *unique_id = g_strjoin("-", self->device_id, id, NULL);
    g_autofree char *topic = g_strjoin("/", self->topic, key, NULL);
    tdl_json_string(tdl_json_key(text, "unique_id"), unique_id);
    tdl_json_string(tdl_json_key(text, "name"), entity->name);
    tdl_json_string(tdl_json_key(text, g_str_equal(key, SNAPSHOT) ? "image_topic" : "state_topic"),
                    topic);
  }
  g_string_append_c(text, '}');
  return FALSE;
}

static void describe(TdlHomeAssistant *self, const char *source) {
  GString *text = g_string_new("{\"device\":{\"identifiers\":[");
  tdl_json_string(text, self->device_id);
  tdl_json_string(g_string_append(text, "],\"name\":"), source);
  g_string_append_printf(
      text, "},\"origin\":{\"name\":\"tidlinfer\",\"sw_version\":\"%s\"},%s,\"components\":{",
      TDL_VERSION, self->availability);
  g_tree_foreach(self->entities, describe_entity, &(Description){self, text});
  tdl_outbox_set_state(self->outbox, self->config_topic,
                       g_string_free_to_bytes(g_string_append(text, "}}")));
}

void tdl_home_assistant_update(TdlHomeAssistant *self, const char *text, gsize length) {
  g_autoptr(JsonObject) line = tdl_line_parse(text, length);
  if (!line)
    return;
  self->n_lines++;
  g_autoptr(GList) zones = tdl_line_list_objects(line, "zones");
  g_autoptr(GList) lines = tdl_line_list_objects(line, "lines");
  for (const GList *link = zones; link; link = link->next)
    note_count(self, tdl_line_get_text(link->data, "name"),
               tdl_line_get_integer(link->data, "count"));
  for (const GList *link = lines; link; link = link->next) {
    const char *name = tdl_line_get_text(link->data, "name");
    note_number(self, "lines", name, "in", TOTAL, tdl_line_get_integer(link->data, "in"));
    note_number(self, "lines", name, "out", TOTAL, tdl_line_get_integer(link->data, "out"));
  }
  /* With `only-changes`, a stream that has shapes has no line for other changes. */
  if (!zones && !lines)
    note_count(self, NULL, count_objects(line));
  if (self->has_snapshots)
    note(self, SNAPSHOT, SNAPSHOT, PICTURE, NULL);
  g_tree_foreach(self->entities, remove_if_gone, self);
  if (self->has_changed)
    describe(self, tdl_line_get_text(line, "source"));
  self->has_changed = FALSE;
}
