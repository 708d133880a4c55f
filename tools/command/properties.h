/* Makes the properties of elements options of the command. */
#pragma once

#include "arguments.h"

#include <gst/gst.h>

/* Sets a property from its option, whose name has `prefix` before the property's. An unknown name
 * or a bad value is wrong usage. */
gboolean properties_apply(GstElement *element, const Setting *setting, const char *prefix,
                          GError **error);
gboolean properties_apply_all(GstElement *element, const GPtrArray *settings, const char *prefix,
                              GError **error);

/* Prints the help for the named properties of `tidlinfer`, or for all if `names` is NULL, less
 * those in `except`, which may be NULL. */
gboolean properties_print_help(const char *const *names, const char *const *except, GError **error);
