/* Reads the lines of tidljson and tidlevents, for the sinks. A member of another type than the one
 * that is asked for counts as absent. */
#pragma once

#include <gst/gst.h>
#include <json-glib/json-glib.h>

/* Finds the line of `data` that starts at `*offset`, and moves that past it. FALSE at the end. */
gboolean tdl_line_next(const GstMapInfo *data, gsize *offset, const char **line, gsize *length);
/* Whether a line may have a member that starts so, as in "\"events\":[{". A text in a line has its
 * quotes escaped. */
gboolean tdl_line_has(const char *line, gsize length, const char *start);
/* Whether it is one of tidlevents. */
gboolean tdl_line_is_of_captures(const char *line, gsize length);
/* NULL unless it is a JSON object. */
JsonObject *tdl_line_parse(const char *line, gsize length);

/* These give "", -1 or NULL for an absent member. */
char *tdl_line_get_text(JsonObject *object, const char *key);
gint64 tdl_line_get_integer(JsonObject *object, const char *key);
double tdl_line_get_real(JsonObject *object, const char *key);
JsonObject *tdl_line_get_object(JsonObject *object, const char *key);
JsonArray *tdl_line_get_array(JsonObject *object, const char *key);
/* The JsonObjects in an array, if there is one. Free the list with g_list_free(). */
GList *tdl_line_list_objects(JsonObject *object, const char *key);
