#include "model/classes.h"

#include <string.h>

#include "import/description/labels.h"
#include "vision/class_names.h"

#define LABELS_IN_ERROR 5
#define MAX_GROUPS 256
#define COCO_CLASSES 80
#define LAST_COCO_ID 90

static gboolean is_background(const char *label) {
  return *label == '\0' || strcmp(label, "???") == 0 ||
         g_ascii_strncasecmp(label + strspn(label, "_"), "background", strlen("background")) == 0;
}

static GPtrArray *relabel(gboolean add_background, char *const *labels, guint count) {
  GPtrArray *result = g_ptr_array_new_with_free_func(g_free);
  if (add_background)
    g_ptr_array_add(result, g_strdup("background"));
  for (guint i = 0; i < count; i++)
    g_ptr_array_add(result, g_strdup(labels[i]));
  return result;
}

/* COCO numbers its 80 classes from 1 to 90, and leaves these out. */
static GPtrArray *at_coco_ids(char *const *names, int first_id) {
  static const guint8 unused[] = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  GPtrArray *result = g_ptr_array_new_with_free_func(g_free);
  for (int id = first_id; id <= LAST_COCO_ID; id++)
    g_ptr_array_add(result, g_strdup(memchr(unused, id, sizeof unused) != NULL ? "" : *names++));
  return result;
}

GPtrArray *tdl_align_labels(GPtrArray *labels, const TdlReading *reading) {
  const guint n_classes = reading->n_classes;
  /* The labels that come with a pose model often name its keypoints, and those beside a finder of
   * text are its reader's symbols. */
  if (labels == NULL || (n_classes == 1 && labels->len > 1 &&
                         (labels->len == (guint)reading->n_keypoints || reading->label != NULL)))
    return reading->label != NULL
               ? relabel(reading->has_background, (char *const *)&reading->label, 1)
               : NULL;
  char *const *names = (char **)labels->pdata;
  if (labels->len == COCO_CLASSES && (n_classes == LAST_COCO_ID || n_classes == LAST_COCO_ID + 1))
    return at_coco_ids(names, LAST_COCO_ID + 1 - (int)n_classes);
  if (reading->has_background && labels->len + 1 == n_classes && !is_background(names[0]))
    return relabel(TRUE, names, labels->len);
  if (n_classes > 0 && labels->len == n_classes + 1 && is_background(names[0]))
    return relabel(FALSE, names + 1, n_classes);
  return g_ptr_array_ref(labels);
}

/* Selects the classes that go by a wanted name, and notes in `wanted` that it was found. */
static void select_by_label(GHashTable *classes, GHashTable *wanted, const GPtrArray *labels) {
  for (guint i = 0; labels != NULL && i < labels->len; i++) {
    g_auto(GStrv) names = tdl_split_labels(labels->pdata[i]);
    for (char **name = names; name != NULL && *name != NULL; name++) {
      if (g_hash_table_contains(wanted, *name)) {
        g_hash_table_insert(wanted, g_strdup(*name), GINT_TO_POINTER(TRUE));
        g_hash_table_add(classes, GUINT_TO_POINTER(i));
      }
    }
  }
}

static gboolean select_by_number(GHashTable *classes, const char *name, int n_classes) {
  guint64 number;
  if (!g_ascii_string_to_unsigned(name, 10, 0, (n_classes > 0 ? n_classes : TDL_MAX_LABELS) - 1,
                                  &number, NULL))
    return FALSE;
  g_hash_table_add(classes, GUINT_TO_POINTER(number));
  return TRUE;
}

static void refuse_unknown(const char *name, const GPtrArray *labels, GError **error) {
  g_autoptr(GString) remedy = g_string_new(
      labels != NULL ? "its labels are" : "it has no labels, so set labels-file or give numbers");
  for (guint i = 0; labels != NULL && i < MIN(labels->len, LABELS_IN_ERROR); i++)
    g_string_append_printf(remedy, "%s \"%s\"", i > 0 ? "," : "", (const char *)labels->pdata[i]);
  if (labels != NULL && labels->len > LABELS_IN_ERROR)
    g_string_append_printf(remedy, " and %u more", labels->len - LABELS_IN_ERROR);
  g_autofree char *shown = g_utf8_make_valid(name, -1);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "\"%s\" is not a class of the model; %s", shown, remedy->str);
}

static void refuse_class(const char *option, const char *name, const GPtrArray *labels,
                         GError **error) {
  refuse_unknown(name, labels, error);
  g_prefix_error(error, "%s: ", option);
}

static gboolean select_by_group(GHashTable *classes, const char *folded, GHashTable *groups) {
  gboolean found = FALSE;
  GHashTableIter all;
  gpointer number, group;
  for (g_hash_table_iter_init(&all, groups); g_hash_table_iter_next(&all, &number, &group);) {
    g_autofree char *name = tdl_fold_name(((const TdlClassGroup *)group)->name);
    if (strcmp(name, folded) == 0) {
      g_hash_table_add(classes, number);
      found = TRUE;
    }
  }
  return found;
}

