/* Latency, QoS, the interval, statistics and device faults. The clock is a test clock, and the
 * device an emulator that can be held, so nothing depends on how fast the machine is. */
#include "rig.h"

#include "elements.h"
#include "emulators/accelerator.h"
#include "held.h"
#include "meta/internal.h"

#define EMULATED "device=emu "
/* Frames are late by the clock only after this. */
#define GRACE (100 * GST_MSECOND)

static void set_up_emulator(gulong microseconds_per_job) {
  test_emulator_reset((TestEmulatorSetup){TDL_F32, .max_batch = 1, .contexts = 1,
                                          .groups_per_device = 4,
                                          .microseconds_per_job = microseconds_per_job});
}

static void set_up(void) {
  fail_unless(tdl_infer_register(NULL));
  set_up_emulator(0);
}

static GstClockTime query_latency(Rig *rig) {
  return gst_harness_query_latency(rig->harness);
}

static void set_time(Rig *rig, GstClockTime time) {
  fail_unless(gst_harness_set_time(rig->harness, time));
}

/* As a camera does, `delay` after it took the picture. */
static void push_after(Rig *rig, GstClockTime delay) {
  set_time(rig, rig->pushed * FRAME_TIME + delay);
  rig_push(rig, 1);
}

static void send_qos(Rig *rig, GstClockTime timestamp, GstClockTimeDiff late) {
  gst_harness_push_upstream_event(rig->harness,
                                  gst_event_new_qos(GST_QOS_TYPE_UNDERFLOW, 1.5, late, timestamp));
}

static TdlStatus pull_status(Rig *rig) {
  g_autoptr(TdlMeta) meta = rig_pull(rig);
  return TDL_META_ENTRY(meta, 0)->status;
}

static guint count_messages(Rig *rig, GstMessageType type) {
  guint count = 0;
  for (GstMessage *message; (message = gst_bus_pop_filtered(rig->bus, type)); count++)
    gst_message_unref(message);
  return count;
}

GST_START_TEST(latency_includes_the_wait_for_a_batch) {
  static const struct {
    const char *properties, *rate;
    GstClockTime wait;
  } kinds[] = {
      {"batch-size=0", "25/1", 0},
      {"batch-size=4 batch-timeout=1000", "25/1", 3 * FRAME_TIME},
      {"batch-size=4 batch-timeout=1000 inference-interval=2", "25/1", 6 * FRAME_TIME},
      {"batch-size=8 batch-timeout=50", "25/1", 50 * GST_MSECOND},
      {"batch-size=4 batch-timeout=1000", "0/1", GST_SECOND},
      {"batch-size=4 batch-timeout=1000 inference-region=roi-list", "25/1", GST_SECOND},
  };
  g_autoptr(Rig) rig = rig_new_live("colours", kinds[__i__].properties);
  g_autofree char *caps =
      g_strconcat("video/x-raw,format=RGB,width=4,height=4,framerate=", kinds[__i__].rate, NULL);
  rig_set_caps(rig, caps);
  gst_harness_set_upstream_latency(rig->harness, 7 * GST_MSECOND);
  assert_equals_uint64(query_latency(rig), 7 * GST_MSECOND + kinds[__i__].wait);
}
GST_END_TEST

static GstPadProbeReturn answer_like_a_camera(GstPad *pad, GstPadProbeInfo *info, gpointer unused) {
  if (GST_QUERY_TYPE(info->data) != GST_QUERY_LATENCY)
    return GST_PAD_PROBE_OK;
  gst_query_set_latency(info->data, TRUE, FRAME_TIME, FRAME_TIME);
  return GST_PAD_PROBE_HANDLED;
}

