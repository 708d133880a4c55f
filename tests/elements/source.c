/* `tidlsrc` on a mock of libcamerasrc, which the test feeds, and its timeline on made-up clocks. */
#include "source/sizes.h"
#include "source/timeline.h"

#include <gst/check/gstcheck.h>

#define RAW "video/x-raw,format=GRAY8,width=16,height=16,framerate=10/1"
#define STEP (100 * (gint64)GST_MSECOND)

/* Times */

/* With B-frames, the frames come as 0, 3, 1, 2, 6, 4, 5 and so on. */
static int reorder(int n) {
  return n == 0 ? 0 : n % 3 == 1 ? n + 2 : n - 1;
}

GST_START_TEST(steps_survive_jitter_reordering_and_a_late_first_frame) {
  enum { N = 601 };
  TdlTimeline timeline = {0};
  gint64 times[N], arrival = 4 * STEP;
  for (int n = 0; n < N; n++) {
    arrival = MAX(arrival, n * STEP + (n * 7 % 11) * STEP / 8);
    times[reorder(n)] = tdl_timeline_map(&timeline, reorder(n) * STEP, 1000 * STEP + arrival);
  }
  for (int n = 1; n < N; n++)
    fail_unless(ABS(times[n] - times[n - 1] - STEP) <= STEP / 500, "frame %d", n);
}
GST_END_TEST

GST_START_TEST(a_drifting_clock_is_followed_for_a_day) {
  static const struct {
    double drift;
    gint64 worst;
  } clocks[] = {{2e-4, STEP / 2}, {-2e-4, STEP / 2}, {0.02, 8 * STEP}, {-0.02, 8 * STEP}};
  TdlTimeline timeline = {0};
  gint64 worst = 0, last = -1;
  for (gint64 n = 0; n < (gint64)24 * 36000; n++) {
    const gint64 arrival = (gint64)((double)(n * STEP) * (1 + clocks[__i__].drift)) + STEP;
    const gint64 time = tdl_timeline_map(&timeline, n * STEP, arrival);
    worst = time > last ? MAX(worst, ABS(time - arrival)) : G_MAXINT64;
    last = time;
  }
  fail_unless(worst < clocks[__i__].worst);
}
GST_END_TEST

GST_START_TEST(a_clock_that_is_set_starts_from_the_present) {
  static const gint64 camera[] = {500, 501, 36502, 36503, 4, 5};
  TdlTimeline timeline = {0};
  for (int n = 0; n < (int)G_N_ELEMENTS(camera); n++)
    assert_equals_int64(tdl_timeline_map(&timeline, camera[n] * STEP, (n + 1) * STEP),
                        (n + 1) * STEP);
}
GST_END_TEST

/* The mocks */

static GAsyncQueue *cameras; /* Each camera that has started. */
static GAsyncQueue *permits; /* The decoder takes one for each frame. */

static GstPad *add_pad(GTypeInstance *element, gpointer class, const char *name) {
  GstPad *pad = gst_pad_new_from_template(gst_element_class_get_pad_template(class, name), name);
  gst_pad_use_fixed_caps(pad);
  gst_element_add_pad(GST_ELEMENT(element), pad);
  return pad;
}

static void add_template(gpointer class, const char *name, GstPadDirection way, const char *text) {
  g_autoptr(GstCaps) caps = gst_caps_from_string(text);
  gst_element_class_add_pad_template(class, gst_pad_template_new(name, way, GST_PAD_ALWAYS, caps));
}

static void on_camera_state(GstElement *camera, GstState old, GstState new, GstState pending) {
  if (old == GST_STATE_READY && new == GST_STATE_PAUSED)
    g_async_queue_push(cameras, gst_object_ref(camera));
}

static void camera_class_init(gpointer class, gpointer data) {
  gst_element_class_set_static_metadata(class, "Mock", "Source/Video", "Mock", "Mock");
  add_template(class, "src", GST_PAD_SRC, "ANY");
  GST_ELEMENT_CLASS(class)->state_changed = on_camera_state;
}

static void camera_init(GTypeInstance *camera, gpointer class) {
  add_pad(camera, class, "src");
}

/* A packet of one byte is a black picture. */
static GstFlowReturn decode(GstPad *pad, GstObject *decoder, GstBuffer *packet) {
  g_async_queue_pop(permits);
  if (gst_buffer_get_size(packet) == 1)
    packet = gst_buffer_append(packet, gst_buffer_new_wrapped(g_malloc0(255), 255));
  return gst_pad_push(GST_ELEMENT(decoder)->srcpads->data, packet);
}

