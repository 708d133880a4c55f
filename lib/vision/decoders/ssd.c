/* TensorFlow's detectors that end in their own post-processing, such as SSD and EfficientDet-Lite:
 * boxes, class numbers, scores and a count. Caffe's SSD, as TIDL has it, gives one list instead. */
#include "vision/decoders/candidates.h"
#include "vision/decoders/table.h"

typedef struct {
  TdlTable boxes;
  guint classes, scores, count;
  gboolean one_list; /* `boxes` has the columns below, and there is no other output. */
} Plan;

enum { INDEX, LABEL, SCORE, LEFT, TOP, RIGHT, BOTTOM, LIST_COLUMNS };

static const TdlSetting defaults[] = {{"channel-order", "rgb"},
                                      {"mean", "127.5"},
                                      {"std", "127.5"},
                                      {"fit", "stretch"},
                                      {"threshold", "0.5"},
                                      {"iou-threshold", "1"},
                                      {NULL}};

/* TensorFlow 1 gives boxes, classes, scores, count; TensorFlow 2 scores, boxes, count, classes. */
static gboolean find_lists(const TdlModelView *model, Plan *plan) {
  guint others[3], n_others = 0;
  for (guint output = 0; output < 4; output++)
    if (output != plan->boxes.output)
      others[n_others++] = output;
  const gboolean boxes_lead = plan->boxes.output == 0;
  int count = boxes_lead ? 2 : 1;
  for (int tries = 0; tries < 2 && !tdl_is_list(&model->outputs[others[count]], 1); tries++)
    count = (count + 1) % 3;
  const guint first = others[count == 0 ? 1 : 0], second = others[count == 2 ? 1 : 2];
  plan->count = others[count];
  plan->classes = boxes_lead ? first : second;
  plan->scores = boxes_lead ? second : first;
  return tdl_is_list(&model->outputs[plan->count], 1) &&
         tdl_is_list(&model->outputs[first], plan->boxes.rows) &&
         tdl_is_list(&model->outputs[second], plan->boxes.rows);
}

static gboolean fits_one_list(const TdlModelView *model, TdlReading *reading) {
  Plan plan = {.one_list = TRUE};
  const TdlShape *shape = &model->outputs[0].shape;
  if (shape->rank != 4 || shape->dims[3] != LIST_COLUMNS || model->outputs[0].dtype != TDL_F32 ||
      shape->dims[0] * shape->dims[1] != 1 || (model->ssd_classes == 0 && !model->named))
    return FALSE;
  plan.boxes = (TdlTable){0, shape->dims[2], LIST_COLUMNS, LIST_COLUMNS, 1};
  tdl_reading_set_plan(reading, &plan, sizeof plan);
  reading->defaults = defaults;
  reading->has_background = TRUE;
  reading->n_classes = model->ssd_classes > 0 ? model->ssd_classes + 1 : 0;
  return TRUE;
}

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  if (model->n_outputs == 1)
    return fits_one_list(model, reading);
  /* Exports from PyTorch have these shapes too, with x before y. */
  if (!model->named && model->ssd_classes == 0 && model->channels_first)
    return FALSE;
  for (guint output = 0; model->n_outputs == 4 && output < 4; output++) {
    Plan plan = {0};
    if (model->outputs[output].shape.rank == 3 && tdl_table_of(model, output, FALSE, &plan.boxes) &&
        plan.boxes.columns == 4 && find_lists(model, &plan)) {
      tdl_reading_set_plan(reading, &plan, sizeof plan);
      reading->defaults = defaults;
      reading->n_classes = model->ssd_classes;
      return TRUE;
    }
  }
  return FALSE;
}

static gboolean has_fractions(const TdlTensor *list, int count) {
  for (int i = 0; i < count; i++)
    if (tdl_list_item(list, i) > floorf(tdl_list_item(list, i)))
      return TRUE;
  return FALSE;
}

static void decode_one_list(const Plan *plan, const TdlDecodeJob *job) {
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->boxes.rows;
  for (int row = 0; row < plan->boxes.rows; row++) {
    const float *cells = tdl_table_cell(job, &plan->boxes, row, 0);
    if (cells[INDEX] < 0)
      break;
    const TdlCorners corners = {cells[LEFT], cells[TOP], cells[RIGHT], cells[BOTTOM]};
    tdl_candidates_add(&candidates, row, tdl_class_number(cells[LABEL]), cells[SCORE],
                       tdl_corners_in_pixels(job, corners));
  }
  tdl_candidates_report(&candidates);
}

static void decode_lists(const Plan *plan, const TdlDecodeJob *job) {
  const int stated = tdl_class_number(tdl_list_item(&job->outputs[plan->count], 0));
  const int count = MIN(stated, plan->boxes.rows);
  /* Converters also give the two lists the other way round, but class numbers are whole. */
  const gboolean swapped = has_fractions(&job->outputs[plan->classes], count) &&
                           !has_fractions(&job->outputs[plan->scores], count);
  const TdlTensor *classes = &job->outputs[swapped ? plan->scores : plan->classes];
  const TdlTensor *scores = &job->outputs[swapped ? plan->classes : plan->scores];

  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->boxes.rows;
  for (int row = 0; row < count; row++) {
    const float *box = tdl_table_cell(job, &plan->boxes, row, 0);
    tdl_candidates_add(&candidates, row, tdl_class_number(tdl_list_item(classes, row)),
                       tdl_list_item(scores, row),
                       tdl_corners_in_pixels(job, (TdlCorners){box[1], box[0], box[3], box[2]}));
  }
  tdl_candidates_report(&candidates);
}

static void decode(gconstpointer data, const TdlDecodeJob *job) {
  const Plan *plan = data;
  (plan->one_list ? decode_one_list : decode_lists)(plan, job);
}

static const char *identify(gconstpointer data, const char **ids) {
  const Plan *plan = data;
  if (plan->one_list)
    return NULL;
  ids[plan->boxes.output] = "ssd-mobilenet-v1-variant-1-out-boxes";
  ids[plan->classes] = "ssd-mobilenet-v1-variant-1-out-classes";
  ids[plan->scores] = "ssd-mobilenet-v1-variant-1-out-scores";
  ids[plan->count] = "generic-variant-1-out-count";
  return "ssd-mobilenet-v1-variant-1-out";
}

const TdlDecoder tdl_ssd_decoder = {
    "ssd", "boxes 1xNx4, classes 1xN, scores 1xN and a count, in any order, or 1x1xNx7", fits,
    decode, identify};
