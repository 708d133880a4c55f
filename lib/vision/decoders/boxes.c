/* Detectors that decode their boxes in the graph, and may also choose among them. Exporters agree
 * on no order, so the graph is asked which numbers are scores and which are classes. */
#include "vision/decoders/detr.h"
#include "vision/decoders/head.h"
#include "vision/decoders/yolo/yolo.h"

/* No export has more outputs that matter. */
#define MAX_OUTPUTS 8

typedef struct {
  TdlTable boxes;
  int box_column;
  /* These are the table of boxes, or outputs of their own. Classes may be integers. */
  TdlTable scores, classes;
  int score_column, class_column;
  int n_classes; /* If not 0, `scores` has a column for each, and there is no `classes`. */
  TdlBoxForm form;
} Plan;

/* Rows that hold everything. With seven columns, the first is the picture's place in the batch. */
static const struct {
  int columns, box, score, class;
} row_layouts[] = {
    {6, 0, 4, 5},               /* DeepStream-Yolo */
    {6, 2, 1, 0},               /* PaddleDetection */
    {6, 0, 5, 4}, {7, 1, 6, 5}, /* YOLOv7 */
    {7, 1, 5, 6},               /* YOLO-NAS */
    {7, 3, 2, 1},               /* Caffe and OpenVINO */
    {7, 3, 1, 2},
};

/* How sure it is that a column is what a plan takes it for. */
typedef enum { DISPROVED, POSSIBLE, NAMED, SHOWN } Evidence;

static Evidence is_score(const TdlModelView *model, const TdlTable *table, int column) {
  const TdlCellOrigin origin = tdl_column_origin(model, table, column);
  if (model->outputs[table->output].dtype != TDL_F32 || origin.role == TDL_ROLE_CLASS)
    return DISPROVED;
  if (origin.role == TDL_ROLE_SCORE)
    return SHOWN;
  return origin.layer == 0 &&
                 (tdl_output_is_called(model, table->output, "score") ||
                  (table->columns == 5 && tdl_output_is_called(model, table->output, "dets")))
             ? NAMED
             : POSSIBLE;
}

static Evidence is_class(const TdlModelView *model, const TdlTable *table, int column) {
  const TdlCellOrigin origin = tdl_column_origin(model, table, column);
  if (model->outputs[table->output].dtype != TDL_F32 || origin.role == TDL_ROLE_CLASS)
    return SHOWN;
  if (origin.role == TDL_ROLE_SCORE)
    return DISPROVED;
  /* A graph that suppresses each class in turn numbers them with constants. */
  if (origin.role == TDL_ROLE_CONSTANT && model->suppressed_rows > 0)
    return NAMED;
  return origin.layer == 0 && tdl_output_is_called(model, table->output, "class|label") ? NAMED
                                                                                        : POSSIBLE;
}

typedef struct {
  const TdlModelView *model;
  Plan best;
  int rating;
  Evidence weakest;
} Search;

/* Of plans that are as likely, the first stays. */
static void consider(Search *search, Plan plan) {
  const TdlModelView *model = search->model;
  const Evidence score = is_score(model, &plan.scores, plan.score_column);
  /* Under a softmax one class is the background, and nothing shows which. */
  const Evidence class = plan.n_classes == 0 ? is_class(model, &plan.classes, plan.class_column)
                         : tdl_column_origin(model, &plan.scores, 0).steps & TDL_HEAD_SOFTMAX
                             ? DISPROVED
                         : plan.n_classes > 1 || model->n_outputs == 2 ? MIN(score, NAMED)
                                                                       : DISPROVED;
  const int rating = (int)(score + class);
  if (MIN(score, class) == DISPROVED || rating <= search->rating ||
      tdl_column_origin(model, &plan.boxes, plan.box_column).role == TDL_ROLE_CLASS)
    return;
  plan.form = tdl_box_form(model, &plan.boxes, plan.box_column);
  *search = (Search){model, plan, rating, MIN(score, class)};
}

static gboolean find_list(const TdlModelView *model, guint output, int rows, TdlTable *list) {
  *list = (TdlTable){output, rows, 1, 1, 1};
  return output < model->n_outputs && tdl_is_list(&model->outputs[output], rows);
}

/* Four columns of a box, or five with its score, and the rest in other outputs. */
static void consider_lists(Search *search, const TdlTable *boxes) {
  const TdlModelView *model = search->model;
  for (guint scores = 0; scores < MIN(model->n_outputs, MAX_OUTPUTS); scores++) {
    Plan plan = {*boxes, .scores = *boxes, .score_column = boxes->columns == 5 ? 4 : 0};
    if ((scores == boxes->output) != (boxes->columns == 5))
      continue;
    const gboolean is_list =
        boxes->columns == 5 || find_list(model, scores, boxes->rows, &plan.scores);
    for (guint classes = 0; is_list && classes < MAX_OUTPUTS; classes++)
      if (classes != scores && find_list(model, classes, boxes->rows, &plan.classes))
        consider(search, plan);
    for (int columns_first = 0; boxes->columns == 4 && columns_first < 2; columns_first++)
      if (tdl_table_of(model, scores, columns_first, &plan.scores) &&
          plan.scores.rows == boxes->rows) {
        plan.n_classes = plan.scores.columns;
        consider(search, plan);
      }
  }
}

