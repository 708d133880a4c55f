/* TidlInferObject is the one type of a found object, from its decoder to JSON. These functions
 * keep its public `keypoints` and `mask` pointing into the attributes of those names, so nothing
 * else writes those fields or `attributes`. An object owns all that it points to. */
#pragma once

#include "vision/attributes.h"

/* The id of no object. */
#define TDL_NO_OBJECT (-1)
/* A time that is not known; the same as GStreamer's. */
#define TDL_NO_TIME G_MAXUINT64

/* Takes `label`, which is UTF-8. */
TidlInferObject tdl_object_new(char *label, int class_id, float score, TidlInferBox box);
/* The copy shares the attributes, and is in no analytics meta. */
TidlInferObject tdl_object_copy(const TidlInferObject *object);
void tdl_object_clear(TidlInferObject *object);

/* Takes `attribute`, which replaces any of its name. */
void tdl_object_take(TidlInferObject *object, TdlAttribute *attribute);
/* Adds a set of attributes likewise. */
void tdl_object_add(TidlInferObject *object, const GPtrArray *attributes);
static inline const TdlAttribute *tdl_object_find(const TidlInferObject *object, const char *name) {
  return tdl_attributes_find(object->attributes, name);
}
/* Moves its box and attributes. */
void tdl_object_move(TidlInferObject *object, const TidlInferMapping *move);

/* Empty arrays of TidlInferObject and TidlInferClass that clear their items. */
GArray *tdl_objects_new(void);
GArray *tdl_classes_new(void);
/* Takes `object`. The pointer holds until the array grows. */
TidlInferObject *tdl_objects_append(GArray *objects, TidlInferObject object);
/* Adds copies of the classes `from`, which may be NULL, and puts the best first. The array is made
 * when the first is added. */
void tdl_classes_merge(GArray **classes, const GArray *from);
