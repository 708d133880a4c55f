/* Follows detected boxes from frame to frame, by the method in docs/tracking.md. */
#pragma once

#include "analytics/age.h"
#include "analytics/tracker/appearance.h"
#include "analytics/tracker/kalman.h"

/* For how many seconds a lost object keeps its id, unless the user says otherwise. */
#define TDL_TRACKER_MAX_TIME 3.0
#define TDL_TRACK_LABELS 4

typedef struct {
  guint label;
  float total; /* Of the scores that it had. */
} TdlLabelVote;

typedef struct {
  guint64 id;
  gpointer data; /* The caller's; NULL at first. */

  /* The rest is the tracker's. */
  guint kind;
  TdlLabelVote votes[TDL_TRACK_LABELS]; /* The first is its usual label. */
  TdlKalman filter;
  TdlVector last_place; /* Its centre at its last detection that was not weak. */
  /* Its size and velocity before something began to cover it. */
  double whole_width;
  TdlVector whole_velocity;
  double room; /* From 1 in a crowd, where newcomers are many, to more in an empty scene. */
  TdlEmbedding embedding;
  float score;       /* Of its last detection. */
  guint n_sightings; /* By detections that were not weak. */
  double followed;   /* The seconds that those cover. */
  TdlAge unseen;     /* Since any detection. */
  TdlAge uncertain;  /* Since one that was not weak. */
  guint n_misses;    /* The updates in a row that had no detection for it. It is lost after one. */
  gboolean hidden;   /* It is lost, and is surely behind another object. */
} TdlTrack;

typedef struct {
  TidlInferBox box;
  float score;
  guint label;
  guint kind;             /* Only labels of one kind can be the same object's. */
  gboolean weak;          /* It may continue a track, but starts none. */
  TdlEmbedding embedding; /* The caller's. */

  /* Set by the update. */
  float nesting;   /* How much of it or of a better detection lies in the other, from 0 to 1. */
  gboolean repeat; /* A better detection shows the same object under another label. */
  TdlTrack *track; /* NULL for a repeat, an unused weak one, or a box that is no box. */
} TdlDetection;

typedef struct _TdlTracker TdlTracker;

/* New tracks count `*last_id` up, so trackers that share it never give the same id. */
TdlTracker *tdl_tracker_new(guint64 *last_id, GDestroyNotify free_data);
void tdl_tracker_free(TdlTracker *tracker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlTracker, tdl_tracker_free)

/* Moves the tracks on to a frame that is `step` after the last, which is at least one frame. If its
 * size is new, it is taken to show the same scene. */
void tdl_tracker_advance(TdlTracker *tracker, TdlAge step, int width, int height);
/* Gives the tracker what a detector found in that frame; leave it out if the detector did not
 * look. A lost track ends outside the frame, or when it is unseen for over `max_age`. */
void tdl_tracker_update(TdlTracker *tracker, TdlDetection *detections, guint n_detections,
                        TdlAgeLimit max_age);
/* In place of both, for a frame whose picture has not changed since before the last update. What
 * was seen lately is still there, and neither ages nor moves. The detections' tracks last. */
void tdl_tracker_hold(TdlTracker *tracker, TdlAge step, TdlAgeLimit max_age);
/* How far the last update found all objects to be from their predictions, in pixels. */
TdlVector tdl_tracker_get_camera_shift(const TdlTracker *tracker);

/* The tracks, oldest first, and NULL past the last. They last until the next update. */
TdlTrack *tdl_tracker_get_track(const TdlTracker *tracker, guint index);
/* Whether the track should be shown in this frame although no detection shows it: the detector did
 * not look, or has seen the object only weakly for at most `max_age`, or it is hidden. */
gboolean tdl_track_is_predicted(const TdlTrack *track, TdlAgeLimit max_age);
