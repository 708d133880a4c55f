/* Order, draining, flushing, buffer pools, failed pushes and stopping. */
#include "rig.h"

#include <malloc.h>

GST_START_TEST(every_frame_leaves_in_order_before_eos) {
  const guint batch = 4, counts[] = {0, 1, batch - 1, batch, batch + 1, 5 * batch + 2};
  for (guint run = 0; run < 300; run++) {
    g_autoptr(Rig) rig = rig_new("colours", "batch-size=%u " NO_DEADLINE, batch);
    const guint count = counts[run % G_N_ELEMENTS(counts)];
    rig_push(rig, count);
    rig_send(rig, gst_event_new_eos());
    rig_expect_event(rig, GST_EVENT_EOS);
    assert_equals_int(gst_harness_buffers_received(rig->harness), count);
    rig_expect(rig, count);
  }
}
GST_END_TEST

static GstEvent *new_pause_in_the_stream(int kind) {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  switch (kind) {
  case 0:
    return gst_event_new_gap(GST_SECOND, GST_SECOND);
  case 1:
    return gst_event_new_segment(&segment);
  case 2:
    return gst_event_new_segment_done(GST_FORMAT_TIME, GST_SECOND);
  default:
    return gst_event_new_stream_start("another");
  }
}

GST_START_TEST(a_pause_in_the_stream_runs_the_short_batch) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=8 " NO_DEADLINE);
  rig_push(rig, 3);
  assert_equals_int(gst_harness_buffers_received(rig->harness), 0);
  rig_send(rig, new_pause_in_the_stream(__i__));
  rig_expect(rig, 3);
  assert_equals_uint64(rig_batches(rig, 3), 1);
}
GST_END_TEST

GST_START_TEST(a_short_batch_runs_at_its_deadline) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=8 batch-timeout=10");
  for (guint count = 1; count < 4; count++) {
    rig_push(rig, count);
    rig_expect(rig, count);
  }
}
GST_END_TEST

GST_START_TEST(a_drain_query_returns_with_no_frame_held) {
  g_autoptr(Rig) rig = rig_new("slow", "batch-size=8 " NO_DEADLINE);
  rig_push(rig, 5);
  rig_drain(rig);
  assert_equals_int(gst_harness_buffers_received(rig->harness), 5);
}
GST_END_TEST

/* Writes an F for each frame and the first letter of each serialised event. */
static GstPadProbeReturn log_item(GstPad *pad, GstPadProbeInfo *info, gpointer log) {
  if (info->type & GST_PAD_PROBE_TYPE_BUFFER)
    g_string_append_c(log, 'F');
  else
    g_string_append_c(log, GST_EVENT_TYPE_NAME(info->data)[0]);
  return GST_PAD_PROBE_OK;
}

GST_START_TEST(events_and_new_caps_keep_their_place_among_frames) {
  g_autoptr(GString) log = g_string_new(NULL);
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=8 " NO_DEADLINE);
  rig_drain(rig);
  gst_pad_add_probe(rig->harness->sinkpad, GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM, log_item, log, NULL);
  rig_push(rig, 2);
  rig_send(rig, gst_event_new_tag(gst_tag_list_new(GST_TAG_TITLE, "title", NULL)));
  rig_push(rig, 1);
  rig_set_size(rig, "RGB", 641, 35);
  rig_push(rig, 2);
  rig_send(rig, gst_event_new_eos());
  rig_expect_event(rig, GST_EVENT_EOS);
  assert_equals_string(log->str, "FFtFcsFFe");

  for (guint i = 0; i < 5; i++) {
    guint8 rgb[3];
    frame_colour(rig->stream, i, rgb);
    g_autoptr(TdlMeta) meta = rig_pull(rig);
    assert_colour(TDL_META_ENTRY(meta, 0), rgb, 1, 0.1f);
    assert_equals_int(meta->width, i < 3 ? 16 : 641);
    assert_equals_float(TDL_META_ENTRY(meta, 0)->mapping.scale_x, meta->width / 8.0);
  }
}
GST_END_TEST

