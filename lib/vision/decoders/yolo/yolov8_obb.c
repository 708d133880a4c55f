/* Ultralytics' oriented boxes. A row is a centre and a size, then the class scores or, end to end,
 * a score and a class number, and last the angle. */
#include "vision/decoders/head.h"
#include "vision/decoders/turned_box.h"
#include "vision/decoders/yolo/yolo.h"

#define END_TO_END_COLUMNS 7
/* As in Ultralytics. Suppression compares pairs, so this bounds its time. */
#define MAX_CANDIDATES 30000

typedef struct {
  TdlYoloPlan yolo;
  gboolean end_to_end;
} Plan;

/* A box as the normal distribution of the same centre and covariance. */
typedef struct {
  float x, y, xx, yy, xy;
  float spread; /* The root of the covariance's determinant. */
} Gaussian;

static const TdlSetting defaults[] = {TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "0.7"}, {NULL}};
static const TdlSetting end_to_end_defaults[] = {
    TDL_ULTRALYTICS_DEFAULTS, {"iou-threshold", "1"}, {NULL}};

/* The angle has layers of its own, where one more class would share those of the others. */
static gboolean ends_in_angle(const TdlModelView *model, const TdlTable *table) {
  const guint classes = tdl_column_origin(model, table, 4).layer;
  return classes != 0 && tdl_column_origin(model, table, table->columns - 2).layer == classes &&
         tdl_column_origin(model, table, table->columns - 1).layer != classes;
}

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  Plan plan = {0};
  TdlTable *table = &plan.yolo.table;
  /* The head turns each centre about its anchor. */
  if (model->n_outputs != 1 || !tdl_table_of(model, 0, FALSE, table) ||
      !(model->named || tdl_graph_applies(model, TDL_UNARY_COS)))
    return FALSE;
  plan.end_to_end = table->columns == END_TO_END_COLUMNS &&
                    (model->selects_rows || !tdl_find_pyramid(model, table->rows, 1, NULL));
  if (plan.end_to_end ? !model->named && !model->selects_rows
                      : !tdl_yolo_find_table(model, 0, 5, 1, &plan.yolo, reading) ||
                            !(model->named || ends_in_angle(model, table)))
    return FALSE;
  tdl_reading_set_plan(reading, &plan, sizeof plan);
  reading->defaults = plan.end_to_end ? end_to_end_defaults : defaults;
  reading->n_classes = plan.yolo.n_classes;
  return TRUE;
}

static TdlTurnedBox box_of(const Plan *plan, const TdlDecodeJob *job, TdlUnits units, int row) {
  const TdlTable *table = &plan->yolo.table;
  return tdl_turned_box_nearest_upright((TdlTurnedBox){
      tdl_table_at(job, table, row, 0) * units.x, tdl_table_at(job, table, row, 1) * units.y,
      tdl_table_at(job, table, row, 2) * units.x, tdl_table_at(job, table, row, 3) * units.y,
      tdl_table_at(job, table, row, table->columns - 1)});
}

static Gaussian gaussian_of(TdlTurnedBox box) {
  const float along = box.width * box.width / 12, across = box.height * box.height / 12;
  const float cosine = cosf(box.angle), sine = sinf(box.angle);
  return (Gaussian){box.x,
                    box.y,
                    along * cosine * cosine + across * sine * sine,
                    along * sine * sine + across * cosine * cosine,
                    (along - across) * cosine * sine,
                    sqrtf(along * across)};
}

/* Whether the Bhattacharyya distance is within `limit`. */
static gboolean are_near(const Gaussian *a, const Gaussian *b, float limit) {
  const float xx = a->xx + b->xx, yy = a->yy + b->yy, xy = a->xy + b->xy;
  const float x = a->x - b->x, y = a->y - b->y, determinant = xx * yy - xy * xy;
  const float apart = (xx * y * y + yy * x * x - 2 * xy * x * y) / (4 * determinant);
  return apart <= limit && apart + logf(determinant / (4 * a->spread * b->spread)) / 2 <= limit;
}

/* The distance within which two boxes of a class are one, or -infinity if they never are. ProbIoU
 * is 1 - sqrt(1 - exp(-distance)). */
static float distance_limit(const TdlDecodeSettings *settings, gboolean have_one_class) {
  const float apart = 1 - tdl_candidates_iou_limit(settings, have_one_class);
  return apart > 0 ? -log1pf(-apart * apart) : -INFINITY;
}

/* Ultralytics drops a box whose ProbIoU with any better one, kept or not, reaches the threshold. */
static void report(const Plan *plan, const TdlDecodeJob *job, TdlUnits units, GArray *candidates) {
  const TdlDecodeSettings *settings = job->settings;
  const float in_class = distance_limit(settings, TRUE), in_group = distance_limit(settings, FALSE);
  g_array_sort(candidates, tdl_compare_candidates);
  const TdlBoxCandidate *all = (TdlBoxCandidate *)candidates->data;
  const guint count = MIN(candidates->len, MAX_CANDIDATES);
  if (count < candidates->len && all[count].score >= settings->threshold)
    job->findings->is_truncated = TRUE;
  g_autofree Gaussian *gaussians = g_new(Gaussian, count);
  int n_kept[2] = {0, 0}; /* Strong, then weak. */
  for (guint i = 0; i < count && n_kept[1] < settings->max_detections; i++) {
    const TdlTurnedBox box = box_of(plan, job, units, all[i].row);
    gaussians[i] = gaussian_of(box);
    guint better = settings->iou_threshold < 1 || settings->groups != NULL ? 0 : i;
    while (better < i &&
           (all[better].class_id != all[i].class_id ||
            !are_near(&gaussians[better], &gaussians[i],
                      all[better].own_class == all[i].own_class ? in_class : in_group)))
      better++;
    if (better < i)
      continue;
    if (n_kept[0] == settings->max_detections) {
      job->findings->is_truncated = TRUE;
      return;
    }
    n_kept[all[i].score < settings->threshold]++;
    tdl_report_turned_object(job, all[i].class_id, all[i].score, &box);
  }
}

static void decode(gconstpointer data, const TdlDecodeJob *job) {
  const Plan *plan = data;
  const TdlTable *table = &plan->yolo.table;
  const TdlUnits units = tdl_yolo_units(&plan->yolo, job);
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = plan->end_to_end ? table->rows : 0;
  TdlScan scan = {job, table, 4, plan->end_to_end ? 1 : plan->yolo.n_classes, candidates.floor};
  for (int row; (row = tdl_scan_next(&scan)) >= 0;) {
    int class_id;
    const float score = tdl_table_best(job, table, row, 4, scan.count, &class_id);
    if (plan->end_to_end)
      class_id = tdl_class_number(tdl_table_at(job, table, row, 5));
    const TdlTurnedBox box = box_of(plan, job, units, row);
    if (box.width > 0 && box.height > 0)
      tdl_candidates_add(&candidates, row, class_id, score, tdl_turned_box_bounds(&box));
  }
  report(plan, job, units, candidates.all);
}

static int needs(gconstpointer data, TdlTablePart *part) {
  const Plan *plan = data;
  return plan->end_to_end ? -1 : tdl_yolo_needs(&plan->yolo, part);
}

const TdlDecoder tdl_yolov8_obb_decoder = {
    "yolov8-obb", "1x(4+CLASSES+1)xCANDIDATES or its transpose, or 1xDETECTIONSx7",
    fits,         decode,
    NULL,         needs};
