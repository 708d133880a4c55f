#include "segment.h"

#include "base/lock.h"
#include "debug.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

/* It bounds what a power cut takes, and how long closing the file needs. */
#define SYNC_INTERVAL (5 * G_TIME_SPAN_SECOND)
/* No muxer's header has this many pieces. */
#define MAX_HEADER_BUFFERS 16

struct TdlSegment {
  const TdlArchive *archive;
  gint64 start_time;
  GstElement *encoder;
  GstPad *input, *output;

  /* The muxer's, which may have a thread of its own. The header waits here for the first frame, so
   * that a kill or a full disk leaves no file without one. */
  GByteArray *header;
  guint n_buffers;
  guint64 offset;
  gint64 next_sync;

  GMutex lock; /* For all below. It is not held while writing. */
  GCond changed;
  gsize first_frame_size;
  int descriptor;
  char *path;
  guint64 bytes;
  gboolean has_ended;
  GError *error; /* The first. */
};

static void fail(TdlSegment *segment, GError *error) {
  g_mutex_lock(&segment->lock);
  if (segment->error)
    g_error_free(error);
  else
    segment->error = error;
  g_cond_signal(&segment->changed);
  g_mutex_unlock(&segment->lock);
}

static gboolean fail_with_errno(TdlSegment *segment) {
  const int code = errno;
  fail(segment, g_error_new_literal(GST_RESOURCE_ERROR,
                                    code == ENOSPC ? GST_RESOURCE_ERROR_NO_SPACE_LEFT
                                                   : GST_RESOURCE_ERROR_WRITE,
                                    g_strerror(code)));
  return FALSE;
}

/* The file */

static gboolean write_at(int descriptor, const guint8 *data, gsize size, guint64 offset) {
  for (gsize done = 0; done < size;) {
    const gssize written = pwrite(descriptor, data + done, size - done, (off_t)(offset + done));
    if (written < 0 && errno != EINTR)
      return FALSE;
    done += MAX(written, 0);
  }
  return TRUE;
}

static gboolean create_file(TdlSegment *segment) {
  g_autoptr(GByteArray) start = g_steal_pointer(&segment->header);
  g_autofree char *path = NULL;
  const int descriptor = tdl_archive_create(segment->archive, segment->start_time, &path);
  if (descriptor < 0)
    return fail_with_errno(segment);
  if (!write_at(descriptor, start->data, start->len, 0)) {
    fail_with_errno(segment);
    close(descriptor);
    g_unlink(path);
    return FALSE;
  }
  GST_INFO("began %s", path);
  g_mutex_lock(&segment->lock);
  segment->descriptor = descriptor;
  segment->path = g_steal_pointer(&path);
  g_mutex_unlock(&segment->lock);
  return TRUE;
}

static gboolean hold_back(TdlSegment *segment, const GstMapInfo *piece, gboolean is_frame) {
  if (segment->offset + piece->size > segment->header->len)
    g_byte_array_set_size(segment->header, (guint)(segment->offset + piece->size));
  if (piece->size > 0)
    memcpy(segment->header->data + segment->offset, piece->data, piece->size);
  return (!is_frame && ++segment->n_buffers < MAX_HEADER_BUFFERS) || create_file(segment);
}

static gboolean write_piece(TdlSegment *segment, const GstMapInfo *piece) {
  if (!write_at(segment->descriptor, piece->data, piece->size, segment->offset))
    return fail_with_errno(segment);
  if (g_get_monotonic_time() < segment->next_sync)
    return TRUE;
  segment->next_sync = g_get_monotonic_time() + SYNC_INTERVAL;
  return fdatasync(segment->descriptor) == 0 || fail_with_errno(segment);
}

/* From the elements */

static GstFlowReturn on_bytes(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  TdlSegment *segment = gst_pad_get_element_private(pad);
  g_autoptr(GstBuffer) owned = buffer;
  g_mutex_lock(&segment->lock);
  const gboolean has_failed = segment->error != NULL;
  const gboolean is_frame = gst_buffer_get_size(owned) == segment->first_frame_size;
  g_mutex_unlock(&segment->lock);
  GstMapInfo piece;
  if (has_failed || !gst_buffer_map(owned, &piece, GST_MAP_READ))
    return GST_FLOW_ERROR;
  const gboolean ok =
      segment->header ? hold_back(segment, &piece, is_frame) : write_piece(segment, &piece);
  segment->offset += piece.size;
  gst_buffer_unmap(owned, &piece);
  g_mutex_lock(&segment->lock);
  segment->bytes = MAX(segment->bytes, segment->offset);
  g_mutex_unlock(&segment->lock);
  return ok ? GST_FLOW_OK : GST_FLOW_ERROR;
}

static gboolean on_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  TdlSegment *segment = gst_pad_get_element_private(pad);
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    /* This is how a muxer goes back to fill in its header. */
    const GstSegment *place;
    gst_event_parse_segment(event, &place);
    if (place->format == GST_FORMAT_BYTES)
      segment->offset = place->start;
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    g_mutex_lock(&segment->lock);
    segment->has_ended = TRUE;
    g_cond_signal(&segment->changed);
    g_mutex_unlock(&segment->lock);
  }
  gst_event_unref(event);
  return TRUE;
}

