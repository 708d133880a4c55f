#include "tap.h"

#include "base/lock.h"
#include "elements.h"
#include "packets.h"
#include "parts.h"
#include "picture.h"

/* More than this waits only while no frame can be decoded. */
#define MAX_BYTES (64 << 20)

struct TdlTap {
  GMutex lock;
  GPtrArray *samples;
  gsize bytes;
  gboolean suits_clips, is_disabled;
};

/* Needs the lock. */
static GPtrArray *take_samples(TdlTap *tap) {
  GPtrArray *samples = tap->samples;
  tap->samples = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref);
  tap->bytes = 0;
  return samples;
}

TdlTap *tdl_tap_new(GstPad *source_pad) {
  if (!tdl_pad_ask(source_pad, TDL_PACKETS_QUERY))
    return NULL;
  TdlTap *tap = g_atomic_rc_box_new0(TdlTap);
  g_mutex_init(&tap->lock);
  take_samples(tap);
  return tap;
}

static void clear(TdlTap *tap) {
  g_ptr_array_unref(tap->samples);
  g_mutex_clear(&tap->lock);
}

void tdl_tap_unref(TdlTap *tap) {
  g_atomic_rc_box_release_full(tap, (GDestroyNotify)clear);
}

void tdl_tap_disable(TdlTap *tap) {
  TDL_LOCK_SCOPE(&tap->lock);
  tap->is_disabled = TRUE;
}

static GstPadProbeReturn on_packet(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlTap *tap = data;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  TDL_LOCK_SCOPE(&tap->lock);
  tap->is_disabled |= !GST_BUFFER_PTS_IS_VALID(info->data);
  if (tap->is_disabled || !tap->suits_clips || !caps)
    return GST_PAD_PROBE_OK;
  if (tap->bytes > MAX_BYTES)
    g_ptr_array_unref(take_samples(tap));
  tap->bytes += gst_buffer_get_size(info->data);
  /* A camera's pool has few buffers. */
  g_autoptr(GstBuffer) copy = gst_buffer_copy_deep(info->data);
  g_ptr_array_add(tap->samples, gst_sample_new(copy, caps, NULL, NULL));
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlTap *tap = data;
  TDL_LOCK_SCOPE(&tap->lock);
  if (GST_EVENT_TYPE(info->data) == GST_EVENT_CAPS) {
    GstCaps *caps;
    gst_event_parse_caps(info->data, &caps);
    tap->suits_clips = tdl_packets_find_parser(caps) != NULL;
  } else if (GST_EVENT_TYPE(info->data) == GST_EVENT_TAG) {
    GstTagList *tags;
    gst_event_parse_tag(info->data, &tags);
    tap->is_disabled |= tdl_tags_get_orientation(tags) > TDL_UPRIGHT;
  } else if (GST_EVENT_TYPE(info->data) == GST_EVENT_FLUSH_STOP) {
    g_ptr_array_unref(take_samples(tap));
  }
  return GST_PAD_PROBE_OK;
}

void tdl_tap_watch(TdlTap *tap, GstPad *pad) {
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, on_packet, g_atomic_rc_box_acquire(tap),
                    (GDestroyNotify)tdl_tap_unref);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH,
                    on_event, g_atomic_rc_box_acquire(tap), (GDestroyNotify)tdl_tap_unref);
}

/* With a second decoder, it is not known whose frames are shown. */
static void on_element_added(GstBin *bin, GstBin *parent, GstElement *element, TdlTap *tap) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "sink");
  if (!pad || GST_IS_BIN(element) || !tdl_part_is(element, "Decoder"))
    return;
  if (g_object_get_data(G_OBJECT(bin), "tapped"))
    tdl_tap_disable(tap);
  g_object_set_data(G_OBJECT(bin), "tapped", tap);
  tdl_tap_watch(tap, pad);
}

static void release(gpointer tap, GClosure *closure) {
  tdl_tap_unref(tap);
}

void tdl_tap_watch_decoder(TdlTap *tap, GstElement *bin) {
  g_signal_connect_data(bin, "deep-element-added", G_CALLBACK(on_element_added),
                        g_atomic_rc_box_acquire(tap), release, 0);
}

GstBuffer *tdl_tap_attach(TdlTap *tap, GstBuffer *frame, gint64 offset) {
  TDL_LOCK_SCOPE(&tap->lock);
  if (tap->is_disabled || !tap->suits_clips)
    return frame;
  frame = gst_buffer_make_writable(frame);
  tdl_packets_attach(frame, take_samples(tap), offset);
  return frame;
}
