/* Decides which parts of a frame to hide. When in doubt, it hides more. */
#pragma once

#include "meta/meta.h"

typedef enum { TDL_BLUR_BOX, TDL_BLUR_MASK } TdlBlurShape;

typedef struct {
  GStrv classes; /* NULL for all. */
  TdlBlurShape shape;
  gboolean background; /* Hide all but the chosen objects. */
  double margin;
  GstClockTime hold;
} TdlBlurRules;

/* An object, a segment or a matte. The pointers are into the frame's meta. */
typedef struct {
  TidlInferBox box;
  const TdlAttribute *shape; /* A mask or a matte; NULL for the whole box. */
} TdlPatch;

/* What earlier frames have shown. */
typedef struct {
  GArray *held;
  GHashTable *frame_models;   /* The names of the elements that look at whole frames. */
  gboolean has_other_decoder; /* Another plugin has found objects in the tensors. */
} TdlCover;

void tdl_cover_init(TdlCover *cover);
void tdl_cover_forget(TdlCover *cover);
void tdl_cover_clear(TdlCover *cover);

/* The TdlPatches to hide or, for `background`, to show. NULL hides the whole frame. If that is for
 * a cause that the user can remove, it sets `cause`, which lasts as long as the meta. */
GArray *tdl_cover_choose(TdlCover *cover, const TdlMeta *meta, GstClockTime time,
                         const TdlBlurRules *rules, const char **cause);