static gboolean on_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_SEEKING)
    gst_query_set_seeking(query, GST_FORMAT_BYTES, TRUE, 0, -1);
  else if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY)
    gst_query_set_latency(query, FALSE, 0, GST_CLOCK_TIME_NONE);
  else
    return gst_pad_query_default(pad, parent, query);
  return TRUE;
}

static GstBusSyncReply on_message(GstBus *bus, GstMessage *message, gpointer segment) {
  if (message->type == GST_MESSAGE_ERROR) {
    GError *error;
    gst_message_parse_error(message, &error, NULL);
    fail(segment, error);
  }
  gst_message_unref(message);
  return GST_BUS_DROP;
}

/* Muxers pass a frame on as it is, so its size tells it from their headers. */
static GstPadProbeReturn note_first_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlSegment *segment = data;
  g_mutex_lock(&segment->lock);
  segment->first_frame_size = gst_buffer_get_size(info->data);
  g_mutex_unlock(&segment->lock);
  return GST_PAD_PROBE_REMOVE;
}

/* To the elements */

static GstPad *new_pad(TdlSegment *segment, GstPadDirection direction) {
  const gboolean is_input = direction == GST_PAD_SRC;
  GstPad *pad = gst_object_ref_sink(gst_pad_new(is_input ? "frames" : "file", direction));
  gst_pad_set_element_private(pad, segment);
  gst_pad_set_query_function(pad, on_query);
  if (!is_input) {
    gst_pad_set_chain_function(pad, on_bytes);
    gst_pad_set_event_function(pad, on_event);
  }
  return pad;
}

TdlSegment *tdl_segment_new(const TdlArchive *archive, GstElement *encoder, GstCaps *caps,
                            gint64 time) {
  TdlSegment *segment = g_new(TdlSegment, 1);
  *segment = (TdlSegment){archive,
                          time,
                          gst_object_ref_sink(encoder),
                          .header = g_byte_array_new(),
                          .next_sync = g_get_monotonic_time() + SYNC_INTERVAL,
                          .descriptor = -1};
  g_mutex_init(&segment->lock);
  g_cond_init(&segment->changed);
  segment->input = new_pad(segment, GST_PAD_SRC);
  segment->output = new_pad(segment, GST_PAD_SINK);
  g_autoptr(GstElement) muxer = gst_bin_get_by_name(GST_BIN(encoder), "muxer");
  gst_pad_add_probe(muxer->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, note_first_frame, segment,
                    NULL);
  g_autoptr(GstBus) bus = gst_bus_new();
  gst_bus_set_sync_handler(bus, on_message, segment, NULL);
  gst_element_set_bus(encoder, bus);
  tdl_encoder_start(encoder, segment->input, segment->output, caps);
  return segment;
}

static gboolean has_failed(TdlSegment *segment) {
  TDL_LOCK_SCOPE(&segment->lock);
  return segment->error != NULL;
}

static void fail_to_encode(TdlSegment *segment, const char *cause) {
  fail(segment,
       g_error_new(GST_STREAM_ERROR, GST_STREAM_ERROR_ENCODE, "the encoder failed (%s)", cause));
}

gboolean tdl_segment_add(TdlSegment *segment, GstBuffer *frame) {
  const GstFlowReturn flow = gst_pad_push(segment->input, frame);
  if (flow != GST_FLOW_OK)
    fail_to_encode(segment, gst_flow_get_name(flow));
  return !has_failed(segment);
}

TdlSegmentFile tdl_segment_get_file(TdlSegment *segment) {
  g_mutex_lock(&segment->lock);
  TdlSegmentFile file = {g_strdup(segment->path), segment->bytes};
  const int descriptor = segment->descriptor;
  g_mutex_unlock(&segment->lock);
  struct stat status;
  file.is_deleted = file.path && fstat(descriptor, &status) == 0 && status.st_nlink == 0;
  return file;
}

gboolean tdl_segment_close(TdlSegment *segment, char **path, GError **error) {
  if (!has_failed(segment) && !gst_pad_push_event(segment->input, gst_event_new_eos()))
    fail_to_encode(segment, "at the end");
  g_mutex_lock(&segment->lock);
  while (!segment->has_ended && !segment->error)
    g_cond_wait(&segment->changed, &segment->lock);
  g_mutex_unlock(&segment->lock);
  gst_element_set_state(segment->encoder, GST_STATE_NULL);
  gst_object_unref(segment->encoder);
  gst_object_unref(segment->input);
  gst_object_unref(segment->output);

  if (segment->header && segment->first_frame_size > 0 && !segment->error)
    create_file(segment);
  if (segment->path && fdatasync(segment->descriptor) != 0)
    fail_with_errno(segment);
  if (segment->path)
    close(segment->descriptor);
  *path = segment->path;
  const gboolean ok = !segment->error;
  if (!ok)
    g_propagate_error(error, segment->error);
  g_clear_pointer(&segment->header, g_byte_array_unref);
  g_mutex_clear(&segment->lock);
  g_cond_clear(&segment->changed);
  g_free(segment);
  return ok;
}
