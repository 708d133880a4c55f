#include "vision/decoders/report.h"

#include <math.h>

gboolean tdl_class_is_wanted(const TdlDecodeJob *job, int class_id) {
  GHashTable *classes = job->settings->classes;
  return class_id >= 0 &&
         (classes == NULL || g_hash_table_contains(classes, GINT_TO_POINTER(class_id)));
}

const char *tdl_report_label(const TdlDecodeJob *job, int class_id) {
  const GPtrArray *labels = job->settings->labels;
  const char *label =
      labels != NULL && (guint)class_id < labels->len ? labels->pdata[class_id] : "";
  return tdl_findings_keep(job->findings,
                           *label != '\0' ? g_strdup(label) : g_strdup_printf("%d", class_id));
}

/* A NaN becomes `low`. */
static float clamp(float value, float low, float high) {
  return value > low ? MIN(value, high) : low;
}

static float frame_x(const TdlPlacement *placement, float x) {
  return clamp(x * placement->mapping.scale_x + placement->mapping.offset_x, placement->region.x,
               placement->region.x + placement->region.width);
}

static float frame_y(const TdlPlacement *placement, float y) {
  return clamp(y * placement->mapping.scale_y + placement->mapping.offset_y, placement->region.y,
               placement->region.y + placement->region.height);
}

TidlInferBox tdl_frame_box(const TdlDecodeJob *job, TdlCorners corners) {
  const TdlPlacement *placement = job->placement;
  const float x = frame_x(placement, corners.x1), y = frame_y(placement, corners.y1);
  return (TidlInferBox){x, y, frame_x(placement, corners.x2) - x,
                        frame_y(placement, corners.y2) - y};
}

TidlInferKeypoint tdl_frame_keypoint(const TdlDecodeJob *job, float x, float y, float score) {
  return (TidlInferKeypoint){frame_x(job->placement, x), frame_y(job->placement, y),
                             isfinite(x) && isfinite(y) && isfinite(score) ? score : 0};
}

TidlInferObject *tdl_report_to(const TdlDecodeJob *job, GArray **objects, int class_id, float score,
                               TdlCorners corners) {
  TidlInferObject *object = tdl_findings_append(objects, sizeof *object);
  object->label = tdl_report_label(job, class_id);
  object->class_id = class_id;
  object->score = score;
  object->box = tdl_frame_box(job, corners);
  return object;
}

TidlInferObject *tdl_report_object(const TdlDecodeJob *job, int class_id, float score,
                                   TdlCorners corners) {
  TdlFindings *findings = job->findings;
  return tdl_report_to(
      job, score >= job->settings->threshold ? &findings->objects : &findings->weak_objects,
      class_id, score, corners);
}

TidlInferKeypoint *tdl_report_keypoints(const TdlDecodeJob *job, TidlInferObject *object,
                                        int count) {
  TidlInferKeypoint *keypoints = tdl_findings_keep(job->findings, g_new0(TidlInferKeypoint, count));
  object->n_keypoints = count;
  object->keypoints = keypoints;
  return keypoints;
}

const TidlInferMask *tdl_report_mask(const TdlDecodeJob *job, TdlCorners corners, int columns,
                                     int rows, GArray *counts) {
  TidlInferMask *mask = tdl_findings_keep(job->findings, g_new(TidlInferMask, 1));
  *mask = (TidlInferMask){tdl_frame_box(job, corners), columns, rows, counts->len};
  mask->counts = tdl_findings_keep(job->findings, g_array_free(counts, FALSE));
  return mask;
}
