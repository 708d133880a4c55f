#include "analytics/tracker/tracker.h"

#include "analytics/tracker/assignment.h"
#include "analytics/tracker/camera_motion.h"
#include "analytics/tracker/rounds.h"
#include "vision/geometry.h"

#include <math.h>

/* The numbers are fitted: see docs/tracking.md. */

/* A box is cut if it is under this share of its whole width, which it forgets in these seconds. */
#define CUT_WIDTH 0.9
#define WHOLE_TIME 2.6
/* Two labels on boxes that overlap this much are one object. */
#define REPEAT_IOU 0.7
/* A camera's swing, as a share of the frame's width, and the seconds in which it becomes a pan. */
#define MAX_SWING 0.25
#define PAN_TIME 0.4
/* A new object is taken to move as the others do, as if this many more stood still. */
#define STILL_OBJECTS 3.0
/* The filters' noise follows the scene, until their mean squared error is this. */
#define USUAL_ERROR 1.2
#define UNREST_RATE 1.0
#define MIN_UNREST 0.3
#define MAX_UNREST 20.0
/* A lost object is shown while others cover this share of it, and its place is known to within
 * this share of its width. */
#define MIN_COVER 0.78
#define MAX_HIDDEN_SPREAD 0.25
#define MAX_HIDDEN_TIME 1.0
#define MIN_FOLLOWED_TIME 0.6
#define MAX_WEAK_TIME 2.0
/* Where objects fill less than this share of the frame, a lost one is looked for further away. */
#define CROWDED 0.19
#define MAX_ROOM 4.0
/* What was seen just once is often nothing, so it is soon forgotten. */
#define MAX_MISSES_OF_GLIMPSE 4
/* A box this near to the side of the frame may be cut off by it. */
#define BORDER 0.005
/* The seconds for which a picture has surely not changed when its first still frame comes. */
#define STILL_TIME 0.5
/* In a heap of boxes, a track competes for only its best few. */
#define MAX_PAIRS_OF_TRACK 32

struct _TdlTracker {
  GPtrArray *tracks;
  guint64 *last_id;
  GDestroyNotify free_data;
  int width, height;
  double since_update; /* Seconds. */
  TdlVector shift, unrest;
  TdlAppearance appearance;
};

/* One update's work. */
typedef struct {
  TdlTracker *tracker;
  TdlDetection *detections;
  guint n_detections;
  TdlBoxIndex *index; /* Of all the detections. */
  GArray *pairs;      /* Rows are tracks, and columns detections. */
  TdlVector errors;   /* Summed over `n_errors` corrections. */
  guint n_errors;
} Update;

TdlTracker *tdl_tracker_new(guint64 *last_id, GDestroyNotify free_data) {
  TdlTracker *tracker = g_new(TdlTracker, 1);
  *tracker = (TdlTracker){g_ptr_array_new(), last_id, free_data, .unrest = {1, 1}};
  return tracker;
}

static void track_free(const TdlTracker *tracker, TdlTrack *track) {
  if (track->data && tracker->free_data)
    tracker->free_data(track->data);
  g_free(track->embedding.values);
  g_free(track);
}

void tdl_tracker_free(TdlTracker *tracker) {
  for (guint i = 0; i < tracker->tracks->len; i++)
    track_free(tracker, tracker->tracks->pdata[i]);
  g_ptr_array_unref(tracker->tracks);
  g_free(tracker);
}

TdlTrack *tdl_tracker_get_track(const TdlTracker *tracker, guint index) {
  return index < tracker->tracks->len ? tracker->tracks->pdata[index] : NULL;
}

TdlVector tdl_tracker_get_camera_shift(const TdlTracker *tracker) {
  return tracker->shift;
}

