/* Tells from the sizes of a camera's delta frames that something may be moving, and whether they
 * can be trusted to. A group is a key frame and the frames up to the next. */
#pragma once

#include <glib.h>

#define TDL_MAX_GROUP 512

/* All zero at the start. Sizes are in bytes. */
typedef struct {
  float key;
  float sizes[TDL_MAX_GROUP]; /* Of this group's delta frames. */
  guint length;
  float worst; /* The furthest that they have been from the usual ones. */

  float usual[TDL_MAX_GROUP]; /* In still groups, by place. */
  guint usual_length;
  float scatter;
  guint distrust; /* For this many more groups. */
} TdlSizes;

/* Takes a delta frame. Returns whether the group so far is unlike a still one. */
gboolean tdl_sizes_add(TdlSizes *sizes, gsize size);
/* Whether the group has delta frames, and they hold neither noise nor padding to speak of. */
gboolean tdl_sizes_are_small(const TdlSizes *sizes);
/* Takes a key frame, and what the pictures of the group before it showed. Returns whether that was
 * still, and a movement in the next would show in its sizes. */
gboolean tdl_sizes_start_group(TdlSizes *sizes, gsize key, gboolean was_still);