GST_START_TEST(a_new_stream_may_follow_eos) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=2");
  rig_push(rig, 1);
  rig_send(rig, gst_event_new_eos());
  assert_equals_int(gst_harness_push(rig->harness, rig_black_frame(rig)), GST_FLOW_EOS);
  rig_send(rig, gst_event_new_stream_start("next"));
  rig_set_size(rig, "RGB", 20, 20);
  rig_push(rig, 2);
  rig_expect(rig, 3);
}
GST_END_TEST

GST_START_TEST(nothing_from_before_a_flush_follows_it) {
  g_autoptr(Rig) rig = rig_new("slow", "batch-size=4 " NO_DEADLINE);
  for (guint round = 0; round < 60; round++) {
    rig_push(rig, round % 7); /* Half full, running, or both. */
    if (round % 5 == 4)
      rig_send(rig, gst_event_new_eos());
    rig_flush(rig);
    rig_push(rig, 4);
    rig_expect(rig, 4);
  }
}
GST_END_TEST

GST_START_TEST(caps_that_were_queued_outlive_a_flush) {
  g_autoptr(Rig) rig = rig_new("colours", " ");
  const gulong probe = rig_block(rig);
  rig_push(rig, 1);
  rig_wait_until_blocked(rig);
  rig_set_size(rig, "RGB", 40, 30);
  rig_flush(rig);
  rig_unblock(rig, probe);
  rig_push(rig, 1);
  rig_expect(rig, 1);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(rig->harness->sinkpad);
  GstVideoInfo info;
  fail_unless(gst_video_info_from_caps(&info, caps));
  assert_equals_int(info.width, 40);
}
GST_END_TEST

static gpointer push_until_refused(gpointer data) {
  Rig *rig = data;
  GstFlowReturn flow;
  do
    flow = gst_harness_push(rig->harness, rig_next_frame(rig));
  while (flow == GST_FLOW_OK);
  return GINT_TO_POINTER(flow);
}

static gpointer drain(gpointer rig) {
  rig_drain(rig);
  return NULL;
}

static GstQuery *query_allocation(Rig *rig) {
  g_autoptr(GstCaps) caps = gst_video_info_to_caps(&rig->info);
  GstQuery *query = gst_query_new_allocation(caps, TRUE);
  fail_unless(gst_pad_peer_query(rig->harness->srcpad, query));
  assert_equals_int(gst_query_get_n_allocation_pools(query), 1);
  return query;
}

static guint buffers_asked_for(Rig *rig) {
  g_autoptr(GstQuery) query = query_allocation(rig);
  guint min;
  gst_query_parse_nth_allocation_pool(query, 0, NULL, NULL, &min, NULL);
  return min;
}

GST_START_TEST(holds_as_many_frames_as_it_asks_for_and_a_flush_frees_upstream) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=%d", __i__ ? 16 : 0);
  const guint asked = buffers_asked_for(rig);
  fail_unless(asked > (__i__ ? 16u : 1u));
  rig_block(rig);
  GThread *upstream = g_thread_new(NULL, push_until_refused, rig);
  wait_until(rig_stat(rig, "frames-in") >= asked);
  g_usleep(20000); /* Time to take one too many. */
  assert_equals_uint64(rig_stat(rig, "frames-in"), asked);
  rig_send(rig, gst_event_new_flush_start());
  assert_equals_int(GPOINTER_TO_INT(g_thread_join(upstream)), GST_FLOW_FLUSHING);
}
GST_END_TEST

GST_START_TEST(a_flush_ends_the_wait_of_a_query) {
  g_autoptr(Rig) rig = rig_new("colours", " ");
  rig_block(rig);
  rig_push(rig, 2);
  rig_wait_until_blocked(rig);
  GThread *upstream = g_thread_new(NULL, drain, rig);
  g_usleep(20000);
  rig_send(rig, gst_event_new_flush_start());
  g_thread_join(upstream);
  assert_equals_int(gst_harness_buffers_received(rig->harness), 0);
}
GST_END_TEST

