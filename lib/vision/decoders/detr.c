/* DETR and its successors: for each query, a logit for each class and a box as centre and size in
 * fractions of the input, and perhaps a plane of logits for its mask. Nothing is suppressed. */
#include "vision/decoders/detr.h"

#include "vision/decoders/candidates.h"
#include "vision/decoders/head.h"
#include "vision/decoders/mask.h"

#define LARGEST_FRACTION 4

typedef struct {
  TdlTable logits, boxes;
  TdlMap masks; /* Has no columns if there are none. */
  /* The first DETR and YOLOS take a softmax, whose last class is "no object". */
  gboolean softmax;
} Plan;

// clang-format off
#define SHARED_DEFAULTS \
  {"channel-order", "rgb"}, {"fit", "stretch"}, {"threshold", "0.5"}, {"iou-threshold", "1"}
// clang-format on

/* RT-DETR and D-FINE, with their stems of 3x3 kernels, take 0 to 1. The others stand on a ResNet or
 * a vision transformer as it was trained on ImageNet. Only RF-DETR scales without antialiasing. */
const TdlSetting *tdl_detr_defaults(const TdlModelView *model) {
  static const TdlSetting unit[] = {
      SHARED_DEFAULTS, {"mean", "0"}, {"std", "255"}, {"resize", "area"}, {NULL}};
  static const TdlSetting imagenet[] = {SHARED_DEFAULTS,
                                        {"mean", TDL_IMAGENET_MEAN},
                                        {"std", TDL_IMAGENET_STD},
                                        {"resize", "area"},
                                        {NULL}};
  static const TdlSetting rf_detr[] = {SHARED_DEFAULTS,
                                       {"mean", TDL_IMAGENET_MEAN},
                                       {"std", TDL_IMAGENET_STD},
                                       {"resize", "bilinear"},
                                       {NULL}};
  static const TdlSetting unknown[] = {SHARED_DEFAULTS, {"resize", "area"}, {NULL}};
  if (model->stem_kernel > 7 && model->samples_grid)
    return rf_detr;
  if (model->stem_kernel > 3)
    return imagenet;
  return model->stem_kernel == 3 && model->samples_grid ? unit : unknown;
}

static gboolean is_logit(TdlCellOrigin origin) {
  return origin.is_dense && !(origin.steps & (TDL_HEAD_SIGMOID | TDL_HEAD_SOFTMAX | TDL_HEAD_EXP));
}

static gboolean has_usual_names(const TdlModelView *model, const Plan *plan) {
  return (tdl_output_is_called(model, plan->logits.output, "logits") &&
          tdl_output_is_called(model, plan->boxes.output, "boxes")) ||
         (tdl_output_is_called(model, plan->logits.output, "labels") &&
          tdl_output_is_called(model, plan->boxes.output, "dets"));
}

/* How well two outputs suit; 0 if not at all. The graph counts for more than their names. */
static int rate(const TdlModelView *model, const Plan *plan) {
  const TdlCellOrigin logit = tdl_column_origin(model, &plan->logits, 0);
  const TdlBoxForm form = tdl_box_form(model, &plan->boxes, 0);
  if (is_logit(logit) && form == TDL_BOX_CENTRED)
    return 3;
  if (logit.role == TDL_ROLE_SCORE || form == TDL_BOX_CORNERS)
    return 0;
  return has_usual_names(model, plan) && (is_logit(logit) || logit.layer == 0) ? 2 : model->named;
}

static int find_tables(const TdlModelView *model, Plan *plan) {
  int best = 0;
  Plan trial = {0};
  /* Exports may add hidden states, but a few outputs are enough to look through. */
  const guint n_outputs = MIN(model->n_outputs, 8);
  for (guint boxes = 0; boxes < n_outputs; boxes++)
    for (guint logits = 0; logits < n_outputs; logits++) {
      if (logits == boxes || !tdl_table_of(model, boxes, FALSE, &trial.boxes) ||
          !tdl_table_of(model, logits, FALSE, &trial.logits) || trial.boxes.columns != 4 ||
          trial.logits.rows != trial.boxes.rows)
        continue;
      const int rating = rate(model, &trial);
      if (rating > best) {
        best = rating;
        *plan = trial;
      }
    }
  return best;
}