GST_START_TEST(latency_includes_inference_and_its_growth_is_announced) {
  const GstClockTime run = 50 * GST_MSECOND;
  set_up_emulator(run / GST_USECOND);
  g_autoptr(Rig) rig = rig_new_live("colours", EMULATED);
  gst_pad_add_probe(rig->harness->srcpad, GST_PAD_PROBE_TYPE_QUERY_UPSTREAM, answer_like_a_camera,
                    NULL, NULL);
  rig_push(rig, 1);
  rig_expect(rig, 1);
  assert_equals_int(count_messages(rig, GST_MESSAGE_LATENCY), 1);
  const GstClockTime initial = query_latency(rig);
  fail_unless(initial >= FRAME_TIME + run);

  test_emulator_hold();
  rig_push(rig, 1);
  g_usleep(initial / GST_USECOND);
  test_emulator_let_go();
  rig_expect(rig, 1);
  assert_equals_int(count_messages(rig, GST_MESSAGE_LATENCY), 1);
  g_autoptr(GstQuery) query = gst_query_new_latency();
  fail_unless(gst_pad_peer_query(rig->harness->sinkpad, query));
  GstClockTime min, max;
  gst_query_parse_latency(query, NULL, &min, &max);
  fail_unless(min >= initial + run);
  fail_unless(max >= min && GST_CLOCK_TIME_IS_VALID(max));
}
GST_END_TEST

GST_START_TEST(a_model_that_keeps_up_skips_nothing_and_rarely_announces) {
  g_autoptr(Rig) rig = rig_new_live("colours", "");
  for (guint i = 0; i < 200; i++) {
    push_after(rig, i % 3 * FRAME_TIME / 2);
    rig_expect(rig, 1);
  }
  /* Each is for at least a quarter more than the one before. */
  fail_unless(count_messages(rig, GST_MESSAGE_LATENCY) < 30);
}
GST_END_TEST

GST_START_TEST(frames_before_a_sinks_deadline_skip_inference_and_go_on) {
  g_autoptr(Rig) rig = rig_new("colours", " ");
  rig_push(rig, 1);
  rig_expect(rig, 1);
  send_qos(rig, 0, 2 * FRAME_TIME);
  for (guint i = 1; i < 8; i++) {
    rig_push(rig, 1);
    rig_expect_status(rig, 1, i < 5 ? TDL_STATUS_SKIPPED : TDL_STATUS_INFERRED);
  }
  assert_equals_int(count_messages(rig, GST_MESSAGE_QOS), 4);
  assert_equals_uint64(rig_stat(rig, "frames-late"), 4);

  send_qos(rig, 100 * GST_SECOND, GST_SECOND);
  rig_flush(rig);
  rig_push(rig, 1);
  rig_expect(rig, 1);
}
GST_END_TEST

GST_START_TEST(nothing_is_skipped_without_qos_or_off_the_clock) {
  g_autoptr(Rig) without_qos = rig_new_live("colours", "qos=false");
  g_autoptr(Rig) file = rig_new("colours", " ");
  send_qos(without_qos, 0, 100 * GST_SECOND);
  Rig *rigs[] = {without_qos, file};
  for (int r = 0; r < 2; r++) {
    for (guint i = 0; i < 30; i++)
      push_after(rigs[r], (i + 1) * GST_SECOND);
    rig_expect(rigs[r], 30);
  }
}
GST_END_TEST

GST_START_TEST(live_frames_that_come_late_are_skipped_until_they_catch_up) {
  g_autoptr(Rig) rig = rig_new_live("colours", "");
  const guint backlog = 80;
  set_time(rig, backlog * FRAME_TIME + GRACE);
  rig_push(rig, backlog);
  rig_expect_status(rig, backlog, TDL_STATUS_SKIPPED);
  for (guint i = 0; i < 5; i++) {
    rig_push(rig, 1);
    rig_expect(rig, 1);
  }
}
GST_END_TEST

GST_START_TEST(declared_latency_is_not_lateness) {
  g_autoptr(Rig) rig = rig_new_live("colours", "");
  if (__i__)
    gst_harness_push_upstream_event(rig->harness, gst_event_new_latency(100 * GST_SECOND));
  else
    gst_harness_set_upstream_latency(rig->harness, 2 * GST_SECOND);
  rig_set_size(rig, "RGB", 8, 8);
  for (guint i = 0; i < 5; i++) {
    push_after(rig, 2 * GST_SECOND);
    rig_expect(rig, 1);
  }
}
GST_END_TEST

