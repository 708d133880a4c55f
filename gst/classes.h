/* An `object-class` property, which names classes just as `classes` does. */
#pragma once

#include <gst/gst.h>
#include <tidlinfer/tidlinfer.h>

/* Its names; NULL stands for all classes. */
char **tdl_split_labels(const char *text);
gboolean tdl_object_has_class(const TidlInferObject *object, char *const *names);
gboolean tdl_segment_is_background(const TidlInferObject *segment);

/* Posts an error, and returns FALSE, if the detectors upstream of `sink` lack one of the classes.
 */
gboolean tdl_classes_check_upstream(GstPad *sink, char *const *names);
gboolean tdl_query_is_for_class(GstQuery *query);
/* Adds a model's part of the answer, before the query goes further upstream. A model with no
 * decoder knows every class, since the application decodes it. `groups` is its `class-groups`, or
 * NULL. */
void tdl_class_query_answer(GstQuery *query, TidlInferModel *model, TidlInferOptions *options,
                            const char *groups, gboolean is_cascaded);
