/* Boxes that scored high enough, and the suppression of those that overlap a better one. */
#pragma once

#include "vision/decoders/report.h"

typedef struct {
  TdlCorners corners; /* In input pixels. */
  float score;
  int class_id;
  int row; /* Where the decoder found it. */
  /* Set by suppression: the place of the kept candidate that it is or overlaps, or -1. */
  int leader;
  int own_class;   /* Before it was put in its group. */
  int next_member; /* With `merges`: the place of the next best with the same leader, or -1. */
} TdlBoxCandidate;

typedef struct {
  const TdlDecodeJob *job;
  float floor; /* The lowest score that makes an object, weak or not. */
  GArray *all; /* TdlBoxCandidate */
  /* The decoder merges candidates into their leader, so it needs them all to have one. */
  gboolean merges;
  int list_length; /* The most objects that the model can give, if it chooses them itself; or 0. */
  /* Private. */
  int n_listed; /* Those that reach the threshold, of any class. */
  guint next;
} TdlCandidates;

float tdl_candidates_floor(const TdlDecodeSettings *settings);
TdlCandidates tdl_candidates_new(const TdlDecodeJob *job);
void tdl_candidates_clear(TdlCandidates *candidates);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlCandidates, tdl_candidates_clear)

/* Leaves out one that scores too low, is of an unwanted class, is not finite, or has no area inside
 * the region. */
void tdl_candidates_add(TdlCandidates *candidates, int row, int class_id, float score,
                        TdlCorners corners);
/* Orders two TdlBoxCandidate: the best first, and of equals the earlier row. */
int tdl_compare_candidates(gconstpointer first, gconstpointer second);
/* The overlap above which one of two candidates of a class, or else of a group, goes. */
float tdl_candidates_iou_limit(const TdlDecodeSettings *settings, gboolean have_one_class);
/* Greedy suppression within each class. It sorts `all`, best first. */
void tdl_candidates_suppress(TdlCandidates *candidates);
/* After suppression, the kept candidates in turn, and then NULL. */
const TdlBoxCandidate *tdl_candidates_next(TdlCandidates *candidates);
/* Suppresses, and reports those that are kept as plain boxes. */
void tdl_candidates_report(TdlCandidates *candidates);

static inline TidlInferObject *tdl_report_candidate(const TdlDecodeJob *job,
                                                    const TdlBoxCandidate *candidate) {
  return tdl_report_object(job, candidate->class_id, candidate->score, candidate->corners);
}
