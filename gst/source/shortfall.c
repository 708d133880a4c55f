#include "shortfall.h"

#include "base/lock.h"
#include "causes.h"
#include "container.h"
#include "parts.h"

#include <gst/video/video.h>
#include <string.h>

/* More are never on their way to a decoder, unless it is a camera's, whose times are changed. */
enum { MAX_PENDING = 4096 };
#define DAMAGED "the video is truncated or damaged: "
#define NONE GST_CLOCK_TIME_NONE
/* Containers round their length, and count a sound track's padding. */
#define LENGTH_TOLERANCE (60 * GST_MSECOND)

struct TdlShortfall {
  TdlSourceSettings *settings;
  GstPad *pad;

  GMutex lock;             /* For all the rest. */
  GstPad *video;           /* The demuxer's; only compared. */
  gboolean is_partial;     /* There was a seek, or frames were dropped for being late. */
  gboolean is_unfinished;  /* Its header was written before its length was known. */
  GstClockTime promised;   /* The length that the container states, or NONE. */
  GstClockTime read;       /* Where the longest of its streams has got to. */
  GstClockTime first_key;  /* The time of the first key frame, before which nothing decodes. */
  GstClockTime last_read;  /* The latest time of a frame that was read, */
  GstClockTime step;       /* and the last step to it. */
  GArray *pending;         /* The times, in order, of frames that are read but not decoded. */
  GstClockTime last_frame; /* The time of the last decoded frame. */
  guint64 frames, lost, corrupt;
  GstClockTime skipped; /* What the demuxer has passed over. */
  GError *complaint;    /* The first. */
  gboolean decoder_failed;
};

/* What is read */

/* The others guess their length from the bit rate. */
static gboolean states_length(GstElement *demuxer) {
  return g_strv_contains((const char *[]){"qtdemux", "matroskademux", "avidemux", NULL},
                         tdl_part_get_factory_name(demuxer));
}

static void add_pending(TdlShortfall *self, GstClockTime time) {
  if (self->pending->len == MAX_PENDING)
    g_array_set_size(self->pending, 0);
  guint place = self->pending->len;
  while (place > 0 && g_array_index(self->pending, GstClockTime, place - 1) > time)
    place--;
  g_array_insert_val(self->pending, place, time);
}

/* Matroska's demuxer looks for the next cluster after damage, and marks what it finds there. */
static void note_video(TdlShortfall *self, GstBuffer *packet, GstClockTime time) {
  if (self->first_key == NONE && !GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DELTA_UNIT))
    self->first_key = time;
  if (self->last_read != NONE && time > self->last_read) {
    const GstClockTime step = time - self->last_read;
    if (GST_BUFFER_IS_DISCONT(packet) && self->step > 0 && step > 2 * self->step)
      self->skipped += step - self->step;
    else
      self->step = step;
  }
  if (self->last_read == NONE || time > self->last_read)
    self->last_read = time;
  if (self->first_key != NONE && time >= self->first_key && GST_BUFFER_PTS_IS_VALID(packet) &&
      gst_buffer_get_size(packet) > 0 &&
      !GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DECODE_ONLY))
    add_pending(self, time);
}

static GstPadProbeReturn on_packet(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlShortfall *self = data;
  GstBuffer *packet = info->data;
  const GstClockTime time =
      GST_BUFFER_PTS_IS_VALID(packet) ? GST_BUFFER_PTS(packet) : GST_BUFFER_DTS(packet);
  g_autoptr(GstEvent) event = gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0);
  const GstSegment *segment = NULL;
  if (event)
    gst_event_parse_segment(event, &segment);
  if (!segment || segment->format != GST_FORMAT_TIME || time == NONE)
    return GST_PAD_PROBE_OK;
  GstElement *demuxer = GST_PAD_PARENT(pad);
  const gboolean is_video = tdl_pad_has_video(pad);
  gint64 length = -1;
  if (states_length(demuxer))
    gst_pad_query_duration(pad, GST_FORMAT_TIME, &length);

  TDL_LOCK_SCOPE(&self->lock);
  if (is_video && !self->video)
    self->video = pad;
  if (length > 0 && self->promised == NONE && !self->is_unfinished)
    self->promised = length;
  /* Only MP4 counts its length from the start of the segment, and can cut frames off. */
  const gboolean is_mp4 = strcmp(tdl_part_get_factory_name(demuxer), "qtdemux") == 0;
  const GstClockTime duration =
      GST_BUFFER_DURATION_IS_VALID(packet) ? GST_BUFFER_DURATION(packet) : 0;
  const GstClockTime end = MAX(time + duration, segment->start);
  self->read = MAX(self->read, is_mp4 ? end - segment->start + segment->time : end);
  if (pad == self->video && time >= segment->start && time < segment->stop)
    note_video(self, packet, time);
  else if (pad == self->video && self->first_key == NONE)
    self->first_key = time;
  return GST_PAD_PROBE_OK;
}

