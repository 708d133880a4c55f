#include "classes.h"

#include <string.h>

#include "elements.h"

#define QUERY_NAME "tidlinfer-class"
#define LOST_QUERY_NAME "tidlinfer-lost-class"

gboolean tdl_segment_is_background(const TidlInferObject *segment) {
  g_autofree char *label = g_ascii_strdown(segment->label, -1);
  return strcmp(g_strstrip(g_strdelimit(label, "_", ' ')), "background") == 0;
}

static char *find_refusal(GstPad *sink, char *const *names) {
  for (char *const *name = names; name && *name; name++) {
    g_autoptr(GstQuery) query = gst_query_new_custom(
        GST_QUERY_CUSTOM, gst_structure_new(QUERY_NAME, "name", G_TYPE_STRING, *name, NULL));
    gst_pad_peer_query(sink, query);
    const GstStructure *answer = gst_query_get_structure(query);
    const char *refusal = gst_structure_get_string(answer, "refusal");
    if (refusal && !gst_structure_has_field(answer, "is-known"))
      return g_strdup(refusal);
  }
  return NULL;
}

gboolean tdl_classes_check_upstream(GstPad *sink, char *const *names) {
  g_autofree char *refusal = find_refusal(sink, names);
  if (refusal)
    GST_ELEMENT_ERROR(GST_PAD_PARENT(sink), RESOURCE, SETTINGS, ("object-class: %s", refusal),
                      (NULL));
  return !refusal;
}

char *tdl_classes_find_lost(GstPad *source) {
  g_autoptr(GstQuery) query =
      gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(LOST_QUERY_NAME));
  gst_pad_peer_query(source, query);
  return g_strdup(gst_structure_get_string(gst_query_get_structure(query), "refusal"));
}

gboolean tdl_query_is_for_lost_class(GstQuery *query) {
  return tdl_query_has_name(query, LOST_QUERY_NAME);
}

gboolean tdl_lost_class_query_answer(GstQuery *query, GstPad *sink, char *const *names) {
  g_autofree char *refusal = find_refusal(sink, names);
  if (refusal)
    gst_structure_set(gst_query_writable_structure(query), "refusal", G_TYPE_STRING, refusal, NULL);
  return refusal != NULL;
}

gboolean tdl_query_is_for_class(GstQuery *query) {
  return tdl_query_has_name(query, QUERY_NAME);
}

/* A cascaded model refuses nothing, since another plugin may have found its objects. */
void tdl_class_query_answer(GstQuery *query, TidlInferDescription *description,
                            gboolean is_cascaded) {
  GstStructure *answer = gst_query_writable_structure(query);
  const char *name = gst_structure_get_string(answer, "name");
  g_autoptr(GError) error = NULL;
  if (tidlinfer_description_check_class(description, name, &error))
    gst_structure_set(answer, "is-known", G_TYPE_BOOLEAN, TRUE, NULL);
  else if (!is_cascaded)
    gst_structure_set(answer, "refusal", G_TYPE_STRING, error->message, NULL);
}
