#include "reader.h"

#include <string.h>

gboolean tdl_line_next(const GstMapInfo *data, gsize *offset, const char **line, gsize *length) {
  if (*offset >= data->size)
    return FALSE;
  *line = (const char *)data->data + *offset;
  const char *end = memchr(*line, '\n', data->size - *offset);
  *length = end ? (gsize)(end - *line) : data->size - *offset;
  *offset += *length + 1;
  return TRUE;
}

gboolean tdl_line_has(const char *line, gsize length, const char *start) {
  return memmem(line, length, start, strlen(start)) != NULL;
}

gboolean tdl_line_is_of_captures(const char *line, gsize length) {
  return tdl_line_has(line, length, "\",\"capture\":{\"type\":") ||
         tdl_line_has(line, length, "\",\"deleted\":[\"/");
}

JsonObject *tdl_line_parse(const char *line, gsize length) {
  g_autoptr(JsonParser) parser = json_parser_new();
  JsonNode *root = json_parser_load_from_data(parser, line, (gssize)length, NULL)
                       ? json_parser_get_root(parser)
                       : NULL;
  return root && JSON_NODE_HOLDS_OBJECT(root) ? json_node_dup_object(root) : NULL;
}

static gboolean holds(JsonObject *object, const char *key, GType type) {
  JsonNode *node = json_object_get_member(object, key);
  return node && json_node_get_value_type(node) == type;
}

char *tdl_line_get_text(JsonObject *object, const char *key) {
  return (char *)(holds(object, key, G_TYPE_STRING) ? json_object_get_string_member(object, key)
                                                    : "");
}

gint64 tdl_line_get_integer(JsonObject *object, const char *key) {
  return holds(object, key, G_TYPE_INT64) ? json_object_get_int_member(object, key) : -1;
}

double tdl_line_get_real(JsonObject *object, const char *key) {
  return holds(object, key, G_TYPE_DOUBLE) ? json_object_get_double_member(object, key)
                                           : (double)tdl_line_get_integer(object, key);
}

JsonObject *tdl_line_get_object(JsonObject *object, const char *key) {
  return holds(object, key, JSON_TYPE_OBJECT) ? json_object_get_object_member(object, key) : NULL;
}

JsonArray *tdl_line_get_array(JsonObject *object, const char *key) {
  return holds(object, key, JSON_TYPE_ARRAY) ? json_object_get_array_member(object, key) : NULL;
}

GList *tdl_line_list_objects(JsonObject *object, const char *key) {
  JsonArray *array = tdl_line_get_array(object, key);
  GList *objects = NULL;
  for (guint i = array ? json_array_get_length(array) : 0; i-- > 0;)
    if (JSON_NODE_HOLDS_OBJECT(json_array_get_element(array, i)))
      objects = g_list_prepend(objects, json_array_get_object_element(array, i));
  return objects;
}
