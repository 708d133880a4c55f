/* The `tidlevents` of --events. */
#pragma once

#include "run/input.h"

#define EVENTS_PREFIX "events-"

GstElement *events_add(GstElement *pipeline, const Input *input, GError **error);
gboolean events_check_options(const Options *options, GError **error);
gboolean events_have_failed(GstElement *events);
