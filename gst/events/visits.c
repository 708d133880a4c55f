#include "visits.h"

#include "snapshot.h"

/* What was seen less often is taken for a false alarm. */
#define LEAST_SIGHTINGS 3
/* As long as tidltrack keeps an id. */
#define LOST_TIME (3 * GST_SECOND)
/* An object that stays is reported after this, once. */
#define LONGEST_VISIT (30 * GST_SECOND)
/* A new snapshot must be so much better than the last. */
#define IMPROVEMENT 1.1
/* Each has a snapshot in memory. */
#define MAX_OPEN_VISITS 256

typedef struct {
  guint64 track_id;
  TdlCapture *capture; /* NULL once it is handed over. */
  GstClockTime last_seen;
  TidlInferBox box;
  int sightings;
  double quality;
} Visit;

struct TdlVisits {
  TdlWriter *writer;
  TdlClips *clips;
  GHashTable *by_track;
  guint n_open;
};

TdlVisits *tdl_visits_new(TdlWriter *writer, TdlClips *clips) {
  TdlVisits *self = g_new(TdlVisits, 1);
  *self =
      (TdlVisits){writer, clips, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free)};
  return self;
}

static void hand_over(TdlVisits *self, TdlCapture *capture) {
  if (capture->picture)
    tdl_writer_add_capture(self->writer, capture);
  else
    tdl_capture_free(capture);
}

static void close_visit(TdlVisits *self, Visit *visit) {
  if (!visit->capture)
    return;
  if (visit->sightings < LEAST_SIGHTINGS)
    g_clear_pointer(&visit->capture->picture, gst_sample_unref);
  hand_over(self, g_steal_pointer(&visit->capture));
  self->n_open--;
}

static void close_due_visits(TdlVisits *self, GstClockTime now) {
  GHashTableIter all;
  g_hash_table_iter_init(&all, self->by_track);
  for (Visit *visit; g_hash_table_iter_next(&all, NULL, (gpointer *)&visit);) {
    const gboolean is_lost = now > visit->last_seen + LOST_TIME;
    if (is_lost || (visit->capture && now > visit->capture->pts + LONGEST_VISIT))
      close_visit(self, visit);
    if (is_lost)
      g_hash_table_iter_remove(&all);
  }
}

void tdl_visits_report(TdlVisits *self) {
  GHashTableIter all;
  g_hash_table_iter_init(&all, self->by_track);
  for (Visit *visit; g_hash_table_iter_next(&all, NULL, (gpointer *)&visit);)
    if (visit->sightings >= LEAST_SIGHTINGS)
      close_visit(self, visit);
}

void tdl_visits_end(TdlVisits *self) {
  close_due_visits(self, GST_CLOCK_TIME_NONE);
}

void tdl_visits_free(TdlVisits *self) {
  tdl_visits_end(self);
  g_hash_table_unref(self->by_track);
  g_free(self);
}

static TdlCapture *new_capture(const TdlEventFrame *frame, const char *type, guint64 track_id,
                               double seconds_ago) {
  const GstClockTime ago = (GstClockTime)(CLAMP(seconds_ago, 0, 3600) * GST_SECOND);
  TdlCapture *capture = g_new(TdlCapture, 1);
  *capture = (TdlCapture){
      .type = type,
      .track_id = track_id,
      .pts = frame->pts - MIN(ago, frame->pts),
      .stream_time = GST_CLOCK_TIME_IS_VALID(frame->stream_time)
                         ? frame->stream_time - MIN(ago, frame->stream_time)
                         : GST_CLOCK_TIME_NONE,
      .real_time = frame->real_time - (gint64)GST_TIME_AS_USECONDS(ago),
  };
  return capture;
}

static void add_clip(TdlVisits *self, TdlCapture *capture) {
  if (self->clips)
    capture->clip = tdl_clips_cover(self->clips, capture->pts, capture->real_time);
}

