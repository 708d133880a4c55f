/* YOLOv5, and YOLOv6 and YOLOv7 after it: rows of a finished box, an objectness, the class scores
 * and any mask weights. */
#include "vision/decoders/yolo/yolo.h"

#define ANCHORS 3

static const TdlSetting defaults[] = {
    TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "0.45"}, {"max-detections", "1000"}, {NULL}};

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {.has_objectness = TRUE};
  const int output = tdl_yolo_find_outputs(model, &plan);
  const int other_columns = 5 + plan.prototypes.table.columns;
  if (!tdl_yolo_find_table(model, output, other_columns, ANCHORS, &plan, reading) &&
      !tdl_yolo_find_table(model, output, other_columns, 1, &plan, &(TdlReading){0}))
    return FALSE;
  if (!model->named && !tdl_find_pyramid(model, plan.table.rows, ANCHORS, NULL) &&
      !tdl_yolo_has_objectness(model, &plan))
    return FALSE;
  plan.corner_boxes = tdl_box_form(model, &plan.table, 0) == TDL_BOX_CORNERS;
  return tdl_yolo_columns_agree(model, &plan, reading) && tdl_yolo_accept(&plan, defaults, reading);
}

const TdlDecoder tdl_yolov5_decoder = {"yolov5", "1xCANDIDATESx(5+CLASSES) or its transpose",
                                       fits,     tdl_yolo_decode,
                                       NULL,     tdl_yolo_needs};
