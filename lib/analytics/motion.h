/* Tells whether a fixed camera's picture has changed, other than by noise or light. */
#pragma once

#include <tidlinfer/image.h>

typedef struct _TdlMotion TdlMotion;

/* `ignored` has the polygons (TdlOutline) in which nothing counts. It is referenced. */
TdlMotion *tdl_motion_new(GArray *ignored);
void tdl_motion_free(TdlMotion *motion);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlMotion, tdl_motion_free)

/* Compares with the last picture for which it returned TRUE, so the slowest movement adds up. The
 * first picture is a change, and so is one of a new size or format. */
gboolean tdl_motion_detect(TdlMotion *motion, const TidlInferImage *image);
