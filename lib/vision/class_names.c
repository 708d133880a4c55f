#include "vision/class_names.h"

#include <string.h>

#define SPACES " \t\n\v\f\r"

char *tdl_fold_name(const char *name) {
  g_autofree char *valid = g_utf8_make_valid(name, -1);
  return g_strstrip(g_utf8_casefold(valid, -1));
}

char **tdl_split_labels(const char *text) {
  g_autofree char *folded = tdl_fold_name(text != NULL ? text : "");
  g_auto(GStrv) items = g_strsplit(folded, ",", -1);
  GPtrArray *names = g_ptr_array_new();
  for (char **item = items; *item != NULL; item++)
    if (*g_strstrip(*item) != '\0')
      g_ptr_array_add(names, g_strdup(*item));
  const gboolean is_empty = names->len == 0;
  g_ptr_array_add(names, NULL);
  return (char **)g_ptr_array_free(names, is_empty);
}

static gboolean ends_name(const char *text) {
  text += strspn(text, SPACES);
  return *text == ',' || *text == '\0';
}

static gboolean is_number(const char *text) {
  const gsize digits = strspn(text, G_CSET_DIGITS);
  return digits > 0 && ends_name(text + digits);
}

/* It is asked for each object of each frame, so it copies only a label that is not ASCII. */
gboolean tdl_class_has_name(const char *label, int class_id, const char *name) {
  g_autofree char *folded = g_str_is_ascii(label) ? NULL : tdl_fold_name(label);
  const char *first = folded != NULL ? folded : label;
  first += strspn(first, SPACES ",");
  const gsize length = strlen(name);
  for (const char *at = first; *at != '\0'; at += strspn(at, SPACES ",")) {
    if (g_ascii_strncasecmp(at, name, length) == 0 && ends_name(at + length))
      return TRUE;
    at += strcspn(at, ",");
  }
  return is_number(name) && !is_number(first) && g_ascii_strtoll(name, NULL, 10) == class_id;
}

gboolean tdl_object_has_class(const TidlInferObject *object, char *const *names) {
  for (char *const *name = names; name != NULL && *name != NULL; name++)
    if (tdl_class_has_name(object->label != NULL ? object->label : "", object->class_id, *name))
      return TRUE;
  return names == NULL;
}
