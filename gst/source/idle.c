#include "idle.h"

#include "analytics/motion.h"
#include "analytics/zones/outline.h"
#include "base/lock.h"
#include "decoder.h"
#include "infer/image.h"
#include "sizes.h"

/* The most that is held. Key frames are often 4 seconds apart. */
#define MAX_TIME (4500 * GST_MSECOND)
#define MAX_BYTES (16 << 20)
/* For how long the picture must have been still. */
#define SETTLING_TIME GST_SECOND
#define INTERRUPTION "tidlsrc-interruption"

/* A decoder's times must rise, but the next key frame is decoded before the frames that are held,
 * and their own key frame again after it. So those two get this many nanoseconds more than that. */
enum { TRIAL_OFFSET = 1, RESTART_OFFSET = 2 };

struct TdlIdle {
  GstElement *decoder;
  TdlBacklog *backlog;
  TdlSourceSettings *settings;
  TdlRepeatFunc repeat;
  gpointer data;
  int is_holding; /* Atomic. */

  /* The backlog's thread. */
  TdlSizes sizes;
  GstClockTime key_time; /* Of this group, or none. */
  gboolean is_unfit;     /* The stream or the decoder cannot do it. */
  GstBuffer *key;        /* NULL unless it is holding. */
  GstBuffer *key_frame;  /* Decoded. */
  GPtrArray *held;
  gsize held_bytes;

  /* Under `lock`, since a decoder may have its own thread. */
  GMutex lock;
  TdlMotion *motion;
  char *ignore;      /* What that was made with. */
  gboolean compares; /* Not while no group could be held, whatever its pictures show. */
  GstClockTime last_change;
  GstClockTime wanted_time; /* The frame with this time is copied to `wanted`. */
  GstBuffer *wanted;
  GstClockTime shown_until; /* Frames up to this time have gone on already. Or none. */
};

/* The decoded frames */

/* With `lock` held. */
static gboolean has_changed(TdlIdle *self, GstBuffer *frame, GstCaps *caps) {
  g_autofree char *ignore = tdl_source_settings_dup_ignore(self->settings);
  if (!self->motion || g_strcmp0(ignore, self->ignore) != 0) {
    g_autoptr(GArray) areas = tdl_areas_parse(ignore, NULL);
    if (!areas)
      return TRUE;
    g_clear_pointer(&self->motion, tdl_motion_free);
    self->motion = tdl_motion_new(areas);
    g_free(self->ignore);
    self->ignore = g_steal_pointer(&ignore);
  }
  GstVideoInfo info;
  g_autoptr(TidlInferImage) image = caps && gst_video_info_from_caps(&info, caps)
                                        ? tdl_image_from_buffer(frame, &info, 1, NULL)
                                        : NULL;
  return !image || tdl_motion_detect(self->motion, image);
}

gboolean tdl_idle_look(TdlIdle *self, GstBuffer *frame, GstCaps *caps) {
  TDL_LOCK_SCOPE(&self->lock);
  const GstClockTime time = GST_BUFFER_PTS(frame);
  const gboolean is_new = !GST_CLOCK_TIME_IS_VALID(self->shown_until) || time > self->shown_until;
  const gboolean is_wanted = GST_CLOCK_TIME_IS_VALID(time) && time == self->wanted_time;
  if (self->compares && (is_new || is_wanted) && has_changed(self, frame, caps))
    self->last_change = GST_CLOCK_TIME_IS_VALID(time) ? time : (GstClockTime)tdl_source_now();
  /* A hardware decoder needs its buffers back. */
  if (is_wanted && !self->wanted)
    self->wanted = gst_buffer_copy_deep(frame);
  return is_new;
}

/* The decoder */

/* Takes the packet. */
static GstFlowReturn decode(TdlIdle *self, GstBuffer *packet) {
  g_autoptr(GstPad) ghost = gst_element_get_static_pad(self->decoder, "sink");
  g_autoptr(GstPad) inner = gst_ghost_pad_get_target(GST_GHOST_PAD(ghost));
  return gst_pad_chain(inner, packet);
}

static GstBuffer *with_time(GstBuffer *packet, GstClockTime time) {
  GstBuffer *copy = gst_buffer_copy(packet);
  GST_BUFFER_PTS(copy) = time;
  GST_BUFFER_DTS(copy) = GST_CLOCK_TIME_NONE;
  return copy;
}

/* Takes the packet. `frame` gets its picture, or NULL if the decoder does not give it up. */
static GstFlowReturn decode_now(TdlIdle *self, GstBuffer *packet, GstBuffer **frame) {
  g_mutex_lock(&self->lock);
  self->wanted_time = GST_BUFFER_PTS(packet);
  g_mutex_unlock(&self->lock);
  const GstFlowReturn flow = decode(self, packet);
  tdl_decoder_drain(self->decoder);
  TDL_LOCK_SCOPE(&self->lock);
  self->wanted_time = GST_CLOCK_TIME_NONE;
  *frame = g_steal_pointer(&self->wanted);
  self->is_unfit |= !*frame;
  return flow;
}

