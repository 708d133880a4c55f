/* TidlInferMeta as plain structures: read it from a buffer, change it, write it back. The layout
 * that applications see is in docs/metadata.md. */
#pragma once

#include "custom.h"
#include "vision/object.h"
#include "zones.h"

#include <gst/video/video.h>

typedef enum {
  TDL_STATUS_INFERRED,
  TDL_STATUS_SKIPPED,
  TDL_STATUS_FAILED,
  TDL_STATUS_STILL, /* The picture has not changed, so the results are the last ones again. */
} TdlStatus;

static inline gboolean tdl_status_has_results(TdlStatus status) {
  return status == TDL_STATUS_INFERRED || status == TDL_STATUS_STILL;
}

/* Each structure owns all that it points to, and every string is valid UTF-8. Fields that are
 * called transient do not travel in TidlInferMeta. */

typedef struct {
  char *name;
  char *type;
  GArray *dims; /* int */
  GstBuffer *data;
  /* Transient: what it is called as a GstTensor. With an id of 0 it is not attached as one. */
  GQuark id;
  gboolean col_major;
} TdlMetaTensor;

/* What one element did with one region. */
typedef struct {
  char *element;
  char *model;
  char *decoder; /* May be NULL. */
  TdlStatus status;
  char *error;      /* Why it failed; may be NULL. */
  char *incomplete; /* Why objects may be missing, though it was inferred; may be NULL. */
  int object_id;    /* The object that the region shows, or TDL_NO_OBJECT. */
  TidlInferBox region;
  TidlInferMapping mapping;
  GArray *tensors;       /* TdlMetaTensor */
  GArray *classes;       /* TidlInferClass */
  GArray *segments;      /* TidlInferObject */
  GPtrArray *attributes; /* Those of the whole frame; an object gets its own. */
  gboolean mirrored;     /* Transient: the analytics meta has its findings. */
} TdlMetaEntry;

typedef struct {
  int width, height;     /* Of the frame that all coordinates refer to. */
  guint analytics_count; /* The entries of the analytics meta that it accounts for. */
  int crop_x, crop_y;    /* Where a crop meta put that frame in the buffer's picture. */
  GArray *entries;       /* TdlMetaEntry */
  GArray *objects;      /* TidlInferObject. Its index is its id; a parent's is below its child's. */
  GArray *weak_objects; /* TidlInferObject */
  GArray *zones, *lines; /* TdlMetaShape */
  GArray *events;        /* TdlZoneEvent */
} TdlMeta;

/* The attribute of a weak object that is one only since it stands in an ignored area. It is there
 * to be blurred. */
#define TDL_IGNORED "ignored"

/* These pointers, and those that the functions below return, last until their array grows. */
#define TDL_META_ENTRY(meta, index) (&g_array_index((meta)->entries, TdlMetaEntry, index))
#define TDL_META_OBJECT(meta, id) (&g_array_index((meta)->objects, TidlInferObject, id))

/* Call it once before any other function. */
void tdl_meta_register(void);
/* An element that writes metas calls it once, so that they can follow a scaler in its pipeline
 * that adds borders. */
void tdl_meta_add_writer(GstElement *element);

TdlMeta *tdl_meta_new(int width, int height);
/* The copy has no transient fields. */
TdlMeta *tdl_meta_copy(const TdlMeta *meta);
void tdl_meta_free(TdlMeta *meta);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlMeta, tdl_meta_free)

/* All that a buffer says about its frame, whose size in the caps is `width` by `height`, in that
 * frame's pixels. What others added as region or analytics metas is adopted. Never NULL. */
TdlMeta *tdl_meta_read(GstBuffer *buffer, int width, int height);
/* Replaces the meta and the region metas of a writable buffer, and adds what is new to its
 * analytics metas, which `meta` takes note of. */
void tdl_meta_write(TdlMeta *meta, GstBuffer *buffer);

/* Adds an entry with no findings and the identity mapping. A NULL `region` is the whole frame. */
TdlMetaEntry *tdl_meta_add_entry(TdlMeta *meta, const char *element, const char *model,
                                 TdlStatus status, int object_id, const TidlInferBox *region);
/* Adds an entry, inferred or failed, with a result's mapping, tensors, classes, segments and
 * attributes. The result's objects are left out, since those of tiles must be merged first. */
TdlMetaEntry *tdl_meta_add_result(TdlMeta *meta, const char *element, const char *model,
                                  int object_id, const TidlInferBox *region,
                                  const TidlInferResult *result);
/* Gives the object that an entry is about, if any, the entry's classes, and moves the attributes to
 * it. */
void tdl_meta_describe_object(TdlMeta *meta, TdlMetaEntry *entry);
/* These add a copy of its label, class, score, box and attributes. */
TidlInferObject *tdl_meta_add_object(TdlMeta *meta, const char *element, int parent_id,
                                     const TidlInferObject *object);
TidlInferObject *tdl_meta_add_weak_object(TdlMeta *meta, const char *element, int parent_id,
                                          const TidlInferObject *object);

/* The attributes of the whole frame. Of two with one name, the later element's counts. */
GPtrArray *tdl_meta_dup_attributes(const TdlMeta *meta);
/* Whether `element` inferred any region of the frame. */
gboolean tdl_meta_inferred_by(const TdlMeta *meta, const char *element);
/* Whether `element` saw the frame, but skipped or failed all of it. */
gboolean tdl_meta_missed_by(const TdlMeta *meta, const char *element);
/* Whether `element` repeated its last results. That is neither of the two above. */
gboolean tdl_meta_repeated_by(const TdlMeta *meta, const char *element);
/* Whether the first element inferred the frame, and whether it repeated its results. */
gboolean tdl_meta_is_inferred(const TdlMeta *meta);
gboolean tdl_meta_is_still(const TdlMeta *meta);

/* Removes the objects whose ids are marked, and all that was found in them, which it marks too. The
 * rest get new ids. */
void tdl_meta_remove_objects(TdlMeta *meta, gboolean *marks);
/* Moves all geometry to a frame of another size: new = old * scale + offset, with scales above 0.
 * Unless `visible` is NULL, boxes are clipped to it, objects outside it go and the rest get new
 * ids. */
void tdl_meta_move(TdlMeta *meta, const TidlInferMapping *move, const TidlInferBox *visible,
                   int width, int height);
/* Stretches all geometry over a frame of another size. */
void tdl_meta_resize(TdlMeta *meta, int width, int height);
/* The move that takes `from`, which is not empty, to `to`. */
TidlInferMapping tdl_mapping_between(const TidlInferBox *from, const TidlInferBox *to);
/* Returns FALSE if nothing of the box is left. */
gboolean tdl_meta_clip_box(TidlInferBox *box, const TidlInferBox *visible);
