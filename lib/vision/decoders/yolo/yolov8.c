/* Ultralytics' layout from YOLOv8 on: a finished box, the class scores, and then mask weights or
 * keypoints. There is no objectness. */
#include "vision/decoders/yolo/yolo.h"

#define COCO_KEYPOINT_COLUMNS (17 * 3)

static const TdlSetting defaults[] = {TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "0.7"}, {NULL}};

/* A network of YOLOX's that was given this layout still wants YOLOX's input. Corners show another
 * maker than Ultralytics, whose scaling is not known. */
static const TdlSetting *defaults_for(const TdlModelView *model, const TdlYoloPlan *plan) {
  static const TdlSetting other_makers[] = {{"channel-order", "rgb"}, {"fit", "letterbox"},
                                            {"pad-value", "114"},     {"threshold", "0.25"},
                                            {"iou-threshold", "0.7"}, {NULL}};
  const gboolean log_sizes = tdl_column_origin(model, &plan->table, 2).steps & TDL_HEAD_EXP;
  if (log_sizes && model->interleaves_pixels)
    return tdl_yolox_defaults;
  return plan->corner_boxes ? other_makers : defaults;
}

static gboolean find_columns(const TdlModelView *model, TdlYoloPlan *plan, TdlReading *reading) {
  const int output = tdl_yolo_find_outputs(model, plan);
  const int extras = plan->prototypes.table.columns + model->n_keypoints * model->keypoint_size;
  if (!tdl_yolo_find_table(model, output, 4 + extras, 1, plan, reading))
    return FALSE;
  plan->corner_boxes = tdl_box_form(model, &plan->table, 0) == TDL_BOX_CORNERS;
  /* The rows of an end-to-end export would pass for two classes. */
  return !(model->selects_rows && plan->n_classes == 2 && plan->table.column_step == 1);
}

static gboolean fits_boxes(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {0};
  if (!find_columns(model, &plan, reading))
    return FALSE;
  plan.prototypes = (TdlMap){0};
  return tdl_yolo_columns_agree(model, &plan, reading) &&
         tdl_yolo_accept(&plan, defaults_for(model, &plan), reading);
}

static gboolean fits_masks(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {0};
  const gboolean found = find_columns(model, &plan, reading);
  if (plan.prototypes.table.columns == 0) {
    reading->expected.rank = 0;
    return FALSE;
  }
  return found && tdl_yolo_columns_agree(model, &plan, reading) &&
         tdl_yolo_accept(&plan, defaults, reading);
}

/* Without metadata: the classes end where the sigmoids do. Returns 0 if nothing shows keypoints. */
static int count_pose_classes(const TdlModelView *model, const TdlTable *table) {
  int column = 4;
  TdlCellOrigin origin;
  while ((origin = tdl_column_origin(model, table, column)).steps & TDL_HEAD_SIGMOID)
    column++;
  if (column > 4 && origin.layer != 0)
    return column - 4;
  const gboolean coco = column == 4 && table->columns == 5 + COCO_KEYPOINT_COLUMNS &&
                        model->n_classes != table->columns - 4;
  return coco ? 1 : model->named ? MAX(model->n_classes, 1) : 0;
}

static gboolean fits_keypoints(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {0};
  TdlModelView view = *model;
  if (model->n_keypoints == 0)
    view.n_classes = 0; /* The labels do not give the number of columns. */
  if (!find_columns(&view, &plan, model->n_keypoints > 0 ? reading : &(TdlReading){0}))
    return FALSE;
  if (model->n_keypoints == 0) {
    plan.n_classes = count_pose_classes(model, &plan.table);
    plan.first_extra = 4 + plan.n_classes;
  }
  return plan.n_classes > 0 && plan.prototypes.table.columns == 0 &&
         tdl_yolo_find_keypoints(model, &plan) && tdl_yolo_columns_agree(model, &plan, reading) &&
         tdl_yolo_accept(&plan, defaults, reading);
}

static const char *identify(gconstpointer data, const char **ids) {
  const TdlYoloPlan *plan = data;
  const TdlTable *prototypes = &plan->prototypes.table;
  /* GStreamer reads neither transpose. */
  if (plan->table.row_step != 1 || (prototypes->columns > 0 && prototypes->row_step != 1))
    return NULL;
  if (prototypes->columns == 0)
    return ids[plan->table.output] = "yolo-v8-out";
  ids[plan->table.output] = "yolo-v8-segmentation-out-detections";
  ids[prototypes->output] = "yolo-v8-segmentation-out-protos";
  return "yolo-v8-segmentation-out";
}

const TdlDecoder tdl_yolov8_decoder = {"yolov8",   "1x(4+CLASSES)xCANDIDATES or its transpose",
                                       fits_boxes, tdl_yolo_decode,
                                       identify,   tdl_yolo_needs};
const TdlDecoder tdl_yolov8_seg_decoder = {
    "yolov8-seg", "1x(4+CLASSES+M)xCANDIDATES or its transpose, and prototypes 1xMxHxW or 1xHxWxM",
    fits_masks,   tdl_yolo_decode,
    identify,     tdl_yolo_needs};
const TdlDecoder tdl_yolov8_pose_decoder = {
    "yolov8-pose",  "1x(4+CLASSES+3*KEYPOINTS)xCANDIDATES or its transpose",
    fits_keypoints, tdl_yolo_decode,
    NULL,           tdl_yolo_needs};