static gboolean is_still_since(TdlIdle *self, GstClockTime time) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->last_change <= time;
}

/* A frame that is not compared counts as still. That is safe, since the key frame with which
 * holding starts is compared with an earlier picture. */
static void set_comparing(TdlIdle *self, gboolean compares) {
  TDL_LOCK_SCOPE(&self->lock);
  self->compares = compares;
}

/* Holding */

/* Takes the decoded frame, which may be NULL. */
static void start_holding(TdlIdle *self, GstBuffer *key, GstBuffer *frame) {
  self->key = gst_buffer_ref(key);
  self->key_frame = frame;
  g_atomic_int_set(&self->is_holding, TRUE);
  TDL_LOCK_SCOPE(&self->lock);
  self->shown_until = GST_BUFFER_PTS(key) + RESTART_OFFSET;
}

static void stop_holding(TdlIdle *self) {
  gst_clear_buffer(&self->key);
  gst_clear_buffer(&self->key_frame);
  g_ptr_array_set_size(self->held, 0);
  self->held_bytes = 0;
  g_atomic_int_set(&self->is_holding, FALSE);
}

static GstFlowReturn wake(TdlIdle *self, const char *reason) {
  if (!self->key)
    return GST_FLOW_OK;
  GST_DEBUG_OBJECT(self->decoder, "decoding %u held frames: %s", self->held->len, reason);
  const GstClockTime start = GST_BUFFER_PTS(self->key);
  tdl_backlog_allow_delay(self->backlog, start);
  GstFlowReturn flow = decode(self, with_time(self->key, start + RESTART_OFFSET));
  for (guint i = 0; i < self->held->len && flow == GST_FLOW_OK; i++)
    flow = decode(self, gst_buffer_ref(self->held->pdata[i]));
  stop_holding(self);
  return flow;
}

static gboolean repeat_as(TdlIdle *self, GstBuffer *frame, GstBuffer *packet) {
  GstBuffer *copy = with_time(frame, GST_BUFFER_PTS(packet));
  GST_BUFFER_FLAG_UNSET(copy, GST_BUFFER_FLAG_DISCONT);
  return self->repeat(copy, self->data);
}

static int earliest_first(gconstpointer first, gconstpointer second) {
  const GstClockTime a = GST_BUFFER_PTS(*(GstBuffer *const *)first),
                     b = GST_BUFFER_PTS(*(GstBuffer *const *)second);
  return (a > b) - (a < b);
}

/* Gives the frames of a still group, and then the next key frame. Takes `frame`. */
static GstFlowReturn pass_over(TdlIdle *self, GstBuffer *key, GstBuffer *frame) {
  GST_DEBUG_OBJECT(self->decoder, "leaving %u still frames undecoded", self->held->len);
  tdl_backlog_allow_delay(self->backlog, GST_BUFFER_PTS(self->key));
  g_ptr_array_sort(self->held, earliest_first);
  gboolean is_wanted = TRUE;
  for (guint i = 0; i < self->held->len && is_wanted; i++)
    is_wanted = repeat_as(self, self->key_frame, self->held->pdata[i]);
  stop_holding(self);
  start_holding(self, key, frame);
  return is_wanted && repeat_as(self, frame, key) ? GST_FLOW_OK : GST_FLOW_FLUSHING;
}

/* The camera's packets */

static gboolean is_within_group(const TdlIdle *self, GstClockTime time) {
  /* A connection that decodes nothing for three timeouts is closed. */
  const double longest = MIN(MAX_TIME, 2 * self->settings->camera_timeout * GST_SECOND);
  return GST_CLOCK_TIME_IS_VALID(self->key_time) && time > self->key_time + RESTART_OFFSET &&
         (double)(time - self->key_time) <= longest;
}

static GstFlowReturn take_delta(TdlIdle *self, GstBuffer *packet) {
  const gsize size = gst_buffer_get_size(packet);
  const gboolean is_unusual = tdl_sizes_add(&self->sizes, size);
  /* In an open group, the frames before the key frame need those of the last group. */
  self->is_unfit |=
      GST_CLOCK_TIME_IS_VALID(self->key_time) && GST_BUFFER_PTS(packet) < self->key_time;
  if (!self->key)
    return decode(self, gst_buffer_ref(packet));
  g_ptr_array_add(self->held, gst_buffer_ref(packet));
  self->held_bytes += size;
  if (self->held_bytes > MAX_BYTES || !is_within_group(self, GST_BUFFER_PTS(packet)))
    return wake(self, "no more can be held");
  return is_unusual ? wake(self, "their sizes are unusual") : GST_FLOW_OK;
}