void tdl_tracker_advance(TdlTracker *tracker, TdlAge step, int width, int height) {
  const double seconds = MIN(step.seconds, TDL_MAX_PREDICTION);
  TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++) {
    if (width != tracker->width || height != tracker->height) {
      const TdlVector scale = {(double)width / tracker->width, (double)height / tracker->height};
      tdl_kalman_scale(&track->filter, scale.x, scale.y);
      track->last_place = (TdlVector){track->last_place.x * scale.x, track->last_place.y * scale.y};
      track->whole_velocity =
          (TdlVector){track->whole_velocity.x * scale.x, track->whole_velocity.y * scale.y};
      track->whole_width *= scale.x;
    }
    if (track->n_misses > 0)
      tdl_kalman_slow_down(&track->filter, seconds);
    else if (fabs(track->filter.x.value / width - 0.5) + track->filter.width.value / width / 2 >
             0.5 - BORDER)
      tdl_kalman_free_width(&track->filter, seconds);
    tdl_kalman_predict(&track->filter, seconds, tracker->unrest);
    tdl_age_add(&track->unseen, step);
    tdl_age_add(&track->uncertain, step);
  }
  tracker->since_update += seconds;
  tracker->width = width;
  tracker->height = height;
}

static gboolean is_box(const TidlInferBox *box) {
  return box->width > 0 && box->height > 0 && isfinite(box->x + box->y + box->width * box->height);
}

static gboolean is_open(const TdlDetection *detection) {
  return !detection->track && !detection->repeat && is_box(&detection->box);
}

static gboolean is_better(const TdlDetection *one, const TdlDetection *other) {
  if (one->weak != other->weak)
    return other->weak;
  return one->score != other->score ? one->score > other->score : one < other;
}

static float shared_area(const TidlInferBox *one, const TidlInferBox *other) {
  const TdlEdges a = tdl_edges_of(one), b = tdl_edges_of(other);
  return MAX(MIN(a.right, b.right) - MAX(a.left, b.left), 0) *
         MAX(MIN(a.bottom, b.bottom) - MAX(a.top, b.top), 0);
}

static void mark_repeats(Update *update) {
  TdlDetection *all = update->detections;
  for (TdlDetection *one = all; one < all + update->n_detections; one++) {
    const guint *near;
    const guint count =
        is_box(&one->box) ? tdl_box_index_find(update->index, tdl_edges_of(&one->box), &near) : 0;
    for (guint i = 0; i < count; i++) {
      const TdlDetection *other = &all[near[i]];
      if (other->kind != one->kind || !is_better(other, one) || other->weak)
        continue;
      const float shared = shared_area(&one->box, &other->box);
      const float area = one->box.width * one->box.height,
                  other_area = other->box.width * other->box.height;
      one->nesting = MAX(one->nesting, shared / MIN(area, other_area));
      one->repeat |=
          other->label != one->label && shared > REPEAT_IOU * (area + other_area - shared);
    }
  }
}

static void follow_camera(const Update *update) {
  TdlTracker *tracker = update->tracker;
  g_autofree TidlInferBox *found = g_new(TidlInferBox, update->n_detections + tracker->tracks->len);
  TidlInferBox *expected = found + update->n_detections;
  guint n_found = 0, n_expected = 0;
  for (guint i = 0; i < update->n_detections; i++)
    if (!update->detections[i].weak && is_open(&update->detections[i]))
      found[n_found++] = update->detections[i].box;
  TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++)
    if (track->n_misses == 0 && track->uncertain.frames == track->unseen.frames)
      expected[n_expected++] = tdl_kalman_get_box(&track->filter);

  const TdlVector shift = tracker->shift =
      tdl_camera_shift(expected, n_expected, found, n_found, MAX_SWING * tracker->width);
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++) {
    track->last_place = (TdlVector){track->last_place.x + shift.x, track->last_place.y + shift.y};
    track->filter.x.value += shift.x;
    track->filter.y.value += shift.y;
    track->filter.x.rate += shift.x / (tracker->since_update + PAN_TIME);
    track->filter.y.rate += shift.y / (tracker->since_update + PAN_TIME);
  }
}

