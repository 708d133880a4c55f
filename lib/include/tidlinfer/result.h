#pragma once

#include <tidlinfer/tensor.h>

G_BEGIN_DECLS

/* The structures below belong to their result. Later releases may add fields at the end of
 * TidlInferMask, TidlInferMap, TidlInferClass and TidlInferObject, so never allocate those, and
 * copy them only with g_boxed_copy(). */

/**
 * TidlInferMapping:
 * @transposed: whether the input's x and y are exchanged first, as for a frame stored on its side
 * @shear_x: what the frame's x gains for each step in y; 0 unless a crop was turned upright
 * @shear_y: what its y gains for each step in x
 *
 * Takes a position in the model's input to frame pixels: frame = input * scale + offset. A scale is
 * negative where the frame's orientation reverses that axis.
 */
typedef struct {
  float scale_x, scale_y, offset_x, offset_y;
  gboolean transposed;
  float shear_x, shear_y;
} TidlInferMapping;

#define TIDLINFER_TYPE_MAPPING (tidlinfer_mapping_get_type())
TIDLINFER_API GType tidlinfer_mapping_get_type(void);

/**
 * tidlinfer_mapping_map_box:
 * @in_input: a box in the model's input; for a point, one with no size
 * @in_frame: (out caller-allocates): the same box in frame pixels, or the upright one around it if
 *   it is turned. It may be @in_input.
 */
TIDLINFER_API void tidlinfer_mapping_map_box(const TidlInferMapping *mapping,
                                             const TidlInferBox *in_input, TidlInferBox *in_frame);

/**
 * TidlInferKeypoint:
 *
 * A point in frame pixels.
 */
typedef struct {
  float x, y, score;
} TidlInferKeypoint;

#define TIDLINFER_TYPE_KEYPOINT (tidlinfer_keypoint_get_type())
TIDLINFER_API GType tidlinfer_keypoint_get_type(void);

/**
 * TidlInferMask:
 * @box: the part of the frame that the grid is stretched over
 * @counts: (array length=n_counts): COCO's run lengths: down each column of the grid in turn,
 *   starting with the cells that are not in the mask
 */
typedef struct {
  TidlInferBox box;
  int columns, rows;
  guint n_counts;
  const guint32 *counts;
} TidlInferMask;

#define TIDLINFER_TYPE_MASK (tidlinfer_mask_get_type())
TIDLINFER_API GType tidlinfer_mask_get_type(void);

/**
 * TidlInferMap:
 * @box: the part of the frame that the grid is stretched over
 * @values: (array length=n_values): one for each cell of the grid, row after row
 *
 * A dense map, such as depth or a soft matte.
 */
typedef struct {
  TidlInferBox box;
  int columns, rows;
  guint n_values;
  const float *values;
} TidlInferMap;

#define TIDLINFER_TYPE_MAP (tidlinfer_map_get_type())
TIDLINFER_API GType tidlinfer_map_get_type(void);

/**
 * TidlInferClass:
 * @label: valid UTF-8; the class number where the model has no labels
 */
typedef struct {
  const char *label;
  int class_id;
  float score;
  /*< private >*/
  gboolean mirrored; /* An analytics meta has it. */
} TidlInferClass;

#define TIDLINFER_TYPE_CLASS (tidlinfer_class_get_type())
TIDLINFER_API GType tidlinfer_class_get_type(void);

/**
 * TidlInferObject:
 * @label: valid UTF-8; the class number where the model has no labels
 * @keypoints: (skip): @n_keypoints of them; bindings use tidlinfer_object_list_keypoints()
 * @mask: (nullable):
 *
 * It may have further attributes, each under a name: "corners", "text", "embedding" and others.
 */
typedef struct {
  const char *label;
  int class_id;
  float score;
  TidlInferBox box;
  guint n_keypoints;
  const TidlInferKeypoint *keypoints;
  const TidlInferMask *mask;
  /*< private >*/
  GPtrArray *attributes;
  /* Its place in a pipeline. */
  char *element;   /* The one that found it; empty if it was adopted from a region meta. */
  GArray *classes; /* What a cascade said, best first; may be NULL. */
  int parent_id;
  gboolean predicted;
  guint64 track_id;              /* 0 if it is not tracked. */
  guint64 first_seen, last_seen; /* Its track's running times, which may be unknown. */
  /* Its mirrors in other metas. */
  int analytics_id;
  gboolean track_mirrored;
  GPtrArray *region_params; /* What others put on its region meta; may be NULL. */
} TidlInferObject;

#define TIDLINFER_TYPE_OBJECT (tidlinfer_object_get_type())
TIDLINFER_API GType tidlinfer_object_get_type(void);

/**
 * tidlinfer_object_list_keypoints:
 *
 * Returns: (transfer container) (element-type TidlInferKeypoint): all the keypoints
 */
TIDLINFER_API GPtrArray *tidlinfer_object_list_keypoints(const TidlInferObject *object);

/**
 * tidlinfer_object_list_attributes:
 *
 * Returns: (transfer container) (element-type utf8): the names of its attributes
 */
TIDLINFER_API GPtrArray *tidlinfer_object_list_attributes(const TidlInferObject *object);

/**
 * tidlinfer_object_get_text:
 * @name: such as "text"
 *
 * Returns: (nullable): valid UTF-8, or %NULL if it has no text of that name
 */
TIDLINFER_API const char *tidlinfer_object_get_text(const TidlInferObject *object,
                                                    const char *name);