/* Large and sure is good. An object at the border is probably cut off. */
static double quality_of(const TidlInferObject *object, const TdlMeta *meta) {
  const TidlInferBox *box = &object->box;
  const double margin = 0.01 * MIN(meta->width, meta->height);
  const gboolean is_cut = MIN(box->x, box->y) < margin ||
                          box->x + box->width > meta->width - margin ||
                          box->y + box->height > meta->height - margin;
  return (double)box->width * box->height * object->score * object->score * (is_cut ? 0.1 : 1);
}

static Visit *find_visit(TdlVisits *self, const TdlEventFrame *frame, guint64 track_id) {
  Visit *visit = g_hash_table_lookup(self->by_track, &track_id);
  if (visit)
    return visit;
  visit = g_new(Visit, 1);
  *visit = (Visit){track_id};
  g_hash_table_insert(self->by_track, &visit->track_id, visit);
  if (self->n_open == MAX_OPEN_VISITS) {
    tdl_writer_report_failure(self->writer,
                              "over " G_STRINGIFY(MAX_OPEN_VISITS) " objects came at once");
  } else {
    visit->capture = new_capture(frame, "track", track_id, 0);
    self->n_open++;
  }
  return visit;
}

static void see(TdlVisits *self, const TdlEventFrame *frame, const TidlInferObject *object) {
  Visit *visit = find_visit(self, frame, object->track_id);
  visit->last_seen = frame->pts;
  visit->box = object->box;
  TdlCapture *capture = visit->capture;
  if (!capture)
    return;
  if (++visit->sightings >= LEAST_SIGHTINGS && !capture->clip)
    add_clip(self, capture);
  if (capture->clip)
    tdl_clips_extend(self->clips, capture->clip, frame->pts);
  g_free(capture->label);
  capture->label = g_strdup(object->label);
  const double quality = quality_of(object, frame->meta);
  if (capture->picture && !(quality > IMPROVEMENT * visit->quality))
    return;
  visit->quality = quality;
  capture->score = object->score;
  g_clear_pointer(&capture->picture, gst_sample_unref);
  capture->picture = tdl_snapshot_cut(frame->buffer, frame->info, &object->box);
}

static void capture_crossing(TdlVisits *self, const TdlEventFrame *frame,
                             const TdlZoneEvent *event) {
  TdlCapture *capture =
      new_capture(frame, tdl_event_type_name(event->type), event->track_id, event->ago);
  capture->name = g_strdup(event->name);
  capture->label = g_strdup(event->label ? event->label : "");
  const Visit *visit = g_hash_table_lookup(self->by_track, &event->track_id);
  const TdlMeta *meta = frame->meta;
  TidlInferBox box = visit ? visit->box : (TidlInferBox){0, 0, meta->width, meta->height};
  for (guint id = 0; id < meta->objects->len; id++) {
    if (TDL_META_OBJECT(meta, id)->track_id == event->track_id) {
      box = TDL_META_OBJECT(meta, id)->box;
      capture->score = TDL_META_OBJECT(meta, id)->score;
    }
  }
  capture->picture = tdl_snapshot_cut(frame->buffer, frame->info, &box);
  add_clip(self, capture);
  hand_over(self, capture);
}

void tdl_visits_update(TdlVisits *self, const TdlEventFrame *frame) {
  const TdlMeta *meta = frame->meta;
  for (guint id = 0; id < meta->objects->len; id++) {
    const TidlInferObject *object = TDL_META_OBJECT(meta, id);
    if (object->track_id != 0 && !object->predicted && object->parent_id == TDL_NO_OBJECT)
      see(self, frame, object);
  }
  for (guint i = 0; i < meta->events->len; i++) {
    const TdlZoneEvent *event = &g_array_index(meta->events, TdlZoneEvent, i);
    if (tdl_event_type_shape_kind(event->type) == TDL_SHAPE_LINE)
      capture_crossing(self, frame, event);
  }
  close_due_visits(self, frame->pts);
}