/* The pairs of its track start at `first`, and are kept best first. */
static void add_pair(GArray *pairs, guint first, TdlPair pair) {
  guint place = pairs->len;
  while (place > first && g_array_index(pairs, TdlPair, place - 1).gain < pair.gain)
    place--;
  if (place - first == MAX_PAIRS_OF_TRACK)
    return;
  g_array_insert_val(pairs, place, pair);
  if (pairs->len > first + MAX_PAIRS_OF_TRACK)
    g_array_set_size(pairs, first + MAX_PAIRS_OF_TRACK);
}

static void find_pairs(const Update *update, const TdlRound *round) {
  g_array_set_size(update->pairs, 0);
  const TdlTrack *track;
  for (guint row = 0; (track = tdl_tracker_get_track(update->tracker, row)); row++) {
    TdlEdges part;
    if (track->unseen.frames == 0 || !round->reach(track, &part))
      continue;
    /* After a gap in the stream, only what has stood still is known. */
    const gboolean is_after_gap =
        track->n_misses == 0 && track->unseen.seconds > 2 * TDL_MAX_PREDICTION;
    const TidlInferBox predicted = tdl_kalman_get_box(&track->filter);
    const guint *near, first = update->pairs->len;
    const guint count = tdl_box_index_find(update->index, part, &near);
    for (guint i = 0; i < count; i++) {
      const TdlDetection *detection = &update->detections[near[i]];
      if (detection->kind != track->kind || !is_open(detection))
        continue;
      if (is_after_gap && tdl_box_iou(&predicted, &detection->box) < 0.5)
        continue;
      const TdlPair pair = {row, near[i],
                            (float)round->gain(&update->tracker->appearance, track, detection)};
      if (pair.gain > 0 && isfinite(pair.gain))
        add_pair(update->pairs, first, pair);
    }
  }
}

/* A label that is new takes the place of the rarest. */
static void vote(TdlLabelVote *votes, guint label, float score) {
  guint place = 0;
  while (place < TDL_TRACK_LABELS - 1 && votes[place].total > 0 && votes[place].label != label)
    place++;
  const float before = votes[place].label == label ? votes[place].total : 0;
  const TdlLabelVote cast = {label, before + MAX(score, 0.01f)};
  for (; place > 0 && votes[place - 1].total < cast.total; place--)
    votes[place] = votes[place - 1];
  votes[place] = cast;
}

static void take_detection(TdlTracker *tracker, TdlTrack *track, TdlDetection *detection) {
  detection->track = track;
  track->unseen = (TdlAge){0};
  track->score = detection->score;
  if (detection->weak)
    return;
  track->followed += track->n_sightings > 0 ? tracker->since_update : 0;
  track->uncertain = (TdlAge){0};
  track->last_place = (TdlVector){track->filter.x.value, track->filter.y.value};
  track->whole_width =
      MAX(track->filter.width.value, track->whole_width / (1 + tracker->since_update / WHOLE_TIME));
  if (detection->box.width >= CUT_WIDTH * track->whole_width || track->n_sightings == 1)
    track->whole_velocity = (TdlVector){track->filter.x.rate, track->filter.y.rate};
  track->n_sightings = MIN(track->n_sightings, G_MAXUINT - 1) + 1;
  vote(track->votes, detection->label, detection->score);
  tdl_appearance_follow(&tracker->appearance, &track->embedding, detection->embedding);
}

static void continue_track(Update *update, TdlTrack *track, TdlDetection *detection) {
  const TdlVector errors = tdl_kalman_correct(&track->filter, &detection->box, detection->score);
  if (!detection->weak && track->n_sightings > 1) {
    update->errors.x += MIN(errors.x, 9);
    update->errors.y += MIN(errors.y, 9);
    update->n_errors++;
  }
  take_detection(update->tracker, track, detection);
}