static gboolean on_decoder_event(GstPad *pad, GstObject *decoder, GstEvent *event) {
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS)
    return gst_pad_event_default(pad, decoder, event);
  gst_event_unref(event);
  g_autoptr(GstCaps) raw = gst_caps_from_string(RAW);
  return gst_pad_push_event(GST_ELEMENT(decoder)->srcpads->data, gst_event_new_caps(raw));
}

static void decoder_class_init(gpointer class, gpointer data) {
  gst_element_class_set_static_metadata(class, "Mock", "Codec/Decoder/Video", "Mock", "Mock");
  add_template(class, "sink", GST_PAD_SINK, "video/x-mock");
  add_template(class, "src", GST_PAD_SRC, RAW);
}

static void decoder_init(GTypeInstance *decoder, gpointer class) {
  GstPad *sink = add_pad(decoder, class, "sink");
  gst_pad_set_chain_function(sink, decode);
  gst_pad_set_event_function(sink, on_decoder_event);
  add_pad(decoder, class, "src");
}

static void register_mock(const char *name, GClassInitFunc class_init, GInstanceInitFunc init) {
  /* The real one may be installed. */
  g_autoptr(GstPluginFeature) real = gst_registry_lookup_feature(gst_registry_get(), name);
  if (real)
    gst_registry_remove_feature(gst_registry_get(), real);
  const GType type = g_type_register_static_simple(GST_TYPE_ELEMENT, name, sizeof(GstElementClass),
                                                   class_init, sizeof(GstElement), init, 0);
  gst_element_register(NULL, name, GST_RANK_PRIMARY, type);
}

/* The rig */

typedef struct {
  GstElement *pipeline, *source, *sink, *camera;
  const char *caps;
  gboolean is_still;
} Rig;

static void await_camera(Rig *rig) {
  gst_clear_object(&rig->camera);
  rig->camera = g_async_queue_pop(cameras);
  g_autoptr(GstCaps) caps = gst_caps_from_string(rig->caps);
  gst_check_setup_events(rig->camera->srcpads->data, rig->camera, caps, GST_FORMAT_TIME);
}

static Rig rig_start(const char *caps, const char *properties) {
  g_autofree char *text = g_strdup_printf("tidlsrc name=source location=libcamera: camera-caps=%s "
                                          "camera-timeout=100 %s ! appsink name=sink sync=false "
                                          "max-buffers=1",
                                          caps, properties);
  Rig rig = {.pipeline = gst_parse_launch(text, NULL), .caps = caps};
  rig.source = gst_bin_get_by_name(GST_BIN(rig.pipeline), "source");
  rig.sink = gst_bin_get_by_name(GST_BIN(rig.pipeline), "sink");
  gst_element_set_state(rig.pipeline, GST_STATE_PLAYING);
  await_camera(&rig);
  return rig;
}

static void rig_clear(Rig *rig) {
  gst_element_set_state(rig->pipeline, GST_STATE_NULL);
  gst_object_unref(rig->camera);
  gst_object_unref(rig->source);
  gst_object_unref(rig->sink);
  gst_object_unref(rig->pipeline);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rig, rig_clear)

/* Its pixels are its number, unless the scene is still, and each tenth is a key frame. */
static void film(Rig *rig, int number) {
  const gsize size = rig->is_still ? 1 : 256;
  GstBuffer *frame = gst_buffer_new_allocate(NULL, size, NULL);
  gst_buffer_memset(frame, 0, rig->is_still ? 0 : (guint8)number, size);
  GST_BUFFER_PTS(frame) = number * STEP;
  if (number % 10 != 0 && g_str_equal(rig->caps, "video/x-mock"))
    GST_BUFFER_FLAG_SET(frame, GST_BUFFER_FLAG_DELTA_UNIT);
  assert_equals_int(gst_pad_push(rig->camera->srcpads->data, frame), GST_FLOW_OK);
}

/* The number of the next frame, or -1 at the end. */
static int pull(Rig *rig) {
  g_autoptr(GstSample) sample = NULL;
  g_signal_emit_by_name(rig->sink, "pull-sample", &sample);
  guint8 number;
  return sample && gst_buffer_extract(gst_sample_get_buffer(sample), 0, &number, 1) ? number : -1;
}

static GstMessage *pop(Rig *rig, GstMessageType type) {
  return gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(rig->pipeline), GST_CLOCK_TIME_NONE, type);
}

static void expect_status(Rig *rig, const char *text) {
  g_autoptr(GstMessage) message = pop(rig, GST_MESSAGE_ELEMENT);
  g_autoptr(GstStructure) expected = gst_structure_from_string(text, NULL);
  fail_unless(gst_structure_is_equal(gst_message_get_structure(message), expected));
  fail_unless(message->src == GST_OBJECT(rig->source));
}

