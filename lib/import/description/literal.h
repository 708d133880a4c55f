/* The notations that exporters write their metadata and labels in. Each is read into a tree of
 * GVariants: a map is `a{sv}`, a list is `av`, and everything else, numbers too, is `s`. The text
 * must be valid UTF-8. */
#pragma once

#include <glib.h>

/* JSON or a Python literal. Returns NULL if the text is neither. */
GVariant *tdl_parse_literal(const char *text);
/* A YAML map whose values are scalars, literals, or blocks of them. Deeper blocks are skipped.
 * Returns NULL if it has too many values. */
GVariant *tdl_parse_yaml(const char *text);

/* Item `index` of a list, or NULL if there is no such item or no list. */
GVariant *tdl_literal_item(GVariant *list, gsize index);
/* The value if it is a whole number from 0 to `most`, or else -1. It may be NULL. */
int tdl_literal_index(GVariant *value, int most);
