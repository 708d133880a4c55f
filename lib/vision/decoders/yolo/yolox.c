/* YOLOX: a row for each cell of its grids, with a box, an objectness and the class scores. The box
 * is an offset from the cell and the log of a size, unless the export decodes it. */
#include "vision/decoders/yolo/yolo.h"

const TdlSetting tdl_yolox_defaults[] = {{"channel-order", "bgr"},
                                         {"mean", "0"},
                                         {"std", "1"},
                                         {"fit", "letterbox-top-left"},
                                         {"pad-value", "114"},
                                         {"resize", "bilinear"},
                                         {"threshold", "0.3"},
                                         {"iou-threshold", "0.45"},
                                         {NULL}};

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  TdlYoloPlan plan = {.has_objectness = TRUE};
  TdlModelView by_grids = *model;
  by_grids.named = FALSE; /* Raw boxes mean nothing without the grids. */
  const int output = tdl_yolo_find_outputs(model, &plan);
  if (!tdl_yolo_find_table(&by_grids, output, 5, 1, &plan, reading) ||
      !tdl_find_pyramid(model, plan.table.rows, 1, &plan.raw_grids) ||
      plan.prototypes.table.columns > 0)
    return FALSE;
  const TdlCellOrigin width = tdl_column_origin(model, &plan.table, 2);
  const gboolean decoded = (width.steps & TDL_HEAD_EXP) != 0;
  const gboolean other_boxes = !decoded && width.layer != 0 && width.steps != 0;
  if (!model->named && (other_boxes || !tdl_yolo_has_objectness(model, &plan)))
    return FALSE;
  if (decoded)
    plan.raw_grids = (TdlPyramid){0};
  plan.corner_boxes = tdl_box_form(model, &plan.table, 0) == TDL_BOX_CORNERS;
  return tdl_yolo_columns_agree(model, &plan, reading) &&
         tdl_yolo_accept(&plan, tdl_yolox_defaults, reading);
}

const TdlDecoder tdl_yolox_decoder = {
    "yolox", "1xCELLSx(5+CLASSES), with a row for each cell at strides 8, 16 and 32",
    fits,    tdl_yolo_decode,
    NULL,    tdl_yolo_needs};
