#include "compile/layer_map.h"

#include <string.h>

typedef struct {
  char *layers; /* As it was written. */
  gboolean by_name;
  guint64 first, last;
  const char *kind;
} Entry;

struct _TdlLayerMap {
  GArray *entries;
  GPtrArray *kinds;
};

static void clear_entry(gpointer entry) {
  g_free(((Entry *)entry)->layers);
}

static TdlLayerMap *map_new(void) {
  TdlLayerMap *map = g_new(TdlLayerMap, 1);
  *map = (TdlLayerMap){g_array_new(FALSE, FALSE, sizeof(Entry)),
                       g_ptr_array_new_with_free_func(g_free)};
  g_array_set_clear_func(map->entries, clear_entry);
  g_ptr_array_add(map->kinds, NULL);
  return map;
}

void tdl_layer_map_free(TdlLayerMap *map) {
  g_array_unref(map->entries);
  g_ptr_array_unref(map->kinds);
  g_free(map);
}

static const char *keep_kind(TdlLayerMap *map, const char *kind) {
  for (char **known = (char **)map->kinds->pdata; *known != NULL; known++)
    if (g_ascii_strcasecmp(*known, kind) == 0)
      return *known;
  char *lower = g_ascii_strdown(kind, -1);
  g_ptr_array_insert(map->kinds, (gint)map->kinds->len - 1, lower);
  return lower;
}

static gboolean parse_range(Entry *entry) {
  g_auto(GStrv) ends = g_strsplit(entry->layers, "-", 2);
  if (ends[0] == NULL || !g_ascii_string_to_unsigned(ends[0], 10, 0, G_MAXINT, &entry->first, NULL))
    return FALSE;
  entry->last = ends[1] != NULL ? G_MAXINT : entry->first;
  return ends[1] == NULL || *ends[1] == '\0' ||
         g_ascii_string_to_unsigned(ends[1], 10, 0, G_MAXINT, &entry->last, NULL);
}

static gboolean parse_entry(TdlLayerMap *map, char *text, GError **error) {
  char *equals = strrchr(text, '=');
  if (equals == NULL || equals == text || equals[1] == '\0') {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "layer-map has \"%s\", but each entry must be LAYERS=KIND, as in 0-20=gpu,21-=cpu",
                text);
    return FALSE;
  }
  Entry entry = {g_strstrip(g_strndup(text, equals - text)),
                 .kind = keep_kind(map, g_strchug(equals + 1))};
  entry.by_name = !parse_range(&entry);
  g_array_append_val(map->entries, entry);
  return TRUE;
}

TdlLayerMap *tdl_layer_map_parse(const char *text, GError **error) {
  g_autoptr(TdlLayerMap) map = map_new();
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  g_auto(GStrv) items = g_strsplit(valid, ",", -1);
  for (char **item = items; *item != NULL; item++)
    if (*g_strstrip(*item) != '\0' && !parse_entry(map, *item, error))
      return NULL;
  return g_steal_pointer(&map);
}

TdlLayerMap *tdl_layer_map_of_graph(const TdlGraph *graph) {
  g_autofree const char **kinds = NULL;
  if (graph->source_details == NULL ||
      !g_variant_lookup(graph->source_details, "layer-kinds", "^a&s", &kinds))
    return NULL;
  TdlLayerMap *map = map_new();
  for (guint layer = 0; kinds[layer] != NULL; layer++) {
    if (*kinds[layer] == '\0')
      continue;
    const Entry entry = {g_strdup_printf("%u", layer), FALSE, layer, layer,
                         keep_kind(map, kinds[layer])};
    g_array_append_val(map->entries, entry);
  }
  return map;
}

static gboolean matches(const Entry *entry, const TdlNode *node) {
  if (entry->by_name)
    return g_utf8_validate(node->name, -1, NULL) &&
           g_pattern_match_simple(entry->layers, node->name);
  return node->source_layer >= (int)entry->first && node->source_layer <= (int)entry->last;
}

static gboolean matches_any(const Entry *entry, const TdlGraph *graph) {
  TDL_FOR_EACH_NODE (node, graph)
    if (matches(entry, node))
      return TRUE;
  return FALSE;
}

gboolean tdl_layer_map_check(const TdlLayerMap *map, const TdlGraph *graph, GError **error) {
  for (guint i = 0; i < map->entries->len; i++) {
    const Entry *entry = &g_array_index(map->entries, Entry, i);
    if (!matches_any(entry, graph)) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                  "layer-map names \"%s\", which is no layer of the model; "
                  "`tidlinfer inspect --dump import` lists them",
                  entry->layers);
      return FALSE;
    }
  }
  return TRUE;
}

const char *tdl_layer_map_find(const TdlLayerMap *map, const TdlNode *node) {
  for (guint i = map != NULL ? map->entries->len : 0; i-- > 0;)
    if (matches(&g_array_index(map->entries, Entry, i), node))
      return g_array_index(map->entries, Entry, i).kind;
  return NULL;
}

const char *const *tdl_layer_map_kinds(const TdlLayerMap *map) {
  return (const char *const *)map->kinds->pdata;
}