static void expect_warning(Rig *rig, const char *start) {
  g_autoptr(GstMessage) message = pop(rig, GST_MESSAGE_WARNING);
  g_autoptr(GError) warning = NULL;
  gst_message_parse_warning(message, &warning, NULL);
  fail_unless(g_str_has_prefix(warning->message, start), "%s", warning->message);
}

static int count_dropped(Rig *rig) {
  guint64 dropped;
  g_object_get(rig->source, "dropped", &dropped, NULL);
  return (int)dropped;
}

static void unplug(Rig *rig) {
  GST_ELEMENT_ERROR(rig->camera, RESOURCE, READ, ("unplugged"), (NULL));
}

/* Cameras */

GST_START_TEST(tells_when_the_camera_is_up_and_down) {
  g_auto(Rig) rig = rig_start(RAW, "");
  for (int round = 0; round < 2; round++) {
    film(&rig, round);
    assert_equals_int(pull(&rig), round);
    expect_status(&rig, "tidlsrc, up=true");
    unplug(&rig);
    expect_status(&rig, "tidlsrc, up=false, reason=unplugged");
    await_camera(&rig);
  }
  gst_element_send_event(rig.pipeline, gst_event_new_eos());
  assert_equals_int(pull(&rig), -1);
}
GST_END_TEST

GST_START_TEST(gives_up_at_the_limit_and_can_start_again) {
  g_auto(Rig) rig = rig_start(RAW, "reconnect-limit=0");
  for (int round = 0; round < 2; round++) {
    film(&rig, round);
    assert_equals_int(pull(&rig), round);
    unplug(&rig);
    gst_message_unref(pop(&rig, GST_MESSAGE_ERROR));
    assert_equals_int(pull(&rig), -1);
    gst_element_set_state(rig.pipeline, GST_STATE_NULL);
    gst_element_set_state(rig.pipeline, GST_STATE_PLAYING);
    await_camera(&rig);
  }
}
GST_END_TEST

GST_START_TEST(a_stalled_pipeline_holds_few_frames_and_gets_the_newest) {
  g_auto(Rig) rig = rig_start(RAW, "max-delay=0.05");
  for (int n = 0; n < 100; n++)
    film(&rig, n);
  while (count_dropped(&rig) < 95)
    g_usleep(1000);
  int n_pulled = 1;
  while (pull(&rig) != 99)
    n_pulled++;
  assert_equals_int(n_pulled + count_dropped(&rig), 100);
}
GST_END_TEST

GST_START_TEST(a_slow_decoder_skips_to_a_key_frame) {
  g_auto(Rig) rig = rig_start("video/x-mock", "max-delay=0.2");
  g_async_queue_push(permits, permits);
  film(&rig, 0);
  assert_equals_int(pull(&rig), 0);
  for (int n = 1; n <= 100; n++)
    film(&rig, n);
  int n_pulled = 1;
  for (int last = 0, number; last != 100; last = number, n_pulled++) {
    g_usleep(50000);
    g_async_queue_push(permits, permits);
    number = pull(&rig);
    fail_unless(number == last + 1 || number % 10 == 0, "%d after %d", number, last);
  }
  assert_equals_int(n_pulled + count_dropped(&rig), 101);
  fail_unless(n_pulled < 20);
  expect_warning(&rig, "decoding cannot keep up");
}
GST_END_TEST

/* Fills the decoder's queue while it waits, and lets it work after `end` has been done. */
static void expect_all_frames_after(Rig *rig, void (*end)(Rig *rig)) {
  g_async_queue_push(permits, permits);
  for (int n = 0; n < 8; n++)
    film(rig, n);
  assert_equals_int(pull(rig), 0);
  end(rig);
  for (int n = 1; n < 8; n++) {
    g_usleep(10000);
    g_async_queue_push(permits, permits);
    assert_equals_int(pull(rig), n);
  }
}

static void stop(Rig *rig) {
  gst_element_send_event(rig->pipeline, gst_event_new_eos());
}

GST_START_TEST(frames_that_have_come_are_decoded_at_a_stop_or_a_break) {
  g_auto(Rig) rig = rig_start("video/x-mock", "max-delay=100 reconnect-limit=0");
  expect_all_frames_after(&rig, __i__ == 0 ? stop : unplug);
  assert_equals_int(pull(&rig), -1);
}
GST_END_TEST

