#include "findings.h"

#define CAPS "video/x-raw,format=GRAY8,width=320,height=240,framerate=25/1"

static GstHarness *track_new(void) {
  GstHarness *harness = gst_harness_new("tidltrack");
  gst_harness_set_src_caps_str(harness, CAPS);
  return harness;
}

/* Takes `meta`, and gives the one that comes out. */
static TdlMeta *push_meta(GstHarness *harness, int number, TdlMeta *meta) {
  GstBuffer *frame = test_frame_new(harness, meta);
  tdl_meta_free(meta);
  GST_BUFFER_PTS(frame) = number * GST_SECOND / 25;
  g_autoptr(GstBuffer) out = gst_harness_push_and_pull(harness, frame);
  meta = tdl_meta_read(out, 320, 240);
  assert_equals_int(gst_buffer_get_n_meta(out, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE),
                    meta->objects->len);
  return meta;
}

static TdlMeta *push_status(GstHarness *harness, int number, TdlStatus status) {
  return push_meta(harness, number, test_meta_new(320, 240, status));
}

/* A person with a keypoint and a face, who walks right by 5 pixels a frame. Gives the track id. */
static guint64 push_walker(GstHarness *harness, int number) {
  TdlMeta *in = test_meta_new(320, 240, TDL_STATUS_INFERRED);
  const float x = 5.0f * number;
  test_set_keypoints(test_add_object(in, "person", 0.75f, (TidlInferBox){x, 50, 40, 80}),
                     &(TidlInferKeypoint){x + 10, 60, 1}, 1);
  tdl_meta_add_object(in, TEST_DETECTOR, 0, &(TidlInferObject){"face", 1, 1, {x, 50, 20, 20}});
  g_autoptr(TdlMeta) out = push_meta(harness, number, in);
  assert_equals_int(out->objects->len, 2);
  fail_if(TDL_META_OBJECT(out, 0)->predicted);
  assert_box(TDL_META_OBJECT(out, 0)->box, x, 50, 40, 80);
  return TDL_META_OBJECT(out, 0)->track_id;
}

static GstHarness *walk_ten_frames(void) {
  GstHarness *harness = track_new();
  for (int number = 0; number < 10; number++)
    assert_equals_uint64(push_walker(harness, number), 1);
  return harness;
}

static void assert_predicted_walker(const TdlMeta *meta, int number) {
  const TidlInferObject *person = TDL_META_OBJECT(meta, 0);
  fail_unless(person->predicted && person->track_id == 1 && person->score == 0.75f);
  fail_unless(ABS(person->box.x - 5 * number) < 0.5f);
  fail_unless(ABS(person->keypoints->x - 5 * number - 10) < 0.5f);
}

GST_START_TEST(predicts_where_the_detector_did_not_look) {
  GstHarness *harness = walk_ten_frames();
  for (int number = 10; number < 14; number++) {
    g_autoptr(TdlMeta) meta =
        push_status(harness, number, number % 2 ? TDL_STATUS_FAILED : TDL_STATUS_SKIPPED);
    assert_equals_int(meta->objects->len, 2);
    assert_predicted_walker(meta, number);
    assert_equals_int(TDL_META_OBJECT(meta, 1)->parent_id, 0);
  }
  g_autoptr(TdlMeta) empty = push_status(harness, 14, TDL_STATUS_INFERRED);
  assert_equals_int(empty->objects->len, 0);
  g_autoptr(TdlMeta) still_empty = push_status(harness, 15, TDL_STATUS_SKIPPED);
  assert_equals_int(still_empty->objects->len, 0);
  assert_equals_uint64(push_walker(harness, 16), 1);
  gst_harness_teardown(harness);
}
GST_END_TEST

/* Gives the number of objects that come out. */
static guint push_parked(GstHarness *harness, int number, TdlStatus status, gboolean is_found) {
  TdlMeta *in = test_meta_new(320, 240, status);
  if (is_found)
    test_add_object(in, "car", 0.75f, (TidlInferBox){50, 50, 80, 40});
  g_autoptr(TdlMeta) out = push_meta(harness, number, in);
  if (out->objects->len > 0) {
    assert_equals_uint64(TDL_META_OBJECT(out, 0)->track_id, 1);
    assert_equals_int(TDL_META_OBJECT(out, 0)->predicted, !is_found);
    assert_box(TDL_META_OBJECT(out, 0)->box, 50, 50, 80, 40);
  }
  return out->objects->len;
}

