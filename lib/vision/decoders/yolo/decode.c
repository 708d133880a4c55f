/* Reads the rows of a YOLO's output. */
#include "vision/decoders/mask.h"
#include "vision/decoders/yolo/yolo.h"

/* A centre that is a fraction of the input stays far below this; one in pixels soon passes it. */
#define LARGEST_FRACTION 4
#define CONFIDENT 0.25f

gboolean tdl_boxes_are_in_pixels(const TdlDecodeJob *job, const TdlTable *table, int column,
                                 gboolean corners) {
  for (int row = 0; row < table->rows; row++)
    for (int axis = column; axis < column + 2; axis++) {
      float centre = tdl_table_at(job, table, row, axis);
      if (corners)
        centre = (centre + tdl_table_at(job, table, row, axis + 2)) / 2;
      if (centre > LARGEST_FRACTION && isfinite(centre))
        return TRUE;
    }
  return FALSE;
}

TdlUnits tdl_yolo_units(const TdlYoloPlan *plan, const TdlDecodeJob *job) {
  if (plan->raw_grids.first_stride != 0 ||
      tdl_boxes_are_in_pixels(job, &plan->table, 0, plan->corner_boxes))
    return (TdlUnits){1, 1};
  return (TdlUnits){job->placement->input_width, job->placement->input_height};
}

static TdlCorners box_in_cell(const TdlYoloPlan *plan, const TdlPlacement *placement, int row,
                              const float box[4]) {
  for (int stride = plan->raw_grids.first_stride;; stride *= 2) {
    const int columns = tdl_cells(placement->input_width, stride);
    const int cells = columns * tdl_cells(placement->input_height, stride);
    if (row < cells || stride == plan->raw_grids.last_stride) {
      const int x = row % columns, y = row / columns;
      return tdl_corners_around((box[0] + x) * stride, (box[1] + y) * stride, expf(box[2]) * stride,
                                expf(box[3]) * stride);
    }
    row -= cells;
  }
}

TdlCorners tdl_yolo_box(const TdlYoloPlan *plan, const TdlDecodeJob *job, TdlUnits units, int row) {
  float box[4];
  for (int i = 0; i < 4; i++)
    box[i] = tdl_table_at(job, &plan->table, row, i) * (i % 2 == 0 ? units.x : units.y);
  if (plan->raw_grids.first_stride != 0)
    return box_in_cell(plan, job->placement, row, box);
  return plan->corner_boxes ? (TdlCorners){box[0], box[1], box[2], box[3]}
                            : tdl_corners_around(box[0], box[1], box[2], box[3]);
}

void tdl_yolo_check_corners(const TdlDecodeJob *job, float score, TdlCorners box) {
  const float side = MIN(box.x2 - box.x1, box.y2 - box.y1);
  /* A layer that predicts an edge may miss by a little. */
  if (score >= MAX(job->settings->threshold, CONFIDENT) &&
      side < -job->placement->input_width / 20.f)
    tdl_report_impossible(job, "a box with a side", side);
}

static void add_keypoints(const TdlYoloPlan *plan, const TdlDecodeJob *job, TdlUnits units, int row,
                          TidlInferObject *object) {
  TidlInferKeypoint *keypoints = tdl_report_keypoints(job, object, plan->n_keypoints);
  for (int i = 0; i < plan->n_keypoints; i++) {
    const int column = plan->first_extra + i * plan->keypoint_size;
    keypoints[i] = tdl_frame_keypoint(
        job, tdl_table_at(job, &plan->table, row, column) * units.x,
        tdl_table_at(job, &plan->table, row, column + 1) * units.y,
        plan->keypoint_size > 2 ? tdl_table_at(job, &plan->table, row, column + 2) : 1);
  }
}

void tdl_yolo_report(const TdlYoloPlan *plan, TdlCandidates *candidates, TdlUnits units) {
  const TdlDecodeJob *job = candidates->job;
  tdl_candidates_suppress(candidates);
  for (const TdlBoxCandidate *kept; (kept = tdl_candidates_next(candidates)) != NULL;) {
    TdlAttribute *mask = NULL;
    if (plan->prototypes.table.columns > 0 && kept->score >= job->settings->threshold) {
      const TdlMaskSum sum = {&plan->prototypes, 0, plan->prototypes.table.columns,
                              tdl_table_cell(job, &plan->table, kept->row, plan->first_extra),
                              plan->table.column_step};
      mask = tdl_mask_in_box(job, &sum, &kept->corners);
      if (mask == NULL)
        continue; /* As Ultralytics does. */
    }
    TidlInferObject *object = tdl_report_candidate(job, kept);
    if (mask != NULL)
      tdl_object_take(object, mask);
    if (plan->n_keypoints > 0)
      add_keypoints(plan, job, units, kept->row, object);
  }
}

/* No score is above the objectness, so that one column rules out nearly every row. */
static int count_scanned(const TdlYoloPlan *plan) {
  return plan->has_objectness ? 1 : plan->n_classes;
}

int tdl_yolo_needs(gconstpointer data, TdlTablePart *part) {
  const TdlYoloPlan *plan = data;
  /* Any row's centre may show the units. */
  const int n_whole = plan->raw_grids.first_stride != 0 ? 0 : plan->corner_boxes ? 4 : 2;
  return tdl_scan_needs(&plan->table, 4, count_scanned(plan), n_whole, part);
}

void tdl_yolo_decode(gconstpointer data, const TdlDecodeJob *job) {
  const TdlYoloPlan *plan = data;
  const TdlUnits units = tdl_yolo_units(plan, job);
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  TdlScan scan = {job, &plan->table, 4, count_scanned(plan), candidates.floor};
  for (int row; (row = tdl_scan_next(&scan)) >= 0;) {
    int class_id;
    float score = tdl_table_best(job, &plan->table, row, 4 + plan->has_objectness, plan->n_classes,
                                 &class_id);
    if (plan->has_objectness)
      score *= tdl_table_at(job, &plan->table, row, 4);
    if (score >= candidates.floor)
      tdl_candidates_add(&candidates, row, class_id, score, tdl_yolo_box(plan, job, units, row));
  }
  tdl_yolo_report(plan, &candidates, units);
}