GST_START_TEST(lateness_that_skipping_cannot_cure_is_put_up_with) {
  g_autoptr(Rig) rig = rig_new_live("colours", "");
  for (guint i = 0; i < 100; i++) {
    push_after(rig, GST_SECOND);
    rig_expect_status(rig, 1,
                      i * FRAME_TIME < GST_SECOND ? TDL_STATUS_SKIPPED : TDL_STATUS_INFERRED);
  }
}
GST_END_TEST

/* The element goes by the real time that inference takes, so its first frame takes five frames'. */
static Rig *rig_new_slow(void) {
  Rig *rig = rig_new_live("colours", "device=emu.0");
  test_emulator_hold();
  push_after(rig, 0);
  test_emulator_wait_for_jobs(1);
  g_usleep(5 * FRAME_TIME / GST_USECOND);
  test_emulator_let_go();
  rig_expect(rig, 1);
  return rig;
}

GST_START_TEST(a_burst_of_live_frames_does_not_pile_up_before_a_slow_model) {
  g_autoptr(Rig) rig = rig_new_slow();
  gst_harness_push_upstream_event(rig->harness, gst_event_new_latency(100 * GST_SECOND));
  test_emulator_hold();
  set_time(rig, 12 * FRAME_TIME);
  rig_push(rig, 12);
  test_emulator_let_go();
  rig_expect(rig, 4); /* The pool's capacity. */
  rig_expect_status(rig, 8, TDL_STATUS_SKIPPED);
}
GST_END_TEST

/* The device answers only after every twelfth frame, and then keeps up again. */
GST_START_TEST(a_slow_model_never_blocks_the_camera_and_inference_resumes) {
  g_autoptr(Rig) rig = rig_new_slow();
  for (guint round = 0; round < 12; round++) {
    test_emulator_hold();
    for (guint i = 0; i < 12; i++)
      push_after(rig, 0);
    test_emulator_let_go();
    rig_expect(rig, 3);
    pull_status(rig); /* There is room in the pool for this one, if it is not overdue. */
    rig_expect_status(rig, 8, TDL_STATUS_SKIPPED);
  }
  for (guint i = 0; i < 10; i++) {
    push_after(rig, 0);
    rig_expect(rig, 1);
  }
}
GST_END_TEST

static guint64 rig_device_requests(Rig *rig) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig->element, "stats", &stats, NULL);
  const GValueArray *devices = g_value_get_boxed(gst_structure_get_value(stats, "devices"));
  const GstStructure *device = gst_value_get_structure(&devices->values[0]);
  return g_value_get_uint64(gst_structure_get_value(device, "requests"));
}

static Rig *rig_new_before_a_display(const char *properties) {
  Rig *rig = rig_new("colours", "device=emu.0 %s", properties);
  rig_push(rig, 1);
  rig_expect(rig, 1);
  send_qos(rig, 0, 0);
  return rig;
}

GST_START_TEST(a_frame_whose_results_are_overdue_goes_on_without_them) {
  g_autoptr(Rig) rig = rig_new_before_a_display("");
  rig->pushed = rig->pulled = 40;
  test_emulator_hold();
  rig_push(rig, 2);
  set_time(rig, 40 * FRAME_TIME);
  rig_expect_status(rig, 1, TDL_STATUS_SKIPPED);
  assert_equals_int(count_messages(rig, GST_MESSAGE_QOS), 1);
  assert_equals_uint64(rig_stat(rig, "frames-late"), 1);
  if (__i__ == 1)
    rig_flush(rig);
  test_emulator_let_go();
  /* The results that came too late go to no other frame. */
  if (__i__ == 1)
    rig_push(rig, 1);
  rig_expect(rig, 1);
}
GST_END_TEST

