#include "clips.h"

/* A later event gets a clip of its own. */
#define SHARING_TIME (60 * GST_SECOND)
/* A crossing is told of some time after it happened. */
#define SLACK (3 * GST_SECOND)
#define MAX_BYTES (32 << 20)
#define MAX_REORDERING (2 * GST_SECOND)

typedef struct {
  GstBuffer *buffer;
  GstClockTime time;
} Packet;

typedef struct {
  TdlClip *clip;
  GstClockTime until;
  gint64 base;           /* What is taken from the packets' own times. */
  GstClockTime next_dts; /* The earliest. */
} OpenClip;

struct TdlClips {
  TdlWriter *writer;
  GstClockTime before, after;
  GstCaps *caps;
  GQueue packets; /* From a key frame on. */
  GQueue keys;    /* The links of the key frames among them. */
  gsize bytes;
  /* For a stream without decoding times: how far a packet has come behind a later one. */
  GstClockTime latest, reordering;
  GArray *open; /* OpenClip, oldest first. */
};

TdlClips *tdl_clips_new(TdlWriter *writer, GstClockTime before, GstClockTime after) {
  TdlClips *self = g_new(TdlClips, 1);
  *self = (TdlClips){writer, before, after, .open = g_array_new(FALSE, FALSE, sizeof(OpenClip))};
  return self;
}

static OpenClip *open_clip(const TdlClips *self, guint index) {
  return &g_array_index(self->open, OpenClip, index);
}

static void end_clip(TdlClips *self, guint index) {
  tdl_writer_end_clip(self->writer, open_clip(self, index)->clip);
  tdl_clip_unref(open_clip(self, index)->clip);
  g_array_remove_index(self->open, index);
}

static void drop_first_group(TdlClips *self) {
  g_queue_pop_head(&self->keys);
  while (self->packets.head != g_queue_peek_head(&self->keys)) {
    g_autofree Packet *packet = g_queue_pop_head(&self->packets);
    self->bytes -= gst_buffer_get_size(packet->buffer);
    gst_buffer_unref(packet->buffer);
  }
}

void tdl_clips_reset(TdlClips *self) {
  while (self->open->len > 0)
    end_clip(self, 0);
  while (self->keys.length > 0)
    drop_first_group(self);
  self->latest = 0;
}

void tdl_clips_free(TdlClips *self) {
  tdl_clips_reset(self);
  gst_clear_caps(&self->caps);
  g_array_unref(self->open);
  g_free(self);
}

static gint64 decoding_time(const TdlClips *self, GstBuffer *packet) {
  return GST_BUFFER_DTS(packet) <= GST_BUFFER_PTS(packet)
             ? (gint64)GST_BUFFER_DTS(packet)
             : (gint64)GST_BUFFER_PTS(packet) - (gint64)self->reordering;
}

static void write_packet(TdlClips *self, OpenClip *open, GstBuffer *packet) {
  GstBuffer *copy = gst_buffer_copy(packet);
  const gint64 dts = MAX(decoding_time(self, packet) - open->base, (gint64)open->next_dts);
  GST_BUFFER_DTS(copy) = dts;
  GST_BUFFER_PTS(copy) = MAX((gint64)GST_BUFFER_PTS(packet) - open->base, dts);
  /* Players hide a last frame that has none. */
  if (!GST_BUFFER_DURATION_IS_VALID(copy))
    GST_BUFFER_DURATION(copy) = dts - open->next_dts + GST_MSECOND;
  open->next_dts = dts + GST_MSECOND;
  tdl_writer_add_packet(self->writer, open->clip, copy);
}

void tdl_clips_add_packet(TdlClips *self, GstSample *sample, gint64 offset) {
  GstBuffer *buffer = gst_sample_get_buffer(sample);
  GstCaps *caps = gst_sample_get_caps(sample);
  if (self->caps != caps && self->caps && !gst_caps_is_equal(self->caps, caps))
    tdl_clips_reset(self);
  gst_caps_replace(&self->caps, caps);
  self->latest = MAX(self->latest, GST_BUFFER_PTS(buffer));
  self->reordering = CLAMP(self->latest - GST_BUFFER_PTS(buffer), self->reordering, MAX_REORDERING);
  for (guint i = 0; i < self->open->len; i++)
    write_packet(self, open_clip(self, i), buffer);

  const gboolean is_key = !GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
  if (!is_key && self->keys.length == 0)
    return;
  Packet *packet = g_new(Packet, 1);
  *packet = (Packet){gst_buffer_ref(buffer), MAX((gint64)GST_BUFFER_PTS(buffer) + offset, 0)};
  g_queue_push_tail(&self->packets, packet);
  if (is_key)
    g_queue_push_tail(&self->keys, self->packets.tail);
  self->bytes += gst_buffer_get_size(buffer);
  while (self->bytes > MAX_BYTES)
    drop_first_group(self);
}

static GstClockTime key_time(const GList *key) {
  return ((const Packet *)((const GList *)key->data)->data)->time;
}

void tdl_clips_advance(TdlClips *self, GstClockTime now) {
  for (guint i = self->open->len; i-- > 0;)
    if (now > open_clip(self, i)->until)
      end_clip(self, i);
  while (self->keys.length > 1 && key_time(self->keys.head->next) + self->before + SLACK <= now)
    drop_first_group(self);
}

static void begin_clip(TdlClips *self, GstClockTime time, gint64 real_time) {
  const GList *key = self->keys.head;
  while (key->next && key_time(key->next) + self->before <= time)
    key = key->next;
  const GList *first = key->data;
  OpenClip open = {tdl_clip_new(key_time(key)),
                   .base = decoding_time(self, ((const Packet *)first->data)->buffer)};
  tdl_writer_begin_clip(self->writer, open.clip, self->caps, real_time);
  for (const GList *link = first; link; link = link->next)
    write_packet(self, &open, ((const Packet *)link->data)->buffer);
  g_array_append_val(self->open, open);
}

TdlClip *tdl_clips_cover(TdlClips *self, GstClockTime time, gint64 real_time) {
  const guint count = self->open->len;
  const gboolean shares =
      count > 0 && time < open_clip(self, count - 1)->clip->start + self->before + SHARING_TIME;
  if (!shares && self->keys.length == 0)
    return NULL;
  if (!shares)
    begin_clip(self, time, real_time);
  TdlClip *clip = open_clip(self, self->open->len - 1)->clip;
  tdl_clips_extend(self, clip, time);
  return g_atomic_rc_box_acquire(clip);
}

void tdl_clips_extend(TdlClips *self, const TdlClip *clip, GstClockTime time) {
  for (guint i = 0; i < self->open->len; i++)
    if (open_clip(self, i)->clip == clip)
      open_clip(self, i)->until = MAX(open_clip(self, i)->until, time + self->after);
}
