/* The `tidlblur` of --blur. */
#pragma once

#include "run/options.h"

#include <gst/gst.h>

#define BLUR_PREFIX "blur-"

GstElement *blur_add(GstElement *pipeline, const Options *options, GError **error);