static TdlStatus infer_black(Rig *rig) {
  g_autoptr(TdlMeta) meta = rig_infer(rig, rig_black_frame(rig));
  const TdlMetaEntry *entry = TDL_META_ENTRY(meta, 0);
  assert_equals_int(entry->tensors->len > 0, tdl_status_has_results(entry->status));
  return entry->status;
}

GST_START_TEST(still_frames_repeat_the_results_until_a_flush_or_a_new_setting) {
  g_autoptr(Rig) rig = rig_new("colours", "skip-still=true");
  for (guint round = 1; round <= 3; round++) {
    guint inferred = 0;
    while (inferred < 100 && infer_black(rig) == TDL_STATUS_INFERRED)
      inferred++;
    fail_unless(inferred >= 25 && inferred <= 27, "%u frames are not a second", inferred);
    assert_equals_int(infer_black(rig), TDL_STATUS_STILL);
    assert_equals_uint64(rig_stat(rig, "frames-still"), (guint64)2 * round);
    if (round == 1)
      rig_flush(rig);
    else
      g_object_set(rig->element, "max-detections", round, NULL);
  }
  assert_equals_uint64(rig_stat(rig, "frames-skipped"), 0);
}
GST_END_TEST

GST_START_TEST(frames_that_their_source_held_are_not_late) {
  g_autoptr(Rig) rig = rig_new_live("colours", "");
  set_time(rig, 2 * GST_SECOND);
  send_qos(rig, GST_SECOND, GST_SECOND);
  for (guint i = 0; i < 5; i++) {
    GstBuffer *frame = rig_next_frame(rig);
    tdl_held_mark(frame, 2 * GST_SECOND + GRACE);
    assert_equals_int(gst_harness_push(rig->harness, frame), GST_FLOW_OK);
    rig_expect(rig, 1);
  }
  rig_push(rig, 1);
  rig_expect_status(rig, 1, TDL_STATUS_SKIPPED);
}
GST_END_TEST

GST_START_TEST(overdue_results_are_waited_for_without_qos_or_after_a_long_lack) {
  g_autoptr(Rig) rig = rig_new_before_a_display(__i__ ? "qos=false" : "");
  rig->pushed = rig->pulled = __i__ ? 1 : 2000;
  test_emulator_hold();
  rig_push(rig, 1);
  set_time(rig, rig->pushed * FRAME_TIME);
  g_usleep(100 * G_TIME_SPAN_MILLISECOND);
  test_emulator_let_go();
  rig_expect(rig, 1);
}
GST_END_TEST

GST_START_TEST(a_files_first_frame_starts_the_clock_only_when_the_second_is_ready) {
  set_up_emulator(50 * G_TIME_SPAN_MILLISECOND);
  g_autoptr(Rig) rig = rig_new("colours", "device=emu.0");
  test_emulator_hold();
  rig_push(rig, 2);
  test_emulator_let_go();
  rig_expect(rig, 1);
  assert_equals_uint64(rig_device_requests(rig), 2);
}
GST_END_TEST

/* Ten requests on a device that takes two at once need five runs. */
GST_START_TEST(enough_frames_are_held_for_all_the_tiles_and_the_rate_of_play) {
  const guint rate = __i__ + 1;
  set_up_emulator(FRAME_TIME / GST_USECOND);
  g_autoptr(Rig) rig = rig_new("colours", "device=emu.0 tiles=3x3");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.rate = rate;
  rig_send(rig, gst_event_new_segment(&segment));
  rig_push(rig, 1);
  assert_equals_int(pull_status(rig), TDL_STATUS_INFERRED);
  send_qos(rig, 0, 0);

  g_autoptr(GstCaps) caps = gst_caps_from_string(SMALL_CAPS);
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, FALSE);
  fail_unless(gst_pad_peer_query(rig->harness->srcpad, query));
  guint held;
  gst_query_parse_nth_allocation_pool(query, 0, NULL, NULL, &held, NULL);
  fail_unless(held >= 3 * 5 * rate, "only %u", held);
}
GST_END_TEST