static void on_pad_added(GstElement *demuxer, GstPad *pad, TdlShortfall *self) {
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, on_packet, self, NULL);
}

/* FFmpeg gives Matroska in a pipe the length of its own input, but leaves the size unknown. */
static GstPadProbeReturn on_matroska_head(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  static const char endless_segment[] = "\x18\x53\x80\x67\x01\xff\xff\xff\xff\xff\xff\xff";
  TdlShortfall *self = data;
  guint8 head[128];
  const gsize size = gst_buffer_extract(info->data, 0, head, sizeof head);
  TDL_LOCK_SCOPE(&self->lock);
  self->is_unfinished = memmem(head, size, endless_segment, sizeof endless_segment - 1) != NULL;
  return GST_PAD_PROBE_REMOVE;
}

/* A pipe answers that its length is unknown, and the demuxer would pass that on for its own. */
static GstPadProbeReturn drop_unknown_length(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  GstFormat format = GST_FORMAT_UNDEFINED;
  gint64 length = 0;
  if (GST_QUERY_TYPE(info->data) == GST_QUERY_DURATION)
    gst_query_parse_duration(info->data, &format, &length);
  return format == GST_FORMAT_TIME && length < 0 ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

static void on_element_added(GstBin *bin, GstBin *parent, GstElement *element, TdlShortfall *self) {
  if (strcmp(tdl_part_get_factory_name(element), "matroskademux") == 0) {
    g_autoptr(GstPad) sink = gst_element_get_static_pad(element, "sink");
    gst_pad_add_probe(sink, GST_PAD_PROBE_TYPE_BUFFER, on_matroska_head, self, NULL);
    gst_pad_add_probe(sink, GST_PAD_PROBE_TYPE_QUERY_UPSTREAM | GST_PAD_PROBE_TYPE_PULL,
                      drop_unknown_length, NULL, NULL);
  }
  if (tdl_part_is(element, "Demux") && !tdl_part_is(element, "Adaptive"))
    g_signal_connect(element, "pad-added", G_CALLBACK(on_pad_added), self);
}

/* What is decoded */

/* Settles the pending frames up to `time`. One that is close to a decoded frame was its second
 * field, or a hidden reference. */
static void settle(TdlShortfall *self, GstClockTime time, GstClockTime duration) {
  const GstClockTime near = duration / 4 * 3;
  guint n = 0;
  for (; n < self->pending->len && g_array_index(self->pending, GstClockTime, n) <= time; n++) {
    const GstClockTime read = g_array_index(self->pending, GstClockTime, n);
    self->lost +=
        time - read > near && (self->last_frame == NONE || read > self->last_frame + near);
  }
  g_array_remove_range(self->pending, 0, n);
}

static GstClockTime frame_duration(const TdlShortfall *self, GstClockTime stated) {
  return MAX(stated == NONE ? 0 : stated, self->step);
}

static GstPadProbeReturn on_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlShortfall *self = data;
  GstBuffer *frame = info->data;
  TDL_LOCK_SCOPE(&self->lock);
  self->frames++;
  self->corrupt += GST_BUFFER_FLAG_IS_SET(frame, GST_BUFFER_FLAG_CORRUPTED);
  if (!GST_BUFFER_PTS_IS_VALID(frame)) {
    g_array_set_size(self->pending, 0);
    return GST_PAD_PROBE_OK;
  }
  settle(self, GST_BUFFER_PTS(frame),
         GST_BUFFER_DURATION_IS_VALID(frame) ? GST_BUFFER_DURATION(frame) : self->step);
  self->last_frame = GST_BUFFER_PTS(frame);
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn on_request(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlShortfall *self = data;
  GstClockTimeDiff lateness = 0;
  if (GST_EVENT_TYPE(info->data) == GST_EVENT_QOS)
    gst_event_parse_qos(info->data, NULL, NULL, &lateness, NULL);
  TDL_LOCK_SCOPE(&self->lock);
  self->is_partial |= lateness > 0 || GST_EVENT_TYPE(info->data) == GST_EVENT_SEEK;
  return GST_PAD_PROBE_OK;
}

/* What is said */

gboolean tdl_shortfall_take_message(TdlShortfall *self, GstMessage *message) {
  const gboolean is_error = message->type == GST_MESSAGE_ERROR;
  if (!is_error && message->type != GST_MESSAGE_WARNING)
    return FALSE;
  const gboolean from_decoder = tdl_part_is(message->src, "Decoder");
  const gboolean from_reader =
      tdl_part_is(message->src, "Demux") || tdl_part_is(message->src, "Source");
  const gboolean flows = gst_pad_get_last_flow_return(self->pad) >= GST_FLOW_FLUSHING &&
                         gst_pad_get_last_flow_return(self->pad) != GST_FLOW_NOT_LINKED;
  g_autoptr(GError) cause = tdl_cause_explain(message, self->settings);
  TDL_LOCK_SCOPE(&self->lock);
  self->decoder_failed |= is_error && !from_reader;
  /* A reader that has failed sends the end of the stream; after a decoder, none may get through. */
  const gboolean is_taken =
      is_error ? from_reader && flows && !self->decoder_failed && self->first_key != NONE
               : from_decoder && g_error_matches(cause, GST_STREAM_ERROR, GST_STREAM_ERROR_DECODE);
  if (is_taken && !self->complaint)
    self->complaint = g_steal_pointer(&cause);
  return is_taken;
}

static double seconds(GstClockTime time) {
  return (double)time / GST_SECOND;
}

static void list_shortfall(TdlShortfall *self, GPtrArray *parts) {
  const GstClockTime step = frame_duration(self, NONE);
  settle(self, NONE - 1, step);
  if (self->promised != NONE && self->promised > self->read + step + LENGTH_TOLERANCE)
    g_ptr_array_add(parts, g_strdup_printf("it ends after %.1f s of %.1f s", seconds(self->read),
                                           seconds(self->promised)));
  if (self->skipped > 0)
    g_ptr_array_add(parts, g_strdup_printf("%.1f s of it cannot be read", seconds(self->skipped)));
  if (self->lost > 0)
    g_ptr_array_add(parts, g_strdup_printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT
                                           " frames cannot be decoded",
                                           self->lost, self->lost + self->frames));
  if (self->corrupt > 0)
    g_ptr_array_add(
        parts, g_strdup_printf("%" G_GUINT64_FORMAT " of its frames are garbled", self->corrupt));
}