GST_START_TEST(a_miss_in_a_still_picture_is_one_miss) {
  GstHarness *harness = track_new();
  int number = 0;
  while (number < 25)
    push_parked(harness, number++, TDL_STATUS_INFERRED, TRUE);
  for (int round = 0; round < 4; round++) {
    push_parked(harness, number++, TDL_STATUS_INFERRED, round % 2);
    for (int i = 0; i < 125; i++)
      assert_equals_int(push_parked(harness, number++, TDL_STATUS_STILL, round % 2), 1);
  }
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(what_left_before_a_still_picture_is_forgotten) {
  GstHarness *harness = track_new();
  int number = 0;
  for (; number < 50; number++)
    push_parked(harness, number, TDL_STATUS_INFERRED, number < 25);
  while (number < 150)
    assert_equals_int(push_parked(harness, number++, TDL_STATUS_STILL, FALSE), 0);
  TdlMeta *in = test_meta_new(320, 240, TDL_STATUS_INFERRED);
  test_add_object(in, "car", 0.75f, (TidlInferBox){50, 50, 80, 40});
  g_autoptr(TdlMeta) out = push_meta(harness, number, in);
  assert_equals_uint64(TDL_META_OBJECT(out, 0)->track_id, 2);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(weak_detections_are_never_results) {
  GstHarness *harness = walk_ten_frames();
  TdlMeta *in = test_meta_new(320, 240, TDL_STATUS_INFERRED);
  const TidlInferObject weak[] = {{"person", 0, 0.2f, {50, 50, 40, 80}},
                                  {"person", 0, 0.2f, {200, 50, 40, 80}}};
  for (gsize i = 0; i < G_N_ELEMENTS(weak); i++)
    tdl_meta_add_weak_object(in, TEST_DETECTOR, TDL_NO_OBJECT, &weak[i]);
  g_autoptr(TdlMeta) out = push_meta(harness, 10, in);
  assert_equals_int(out->objects->len, 1);
  assert_predicted_walker(out, 10);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(allows_for_dropped_frames) {
  GstHarness *harness = walk_ten_frames();
  g_autoptr(TdlMeta) meta = push_status(harness, 25, TDL_STATUS_SKIPPED);
  assert_predicted_walker(meta, 25);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(forgets_at_a_flush_and_a_new_stream) {
  GstHarness *harness = walk_ten_frames();
  test_flush(harness);
  g_autoptr(TdlMeta) meta = push_status(harness, 10, TDL_STATUS_SKIPPED);
  assert_equals_int(meta->objects->len, 0);
  assert_equals_uint64(push_walker(harness, 11), 3);
  fail_unless(gst_harness_push_event(harness, gst_event_new_stream_start("next")));
  assert_equals_uint64(push_walker(harness, 12), 5);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(max_age_is_obeyed) {
  GstHarness *harness = walk_ten_frames();
  g_object_set(harness->element, "max-age", 0, NULL);
  tdl_meta_free(push_status(harness, 10, TDL_STATUS_INFERRED));
  assert_equals_uint64(push_walker(harness, 11), 3);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(each_detector_has_its_own_tracks) {
  GstHarness *harness = walk_ten_frames();
  TdlMeta *in = test_meta_new(320, 240, TDL_STATUS_SKIPPED);
  tdl_meta_add_entry(in, "second", "", TDL_STATUS_INFERRED, TDL_NO_OBJECT, NULL);
  tdl_meta_add_object(in, "second", TDL_NO_OBJECT,
                      &(TidlInferObject){"person", 0, 1, {50, 50, 40, 80}});
  g_autoptr(TdlMeta) out = push_meta(harness, 10, in);
  assert_equals_int(out->objects->len, 3);
  assert_equals_uint64(TDL_META_OBJECT(out, 0)->track_id, 3);
  assert_equals_uint64(TDL_META_OBJECT(out, 1)->track_id, 1);
  gst_harness_teardown(harness);
}
GST_END_TEST

GST_START_TEST(tracks_regions_of_others_on_shared_buffers) {
  GstHarness *harness = track_new();
  for (guint number = 0; number < 5; number++) {
    g_autoptr(GstBuffer) frame = test_frame_new(harness, NULL);
    gst_buffer_add_video_region_of_interest_meta(frame, "face", 4 * number, 10, 30, 30);
    g_autoptr(GstBuffer) out = gst_harness_push_and_pull(harness, gst_buffer_ref(frame));
    g_autoptr(TdlMeta) meta = tdl_meta_read(out, 320, 240);
    assert_equals_int(meta->objects->len, 1);
    assert_equals_uint64(TDL_META_OBJECT(meta, 0)->track_id, 1);
    fail_if(gst_buffer_get_custom_meta(frame, TDL_META_NAME));
    fail_unless(gst_buffer_peek_memory(frame, 0) == gst_buffer_peek_memory(out, 0));
  }
  gst_harness_teardown(harness);
}
GST_END_TEST

static Suite *track_suite(void) {
  Suite *suite = suite_create("track");
  TCase *cases = tcase_create("track");
  suite_add_tcase(suite, cases);
  tcase_add_test(cases, predicts_where_the_detector_did_not_look);
  tcase_add_test(cases, a_miss_in_a_still_picture_is_one_miss);
  tcase_add_test(cases, what_left_before_a_still_picture_is_forgotten);
  tcase_add_test(cases, weak_detections_are_never_results);
  tcase_add_test(cases, allows_for_dropped_frames);
  tcase_add_test(cases, forgets_at_a_flush_and_a_new_stream);
  tcase_add_test(cases, max_age_is_obeyed);
  tcase_add_test(cases, each_detector_has_its_own_tracks);
  tcase_add_test(cases, tracks_regions_of_others_on_shared_buffers);
  return suite;
}

GST_CHECK_MAIN(track)