/* Every DETR that scores with sigmoids also places its boxes around reference points. */
static gboolean takes_softmax(const TdlModelView *model, const Plan *plan) {
  const TdlCellOrigin x = tdl_column_origin(model, &plan->boxes, 0);
  if (plan->logits.columns < 2 || model->samples_grid)
    return FALSE;
  if (x.layer == 0)
    return model->n_classes == plan->logits.columns - 1;
  return !(x.steps & TDL_HEAD_POSITION);
}

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  Plan plan = {0};
  if (find_tables(model, &plan) == 0)
    return FALSE;
  for (guint output = 0; output < model->n_outputs && plan.masks.table.columns == 0; output++)
    if (!tdl_map_of(model, output, TRUE, &plan.masks) ||
        plan.masks.table.columns != plan.boxes.rows ||
        tdl_output_is_called(model, output, "keypoints"))
      plan.masks = (TdlMap){0};
  plan.softmax = takes_softmax(model, &plan);
  tdl_reading_set_plan(reading, &plan, sizeof plan);
  reading->defaults = tdl_detr_defaults(model);
  reading->n_classes = plan.logits.columns - plan.softmax;
  return TRUE;
}

static void add(const Plan *plan, TdlCandidates *candidates, int query, int class_id, float score) {
  const TdlDecodeJob *job = candidates->job;
  const float *box = tdl_table_cell(job, &plan->boxes, query, 0);
  if (score >= job->settings->threshold && MAX(box[0], box[1]) > LARGEST_FRACTION)
    tdl_report_impossible(job, "a box's centre at a fraction", MAX(box[0], box[1]));
  tdl_candidates_add(
      candidates, query, class_id, score,
      tdl_corners_in_pixels(job, tdl_corners_around(box[0], box[1], box[2], box[3])));
}

static void add_best_classes(const Plan *plan, TdlCandidates *candidates) {
  const TdlTable *table = &plan->logits;
  for (int query = 0; query < table->rows; query++) {
    int class_id;
    const float best =
        tdl_table_best(candidates->job, table, query, 0, table->columns - 1, &class_id);
    const float *logits = tdl_table_cell(candidates->job, table, query, 0);
    float sum = 0;
    for (int column = 0; column < table->columns; column++)
      sum += expf(logits[column] - best);
    add(plan, candidates, query, class_id, 1 / sum);
  }
}

/* One query may give several classes. */
static void add_all_classes(const Plan *plan, TdlCandidates *candidates) {
  const float floor = logf(candidates->floor / (1 - candidates->floor));
  TdlScan scan = {candidates->job, &plan->logits, 0, plan->logits.columns, floor};
  for (int query; (query = tdl_scan_next(&scan)) >= 0;) {
    const float *logits = tdl_table_cell(candidates->job, &plan->logits, query, 0);
    for (int class_id = 0; class_id < plan->logits.columns; class_id++)
      if (logits[class_id] >= floor)
        add(plan, candidates, query, class_id, tdl_sigmoid(logits[class_id]));
  }
}

static void decode(gconstpointer data, const TdlDecodeJob *job) {
  const Plan *plan = data;
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->softmax ? plan->logits.rows : 0;
  (plan->softmax ? add_best_classes : add_all_classes)(plan, &candidates);
  tdl_candidates_suppress(&candidates);
  for (const TdlBoxCandidate *kept; (kept = tdl_candidates_next(&candidates)) != NULL;) {
    TidlInferObject *object = tdl_report_candidate(job, kept);
    TdlAttribute *mask = plan->masks.table.columns > 0 && kept->score >= job->settings->threshold
                             ? tdl_mask_of_plane(job, &plan->masks, kept->row)
                             : NULL;
    if (mask != NULL)
      tdl_object_take(object, mask);
  }
}

const TdlDecoder tdl_detr_decoder = {
    "detr", "logits 1xQUERIESxCLASSES and boxes 1xQUERIESx4, and perhaps masks 1xQUERIESxHxW", fits,
    decode};