static char *find_framing_fault(const TdlShortfall *self) {
  const char *path = self->settings->path;
  FILE *file = path && g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
  if (!file)
    return NULL;
  char *fault = tdl_container_find_fault(file, self->frames);
  fclose(file);
  return fault;
}

void tdl_shortfall_explain_failure(TdlShortfall *self, GError **failure) {
  TDL_LOCK_SCOPE(&self->lock);
  g_autofree char *fault = (*failure)->domain == GST_STREAM_ERROR ? find_framing_fault(self) : NULL;
  if (fault)
    g_prefix_error(failure, DAMAGED "%s; ", fault);
}

GError *tdl_shortfall_explain(TdlShortfall *self) {
  g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
  TDL_LOCK_SCOPE(&self->lock);
  if (!self->is_partial)
    list_shortfall(self, parts);
  char *fault = parts->len == 0 ? find_framing_fault(self) : NULL;
  if (fault)
    g_ptr_array_add(parts, fault);
  if (self->complaint && (parts->len == 0 || self->complaint->domain == GST_RESOURCE_ERROR))
    g_ptr_array_add(parts, g_strdup(self->complaint->message));
  if (parts->len == 0)
    return NULL;
  g_ptr_array_add(parts, NULL);
  g_autofree char *list = g_strjoinv("; ", (char **)parts->pdata);
  return g_error_new(GST_STREAM_ERROR, GST_STREAM_ERROR_DECODE, DAMAGED "%s", list);
}

static void shortfall_free(gpointer data) {
  TdlShortfall *self = data;
  tdl_source_settings_unref(self->settings);
  g_array_unref(self->pending);
  g_clear_error(&self->complaint);
  g_mutex_clear(&self->lock);
  g_free(self);
}

TdlShortfall *tdl_shortfall_watch(GstElement *bin, GstPad *pad, TdlSourceSettings *settings) {
  TdlShortfall *self = g_new(TdlShortfall, 1);
  *self = (TdlShortfall){.settings = tdl_source_settings_ref(settings),
                         .pad = pad,
                         .promised = NONE,
                         .first_key = NONE,
                         .last_read = NONE,
                         .last_frame = NONE,
                         .pending = g_array_new(FALSE, FALSE, sizeof(GstClockTime))};
  g_mutex_init(&self->lock);
  g_object_set_data_full(G_OBJECT(bin), "shortfall", self, shortfall_free);
  g_signal_connect(bin, "deep-element-added", G_CALLBACK(on_element_added), self);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, on_frame, self, NULL);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_UPSTREAM, on_request, self, NULL);
  return self;
}

void tdl_shortfall_post(GstElement *element, const GError *shortfall) {
  tdl_cause_post(element, GST_MESSAGE_WARNING, shortfall,
                 gst_structure_new("details", "incomplete", G_TYPE_BOOLEAN, TRUE, NULL));
}
