/* Long use: eight streams through all the video elements, with model changes and device faults; and
 * starting and stopping. The suite runs a short form; docs/limits.md gives the long one. */
#include <malloc.h>

#include "emulators/faulty.h"
#include "rig.h"

#define STREAMS 8
#define ROUNDS 20
#define FRAME_BYTES ((gsize)16 * 12 * 3)
/* Caches and pools hold more at one time than at another. */
#define HEAP_SLACK ((gsize)512 * 1024)
#define CYCLE_HEAP_SLACK ((gsize)16 * 1024)

#define DEVICES "device=front.0-1,cpu device-options=deadline=100,retry=5 qos=false"
#define AFTER_INFER                                                                            \
  "tidltrack ! tidlzones zones=\"left: 0,0 0.5,0 0.5,1 0,1\" lines=\"middle: 0.5,0 0.5,1\" ! " \
  "tidljson ! fakesink async=false"

typedef struct {
  guint threads, descriptors;
  gsize heap;
} Usage;

typedef struct {
  guint index;
  GstElement *source;
  guint pushed;
  int checked; /* Atomic. */
} Stream;

static guint setting(const char *variable, guint fallback) {
  const char *text = g_getenv(variable);
  return text != NULL ? (guint)g_ascii_strtoull(text, NULL, 10) : fallback;
}

static Usage measure_usage(void) {
  const struct mallinfo2 heap = mallinfo2();
  Usage usage = {count_threads(), 0, heap.uordblks + heap.hblkhd};
  g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
  while (g_dir_read_name(descriptors))
    usage.descriptors++;
  return usage;
}

/* Threads that have been told to end may take a moment. */
static void assert_flat(const char *when, Usage first, gsize slack) {
  wait_until(count_threads() <= first.threads);
  const Usage now = measure_usage();
  g_printerr("%s: %u threads, %u descriptors, %zu kB of heap (at first %u, %u, %zu)\n", when,
             now.threads, now.descriptors, now.heap / 1000, first.threads, first.descriptors,
             first.heap / 1000);
  fail_unless(now.descriptors == first.descriptors);
  fail_unless(now.heap <= first.heap + slack);
}

static void push_frames(Stream *stream, guint count) {
  for (; count > 0; count--, stream->pushed++) {
    guint8 *pixels = g_malloc(FRAME_BYTES);
    for (guint at = 0; at < FRAME_BYTES; at += 3)
      frame_colour(stream->index, stream->pushed, pixels + at);
    GstBuffer *buffer = gst_buffer_new_wrapped(pixels, FRAME_BYTES);
    GST_BUFFER_PTS(buffer) = stream->pushed * FRAME_TIME;
    GstFlowReturn flow;
    g_signal_emit_by_name(stream->source, "push-buffer", buffer, &flow);
    gst_buffer_unref(buffer);
    g_assert_cmpint(flow, ==, GST_FLOW_OK);
  }
}

/* It is the next frame, and the first cell's scores are its colour. gst-check's own assertions
 * would write a record for each frame. */
static GstPadProbeReturn check_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Stream *stream = data;
  GstBuffer *buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  const guint number = (guint)g_atomic_int_get(&stream->checked);
  g_assert_cmpuint(GST_BUFFER_PTS(buffer), ==, number * FRAME_TIME);
  g_autoptr(TdlMeta) meta = tdl_meta_read(buffer, 16, 12);
  const TdlMetaEntry *entry = TDL_META_ENTRY(meta, 0);
  g_assert_cmpint(entry->status, ==, TDL_STATUS_INFERRED);
  const TdlMetaTensor *tensor = &g_array_index(entry->tensors, TdlMetaTensor, 0);
  const gsize stride = g_array_index(tensor->dims, int, 2) == 16 ? 16 : 1;
  guint8 rgb[3];
  frame_colour(stream->index, number, rgb);
  for (gsize c = 0; c < 3; c++) {
    float score;
    gst_buffer_extract(tensor->data, (4 + c) * stride * sizeof score, &score, sizeof score);
    g_assert_cmpfloat_with_epsilon(score * 255, rgb[c], 0.01);
  }
  g_atomic_int_inc(&stream->checked);
  return GST_PAD_PROBE_OK;
}

static GstElement *make_pipeline(Stream *streams, guint count) {
  g_autoptr(GString) text = g_string_new("");
  for (guint i = 0; i < count; i++)
    g_string_append_printf(
        text,
        "appsrc name=source%u format=time block=true max-bytes=%d caps=" SMALL_CAPS
        " ! tidlinfer name=infer%u model=\"%s\" model-instance-id=soak " DEVICES
        " max-detections=2 ! " AFTER_INFER " sync=false ",
        i, 8 * (int)FRAME_BYTES, i, test_model("cells"));
  GstElement *pipeline = pipeline_new("%s", text->str);
  for (guint i = 0; i < count; i++) {
    g_autofree char *source = g_strdup_printf("source%u", i),
                    *infer = g_strdup_printf("infer%u", i);
    streams[i] = (Stream){i, gst_bin_get_by_name(GST_BIN(pipeline), source)};
    gst_object_unref(streams[i].source);
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(pipeline), infer);
    g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, check_frame, &streams[i], NULL);
  }
  return pipeline;
}

