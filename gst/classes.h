/* An `object-class` property, which names classes just as `classes` does. */
#pragma once

#include <gst/gst.h>
#include <tidlinfer/tidlinfer.h>

#include "vision/class_names.h"

gboolean tdl_segment_is_background(const TidlInferObject *segment);

/* Posts an error, and returns FALSE, if the detectors upstream of `sink` lack one of the classes.
 */
gboolean tdl_classes_check_upstream(GstPad *sink, char *const *names);
/* Why an element downstream of `source` no longer gets a class that it needs; or NULL. */
char *tdl_classes_find_lost(GstPad *source);
gboolean tdl_query_is_for_lost_class(GstQuery *query);
/* Returns FALSE, for the query to go further downstream, if the element gets all its classes. */
gboolean tdl_lost_class_query_answer(GstQuery *query, GstPad *sink, char *const *names);
gboolean tdl_query_is_for_class(GstQuery *query);
/* Adds a model's part of the answer, before the query goes further upstream. */
void tdl_class_query_answer(GstQuery *query, TidlInferDescription *description,
                            gboolean is_cascaded);