static void search_outputs(Search *search) {
  const TdlModelView *model = search->model;
  for (guint output = 0; output < MIN(model->n_outputs, MAX_OUTPUTS); output++) {
    const TdlType *type = &model->outputs[output];
    const gsize count = tdl_shape_count(&type->shape);
    if (type->dtype != TDL_F32 || type->shape.rank < 2 || count == 0)
      continue;
    const int columns = type->shape.dims[type->shape.rank - 1];
    const TdlTable table = {output, (int)(count / columns), columns, columns, 1};
    if (columns == 4 || columns == 5)
      consider_lists(search, &table);
    for (gsize i = 0; i < G_N_ELEMENTS(row_layouts); i++)
      if (row_layouts[i].columns == columns)
        consider(search, (Plan){table, row_layouts[i].box, table, table, row_layouts[i].score,
                                row_layouts[i].class});
  }
}

/* Any network may be given these outputs, so its build has to show whose input it wants. */
static const TdlSetting *defaults_for(const TdlModelView *model, const Plan *plan) {
  static const TdlSetting yolo[] = {TDL_ULTRALYTICS_DEFAULTS, {NULL}};
  static const TdlSetting chosen_yolo[] = {
      TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "1"}, {NULL}};
  static const TdlSetting chosen[] = {{"iou-threshold", "1"}, {NULL}};
  const TdlCellOrigin score = tdl_column_origin(model, &plan->scores, plan->score_column);
  if (model->samples_grid || (score.is_dense && model->suppressed_rows == 0))
    return tdl_detr_defaults(model);
  const int rows = model->suppressed_rows > 0 ? model->suppressed_rows : plan->boxes.rows;
  const gboolean has_anchors = tdl_find_pyramid(model, rows, 3, NULL);
  if (!has_anchors && model->interleaves_pixels)
    return tdl_yolox_defaults;
  /* MMDetection and Paddle, which give scores in other ways, scale each model in its own way. */
  const gboolean is_yolo = (has_anchors || tdl_find_pyramid(model, rows, 1, NULL)) &&
                           !model->uses_relu && !model->has_other_inputs &&
                           plan->boxes.columns != 5 && plan->n_classes == 0;
  if (model->selects_rows)
    return is_yolo ? chosen_yolo : chosen;
  return is_yolo ? yolo : NULL;
}

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  Search search = {model};
  search_outputs(&search);
  const Plan *plan = &search.best;
  if (search.rating == 0)
    return FALSE;
  /* Suppression takes corners. TensorFlow's have y first, which nothing here would show. */
  const gboolean shows_form = plan->form != TDL_BOX_UNKNOWN || model->suppressed_rows > 0;
  if (!model->named && (search.weakest < NAMED || !shows_form || !model->channels_first)) {
    reading->is_unclear = plan->boxes.rows > 1;
    return FALSE;
  }
  tdl_reading_set_plan(reading, plan, sizeof *plan);
  reading->defaults = defaults_for(model, plan);
  reading->n_classes = plan->n_classes;
  return TRUE;
}

static TdlCorners box_in(const Plan *plan, const TdlDecodeJob *job, int row) {
  const float *box = tdl_table_cell(job, &plan->boxes, row, plan->box_column);
  return plan->form == TDL_BOX_CENTRED ? tdl_corners_around(box[0], box[1], box[2], box[3])
                                       : (TdlCorners){box[0], box[1], box[2], box[3]};
}

static void decode(gconstpointer data, const TdlDecodeJob *job) {
  const Plan *plan = data;
  const gboolean in_pixels =
      tdl_boxes_are_in_pixels(job, &plan->boxes, plan->box_column, plan->form != TDL_BOX_CENTRED);
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->n_classes == 0 ? plan->boxes.rows : 0;
  TdlScan scan = {job, &plan->scores, plan->score_column, MAX(plan->n_classes, 1),
                  candidates.floor};
  for (int row; (row = tdl_scan_next(&scan)) >= 0;) {
    int class_id;
    const float score = tdl_table_best(job, &plan->scores, row, scan.first, scan.count, &class_id);
    if (plan->n_classes == 0) {
      const float number = tdl_list_item(&job->outputs[plan->classes.output],
                                         row * plan->classes.row_step + plan->class_column);
      if (fabsf(number - roundf(number)) > 0.01f)
        tdl_report_impossible(job, "a class number", number);
      class_id = tdl_class_number(number);
    }
    const TdlCorners box =
        in_pixels ? box_in(plan, job, row) : tdl_corners_in_pixels(job, box_in(plan, job, row));
    if (plan->form == TDL_BOX_UNKNOWN)
      tdl_yolo_check_corners(job, score, box);
    tdl_candidates_add(&candidates, row, class_id, score, box);
  }
  tdl_candidates_report(&candidates);
}

static int needs(gconstpointer data, TdlTablePart *part) {
  const Plan *plan = data;
  return plan->n_classes > 0 && plan->scores.output != plan->boxes.output
             ? tdl_scan_needs(&plan->scores, plan->score_column, plan->n_classes, 0, part)
             : -1;
}

const TdlDecoder tdl_boxes_decoder = {
    "boxes",
    "rows of a box, a score and a class, Nx6 or Nx7; or boxes Nx4 with scores and classes N, or "
    "with scores NxCLASSES",
    fits,
    decode,
    NULL,
    needs};