GST_START_TEST(the_latency_falls_in_steps_that_make_no_frame_late) {
  g_autoptr(Rig) rig = rig_new_slow();
  const GstClockTime initial = query_latency(rig);
  for (GstClockTime latency = initial; latency > initial * 2 / 3;) {
    fail_unless(rig->pushed < 5000);
    push_after(rig, 0);
    rig_expect(rig, 1);
    const GstClockTime before = latency;
    latency = query_latency(rig);
    fail_unless(latency + FRAME_TIME > before);
  }
}
GST_END_TEST

GST_START_TEST(exactly_every_nth_frame_is_inferred) {
  g_autoptr(Rig) rig = rig_new("cells", "inference-interval=3 batch-size=2");
  for (guint i = 0; i < 20; i++) {
    GstBuffer *buffer = rig_black_frame(rig);
    GST_BUFFER_OFFSET(buffer) = rig->pushed++;
    assert_equals_int(gst_harness_push(rig->harness, buffer), GST_FLOW_OK);
  }
  rig_drain(rig);
  for (guint i = 0; i < 20; i++) {
    g_autoptr(TdlMeta) meta = rig_pull(rig);
    assert_equals_int(meta->objects->len, 0);
    assert_equals_int(TDL_META_ENTRY(meta, 0)->status,
                      i % 3 ? TDL_STATUS_SKIPPED : TDL_STATUS_INFERRED);
  }
  /* The first frame after a seek has results. */
  rig_flush(rig);
  g_object_set(rig->element, "inference-interval", 5, NULL);
  rig_push(rig, 6);
  rig_drain(rig);
  for (guint i = 0; i < 6; i++)
    assert_equals_int(pull_status(rig), i % 5 ? TDL_STATUS_SKIPPED : TDL_STATUS_INFERRED);
}
GST_END_TEST

GST_START_TEST(a_failed_device_is_named_and_with_none_left_that_is_an_error) {
  g_autoptr(Rig) rig = rig_new("colours", "device=emu device-options=retry=3600000");
  test_emulator_fail(1);
  rig_push(rig, 1);
  rig_expect(rig, 1);
  expect_message(rig->bus, GST_MESSAGE_WARNING, "emu.0 is left out", "emulated fault", NULL);

  test_emulator_fail(1);
  rig_push(rig, 1);
  rig_expect_status(rig, 1, TDL_STATUS_FAILED);
  expect_message(rig->bus, GST_MESSAGE_ERROR, "no device is left", "emulated fault", NULL);
  assert_equals_uint64(rig_stat(rig, "frames-failed"), 1);
}
GST_END_TEST

GST_START_TEST(a_flush_does_not_wait_for_the_device) {
  g_autoptr(Rig) rig = rig_new("colours", EMULATED);
  test_emulator_hold();
  rig_push(rig, 4);
  test_emulator_wait_for_jobs(1);
  rig_flush(rig);
  rig_push(rig, 4);
  test_emulator_let_go();
  rig_expect(rig, 4);
}
GST_END_TEST

GST_START_TEST(stopping_does_not_wait_for_the_device_and_gives_it_back) {
  Rig *rig = rig_new("colours", EMULATED);
  test_emulator_hold();
  rig_push(rig, 4);
  test_emulator_wait_for_jobs(1);
  rig_free(rig);
  test_emulator_let_go();
  test_emulator_wait_until_unused();
}
GST_END_TEST

