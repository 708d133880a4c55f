#include "vision/decoders/candidates.h"

#include <float.h>
#include <math.h>

#include "vision/box_index.h"

#define WEAK_SCORE 0.1f
/* Even a model that needs no suppression gives one object under two classes of a group. */
#define GROUP_IOU 0.7f

float tdl_candidates_floor(const TdlDecodeSettings *settings) {
  return CLAMP(settings->threshold, FLT_MIN, WEAK_SCORE);
}

TdlCandidates tdl_candidates_new(const TdlDecodeJob *job) {
  return (TdlCandidates){job, tdl_candidates_floor(job->settings),
                         g_array_sized_new(FALSE, FALSE, sizeof(TdlBoxCandidate), 128)};
}

void tdl_candidates_clear(TdlCandidates *candidates) {
  g_clear_pointer(&candidates->all, g_array_unref);
}

static float area(const TdlCorners *box) {
  return (box->x2 - box->x1) * (box->y2 - box->y1);
}

void tdl_candidates_add(TdlCandidates *candidates, int row, int class_id, float score,
                        TdlCorners corners) {
  if (score > TDL_LARGEST_SCORE)
    tdl_report_impossible(candidates->job, "a score", score);
  if (score >= MAX(candidates->floor, candidates->job->settings->threshold) &&
      ++candidates->n_listed == candidates->list_length)
    candidates->job->findings->is_truncated = TRUE;
  if (!(score >= candidates->floor) || !isfinite(score) || !isfinite(area(&corners)) ||
      !tdl_class_is_wanted(candidates->job, class_id))
    return;
  const TidlInferBox box = tdl_frame_box(candidates->job, corners);
  const TdlBoxCandidate candidate = {corners,
                                     score,
                                     tdl_class_reported(candidates->job, class_id),
                                     row,
                                     .leader = -1,
                                     .own_class = class_id,
                                     .next_member = -1};
  if (box.width > 0 && box.height > 0)
    g_array_append_val(candidates->all, candidate);
}

int tdl_compare_candidates(gconstpointer first, gconstpointer second) {
  const TdlBoxCandidate *a = first, *b = second;
  return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->row - b->row;
}

float tdl_candidates_iou_limit(const TdlDecodeSettings *settings, gboolean have_one_class) {
  return MIN(settings->iou_threshold, have_one_class ? 1 : GROUP_IOU);
}

static gboolean overlaps(const TdlCorners *a, const TdlCorners *b, float iou_threshold) {
  const float width = MIN(a->x2, b->x2) - MAX(a->x1, b->x1);
  const float height = MIN(a->y2, b->y2) - MAX(a->y1, b->y1);
  const float shared = MAX(width, 0) * MAX(height, 0);
  return shared > iou_threshold * (area(a) + area(b) - shared);
}

static TdlEdges edges_of(const TdlBoxCandidate *candidate) {
  const TdlCorners *box = &candidate->corners;
  return (TdlEdges){box->x1, box->y1, box->x2, box->y2};
}

/* The index holds the candidates from `first` on. */
static void claim_overlapping(TdlBoxCandidate *all, int kept, TdlBoxIndex *index, int first,
                              const TdlDecodeSettings *settings) {
  const guint *near;
  const guint count = tdl_box_index_find(index, edges_of(&all[kept]), &near);
  for (guint i = 0; i < count; i++) {
    TdlBoxCandidate *other = &all[first + near[i]];
    const float limit = tdl_candidates_iou_limit(settings, other->own_class == all[kept].own_class);
    if (other->leader < 0 && other->class_id == all[kept].class_id &&
        overlaps(&all[kept].corners, &other->corners, limit))
      other->leader = kept;
  }
}

/* Weak candidates come last and have their own quota, so they cannot affect strong ones. */
static gboolean has_room(const int n_kept[2], const TdlDecodeSettings *settings) {
  return MAX(n_kept[0], n_kept[1]) < settings->max_detections;
}

static void suppress_batch(TdlBoxCandidate *all, int first, int end, const TdlDecodeJob *job,
                           int n_kept[2]) {
  const TdlDecodeSettings *settings = job->settings;
  g_autoptr(TdlBoxIndex) index = tdl_box_index_new(end - first);
  for (int i = first; i < end; i++)
    tdl_box_index_add(index, edges_of(&all[i]));
  for (int i = 0; i < end; i++) {
    if (all[i].leader < 0 && has_room(n_kept, settings)) {
      all[i].leader = i;
      n_kept[all[i].score < settings->threshold]++;
    }
    if (all[i].leader < 0 && n_kept[0] == settings->max_detections)
      job->findings->is_truncated = TRUE;
    if (all[i].leader == i && (settings->iou_threshold < 1 || settings->groups != NULL))
      claim_overlapping(all, i, index, first, settings);
  }
}

static void link_members(TdlBoxCandidate *all, int count) {
  for (int i = count - 1; i > 0; i--)
    if (all[i].leader >= 0 && all[i].leader != i) {
      all[i].next_member = all[all[i].leader].next_member;
      all[all[i].leader].next_member = i;
    }
}

void tdl_candidates_suppress(TdlCandidates *candidates) {
  const TdlDecodeSettings *settings = candidates->job->settings;
  g_array_sort(candidates->all, tdl_compare_candidates);
  TdlBoxCandidate *all = (TdlBoxCandidate *)candidates->all->data;
  const int count = (int)candidates->all->len;
  /* In batches that double, since a low threshold gives far more than can be kept. */
  int n_kept[2] = {0, 0};
  for (int first = 0, end; first < count; first = end) {
    const gboolean has_ended = n_kept[0] == settings->max_detections
                                   ? candidates->job->findings->is_truncated
                                   : !has_room(n_kept, settings);
    if (has_ended && !candidates->merges)
      break;
    end = first + MIN(MAX(first, settings->max_detections), count - first);
    suppress_batch(all, first, end, candidates->job, n_kept);
  }
  if (candidates->merges)
    link_members(all, count);
}

const TdlBoxCandidate *tdl_candidates_next(TdlCandidates *candidates) {
  while (candidates->next < candidates->all->len) {
    const TdlBoxCandidate *candidate =
        &g_array_index(candidates->all, TdlBoxCandidate, candidates->next);
    if (candidate->leader == (int)candidates->next++)
      return candidate;
  }
  return NULL;
}

void tdl_candidates_report(TdlCandidates *candidates) {
  tdl_candidates_suppress(candidates);
  for (const TdlBoxCandidate *kept; (kept = tdl_candidates_next(candidates)) != NULL;)
    tdl_report_candidate(candidates->job, kept);
}