static void play(Stream *streams, guint count, guint frames) {
  for (guint done = 0; done < frames; done += 4)
    for (guint i = 0; i < count; i++)
      push_frames(&streams[i], MIN(frames - done, 4));
}

static void wait_for_frames(Stream *streams, guint count) {
  for (guint i = 0; i < count; i++)
    wait_until((guint)g_atomic_int_get(&streams[i].checked) == streams[i].pushed);
}

/* Returns how many devices were left out. */
static guint empty_bus(GstElement *pipeline) {
  guint warnings = 0;
  for (GstMessage *message; (message = gst_bus_pop(GST_ELEMENT_BUS(pipeline))) != NULL;) {
    fail_if(GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR);
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING) {
      g_autoptr(GError) warning = NULL;
      gst_message_parse_warning(message, &warning, NULL);
      warnings += strstr(warning->message, "is left out") != NULL;
    }
    gst_message_unref(message);
  }
  return warnings;
}

static void count_update(GstElement *element, int status, const char *path, int *updates) {
  g_assert_cmpint(status, ==, 0);
  g_atomic_int_inc(updates);
}

/* A fault, then a model change while it lasts. A hang ends only after its frames have gone. */
static void play_round(GstElement *infer, Stream *streams, guint round, guint frames,
                       int *updates) {
  const char *device = round % 2 ? "front.1" : "front.0";
  play(streams, STREAMS, frames / 4);
  test_faulty_set(device, TEST_CALL_RUN, round % 4 < 2 ? TEST_FAILS : TEST_HANGS);
  play(streams, STREAMS, frames / 4);
  g_object_set(infer, "model", test_model(round % 2 ? "cells" : "cells-rows"), NULL);
  play(streams, STREAMS, frames / 4);
  wait_until((guint)g_atomic_int_get(updates) == round + 1);
  wait_for_frames(streams, STREAMS);
  test_faulty_set(device, TEST_CALL_RUN, TEST_WORKS);
  play(streams, STREAMS, frames - frames / 4 * 3);
  wait_for_frames(streams, STREAMS);
}

GST_START_TEST(streams_lose_no_frame_and_nothing_grows) {
  const guint frames = setting("TIDLINFER_SOAK_FRAMES", 16000) / STREAMS / ROUNDS;
  Stream streams[STREAMS];
  g_autoptr(GstElement) pipeline = make_pipeline(streams, STREAMS);
  g_autoptr(GstElement) infer = gst_bin_get_by_name(GST_BIN(pipeline), "infer0");
  int updates = 0;
  g_signal_connect(infer, "model-updated", G_CALLBACK(count_update), &updates);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  Usage first = {0};
  guint faults = 0;
  for (guint round = 0; round < ROUNDS; round++) {
    play_round(infer, streams, round, frames, &updates);
    faults += empty_bus(pipeline);
    if (round == 3)
      first = measure_usage();
  }
  g_autofree char *summary = g_strdup_printf("%u frames, %d model changes, %u device faults",
                                             STREAMS * streams[0].pushed, updates, faults);
  assert_flat(summary, first, HEAP_SLACK);
  fail_unless(faults > 0);
  gst_element_set_state(pipeline, GST_STATE_NULL);
}
GST_END_TEST

/* Every other cycle stops with frames in flight, and every fourth makes new elements. */
GST_START_TEST(starting_and_stopping_leaks_nothing) {
  const guint cycles = setting("TIDLINFER_SOAK_CYCLES", 60);
  Stream streams[2];
  g_autoptr(GstElement) pipeline = NULL;
  Usage first = {0};
  for (guint cycle = 0; cycle < cycles; cycle++) {
    if (pipeline == NULL)
      pipeline = make_pipeline(streams, 2);
    for (guint i = 0; i < 2; i++)
      streams[i].pushed = streams[i].checked = 0;
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    play(streams, 2, 12);
    if (cycle % 2 == 0)
      wait_for_frames(streams, 2);
    empty_bus(pipeline);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    if (cycle % 4 == 3 || cycle == cycles - 1)
      gst_clear_object(&pipeline);
    if (cycle == 19)
      first = measure_usage();
  }
  g_autofree char *summary = g_strdup_printf("%u cycles", cycles);
  assert_flat(summary, first, CYCLE_HEAP_SLACK);
}
GST_END_TEST

GST_PLUGIN_STATIC_DECLARE(tidlinfer);

static void set_up(void) {
  GST_PLUGIN_STATIC_REGISTER(tidlinfer);
  test_faulty_reset();
}

static Suite *soak_suite(void) {
  TCase *cases;
  Suite *suite = infer_suite_new("soak", &cases);
  tcase_set_timeout(cases, 3600);
  tcase_add_checked_fixture(cases, set_up, NULL);
  tcase_add_test(cases, streams_lose_no_frame_and_nothing_grows);
  tcase_add_test(cases, starting_and_stopping_leaks_nothing);
  return suite;
}

GST_CHECK_MAIN(soak)