/* The set of class numbers that a list names. `groups` may be NULL. */
static GHashTable *select_classes(const char *option, const char *names, const GPtrArray *labels,
                                  GHashTable *groups, int n_classes, GError **error) {
  g_autoptr(GHashTable) classes = g_hash_table_new(NULL, NULL);
  g_auto(GStrv) list = g_strsplit(names, ",", -1);
  g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (char **name = list; *name != NULL; name++)
    if (*g_strstrip(*name) != '\0')
      g_hash_table_insert(wanted, tdl_fold_name(*name), NULL);
  select_by_label(classes, wanted, labels);
  for (char **name = list; *name != NULL; name++) {
    g_autofree char *folded = tdl_fold_name(*name);
    const gboolean is_group = groups != NULL && select_by_group(classes, folded, groups);
    if (**name != '\0' && !is_group && !g_hash_table_lookup(wanted, folded) &&
        !select_by_number(classes, *name, n_classes)) {
      refuse_class(option, *name, labels, error);
      return NULL;
    }
  }
  if (g_hash_table_size(classes) > 0)
    return g_steal_pointer(&classes);
  refuse_class(option, names, labels, error);
  return NULL;
}

#define REFUSE_GROUP(error, format, ...)                                                \
  (g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING, "class-groups " format, \
               __VA_ARGS__),                                                            \
   FALSE)

static gboolean has_group(GHashTable *groups, const char *name) {
  g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);
  g_autofree char *folded = tdl_fold_name(name);
  return select_by_group(members, folded, groups);
}

/* `item` has no space around it. */
static gboolean add_group(GHashTable *groups, char *item, const GPtrArray *labels, int n_classes,
                          GError **error) {
  char *colon = strchr(item, ':');
  if (colon == NULL || colon == item)
    return REFUSE_GROUP(
        error, "has \"%s\" without a name; write it like \"vehicle: car,truck; pet: cat,dog\"",
        item);
  *colon = '\0';
  const char *name = g_strchomp(item);
  if (has_group(groups, name))
    return REFUSE_GROUP(error, "has two groups named \"%s\"", name);
  g_autoptr(GHashTable) members =
      select_classes("class-groups", colon + 1, labels, NULL, n_classes, error);
  if (members == NULL)
    return FALSE;
  /* A class that has the group's name could not be told from it. */
  for (guint i = 0; labels != NULL && i < labels->len; i++)
    if (strcmp(labels->pdata[i], name) == 0)
      g_hash_table_add(members, GUINT_TO_POINTER(i));

  g_autoptr(GList) numbers = g_hash_table_get_keys(members);
  int lowest = G_MAXINT;
  for (const GList *number = numbers; number != NULL; number = number->next)
    lowest = MIN(lowest, GPOINTER_TO_INT(number->data));
  for (const GList *number = numbers; number != NULL; number = number->next) {
    const TdlClassGroup *other = g_hash_table_lookup(groups, number->data);
    if (other != NULL)
      return REFUSE_GROUP(error, "puts one class in both \"%s\" and \"%s\"", other->name, name);
    TdlClassGroup *group = g_malloc(sizeof *group + strlen(name) + 1);
    group->class_id = lowest;
    memcpy(group->name, name, strlen(name) + 1);
    g_hash_table_insert(groups, number->data, group);
  }
  return TRUE;
}

static gboolean read_groups(TdlDecodeSettings *settings, const char *text, int n_classes,
                            GError **error) {
  settings->groups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  g_auto(GStrv) items = g_strsplit(valid, ";", -1);
  if (g_strv_length(items) > MAX_GROUPS)
    return REFUSE_GROUP(error, "has more groups than the limit of %d", MAX_GROUPS);
  for (char **item = items; *item != NULL; item++)
    if (*g_strstrip(*item) != '\0' &&
        !add_group(settings->groups, *item, settings->labels, n_classes, error))
      return FALSE;
  return TRUE;
}

gboolean tdl_choose_classes(TdlDecodeSettings *settings, const char *classes, const char *groups,
                            int n_classes, GError **error) {
  if (groups != NULL && !read_groups(settings, groups, n_classes, error))
    return FALSE;
  if (classes != NULL)
    settings->classes =
        select_classes("classes", classes, settings->labels, settings->groups, n_classes, error);
  return classes == NULL || settings->classes != NULL;
}

gboolean tdl_check_class(const TdlDecodeSettings *settings, int n_classes, const char *name,
                         GError **error) {
  const GPtrArray *labels = settings->labels;
  const int n_labels = labels != NULL ? (int)labels->len : 0;
  g_autofree char *folded = tdl_fold_name(name);
  const TdlClassGroup *holder = NULL;
  gboolean is_left_out = FALSE;
  for (int i = 0; i < (n_classes > 0 ? MAX(n_classes, n_labels) : TDL_MAX_LABELS); i++) {
    const TdlClassGroup *group =
        settings->groups != NULL ? g_hash_table_lookup(settings->groups, GINT_TO_POINTER(i)) : NULL;
    const gboolean is_named = tdl_class_has_name(i < n_labels ? labels->pdata[i] : "", i, folded);
    if (group != NULL ? tdl_class_has_name(group->name, -1, folded) : is_named) {
      if (settings->classes == NULL || g_hash_table_contains(settings->classes, GINT_TO_POINTER(i)))
        return TRUE;
      is_left_out = TRUE;
    }
    holder = is_named ? group : holder;
  }
  if (is_left_out)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "\"%s\" is never reported, since classes leaves it out; add it there", folded);
  else if (holder != NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "class-groups reports \"%s\" as \"%s\"; name the group instead", folded,
                holder->name);
  else
    refuse_unknown(name, labels, error);
  return FALSE;
}
