/* How the names in `classes`, `class-groups` and `object-class` match a class. */
#pragma once

#include <tidlinfer/result.h>

/* The form in which names are compared: in no letter case, and with no space around them. */
char *tdl_fold_name(const char *name);
/* The folded names of a comma list, which may be NULL. It gives NULL if there are none. */
char **tdl_split_labels(const char *text);

/* `name` is folded. A label such as "tabby, tabby cat" goes by each of its names. A class also goes
 * by its number, unless its label is a number. */
gboolean tdl_class_has_name(const char *label, int class_id, const char *name);
/* `names` are from tdl_split_labels(), and NULL stands for all classes. */
gboolean tdl_object_has_class(const TidlInferObject *object, char *const *names);
