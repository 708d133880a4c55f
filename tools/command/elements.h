/* Starts GStreamer, makes and links elements, and reads their messages. */
#pragma once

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