GST_START_TEST(stats_count_frames_batches_and_devices_and_outlast_the_run) {
  set_up_emulator(2000);
  g_autoptr(Rig) rig =
      rig_new("colours", "device=emu.0 batch-size=2 inference-interval=2 " NO_DEADLINE);
  rig_push(rig, 9);
  rig_drain(rig);
  gst_element_set_state(rig->element, GST_STATE_NULL);
  assert_equals_uint64(rig_stat(rig, "frames-in"), 9);
  assert_equals_uint64(rig_stat(rig, "frames-inferred"), 5);
  assert_equals_uint64(rig_stat(rig, "frames-skipped"), 4);
  assert_equals_uint64(rig_stat(rig, "frames-late"), 0);
  assert_equals_uint64(rig_batches(rig, 1), 1);
  assert_equals_uint64(rig_batches(rig, 2), 2);

  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig->element, "stats", &stats, NULL);
  double median, worst;
  fail_unless(gst_structure_get(stats, "latency-p50-ms", G_TYPE_DOUBLE, &median, "latency-max-ms",
                                G_TYPE_DOUBLE, &worst, NULL));
  fail_unless(2 <= median && median <= worst);
  const GValueArray *devices = g_value_get_boxed(gst_structure_get_value(stats, "devices"));
  const GstStructure *device = gst_value_get_structure(&devices->values[0]);
  assert_equals_string(gst_structure_get_string(device, "name"), "emu.0");
  assert_equals_uint64(rig_device_requests(rig), 5);

  gst_harness_play(rig->harness);
  assert_equals_uint64(rig_stat(rig, "frames-in"), 0);
}
GST_END_TEST

GST_START_TEST(messages_carry_the_results_of_inferred_frames) {
  g_autoptr(Rig) rig = rig_new("cells", "inference-interval=2");
  rig_push(rig, 2);
  rig_drain(rig);
  assert_equals_int(count_messages(rig, GST_MESSAGE_ELEMENT), 0);
  rig->pulled = rig->pushed;
  g_object_set(rig->element, "post-messages", TRUE, "threshold", 0.0, NULL);
  rig_push(rig, 2);
  rig_drain(rig);

  g_autoptr(GstMessage) message = gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ELEMENT);
  const GstStructure *results = gst_message_get_structure(message);
  assert_equals_string(gst_structure_get_name(results), "tidlinfer");
  GstClockTime pts;
  fail_unless(gst_structure_get_clock_time(results, "pts", &pts));
  assert_equals_uint64(pts, 2 * FRAME_TIME);
  g_autoptr(TdlMeta) meta = tdl_meta_from_structure(results);
  fail_unless(meta->objects->len >= 16);
  assert_equals_int(TDL_META_ENTRY(meta, 0)->tensors->len, 0);
  assert_equals_int(count_messages(rig, GST_MESSAGE_ELEMENT), 0);
}
GST_END_TEST

static GAsyncQueue *log_lines;

static void keep_log_line(GstDebugCategory *category, GstDebugLevel level, const char *file,
                          const char *function, int line, GObject *object, GstDebugMessage *message,
                          gpointer unused) {
  if (log_lines == NULL)
    gst_debug_log_default(category, level, file, function, line, object, message, NULL);
  else if (g_str_equal(gst_debug_category_get_name(category), "tidlinfer"))
    g_async_queue_push(log_lines, g_strdup(gst_debug_message_get(message)));
}

/* Lines before the one that matches are dropped. */
static void expect_logged(GAsyncQueue *lines, const char *pattern) {
  for (gboolean found = FALSE; !found;) {
    g_autofree char *line = g_async_queue_try_pop(lines);
    fail_unless(line != NULL, "the log lacks %s", pattern);
    found = g_pattern_match_simple(pattern, line);
  }
}