/**
 * tidlinfer_object_get_numbers:
 * @name: such as "embedding", or "corners", which gives x and y of each point in turn
 * @count: (out):
 *
 * Returns: (nullable) (array length=count): %NULL if it has no numbers of that name
 */
TIDLINFER_API const float *tidlinfer_object_get_numbers(const TidlInferObject *object,
                                                        const char *name, guint *count);

/**
 * tidlinfer_object_get_map:
 * @name: such as "depth" or "matte"
 *
 * Returns: (nullable) (transfer none): %NULL if it has no map of that name
 */
TIDLINFER_API const TidlInferMap *tidlinfer_object_get_map(const TidlInferObject *object,
                                                           const char *name);

/**
 * TidlInferResult:
 *
 * The answer to one request. It never changes and owns its memory, so holding it stalls nothing.
 * The functions that take an index return %NULL past the last item. Classes and objects come best
 * first, and every number in them is finite.
 */
typedef struct _TidlInferResult TidlInferResult;

#define TIDLINFER_TYPE_RESULT (tidlinfer_result_get_type())
TIDLINFER_API GType tidlinfer_result_get_type(void);

TIDLINFER_API TidlInferResult *tidlinfer_result_ref(TidlInferResult *result);
TIDLINFER_API void tidlinfer_result_unref(TidlInferResult *result);

/**
 * tidlinfer_result_get_error:
 *
 * Returns: (nullable) (transfer none): why the request failed, or %NULL if it did not
 */
TIDLINFER_API const GError *tidlinfer_result_get_error(const TidlInferResult *result);

/**
 * tidlinfer_result_get_run_time:
 *
 * Returns: the nanoseconds from an EOP taking the request to its result, without time spent queued
 */
TIDLINFER_API gint64 tidlinfer_result_get_run_time(const TidlInferResult *result);

/**
 * tidlinfer_result_get_mapping:
 *
 * Returns: (transfer none): the mapping; the identity for a request made of tensors
 */
TIDLINFER_API const TidlInferMapping *tidlinfer_result_get_mapping(const TidlInferResult *result);

/**
 * tidlinfer_result_get_tensor:
 *
 * Outputs are float32 and dequantised, in the model's own layout and order. Integer outputs that
 * were never quantised keep their type.
 *
 * Returns: (nullable) (transfer none):
 */
TIDLINFER_API TidlInferTensor *tidlinfer_result_get_tensor(const TidlInferResult *result,
                                                           guint index);

/**
 * tidlinfer_result_get_class:
 *
 * Returns: (nullable) (transfer none):
 */
TIDLINFER_API const TidlInferClass *tidlinfer_result_get_class(const TidlInferResult *result,
                                                               guint index);

/**
 * tidlinfer_result_get_object:
 *
 * Returns: (nullable) (transfer none):
 */
TIDLINFER_API const TidlInferObject *tidlinfer_result_get_object(const TidlInferResult *result,
                                                                 guint index);

/**
 * tidlinfer_result_get_weak_object:
 *
 * Detections that scored under the threshold but at least 0.1, or 0.2 for UltraFace. They are not
 * results, but they let a tracker follow an object that is partly hidden.
 *
 * Returns: (nullable) (transfer none):
 */
TIDLINFER_API const TidlInferObject *tidlinfer_result_get_weak_object(const TidlInferResult *result,
                                                                      guint index);

/**
 * tidlinfer_result_is_truncated:
 *
 * Returns: whether objects may be missing, since there were more than `max-detections`, or the
 *   model's own list of them was full
 */
TIDLINFER_API gboolean tidlinfer_result_is_truncated(const TidlInferResult *result);

/**
 * tidlinfer_result_get_segment:
 *
 * A semantic segmentation gives a segment for each class that it found. The segment has a mask,
 * and its score is the share of the region that the class covers.
 *
 * Returns: (nullable) (transfer none):
 */
TIDLINFER_API const TidlInferObject *tidlinfer_result_get_segment(const TidlInferResult *result,
                                                                  guint index);

/**
 * tidlinfer_result_get_whole:
 *
 * Text, an embedding or a map that describes all of the region is an attribute of this object. Its
 * box is the region, its label is empty and its class is -1.
 *
 * Returns: (nullable) (transfer none): %NULL if the model gives no such thing
 */
TIDLINFER_API const TidlInferObject *tidlinfer_result_get_whole(const TidlInferResult *result);

/**
 * tidlinfer_result_list_tensors:
 *
 * Returns: (transfer container) (element-type TidlInferTensor): all the tensors
 */
TIDLINFER_API GPtrArray *tidlinfer_result_list_tensors(const TidlInferResult *result);

/**
 * tidlinfer_result_list_classes:
 *
 * Returns: (transfer container) (element-type TidlInferClass): all the classes
 */
TIDLINFER_API GPtrArray *tidlinfer_result_list_classes(const TidlInferResult *result);

/**
 * tidlinfer_result_list_objects:
 *
 * Returns: (transfer container) (element-type TidlInferObject): all the objects
 */
TIDLINFER_API GPtrArray *tidlinfer_result_list_objects(const TidlInferResult *result);

/**
 * tidlinfer_result_list_segments:
 *
 * Returns: (transfer container) (element-type TidlInferObject): all the segments
 */
TIDLINFER_API GPtrArray *tidlinfer_result_list_segments(const TidlInferResult *result);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TidlInferResult, tidlinfer_result_unref)

G_END_DECLS