static GstPadProbeReturn offer_pool(GstPad *pad, GstPadProbeInfo *info, gpointer unused) {
  if (GST_QUERY_TYPE(info->data) != GST_QUERY_ALLOCATION)
    return GST_PAD_PROBE_OK;
  gst_query_add_allocation_pool(info->data, NULL, 1000, 2, 5);
  gst_query_add_allocation_meta(info->data, GST_VIDEO_META_API_TYPE, NULL);
  return GST_PAD_PROBE_HANDLED;
}

GST_START_TEST(adds_its_frames_to_downstreams_pool_and_adds_no_meta) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=4");
  g_autoptr(GstQuery) alone = query_allocation(rig);
  assert_equals_int(gst_query_get_n_allocation_metas(alone), 0);
  const guint asked = buffers_asked_for(rig);

  gst_pad_add_probe(rig->harness->sinkpad, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, offer_pool, NULL,
                    NULL);
  g_autoptr(GstQuery) query = query_allocation(rig);
  guint min, max;
  gst_query_parse_nth_allocation_pool(query, 0, NULL, NULL, &min, &max);
  assert_equals_int(min, 2 + asked);
  assert_equals_int(max, 5 + asked);
  assert_equals_int(gst_query_get_n_allocation_metas(query), 1);
}
GST_END_TEST

GST_START_TEST(asks_again_when_it_must_hold_more) {
  g_autoptr(Rig) rig = rig_new("colours", " ");
  const guint asked = buffers_asked_for(rig);
  gst_pad_check_reconfigure(rig->harness->srcpad);
  g_object_set(rig->element, "batch-size", asked + 1, NULL);
  rig_expect_update(rig, 0, test_model("colours"));
  rig_push(rig, 1);
  fail_unless(gst_pad_check_reconfigure(rig->harness->srcpad));
  fail_unless(buffers_asked_for(rig) > asked + 1);
}
GST_END_TEST

GST_START_TEST(frames_flow_from_a_pool_smaller_than_a_batch) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=4 batch-timeout=5");
  g_autoptr(GstBufferPool) pool = gst_buffer_pool_new();
  GstStructure *config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, NULL, rig->info.size, 2, 2);
  fail_unless(gst_buffer_pool_set_config(pool, config) && gst_buffer_pool_set_active(pool, TRUE));
  for (guint i = 0; i < 12; i++) {
    GstBuffer *buffer;
    assert_equals_int(gst_buffer_pool_acquire_buffer(pool, &buffer, NULL), GST_FLOW_OK);
    rig_paint(rig, buffer);
    assert_equals_int(gst_harness_push(rig->harness, buffer), GST_FLOW_OK);
    if (i > 0)
      rig_expect(rig, 1);
  }
  rig_expect(rig, 1);
  gst_buffer_pool_set_active(pool, FALSE);
}
GST_END_TEST

GST_START_TEST(a_queue_full_of_skipped_frames_does_not_wait_for_its_batch) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=4 inference-interval=100 " NO_DEADLINE);
  rig_push(rig, 99);
  rig_expect(rig, 1);
  rig_expect_status(rig, 98, TDL_STATUS_SKIPPED);
}
GST_END_TEST

GST_START_TEST(prerolls_beside_a_branch_that_blocks_the_source) {
  g_autoptr(GstElement) pipeline = pipeline_new(
      "videotestsrc num-buffers=20 ! " SMALL_CAPS " ! tee name=t ! tidlinfer model=\"%s\" "
      "batch-size=8 batch-timeout=20 ! fakesink name=sink t. ! fakesink",
      test_model("colours"));
  int frames = 0;
  pipeline_count(pipeline, "sink", &frames);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  assert_equals_int(frames, 20);
}
GST_END_TEST