GST_START_TEST(the_debug_log_explains_what_the_element_decides) {
  GAsyncQueue *lines = log_lines = g_async_queue_new_full(g_free);
  gst_debug_set_threshold_from_string("tidl*:5", TRUE);
  Rig *rig = rig_new("colours", EMULATED
                     "device-options=retry=3600000 batch-size=4 inference-interval=2 " NO_DEADLINE);
  expect_logged(lines, "new frames go to *colours*, with batch-size 4 *");
  expect_logged(lines, "input caps: *width=(int)16*");
  expect_logged(lines, "output caps: *width=(int)16*");
  g_autoptr(GstCaps) audio = gst_caps_from_string("audio/x-raw");
  fail_if(gst_pad_peer_query_accept_caps(rig->harness->srcpad, audio));
  expect_logged(lines, "refuses caps, since the element cannot read them: audio/x-raw");

  rig_push(rig, 3);
  expect_logged(lines, "frame 0:00:00.040* is skipped: inference-interval is 2");
  rig_drain(rig);
  expect_logged(lines, "not waiting for the batch to fill: a query waits");
  expect_logged(lines, "frame 0:00:00.000* is answered after * 1 requests*");
  expect_logged(lines, "device emu.0 is ready");
  expect_logged(lines, "new batches of 2 in the pool: 1");

  rig_push(rig, 2);
  rig_flush(rig);
  expect_logged(lines, "a flush starts");
  expect_logged(lines, "dropping * frames, with 1 requests unanswered");
  expect_logged(lines, "the flush has ended");

  test_emulator_fail(1);
  rig_push(rig, 2);
  rig_drain(rig);
  expect_logged(lines, "device emu.? is failed");

  send_qos(rig, rig->pushed * FRAME_TIME, 2 * FRAME_TIME);
  rig_push(rig, 1);
  expect_logged(lines, "frame 0:00:00.280* is skipped to keep up: lateness 200.0 ms, 0 requests *");
  rig_free(rig);
}
GST_END_TEST

static Suite *timing_suite(void) {
  TCase *cases;
  Suite *suite = infer_suite_new("timing", &cases);
  tcase_add_checked_fixture(cases, set_up, NULL);
  tcase_add_loop_test(cases, latency_includes_the_wait_for_a_batch, 0, 6);
  tcase_add_test(cases, latency_includes_inference_and_its_growth_is_announced);
  tcase_add_test(cases, a_model_that_keeps_up_skips_nothing_and_rarely_announces);
  tcase_add_test(cases, frames_before_a_sinks_deadline_skip_inference_and_go_on);
  tcase_add_test(cases, nothing_is_skipped_without_qos_or_off_the_clock);
  tcase_add_test(cases, live_frames_that_come_late_are_skipped_until_they_catch_up);
  tcase_add_loop_test(cases, declared_latency_is_not_lateness, 0, 2);
  tcase_add_test(cases, lateness_that_skipping_cannot_cure_is_put_up_with);
  tcase_add_test(cases, a_burst_of_live_frames_does_not_pile_up_before_a_slow_model);
  tcase_add_test(cases, a_slow_model_never_blocks_the_camera_and_inference_resumes);
  tcase_add_loop_test(cases, a_frame_whose_results_are_overdue_goes_on_without_them, 0, 2);
  tcase_add_test(cases, still_frames_repeat_the_results_until_a_flush_or_a_new_setting);
  tcase_add_test(cases, frames_that_their_source_held_are_not_late);
  tcase_add_loop_test(cases, overdue_results_are_waited_for_without_qos_or_after_a_long_lack, 0, 2);
  tcase_add_test(cases, a_files_first_frame_starts_the_clock_only_when_the_second_is_ready);
  tcase_add_loop_test(cases, enough_frames_are_held_for_all_the_tiles_and_the_rate_of_play, 0, 2);
  tcase_add_test(cases, the_latency_falls_in_steps_that_make_no_frame_late);
  tcase_add_test(cases, exactly_every_nth_frame_is_inferred);
  tcase_add_test(cases, a_failed_device_is_named_and_with_none_left_that_is_an_error);
  tcase_add_test(cases, a_flush_does_not_wait_for_the_device);
  tcase_add_test(cases, stopping_does_not_wait_for_the_device_and_gives_it_back);
  tcase_add_test(cases, stats_count_frames_batches_and_devices_and_outlast_the_run);
  tcase_add_test(cases, messages_carry_the_results_of_inferred_frames);
  tcase_add_test(cases, the_debug_log_explains_what_the_element_decides);
  return suite;
}

int main(int argc, char **argv) {
  /* GStreamer leaks its list of log functions at each change, unless that is still empty. */
  gst_debug_remove_log_function(gst_debug_log_default);
  gst_check_init(&argc, &argv);
  gst_debug_add_log_function(keep_log_line, NULL, NULL);
  return gst_check_run_suite(timing_suite(), "timing", __FILE__);
}
