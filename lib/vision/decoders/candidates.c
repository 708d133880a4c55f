#include "vision/decoders/candidates.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define WEAK_SCORE 0.1f
/* Kept candidates are chained by class, so that each is compared with its own kind only. */
#define N_CHAINS 256

TdlCandidates tdl_candidates_new(const TdlDecodeJob *job) {
  return (TdlCandidates){job, CLAMP(job->settings->threshold, FLT_MIN, WEAK_SCORE),
                         g_array_sized_new(FALSE, FALSE, sizeof(TdlCandidate), 128)};
}

void tdl_candidates_clear(TdlCandidates *candidates) {
  g_clear_pointer(&candidates->all, g_array_unref);
}

static float area(const TdlCorners *box) {
  return (box->x2 - box->x1) * (box->y2 - box->y1);
}

void tdl_candidates_add(TdlCandidates *candidates, int row, int class_id, float score,
                        TdlCorners corners) {
  if (!(score >= candidates->floor) || !isfinite(score) || !isfinite(area(&corners)) ||
      !tdl_class_is_wanted(candidates->job, class_id))
    return;
  const TidlInferBox box = tdl_frame_box(candidates->job, corners);
  const TdlCandidate candidate = {corners, score, class_id, row, .leader = -1, .next_kept = -1};
  if (box.width > 0 && box.height > 0)
    g_array_append_val(candidates->all, candidate);
}

static int by_score(gconstpointer first, gconstpointer second) {
  const TdlCandidate *a = first, *b = second;
  return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->row - b->row;
}

static gboolean overlaps(const TdlCorners *a, const TdlCorners *b, float iou_threshold) {
  const float width = MIN(a->x2, b->x2) - MAX(a->x1, b->x1);
  const float height = MIN(a->y2, b->y2) - MAX(a->y1, b->y1);
  const float shared = MAX(width, 0) * MAX(height, 0);
  return shared > iou_threshold * (area(a) + area(b) - shared);
}

/* Returns the link that leads to the best kept candidate that this one overlaps, or else the last
 * link of the chain. */
static int *find_leader(TdlCandidate *all, int *link, const TdlCandidate *candidate,
                        float iou_threshold) {
  while (*link >= 0 && !(all[*link].class_id == candidate->class_id &&
                         overlaps(&all[*link].corners, &candidate->corners, iou_threshold)))
    link = &all[*link].next_kept;
  return link;
}

void tdl_candidates_suppress(TdlCandidates *candidates) {
  const TdlDecodeSettings *settings = candidates->job->settings;
  g_array_sort(candidates->all, by_score);
  TdlCandidate *all = (TdlCandidate *)candidates->all->data;
  int chains[N_CHAINS];
  memset(chains, -1, sizeof chains);

  /* Weak candidates come last and have their own quota, so they cannot affect strong ones. */
  int n_kept[2] = {0, 0};
  for (int i = 0; i < (int)candidates->all->len; i++) {
    const gboolean weak = all[i].score < settings->threshold;
    const gboolean full = MAX(n_kept[0], n_kept[1]) == settings->max_detections;
    if (full && !candidates->merges)
      break;
    int alone = -1, *link = &alone;
    if (settings->iou_threshold < 1)
      link =
          find_leader(all, &chains[all[i].class_id % N_CHAINS], &all[i], settings->iou_threshold);
    if (*link < 0 && !full) {
      *link = i;
      n_kept[weak]++;
    }
    all[i].leader = *link;
  }
}

const TdlCandidate *tdl_candidates_next(TdlCandidates *candidates) {
  while (candidates->next < candidates->all->len) {
    const TdlCandidate *candidate = &g_array_index(candidates->all, TdlCandidate, candidates->next);
    if (candidate->leader == (int)candidates->next++)
      return candidate;
  }
  return NULL;
}

void tdl_candidates_report(TdlCandidates *candidates) {
  tdl_candidates_suppress(candidates);
  for (const TdlCandidate *kept; (kept = tdl_candidates_next(candidates)) != NULL;)
    tdl_report_candidate(candidates->job, kept);
}