static void run_round(Update *update, const TdlRound *round) {
  find_pairs(update, round);
  if (update->pairs->len == 0)
    return;
  const GPtrArray *tracks = update->tracker->tracks;
  g_autofree int *columns = g_new(int, tracks->len);
  tdl_assign((const TdlPair *)update->pairs->data, update->pairs->len, tracks->len,
             update->n_detections, columns);
  for (guint row = 0; row < tracks->len; row++)
    if (columns[row] >= 0)
      continue_track(update, tracks->pdata[row], &update->detections[columns[row]]);
}

static double adapted(double unrest, double error, double seconds) {
  return CLAMP(unrest * exp(MIN(UNREST_RATE * seconds, 0.5) * (error / USUAL_ERROR - 1)),
               MIN_UNREST, MAX_UNREST);
}

static void learn_scene(const Update *update) {
  TdlTracker *tracker = update->tracker;
  if (update->n_errors > 0)
    tracker->unrest = (TdlVector){
        adapted(tracker->unrest.x, update->errors.x / update->n_errors, tracker->since_update),
        adapted(tracker->unrest.y, update->errors.y / update->n_errors, tracker->since_update)};
  const TdlDetection *all = update->detections;
  for (guint i = 1; i < update->n_detections; i++)
    if (all[i].embedding.size > 0 && all[i].label == all[i - 1].label)
      tdl_appearance_contrast(&tracker->appearance, all[i - 1].embedding, all[i].embedding);
}

static gboolean is_hidden(const Update *update, const TdlTrack *track) {
  if (track->followed < MIN_FOLLOWED_TIME || track->uncertain.seconds > MAX_HIDDEN_TIME ||
      tdl_kalman_spread(&track->filter).x > MAX_HIDDEN_SPREAD * track->filter.width.value)
    return FALSE;
  const TidlInferBox box = tdl_kalman_get_box(&track->filter);
  const guint *near, count = tdl_box_index_find(update->index, tdl_edges_of(&box), &near);
  double covered = 0;
  for (guint i = 0; i < count; i++) {
    const TdlDetection *other = &update->detections[near[i]];
    if (other->track && !other->weak)
      covered += shared_area(&box, &other->box);
  }
  return covered >= MIN_COVER * box.width * box.height;
}

static gboolean has_ended(const TdlTracker *tracker, const TdlTrack *track, TdlAgeLimit max_age) {
  const TidlInferBox box = tdl_kalman_get_box(&track->filter);
  const gboolean in_frame = box.x < tracker->width && box.x + box.width > 0 &&
                            box.y < tracker->height && box.y + box.height > 0;
  return !in_frame || (track->n_sightings == 1 && track->n_misses > MAX_MISSES_OF_GLIMPSE) ||
         tdl_age_exceeds(track->unseen, max_age);
}

static double room_around(const TdlTracker *tracker, const TdlTrack *track, guint n_tracks) {
  const double filled =
      n_tracks * track->whole_width * track->filter.height.value / tracker->width / tracker->height;
  return CLAMP(CROWDED / filled, 1, MAX_ROOM);
}

static void end_tracks(const Update *update, TdlAgeLimit max_age) {
  TdlTracker *tracker = update->tracker;
  const guint n_tracks = tracker->tracks->len;
  guint n_kept = 0;
  TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++) {
    const gboolean lost = track->unseen.frames > 0;
    track->n_misses = lost ? track->n_misses + 1 : 0;
    track->room = room_around(tracker, track, n_tracks);
    track->hidden = lost && is_hidden(update, track);
    if (lost && has_ended(tracker, track, max_age))
      track_free(tracker, track);
    else
      tracker->tracks->pdata[n_kept++] = track;
  }
  g_ptr_array_set_size(tracker->tracks, (int)n_kept);
}

static TdlVector usual_velocity(const TdlTracker *tracker) {
  TdlVector sum = {0, 0};
  double count = STILL_OBJECTS;
  const TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++)
    if (track->n_misses == 0) {
      sum = (TdlVector){sum.x + track->filter.x.rate, sum.y + track->filter.y.rate};
      count++;
    }
  return (TdlVector){sum.x / count, sum.y / count};
}

