/* What the YOLO decoders share. A row is a box, some scores, and then any extra columns: the
 * weights of the mask prototypes, or the keypoints. */
#pragma once

#include "vision/decoders/candidates.h"
#include "vision/decoders/table.h"

/* The grids that a detector predicts on: their strides double from the first to the last. */
typedef struct {
  int first_stride, last_stride;
} TdlPyramid;

typedef struct {
  TdlTable table;
  int n_classes;
  gboolean has_objectness;
  /* If set, boxes are offsets from the cells of these grids, rather than finished. */
  TdlPyramid raw_grids;
  gboolean corner_boxes; /* x1, y1, x2, y2, rather than centre and size. */
  gboolean corners_are_assumed;
  int first_extra;
  TdlMap prototypes; /* Has no columns if there are no masks. */
  int n_keypoints, keypoint_size;
} TdlYoloPlan;

/* How Ultralytics feeds its detectors, for a list of defaults. */
// clang-format off
#define TDL_ULTRALYTICS_DEFAULTS                                                   \
  {"channel-order", "rgb"}, {"mean", "0"}, {"std", "255"}, {"fit", "letterbox"}, \
  {"pad-value", "114"}, {"resize", "bilinear"}, {"threshold", "0.25"}
// clang-format on

extern const TdlSetting tdl_yolox_defaults[];

/* Finds grids that have `rows` candidates when each cell has `anchors`. `grids` may be NULL. */
gboolean tdl_find_pyramid(const TdlModelView *model, int rows, int anchors, TdlPyramid *grids);
/* Finds the mask prototypes if the model has them. Returns the output that has the rows, or -1. */
int tdl_yolo_find_outputs(const TdlModelView *model, TdlYoloPlan *plan);
/* Settles which axis of the output is which. `other_columns` are not classes. On failure it sets
 * the reading's expected shape. */
gboolean tdl_yolo_find_table(const TdlModelView *model, int output, int other_columns, int anchors,
                             TdlYoloPlan *plan, TdlReading *reading);
/* Whether the graph leaves it possible that a row starts with the plan's box and scores. If not, it
 * marks the reading as unclear. */
gboolean tdl_yolo_columns_agree(const TdlModelView *model, const TdlYoloPlan *plan,
                                TdlReading *reading);
/* Whether column 4 is an objectness rather than the first class, as far as can be told. */
gboolean tdl_yolo_has_objectness(const TdlModelView *model, const TdlYoloPlan *plan);
/* Makes keypoints of the columns from `first_extra` on. Fails if they are not twos or threes. */
gboolean tdl_yolo_find_keypoints(const TdlModelView *model, TdlYoloPlan *plan);
/* Fills the reading from the plan, and returns TRUE. */
gboolean tdl_yolo_accept(const TdlYoloPlan *plan, const TdlSetting *defaults, TdlReading *reading);

/* What to multiply x and y by: some exports give fractions of the input, and others pixels. */
typedef struct {
  float x, y;
} TdlUnits;

gboolean tdl_boxes_are_in_pixels(const TdlDecodeJob *job, const TdlTable *table, int column,
                                 gboolean corners);
TdlUnits tdl_yolo_units(const TdlYoloPlan *plan, const TdlDecodeJob *job);
TdlCorners tdl_yolo_box(const TdlYoloPlan *plan, const TdlDecodeJob *job, TdlUnits units, int row);
/* Where only their shape says that boxes are corners, one that is inside out disproves it. */
void tdl_yolo_check_corners(const TdlDecodeJob *job, float score, TdlCorners box);
/* Suppresses, and reports those that are kept with their masks and keypoints. */
void tdl_yolo_report(const TdlYoloPlan *plan, TdlCandidates *candidates, TdlUnits units);
/* For rows that have a score for each class. */
void tdl_yolo_decode(gconstpointer data, const TdlDecodeJob *job);
int tdl_yolo_needs(gconstpointer data, TdlTablePart *part);
