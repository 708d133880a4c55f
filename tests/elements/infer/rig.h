/* A tidlinfer in a harness, and frames whose results are known. */
#pragma once

#include "elements/findings.h"
#include "models.h"

#define FRAME_TIME (GST_SECOND / 25)
#define SMALL_CAPS "video/x-raw,format=RGB,width=16,height=12,framerate=25/1"
/* With this, only a drain can start a batch that is not full. */
#define NO_DEADLINE "batch-timeout=3600000"
/* Only a hang takes this long. */
#define PATIENCE (60 * GST_SECOND)

typedef struct {
  GstHarness *harness;
  GstElement *element;
  GstBus *bus;
  GstVideoInfo info;
  guint stream; /* Unlike that of any other rig. */
  guint pushed, pulled;
  GAsyncQueue *updates; /* Each model-updated, as "status path". */
} Rig;

/* `model` is the name of a test model, "ball", or a path. `properties` is as for gst-launch. */
GstElement *infer_new(const char *model, const char *properties);
/* It is playing, and has SMALL_CAPS from a source that is not live. */
Rig *rig_new(const char *model, const char *properties, ...) G_GNUC_PRINTF(2, 3);
Rig *rig_new_live(const char *model, const char *properties);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

void rig_set_caps(Rig *rig, const char *text);
void rig_set_size(Rig *rig, const char *format, int width, int height);
void rig_send(Rig *rig, GstEvent *event);
/* The next frame to pull is the next to be pushed. */
void rig_flush(Rig *rig);
void rig_drain(Rig *rig);

/* Frames are numbered, and each is a flat RGB colour that gives its stream and number. */
void frame_colour(guint stream, guint number, guint8 rgb[3]);
void rig_paint(Rig *rig, GstBuffer *buffer);
GstBuffer *rig_next_frame(Rig *rig);
void rig_push(Rig *rig, guint count);
/* Pulls the next frame, checks its number, and returns its meta. */
TdlMeta *rig_pull(Rig *rig);
/* Pushes `buffer`, numbered, and returns the meta that it comes out with. */
TdlMeta *rig_infer(Rig *rig, GstBuffer *buffer);
/* The next frames are inferred, and have their colour times `sign` as their first tensor. */
void rig_expect_signed(Rig *rig, guint count, int sign);
void rig_expect(Rig *rig, guint count);
void rig_expect_status(Rig *rig, guint count, TdlStatus status);
void rig_expect_event(Rig *rig, GstEventType type);
void rig_expect_update(Rig *rig, int status, const char *path);
guint64 rig_stat(Rig *rig, const char *field);
/* How many batches of `size` the pool has run. */
guint64 rig_batches(Rig *rig, guint size);

/* Makes pushes from the element block, as a prerolled sink does. Returns the probe's id. */
gulong rig_block(Rig *rig);
void rig_unblock(Rig *rig, gulong probe);
void rig_wait_until_blocked(Rig *rig);

/* Polls, since what it waits for has no signal. */
#define wait_until(condition)                                                       \
  for (GstClockTime since_ = gst_util_get_timestamp(); !(condition); g_usleep(500)) \
  fail_if(gst_util_get_timestamp() - since_ > PATIENCE, "never true: %s", #condition)

/* A black frame in the rig's format, which must be RGB for the two after it. */
GstBuffer *rig_black_frame(Rig *rig);
void rig_draw_box(Rig *rig, GstBuffer *buffer, TidlInferBox box, guint32 rgb);
void rig_draw_ball(Rig *rig, GstBuffer *buffer, float x, float y, float radius);

/* The floats of an entry's first tensor; they last as long as the meta. */
const float *entry_values(const TdlMetaEntry *entry, gsize count);
void assert_colour(const TdlMetaEntry *entry, const guint8 rgb[3], int sign, float tolerance);
void assert_near_box(TidlInferBox box, TidlInferBox expected, float tolerance);
/* The next message of that type must hold each of the strings, up to a NULL. */
void expect_message(GstBus *bus, GstMessageType type, ...) G_GNUC_NULL_TERMINATED;
/* The element must fail to start, with an error that holds both strings. */
void expect_refusal(GstElement *element, const char *text, const char *more);

GstElement *pipeline_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
void pipeline_wait_for_eos(GstElement *pipeline);
/* Counts the frames that reach the named element's sink pad, with atomics. */
void pipeline_count(GstElement *pipeline, const char *name, int *count);
guint count_threads(void);

/* A suite with one case, in which the test models exist. */
Suite *infer_suite_new(const char *name, TCase **cases);