static void start_tracks(const Update *update) {
  TdlTracker *tracker = update->tracker;
  const TdlVector velocity = usual_velocity(tracker);
  for (guint i = 0; i < update->n_detections; i++) {
    TdlDetection *detection = &update->detections[i];
    if (detection->weak || !is_open(detection))
      continue;
    TdlTrack *track = g_new(TdlTrack, 1);
    *track = (TdlTrack){.id = ++*tracker->last_id,
                        .kind = detection->kind,
                        .filter = tdl_kalman_new(&detection->box, velocity)};
    take_detection(tracker, track, detection);
    g_ptr_array_add(tracker->tracks, track);
  }
}

void tdl_tracker_update(TdlTracker *tracker, TdlDetection *detections, guint n_detections,
                        TdlAgeLimit max_age) {
  g_autoptr(TdlBoxIndex) index = tdl_box_index_new(n_detections);
  g_autoptr(GArray) pairs = g_array_sized_new(FALSE, FALSE, sizeof(TdlPair), 2 * n_detections);
  for (guint i = 0; i < n_detections; i++) {
    detections[i].track = NULL;
    detections[i].repeat = FALSE;
    detections[i].nesting = 0;
    const TidlInferBox *box = &detections[i].box;
    tdl_box_index_add(index, is_box(box) ? tdl_edges_of(box) : (TdlEdges){0});
  }
  Update update = {tracker, detections, n_detections, index, pairs};
  mark_repeats(&update);
  follow_camera(&update);
  for (gsize i = 0; i < TDL_N_ROUNDS; i++)
    run_round(&update, &tdl_rounds[i]);
  learn_scene(&update);
  end_tracks(&update, max_age);
  start_tracks(&update);
  tracker->since_update = 0;
}

/* Returns FALSE if the track ends. */
static gboolean hold_track(const TdlTracker *tracker, TdlTrack *track, TdlAge step,
                           TdlAgeLimit max_age) {
  if (track->n_misses == 0) {
    track->uncertain = tdl_age_between(track->unseen, track->uncertain);
    track->unseen = (TdlAge){0};
  }
  const gboolean is_there = track->followed >= STILL_TIME && track->unseen.seconds < STILL_TIME;
  track->hidden = track->n_misses > 0 && is_there;
  if (is_there || track->n_misses == 0) {
    TdlKalman *filter = &track->filter;
    filter->x.rate = filter->y.rate = filter->width.rate = filter->height.rate = 0;
    track->whole_velocity = (TdlVector){0, 0};
    return TRUE;
  }
  const double seconds = MIN(step.seconds, TDL_MAX_PREDICTION);
  tdl_kalman_slow_down(&track->filter, seconds);
  tdl_kalman_predict(&track->filter, seconds, tracker->unrest);
  tdl_age_add(&track->unseen, step);
  tdl_age_add(&track->uncertain, step);
  track->n_misses++;
  return !has_ended(tracker, track, max_age);
}

void tdl_tracker_hold(TdlTracker *tracker, TdlAge step, TdlAgeLimit max_age) {
  guint n_kept = 0;
  TdlTrack *track;
  for (guint i = 0; (track = tdl_tracker_get_track(tracker, i)); i++) {
    if (hold_track(tracker, track, step, max_age))
      tracker->tracks->pdata[n_kept++] = track;
    else
      track_free(tracker, track);
  }
  g_ptr_array_set_size(tracker->tracks, (int)n_kept);
}

gboolean tdl_track_is_predicted(const TdlTrack *track, TdlAgeLimit max_age) {
  if (track->n_misses > 0)
    return track->hidden;
  const TdlAge weak_stretch = tdl_age_between(track->unseen, track->uncertain);
  if (weak_stretch.frames == 0)
    return track->unseen.frames > 0;
  max_age.seconds = MIN(max_age.seconds, MAX_WEAK_TIME);
  return track->n_sightings > 1 && !tdl_age_exceeds(weak_stretch, max_age);
}
