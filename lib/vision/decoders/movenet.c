/* MoveNet: for each person, 17 keypoints as y, x and score, in fractions of the input. The
 * multi-person model adds a box and a score. */
#include "vision/decoders/candidates.h"
#include "vision/decoders/table.h"

#define N_KEYPOINTS 17
#define KEYPOINT_COLUMNS (3 * N_KEYPOINTS)
#define MULTI_COLUMNS (KEYPOINT_COLUMNS + 5)
#define MULTI_PEOPLE 6

static const TdlSetting defaults[] = {
    {"channel-order", "rgb"}, {"mean", "0"},        {"std", "1"},           {"fit", "letterbox"},
    {"pad-value", "0"},       {"threshold", "0.3"}, {"iou-threshold", "1"}, {NULL}};

static gboolean fits(const TdlModelView *model, TdlReading *reading) {
  TdlTable *people = &(TdlTable){0};
  if (model->n_outputs != 1 || !tdl_table_of(model, 0, FALSE, people))
    return FALSE;
  if (people->rows == N_KEYPOINTS && people->columns == 3)
    *people = (TdlTable){0, 1, KEYPOINT_COLUMNS, (gsize)KEYPOINT_COLUMNS, 1};
  else if (people->columns != MULTI_COLUMNS || !(model->named || people->rows == MULTI_PEOPLE))
    return FALSE;
  *reading =
      (TdlReading){NULL, defaults, .n_classes = 1, .n_keypoints = N_KEYPOINTS, .label = "person"};
  tdl_reading_set_plan(reading, people, sizeof *people);
  return TRUE;
}

/* The box of the keypoints that reach a score, in input pixels and at least one wide and high. */
static TdlCorners box_of_keypoints(const TdlDecodeJob *job, const float *row, float least) {
  TdlCorners box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (int i = 0; i < KEYPOINT_COLUMNS; i += 3)
    if (row[i + 2] >= least && isfinite(row[i]) && isfinite(row[i + 1]))
      box = (TdlCorners){MIN(box.x1, row[i + 1]), MIN(box.y1, row[i]), MAX(box.x2, row[i + 1]),
                         MAX(box.y2, row[i])};
  box = tdl_corners_in_pixels(job, box);
  return tdl_corners_around((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, MAX(box.x2 - box.x1, 1),
                            MAX(box.y2 - box.y1, 1));
}

static void add_single(TdlCandidates *candidates, const float *row) {
  float sum = 0;
  for (int i = 2; i < KEYPOINT_COLUMNS; i += 3)
    sum += isfinite(row[i]) ? row[i] : 0;
  const float score = sum / N_KEYPOINTS, threshold = candidates->job->settings->threshold;
  tdl_candidates_add(candidates, 0, 0, score,
                     box_of_keypoints(candidates->job, row, score > threshold ? threshold : 0));
}

static void decode(gconstpointer plan, const TdlDecodeJob *job) {
  const TdlTable *people = plan;
  g_auto(TdlCandidates) candidates = tdl_candidates_new(job);
  candidates.list_length = people->columns == MULTI_COLUMNS ? people->rows : 0;
  if (people->columns == KEYPOINT_COLUMNS)
    add_single(&candidates, tdl_table_cell(job, people, 0, 0));
  for (int row = 0; people->columns == MULTI_COLUMNS && row < people->rows; row++) {
    const float *box = tdl_table_cell(job, people, row, KEYPOINT_COLUMNS);
    tdl_candidates_add(&candidates, row, 0, box[4],
                       tdl_corners_in_pixels(job, (TdlCorners){box[1], box[0], box[3], box[2]}));
  }
  tdl_candidates_suppress(&candidates);

  for (const TdlBoxCandidate *kept; (kept = tdl_candidates_next(&candidates)) != NULL;) {
    TidlInferKeypoint *keypoints =
        tdl_report_keypoints(job, tdl_report_candidate(job, kept), N_KEYPOINTS);
    for (int i = 0; i < N_KEYPOINTS; i++) {
      const float *point = tdl_table_cell(job, people, kept->row, 3 * i);
      keypoints[i] = tdl_frame_keypoint(job, point[1] * job->placement->input_width,
                                        point[0] * job->placement->input_height, point[2]);
    }
  }
}

const TdlDecoder tdl_movenet_decoder = {"movenet", "1x1x17x3 or 1xPEOPLEx56", fits, decode};
