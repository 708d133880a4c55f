/* YOLOs that choose their own detections: rows of a box, a score and a class number, and then mask
 * weights or keypoints. */
#include "vision/decoders/yolo/yolo.h"

#define FIRST_EXTRA 6

static const TdlSetting defaults[] = {TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "1"}, {NULL}};

static gboolean find_extras(const TdlModelView *model, TdlYoloPlan *plan) {
  const int extras = plan->table.columns - FIRST_EXTRA;
  if (plan->prototypes.table.columns > 0 || extras == 0)
    return extras == plan->prototypes.table.columns;
  if (model->n_keypoints > 0 && extras != model->n_keypoints * model->keypoint_size)
    return FALSE;
  /* Without more to go on, many a row of class scores would pass for keypoints. */
  const gboolean likely = model->n_keypoints > 0 || extras == 17 * 3 ||
                          (model->named && plan->table.rows > plan->table.columns);
  return likely && tdl_yolo_find_keypoints(model, plan);
}

/* Other makers give such rows too, in other orders or for other inputs. Those go to `boxes`. */
static gboolean shows_family(const TdlModelView *model, const TdlTable *table) {
  const TdlCellOrigin score = tdl_column_origin(model, table, 4);
  const TdlCellOrigin class = tdl_column_origin(model, table, 5);
  if (score.role == TDL_ROLE_CLASS || (score.layer != 0 && score.role != TDL_ROLE_SCORE) ||
      class.layer != 0 || tdl_box_form(model, table, 0) == TDL_BOX_CENTRED || model->samples_grid ||
      model->has_other_inputs || model->uses_relu)
    return FALSE;
  return model->selects_rows || (class.role != TDL_ROLE_CLASS && table->rows >= FIRST_EXTRA &&
                                 !tdl_find_pyramid(model, table->rows, 1, NULL) &&
                                 !tdl_find_pyramid(model, table->rows, 3, NULL));
}

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {.corner_boxes = !model->centred_boxes, .first_extra = FIRST_EXTRA};
  const int output = tdl_yolo_find_outputs(model, &plan);
  if (output < 0)
    return FALSE;
  tdl_table_of(model, output, FALSE, &plan.table);
  if (!model->named && !shows_family(model, &plan.table))
    return FALSE;
  if (!find_extras(model, &plan) &&
      !(model->named && tdl_table_of(model, output, TRUE, &plan.table) &&
        find_extras(model, &plan)))
    return FALSE;
  const TdlBoxForm form = tdl_box_form(model, &plan.table, 0);
  plan.corner_boxes &= form != TDL_BOX_CENTRED;
  plan.corners_are_assumed = plan.corner_boxes && form == TDL_BOX_UNKNOWN;
  return tdl_yolo_accept(&plan, defaults, reading);
}

static void decode(gconstpointer data, const TdlDecodeJob *job) {
  const TdlYoloPlan *plan = data;
  const TdlUnits units = tdl_yolo_units(plan, job);
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->table.rows;
  TdlScan scan = {job, &plan->table, 4, 1, candidates.floor};
  for (int row; (row = tdl_scan_next(&scan)) >= 0;) {
    const float score = tdl_table_at(job, &plan->table, row, 4);
    const TdlCorners box = tdl_yolo_box(plan, job, units, row);
    if (plan->corners_are_assumed)
      tdl_yolo_check_corners(job, score, box);
    tdl_candidates_add(&candidates, row, tdl_class_number(tdl_table_at(job, &plan->table, row, 5)),
                       score, box);
  }
  tdl_yolo_report(plan, &candidates, units);
}

const TdlDecoder tdl_yolo_e2e_decoder = {
    "yolo-e2e", "1xDETECTIONSx6, with more columns for mask weights or keypoints", fits, decode};