GST_START_TEST(a_file_loops_by_seeking_after_eos) {
  g_autoptr(GstElement) pipeline =
      pipeline_new("videotestsrc ! " SMALL_CAPS " ! tidlinfer model=\"%s\" batch-size=4 "
                   "! fakesink name=sink",
                   test_model("colours"));
  int frames = 0;
  pipeline_count(pipeline, "sink", &frames);
  gst_element_set_state(pipeline, GST_STATE_PAUSED);
  gst_element_get_state(pipeline, NULL, NULL, GST_CLOCK_TIME_NONE);
  g_atomic_int_set(&frames, 0);
  for (int loop = 1; loop <= 20; loop++) {
    fail_unless(gst_element_seek(pipeline, 1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                 GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_SET, 10 * FRAME_TIME - 1));
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    pipeline_wait_for_eos(pipeline);
    assert_equals_int(g_atomic_int_get(&frames), 10 * loop);
  }
  gst_element_set_state(pipeline, GST_STATE_NULL);
}
GST_END_TEST

GST_START_TEST(goes_on_when_it_is_linked_again) {
  g_autoptr(Rig) rig = rig_new("colours", " ");
  g_autoptr(GstPad) src = gst_element_get_static_pad(rig->element, "src");
  gst_pad_unlink(src, rig->harness->sinkpad);
  assert_equals_int(GPOINTER_TO_INT(push_until_refused(rig)), GST_FLOW_NOT_LINKED);
  rig_drain(rig);
  rig->pulled = rig->pushed;
  assert_equals_int(gst_pad_link(src, rig->harness->sinkpad), GST_PAD_LINK_OK);
  rig_push(rig, 3);
  rig_expect(rig, 3);
}
GST_END_TEST

static GstPadProbeReturn refuse(GstPad *pad, GstPadProbeInfo *info, gpointer flow) {
  gst_buffer_unref(info->data);
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) = GPOINTER_TO_INT(flow);
  return GST_PAD_PROBE_HANDLED;
}

static gulong refuse_frames(Rig *rig, GstFlowReturn flow) {
  return gst_pad_add_probe(rig->harness->sinkpad, GST_PAD_PROBE_TYPE_BUFFER, refuse,
                           GINT_TO_POINTER(flow), NULL);
}

GST_START_TEST(upstream_hears_of_a_failed_push_until_a_flush) {
  const GstFlowReturn flows[] = {GST_FLOW_ERROR, GST_FLOW_EOS, GST_FLOW_NOT_NEGOTIATED};
  g_autoptr(Rig) rig = rig_new("colours", " ");
  const gulong probe = refuse_frames(rig, flows[__i__]);
  assert_equals_int(GPOINTER_TO_INT(push_until_refused(rig)), flows[__i__]);
  rig_send(rig, gst_event_new_eos());
  rig_expect_event(rig, GST_EVENT_EOS);
  fail_if(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ERROR), "the error is upstream's to post");
  gst_pad_remove_probe(rig->harness->sinkpad, probe);
  rig_flush(rig);
  rig_push(rig, 2);
  rig_expect(rig, 2);
}
GST_END_TEST

GST_START_TEST(a_push_that_fails_after_eos_is_an_error) {
  g_autoptr(Rig) rig = rig_new("colours", "batch-size=4 " NO_DEADLINE);
  refuse_frames(rig, GST_FLOW_NOT_NEGOTIATED);
  rig_push(rig, 2);
  rig_send(rig, gst_event_new_eos());
  expect_message(rig->bus, GST_MESSAGE_ERROR, NULL);
  rig_expect_event(rig, GST_EVENT_EOS);
}
GST_END_TEST

static void count_down(gpointer count, GstMiniObject *gone) {
  g_atomic_int_add((int *)count, -1);
}

