/* TidlInferMeta as plain structures: read it from a buffer, change it, write it back. The layout
 * that applications see is in docs/metadata.md. */
#pragma once

#include "zones.h"

#include <gst/video/video.h>
#include <tidlinfer/result.h>

#define TDL_META_NAME "TidlInferMeta"
/* The id of no object. */
#define TDL_NO_OBJECT (-1)

typedef enum {
  TDL_STATUS_INFERRED,
  TDL_STATUS_SKIPPED,
  TDL_STATUS_FAILED,
} TdlStatus;

/* Each structure owns all that it points to, and every string is valid UTF-8. Fields that are
 * called transient do not travel in TidlInferMeta. */

typedef struct {
  char *label;
  int class_id;
  float score;
  gboolean mirrored; /* Transient: the analytics meta has it. */
} TdlMetaClass;

typedef struct {
  char *name;
  char *type;
  GArray *dims; /* int */
  GstBuffer *data;
  /* Transient: what it is called as a GstTensor. With an id of 0 it is not attached as one. */
  GQuark id;
  gboolean col_major;
} TdlMetaTensor;

typedef struct {
  TidlInferBox box;
  int columns, rows;
  GBytes *counts; /* guint32, as in TidlInferMask; NULL if there is no mask. */
} TdlMetaMask;

/* An object, a weak detection or a segment. */
typedef struct {
  int parent_id;
  char *element; /* The one that found it; empty if it was adopted from a region meta. */
  char *label;
  int class_id;
  float score;
  TidlInferBox box;
  GBytes *keypoints; /* TidlInferKeypoint; may be NULL. */
  TdlMetaMask mask;
  GArray *classes;  /* TdlMetaClass, best first; may be NULL. */
  guint64 track_id; /* 0 if it is not tracked. */
  gboolean predicted;
  GList *region_params; /* GstStructure: what others put on its region meta. */
  int analytics_id;     /* Its detection in the analytics meta, or TDL_NO_OBJECT. */
  /* Transient: its track's running times, which may be none, and whether that meta has it. */
  GstClockTime first_seen, last_seen;
  gboolean track_mirrored;
} TdlMetaObject;

/* What one element did with one region. */
typedef struct {
  char *element;
  char *model;
  char *decoder; /* May be NULL. */
  TdlStatus status;
  char *error;   /* Why it failed; may be NULL. */
  int object_id; /* The object that the region shows, or TDL_NO_OBJECT. */
  TidlInferBox region;
  TidlInferMapping mapping;
  GArray *tensors;   /* TdlMetaTensor */
  GArray *classes;   /* TdlMetaClass */
  GArray *segments;  /* TdlMetaObject */
  gboolean mirrored; /* Transient: the analytics meta has its findings. */
} TdlMetaEntry;

typedef struct {
  int width, height;     /* Of the frame that all coordinates refer to. */
  guint analytics_count; /* The entries of the analytics meta that it accounts for. */
  int crop_x, crop_y;    /* Where a crop meta put that frame in the buffer's picture. */
  GArray *entries;       /* TdlMetaEntry */
  GArray *objects;       /* TdlMetaObject. Its index is its id; a parent's is below its child's. */
  GArray *weak_objects;  /* TdlMetaObject */
  GArray *zones, *lines; /* TdlMetaShape */
  GArray *events;        /* TdlZoneEvent */
} TdlMeta;

/* These pointers, and those that the functions below return, last until their array grows. */
#define TDL_META_ENTRY(meta, index) (&g_array_index((meta)->entries, TdlMetaEntry, index))
#define TDL_META_OBJECT(meta, id) (&g_array_index((meta)->objects, TdlMetaObject, id))

/* Call it once before any other function. */
void tdl_meta_register(void);
/* An element that writes metas calls it once, so that they can follow a scaler in its pipeline
 * that adds borders. */
void tdl_meta_add_writer(GstElement *element);

TdlMeta *tdl_meta_new(int width, int height);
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
/* Adds an entry, inferred or failed, with a result's mapping, tensors, classes and segments. The
 * classes also go to the object `object_id`. The result's objects are left out, since those of
 * tiles must be merged first. */
TdlMetaEntry *tdl_meta_add_result(TdlMeta *meta, const char *element, const char *model,
                                  int object_id, const TidlInferBox *region,
                                  const TidlInferResult *result);
/* Adds all of a result's objects and weak objects. */
void tdl_meta_add_result_objects(TdlMeta *meta, const char *element, int parent_id,
                                 const TidlInferResult *result);
TdlMetaObject *tdl_meta_add_object(TdlMeta *meta, const char *element, int parent_id,
                                   const TidlInferObject *object);
TdlMetaObject *tdl_meta_add_weak_object(TdlMeta *meta, const char *element, int parent_id,
                                        const TidlInferObject *object);

/* Whether `element` inferred any region of the frame. */
gboolean tdl_meta_inferred_by(const TdlMeta *meta, const char *element);
/* Whether `element` saw the frame, but skipped or failed all of it. */
gboolean tdl_meta_missed_by(const TdlMeta *meta, const char *element);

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
/* Moves an object's box, keypoints and mask. */
void tdl_meta_object_move(TdlMetaObject *object, const TidlInferMapping *move);

/* Empty arrays that clear their items. */
GArray *tdl_meta_classes_new(void);
GArray *tdl_meta_objects_new(void);

/* The copy is in no analytics meta. */
TdlMetaObject tdl_meta_object_copy(const TdlMetaObject *object);
void tdl_meta_object_clear(TdlMetaObject *object);
const TidlInferKeypoint *tdl_meta_object_get_keypoints(const TdlMetaObject *object, gsize *count);
const guint32 *tdl_meta_mask_get_counts(const TdlMetaMask *mask, gsize *count);
/* Adds copies of the classes `from` to `classes`, and puts the best first. */
void tdl_meta_classes_merge(GArray *classes, const GArray *from);