GST_START_TEST(held_frames_go_on_at_a_stop_or_a_break) {
  enum { N_FRAMES = 76, LAST_KEY = 70, N_PERMITS = 100 };
  g_auto(Rig) rig = rig_start("video/x-mock", "skip-still=true max-delay=100 reconnect-limit=0");
  rig.is_still = TRUE;
  for (int n = 0; n < N_PERMITS; n++)
    g_async_queue_push(permits, permits);
  for (int n = 0; n < N_FRAMES; n++)
    film(&rig, n);
  for (int n = 0; n <= LAST_KEY; n++)
    assert_equals_int(pull(&rig), 0);
  fail_unless(N_PERMITS - g_async_queue_length(permits) < LAST_KEY - 10, "it was never idle");
  (__i__ == 0 ? stop : unplug)(&rig);
  for (int n = LAST_KEY + 1; n < N_FRAMES; n++)
    assert_equals_int(pull(&rig), 0);
  assert_equals_int(pull(&rig), -1);
  while (g_async_queue_try_pop(permits))
    continue;
}
GST_END_TEST

/* Films groups with key frames of 160 kB until one is held. Returns how many it took. */
static int settle(TdlSizes *sizes, GRand *random, int usual, int scatter) {
  int group = 0;
  for (; group < 50 && !tdl_sizes_start_group(sizes, 160000, group > 0); group++)
    for (int i = 0; i < 29; i++)
      tdl_sizes_add(sizes, usual + g_rand_int_range(random, -scatter, scatter));
  return group;
}

/* The sizes are x264's, for a still 1080p scene with sensor noise. At a fixed quantiser a person of
 * 40 pixels adds 80 bytes to each frame. At a fixed quality the noise is coded, and hides one of
 * 128. */
GST_START_TEST(sizes_are_trusted_only_if_a_small_object_would_show) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  assert_equals_int(settle(&(TdlSizes){0}, random, 15000, 2000), 50);
  assert_equals_int(settle(&(TdlSizes){0}, random, 2000, 1000), 50);
  TdlSizes sizes = {0};
  fail_unless(settle(&sizes, random, 200, 35) < 5);
  gboolean has_shown = FALSE;
  for (int i = 0; i < 29; i++)
    has_shown |= tdl_sizes_add(&sizes, (i >= 7 && i < 21 ? 280 : 200) + i % 3 * 20 - 20);
  fail_unless(has_shown);
}
GST_END_TEST

/* After key frames of 120 kB: a quiet camera, a rate that is spent on noise in a part of each
 * group, and padding. */
GST_START_TEST(sizes_are_trusted_unless_the_bit_rate_is_filled) {
  TdlSizes sizes = {0};
  gboolean is_trusted = FALSE;
  for (int group = 0; group < 5; group++) {
    is_trusted = tdl_sizes_start_group(&sizes, 120000, group > 0);
    for (int i = 0; i < 29; i++) {
      const gsize kinds[] = {300 + i % 3 * 20, i < 15 ? 11000 + 100 * i : 300, 4000};
      fail_if(tdl_sizes_add(&sizes, kinds[__i__]) && group > 0);
    }
  }
  assert_equals_int(is_trusted, __i__ == 0);
  fail_unless(!is_trusted || tdl_sizes_add(&sizes, 20000));
}
GST_END_TEST

static Suite *source_suite(void) {
  cameras = g_async_queue_new();
  permits = g_async_queue_new();
  register_mock("libcamerasrc", camera_class_init, camera_init);
  register_mock("mockdec", decoder_class_init, decoder_init);
  Suite *suite = suite_create("source");
  TCase *cases = tcase_create("source");
  suite_add_tcase(suite, cases);
  tcase_add_test(cases, steps_survive_jitter_reordering_and_a_late_first_frame);
  tcase_add_loop_test(cases, a_drifting_clock_is_followed_for_a_day, 0, 4);
  tcase_add_test(cases, a_clock_that_is_set_starts_from_the_present);
  tcase_add_loop_test(cases, sizes_are_trusted_unless_the_bit_rate_is_filled, 0, 3);
  tcase_add_test(cases, sizes_are_trusted_only_if_a_small_object_would_show);
  tcase_add_loop_test(cases, frames_that_have_come_are_decoded_at_a_stop_or_a_break, 0, 2);
  tcase_add_loop_test(cases, held_frames_go_on_at_a_stop_or_a_break, 0, 2);
  tcase_add_test(cases, tells_when_the_camera_is_up_and_down);
  tcase_add_test(cases, gives_up_at_the_limit_and_can_start_again);
  tcase_add_test(cases, a_stalled_pipeline_holds_few_frames_and_gets_the_newest);
  tcase_add_test(cases, a_slow_decoder_skips_to_a_key_frame);
  return suite;
}

GST_CHECK_MAIN(source)
