#include "classes.h"

#include <string.h>

#define QUERY_NAME "tidlinfer-class"
#define LIBRARY_LEAD "classes names "

static char *fold(const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  return g_utf8_casefold(valid, -1);
}

char **tdl_split_labels(const char *text) {
  g_autofree char *folded = fold(text ? text : "");
  g_auto(GStrv) items = g_strsplit(folded, ",", -1);
  GPtrArray *names = g_ptr_array_new();
  for (char **item = items; *item; item++)
    if (*g_strstrip(*item))
      g_ptr_array_add(names, g_strdup(*item));
  const gboolean is_empty = names->len == 0;
  g_ptr_array_add(names, NULL);
  return (char **)g_ptr_array_free(names, is_empty);
}

static gboolean parse_number(const char *text, guint64 *number) {
  return g_ascii_isdigit(*text) && g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, number, NULL);
}

/* A label such as "tabby, tabby cat" goes by each of its names. One that is a number hides the
 * class's own. */
gboolean tdl_object_has_class(const TidlInferObject *object, char *const *names) {
  if (!names)
    return TRUE;
  g_auto(GStrv) own_names = tdl_split_labels(object->label);
  guint64 number;
  const gboolean goes_by_number = !own_names || !parse_number(own_names[0], &number);
  for (char *const *name = names; *name; name++)
    if ((own_names && g_strv_contains((const char *const *)own_names, *name)) ||
        (goes_by_number && parse_number(*name, &number) && (int)number == object->class_id))
      return TRUE;
  return FALSE;
}

gboolean tdl_segment_is_background(const TidlInferObject *segment) {
  g_autofree char *label = g_ascii_strdown(segment->label, -1);
  return strcmp(g_strstrip(g_strdelimit(label, "_", ' ')), "background") == 0;
}

gboolean tdl_classes_check_upstream(GstPad *sink, char *const *names) {
  for (char *const *name = names; name && *name; name++) {
    g_autoptr(GstQuery) query = gst_query_new_custom(
        GST_QUERY_CUSTOM, gst_structure_new(QUERY_NAME, "name", G_TYPE_STRING, *name, NULL));
    gst_pad_peer_query(sink, query);
    const GstStructure *answer = gst_query_get_structure(query);
    const char *refusal = gst_structure_get_string(answer, "refusal");
    if (!refusal || gst_structure_has_field(answer, "is-known"))
      continue;
    const char *lead = strstr(refusal, LIBRARY_LEAD);
    GST_ELEMENT_ERROR(GST_PAD_PARENT(sink), RESOURCE, SETTINGS,
                      ("object-class names %s", lead ? lead + strlen(LIBRARY_LEAD) : refusal),
                      (NULL));
    return FALSE;
  }
  return TRUE;
}

gboolean tdl_query_is_for_class(GstQuery *query) {
  const GstStructure *fields = gst_query_get_structure(query);
  return GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM && fields &&
         gst_structure_has_name(fields, QUERY_NAME);
}

/* No object has a class that went into a group. The library knows all the names of a class, and
 * tells that it is in one group by refusing to put it in a second. */
static gboolean is_outside_groups(TidlInferModel *model, TidlInferOptions *options,
                                  const char *groups, const char *name, GError **error) {
  g_auto(GStrv) items = g_strsplit(groups ? groups : "", ";", -1);
  g_autofree char *holder = NULL;
  for (char **item = items; *item; item++) {
    if (!strchr(*item, ':'))
      continue;
    g_autofree char *group = g_strstrip(g_strndup(*item, strcspn(*item, ":")));
    g_autofree char *folded = fold(group);
    if (strcmp(folded, name) == 0)
      return TRUE;
    g_autofree char *both = g_strdup_printf("%s; not %s: %s", *item, group, name);
    tidlinfer_options_set(options, "class-groups", both, NULL);
    g_autoptr(TidlInferDescription) apart = tidlinfer_description_new(model, options, NULL);
    if (!apart && !holder)
      holder = g_steal_pointer(&group);
  }
  if (holder)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "\"%s\", which class-groups reports as \"%s\"; name the group instead", name,
                holder);
  return !holder;
}

/* A cascaded model refuses nothing, since another plugin may have found its objects. */
void tdl_class_query_answer(GstQuery *query, TidlInferModel *model, TidlInferOptions *options,
                            const char *groups, gboolean is_cascaded) {
  GstStructure *answer = gst_query_writable_structure(query);
  const char *name = gst_structure_get_string(answer, "name");
  g_autoptr(GError) error = NULL;
  tidlinfer_options_set(options, "classes", name, NULL);
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, &error);
  if (description && is_outside_groups(model, options, groups, name, &error))
    gst_structure_set(answer, "is-known", G_TYPE_BOOLEAN, TRUE, NULL);
  else if (!is_cascaded)
    gst_structure_set(answer, "refusal", G_TYPE_STRING, error->message, NULL);
}