GST_START_TEST(stopping_with_work_in_flight_frees_frames_and_threads) {
  const guint threads = count_threads();
  for (guint round = 0; round < 40; round++) {
    g_autoptr(Rig) rig = rig_new("slow", "batch-size=3 " NO_DEADLINE);
    gst_harness_set_drop_buffers(rig->harness, TRUE);
    if (round % 2)
      rig_block(rig);
    int alive = 0;
    for (guint i = 0; i < round % 8; i++) {
      GstBuffer *buffer = rig_next_frame(rig);
      g_atomic_int_inc(&alive);
      gst_mini_object_weak_ref(GST_MINI_OBJECT(buffer), count_down, &alive);
      assert_equals_int(gst_harness_push(rig->harness, buffer), GST_FLOW_OK);
    }
    assert_equals_int(gst_element_set_state(rig->element, GST_STATE_NULL),
                      GST_STATE_CHANGE_SUCCESS);
    assert_equals_int(g_atomic_int_get(&alive), 0);
    gst_harness_play(rig->harness);
  }
  /* ThreadSanitizer starts one of its own. */
  wait_until(count_threads() <= threads + 1);
}
GST_END_TEST

static gsize bytes_in_use(void) {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/* Under a sanitizer the heap reads as empty, and the leak checker does this job. */
GST_START_TEST(memory_is_flat_over_a_long_run) {
  g_autoptr(Rig) rig = rig_new("cells", "threshold=0 tiles=%s", __i__ ? "2x1" : "1x1");
  gst_harness_set_drop_buffers(rig->harness, TRUE);
  /* The allocators' caches fill for a while, but a leak would show in every round. */
  const guint frames = 500;
  for (guint round = 0;; round++) {
    const gsize before = bytes_in_use();
    rig_push(rig, frames);
    rig_drain(rig);
    if (bytes_in_use() < before + frames)
      break;
    fail_unless(round < 40, "memory still grows, from %zu to %zu", before, bytes_in_use());
  }
  assert_equals_uint64(rig_stat(rig, "frames-inferred"), rig->pushed);
}
GST_END_TEST

static Suite *flow_suite(void) {
  TCase *cases;
  Suite *suite = infer_suite_new("flow", &cases);
  tcase_add_test(cases, every_frame_leaves_in_order_before_eos);
  tcase_add_loop_test(cases, a_pause_in_the_stream_runs_the_short_batch, 0, 4);
  tcase_add_test(cases, a_short_batch_runs_at_its_deadline);
  tcase_add_test(cases, a_drain_query_returns_with_no_frame_held);
  tcase_add_test(cases, events_and_new_caps_keep_their_place_among_frames);
  tcase_add_test(cases, a_new_stream_may_follow_eos);
  tcase_add_test(cases, nothing_from_before_a_flush_follows_it);
  tcase_add_test(cases, caps_that_were_queued_outlive_a_flush);
  tcase_add_loop_test(cases, holds_as_many_frames_as_it_asks_for_and_a_flush_frees_upstream, 0, 2);
  tcase_add_test(cases, a_flush_ends_the_wait_of_a_query);
  tcase_add_test(cases, adds_its_frames_to_downstreams_pool_and_adds_no_meta);
  tcase_add_test(cases, asks_again_when_it_must_hold_more);
  tcase_add_test(cases, frames_flow_from_a_pool_smaller_than_a_batch);
  tcase_add_test(cases, a_queue_full_of_skipped_frames_does_not_wait_for_its_batch);
  tcase_add_test(cases, prerolls_beside_a_branch_that_blocks_the_source);
  tcase_add_test(cases, a_file_loops_by_seeking_after_eos);
  tcase_add_test(cases, goes_on_when_it_is_linked_again);
  tcase_add_loop_test(cases, upstream_hears_of_a_failed_push_until_a_flush, 0, 3);
  tcase_add_test(cases, a_push_that_fails_after_eos_is_an_error);
  tcase_add_test(cases, stopping_with_work_in_flight_frees_frames_and_threads);
  tcase_add_loop_test(cases, memory_is_flat_over_a_long_run, 0, 2);
  return suite;
}

GST_CHECK_MAIN(flow)
