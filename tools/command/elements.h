/* Starts GStreamer, and makes and sets elements. */
#pragma once

#include "arguments.h"

#include <gst/gst.h>

/* Initialises GStreamer and loads the plugin that was built or installed with this command. */
gboolean elements_init(GError **error);

/* Makes an element and adds it to `bin`, which owns it. */
GstElement *elements_add(GstElement *bin, const char *factory, GError **error);
/* Adds the elements of `description` to `bin` as one. It must hold no text from the user. */
GstElement *elements_add_chain(GstElement *bin, const char *description, GError **error);
gboolean elements_link(GstElement *from, GstElement *to, GError **error);
gboolean elements_exist(const char *factory);

/* The cause that an error, warning or info message gives. `details` may be NULL. */
char *elements_explain(GstMessage *message, GError **details);
/* Tells a warning message, unless the same was told in the last minute. `subject` may be NULL. Call
 * it from the main thread. */
void elements_tell_warning(GstMessage *message, const char *subject);

/* Sets a property from its option, whose name has `prefix` before the property's. An unknown name
 * or a bad value is wrong usage. */
gboolean elements_apply_setting(GstElement *element, const Setting *setting, const char *prefix,
                                GError **error);
gboolean elements_apply_settings(GstElement *element, const GPtrArray *settings, const char *prefix,
                                 GError **error);

/* Prints the help for the named properties of `tidlinfer`, or for all if `names` is NULL, less
 * those in `except`, which may be NULL. */
gboolean elements_print_settings(const char *const *names, const char *const *except,
                                 GError **error);
