/* Reads and prints the library's reports, which are GVariants. */
#pragma once

#include <tidlinfer/tidlinfer.h>

/* The text under `key` of an `a{sv}`, or "". It lives as long as the dictionary. */
const char *report_text(GVariant *dictionary, const char *key);
/* The number under `key`, whatever its type, or 0. */
double report_number(GVariant *dictionary, const char *key);
gboolean report_flag(GVariant *dictionary, const char *key);
/* The children of an array, which may be NULL. */
GPtrArray *report_items(GVariant *array);
/* The children of the array under `key`. */
GPtrArray *report_list(GVariant *dictionary, const char *key);

/* A value on one line, for people to read. */
char *report_format(GVariant *value);

/* Prints one line of JSON, and takes a floating reference. */
void report_print_json(GVariant *report);

/* Adds to an `a{sv}`, and takes a floating reference. */
void report_add(GVariantBuilder *dictionary, const char *key, GVariant *value);