static GstFlowReturn take_key_while_holding(TdlIdle *self, GstBuffer *packet) {
  GstBuffer *frame;
  const GstClockTime trial_time = self->key_time + TRIAL_OFFSET;
  GstFlowReturn flow = decode_now(self, with_time(packet, trial_time), &frame);
  const gboolean is_still = flow == GST_FLOW_OK && frame && is_still_since(self, self->key_time);
  const gboolean is_trusted =
      tdl_sizes_start_group(&self->sizes, gst_buffer_get_size(packet), is_still);
  if (is_still && is_trusted)
    return pass_over(self, packet, frame);
  gst_clear_buffer(&frame);
  if (flow == GST_FLOW_OK)
    flow = wake(self, is_still ? "sizes cannot be trusted" : "the next key frame differs");
  return flow == GST_FLOW_OK ? decode(self, gst_buffer_ref(packet)) : flow;
}

static GstFlowReturn take_key(TdlIdle *self, GstBuffer *packet) {
  const GstClockTime time = GST_BUFFER_PTS(packet);
  const gboolean follows = is_within_group(self, time);
  if (self->key && follows)
    return take_key_while_holding(self, packet);
  GstFlowReturn flow = wake(self, "the key frame is out of time");
  const gboolean was_still =
      GST_CLOCK_TIME_IS_VALID(self->key_time) && is_still_since(self, self->key_time);
  const gboolean may_hold = follows && !self->is_unfit && tdl_sizes_are_small(&self->sizes);
  const gboolean is_trusted =
      tdl_sizes_start_group(&self->sizes, gst_buffer_get_size(packet), was_still);
  if (flow != GST_FLOW_OK)
    return flow;
  set_comparing(self, may_hold);
  if (!is_trusted || !may_hold || !is_still_since(self, time - SETTLING_TIME))
    return decode(self, gst_buffer_ref(packet));

  GstBuffer *frame;
  flow = decode_now(self, gst_buffer_ref(packet), &frame);
  start_holding(self, packet, frame);
  if (flow == GST_FLOW_OK && (!frame || !is_still_since(self, self->key_time)))
    flow = wake(self, frame ? "the key frame differs" : "the decoder keeps key frames back");
  return flow;
}

static GstPadProbeReturn on_packet(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlIdle *self = data;
  if (!tdl_backlog_get_state(self->backlog).comes_singly)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstBuffer) packet = info->data;
  const gboolean is_delta = GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DELTA_UNIT);
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) = (is_delta ? take_delta : take_key)(self, packet);
  if (!is_delta)
    self->key_time = GST_BUFFER_PTS(packet);
  return GST_PAD_PROBE_HANDLED;
}

static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer self) {
  const GstEventType type = GST_EVENT_TYPE(info->data);
  const gboolean is_interruption = gst_event_has_name(info->data, INTERRUPTION);
  if (is_interruption || type == GST_EVENT_EOS || type == GST_EVENT_CAPS ||
      type == GST_EVENT_STREAM_START)
    wake(self, is_interruption ? "the camera is silent" : gst_event_type_get_name(type));
  return is_interruption ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

void tdl_idle_interrupt(TdlIdle *self) {
  if (g_atomic_int_compare_and_exchange(&self->is_holding, TRUE, FALSE))
    tdl_backlog_add_event(
        self->backlog,
        gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, gst_structure_new_empty(INTERRUPTION)));
}

static void idle_free(gpointer data) {
  TdlIdle *self = data;
  stop_holding(self);
  g_ptr_array_unref(self->held);
  g_clear_pointer(&self->motion, tdl_motion_free);
  g_free(self->ignore);
  tdl_source_settings_unref(self->settings);
  g_mutex_clear(&self->lock);
  g_free(self);
}

TdlIdle *tdl_idle_add(GstElement *decoder, TdlBacklog *backlog, TdlSourceSettings *settings,
                      TdlRepeatFunc repeat, gpointer data) {
  TdlIdle *self = g_new(TdlIdle, 1);
  *self = (TdlIdle){decoder,
                    backlog,
                    tdl_source_settings_ref(settings),
                    repeat,
                    data,
                    .held = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref)};
  self->key_time = self->last_change = self->wanted_time = self->shown_until = GST_CLOCK_TIME_NONE;
  g_mutex_init(&self->lock);
  g_object_set_data_full(G_OBJECT(decoder), "idle", self, idle_free);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(decoder, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, on_packet, self, NULL);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, self, NULL);
  return self;
}
