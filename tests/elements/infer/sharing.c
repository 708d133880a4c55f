/* Elements that share a model instance, and elements that do not. */
#include "rig.h"

#define SHARED "model-instance-id=shared "

GST_START_TEST(every_slot_of_a_batch_gets_its_own_result) {
  Rig *rigs[4];
  for (int i = 0; i < 4; i++)
    rigs[i] = rig_new("colours", SHARED "batch-size=4 " NO_DEADLINE);
  /* No stream can fill a batch by itself. */
  for (int round = 0; round < 5; round++) {
    for (int i = 0; i < 4; i++)
      rig_push(rigs[(i + round) % 4], 1);
    for (int i = 0; i < 4; i++)
      rig_expect(rigs[i], 1);
  }
  for (int i = 0; i < 3; i++)
    rig_push(rigs[i], 1);
  rig_send(rigs[1], gst_event_new_eos());
  for (int i = 0; i < 3; i++)
    rig_expect(rigs[i], 1);
  assert_equals_uint64(rig_batches(rigs[3], 4), 5);
  assert_equals_uint64(rig_batches(rigs[3], 3), 1);
  for (int i = 0; i < 4; i++)
    rig_free(rigs[i]);
}
GST_END_TEST

static gpointer run_camera(gpointer unused) {
  g_autoptr(Rig) rig = rig_new("colours", SHARED "batch-size=8 batch-timeout=5");
  rig_set_size(rig, "RGB", 8 + (int)rig->stream, 40 - (int)rig->stream);
  rig_push(rig, 60);
  rig_expect(rig, 60);
  return NULL;
}

/* They also start and stop at once. */
GST_START_TEST(many_streams_get_only_their_own_results_in_order) {
  GThread *cameras[25];
  gst_object_unref(infer_new(NULL, "")); /* Loads the plugin. */
  for (gsize i = 0; i < G_N_ELEMENTS(cameras); i++)
    cameras[i] = g_thread_new(NULL, run_camera, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(cameras); i++)
    g_thread_join(cameras[i]);
}
GST_END_TEST

GST_START_TEST(two_branches_of_one_pipeline_preroll_and_finish) {
#define BRANCH                                                                    \
  "videotestsrc num-buffers=%d ! " SMALL_CAPS " ! tidlinfer model=\"%s\" " SHARED \
  "batch-size=%d ! fakesink name=%s "
  const int batch = __i__ ? 64 : 0;
  g_autoptr(GstElement) pipeline = pipeline_new(BRANCH BRANCH, 1, test_model("colours"), batch, "a",
                                                90, test_model("colours"), batch, "b");
  int frames[2] = {0};
  pipeline_count(pipeline, "a", &frames[0]);
  pipeline_count(pipeline, "b", &frames[1]);
  gst_element_set_state(pipeline, GST_STATE_PAUSED);
  assert_equals_int(gst_element_get_state(pipeline, NULL, NULL, PATIENCE),
                    GST_STATE_CHANGE_SUCCESS);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  assert_equals_int(frames[0], 1);
  assert_equals_int(frames[1], 90);
}
GST_END_TEST

GST_START_TEST(a_blocked_sink_holds_up_no_other_stream) {
  g_autoptr(Rig) blocked = rig_new("colours", SHARED);
  g_autoptr(Rig) other = rig_new("colours", SHARED);
  const gulong probe = rig_block(blocked);
  rig_push(blocked, 8);
  rig_wait_until_blocked(blocked);
  rig_push(other, 100);
  rig_expect(other, 100);
  rig_unblock(blocked, probe);
  rig_expect(blocked, 8);
}
GST_END_TEST

GST_START_TEST(streams_stall_end_fail_go_and_come_back_alone) {
  const char *settings = SHARED "batch-size=8 batch-timeout=5";
  Rig *first = rig_new("colours", "%s", settings);
  g_autoptr(Rig) steady = rig_new("colours", "%s", settings);
  for (int fate = 0; fate < 5; fate++) {
    rig_push(steady, 2);
    rig_push(first, 1);
    if (fate == 1) {
      rig_send(first, gst_event_new_eos());
    } else if (fate == 2) {
      gst_harness_push(first->harness, gst_buffer_new());
    } else if (fate == 3) {
      rig_flush(first);
    } else if (fate == 4) {
      rig_free(first);
    }
    rig_push(steady, 3);
    rig_expect(steady, 5);

    if (fate == 4)
      first = rig_new("colours", "%s", settings);
    rig_flush(first);
    rig_push(first, 2);
    rig_expect(first, 2);
  }
  rig_free(first);
  fail_if(gst_bus_pop_filtered(steady->bus, GST_MESSAGE_WARNING | GST_MESSAGE_ERROR));
}
GST_END_TEST

GST_START_TEST(a_setting_that_disagrees_is_named) {
  static const char *const others[][3] = {
      {"negative", SHARED, "model is"},
      {"colours", SHARED "device=ref", "device is ref"},
      {"colours", SHARED "precision=half", "precision is half"},
      {"colours", SHARED "performance-hint=latency", "performance-hint is latency"},
      {"colours", SHARED "batch-size=2", "batch-size is 2"},
      {"colours", SHARED "batch-timeout=7", "batch-timeout is 7"},
      {"colours", SHARED "input-size=8x8", "input-size is 8x8"},
  };
  g_autoptr(Rig) rig = rig_new("colours", SHARED);
  for (gsize i = 0; i < G_N_ELEMENTS(others); i++) {
    g_autoptr(GstElement) element = infer_new(others[i][0], others[i][1]);
    expect_refusal(element, others[i][2], "model-instance-id \"shared\"");
  }
  g_autoptr(Rig) alike =
      rig_new(test_scratch_path("echo/../colours/model.onnx"), SHARED "device=AUTO");
  rig_push(rig, 2);
  rig_expect(rig, 2);
  assert_equals_uint64(rig_batches(alike, 1), 2);
}
GST_END_TEST

GST_START_TEST(an_id_is_free_again_when_its_last_element_has_stopped) {
  g_autoptr(GstElement) broken = infer_new("unknown-op", SHARED);
  expect_refusal(broken, "Frobnicate", NULL);
  rig_free(rig_new("colours", SHARED));
  g_autoptr(Rig) rig = rig_new("negative", SHARED);
  rig_push(rig, 2);
  rig_expect_signed(rig, 2, -1);
}
GST_END_TEST

GST_START_TEST(sharers_keep_their_own_description_and_interval) {
  g_autoptr(Rig) plain = rig_new("colours", SHARED "batch-size=4 " NO_DEADLINE);
  g_autoptr(Rig) other =
      rig_new("colours", SHARED "batch-size=4 std=-1 inference-interval=2 " NO_DEADLINE);
  rig_push(other, 4);
  rig_push(plain, 2);
  rig_expect(plain, 2);
  for (int i = 0; i < 2; i++) {
    rig_expect_signed(other, 1, -1);
    rig_expect_status(other, 1, TDL_STATUS_SKIPPED);
  }
}
GST_END_TEST

GST_START_TEST(a_model_change_reaches_every_sharer) {
  g_autoptr(Rig) asker = rig_new("colours", SHARED "batch-size=4 " NO_DEADLINE);
  g_autoptr(Rig) other = rig_new("colours", SHARED "batch-size=4 " NO_DEADLINE);
  rig_push(other, 1);
  g_object_set(asker->element, "model", test_model("negative"), NULL);
  rig_expect_update(asker, 0, test_model("negative"));
  rig_expect_update(other, 0, test_model("negative"));
  g_autofree char *path = NULL;
  g_object_get(other->element, "model", &path, NULL);
  assert_equals_string(path, test_model("negative"));

  g_autoptr(Rig) late = rig_new("negative", SHARED "batch-size=4 " NO_DEADLINE);
  rig_push(asker, 1);
  rig_push(other, 2);
  rig_push(late, 1);
  rig_expect(other, 1);
  rig_expect_signed(other, 2, -1);
  rig_expect_signed(asker, 1, -1);
  rig_expect_signed(late, 1, -1);
}
GST_END_TEST

GST_START_TEST(a_model_that_one_sharer_cannot_decode_changes_for_none) {
  g_autoptr(Rig) asker = rig_new("cells", SHARED);
  g_autoptr(Rig) other = rig_new("cells", SHARED "decoder=yolov8");
  g_object_set(asker->element, "model", test_model("colours"), NULL);
  rig_expect_update(asker, 1, test_model("colours"));
  rig_expect_update(other, 1, test_model("colours"));
  rig_push(asker, 1);
  g_autoptr(TdlMeta) meta = rig_pull(asker);
  assert_equals_string(TDL_META_ENTRY(meta, 0)->model, test_model("cells"));
}
GST_END_TEST

GST_START_TEST(elements_with_different_models_share_nothing) {
  g_autoptr(Rig) three_classes = rig_new("cells", " ");
  g_autoptr(Rig) one_class = rig_new("ball", " ");
  Rig *rigs[] = {three_classes, one_class};
  for (int round = 0; round < 4; round++) {
    Rig *rig = rigs[round % 2];
    rig_set_size(rig, "RGB", 320, 240);
    GstBuffer *buffer = rig_black_frame(rig);
    if (rig == one_class)
      rig_draw_ball(rig, buffer, 100, 100, 20);
    else
      rig_draw_box(rig, buffer, (TidlInferBox){80, 60, 80, 60}, 0x0000ff);
    g_autoptr(TdlMeta) meta = rig_infer(rig, buffer);
    assert_equals_int(meta->objects->len, 1);
    assert_equals_string(TDL_META_OBJECT(meta, 0)->label, rig == one_class ? "ball" : "blue");
    assert_equals_int(TDL_META_OBJECT(meta, 0)->class_id, rig == one_class ? 0 : 2);
  }
}
GST_END_TEST

static Suite *sharing_suite(void) {
  TCase *cases;
  Suite *suite = infer_suite_new("sharing", &cases);
  tcase_add_test(cases, every_slot_of_a_batch_gets_its_own_result);
  tcase_add_test(cases, many_streams_get_only_their_own_results_in_order);
  tcase_add_loop_test(cases, two_branches_of_one_pipeline_preroll_and_finish, 0, 2);
  tcase_add_test(cases, a_blocked_sink_holds_up_no_other_stream);
  tcase_add_test(cases, streams_stall_end_fail_go_and_come_back_alone);
  tcase_add_test(cases, a_setting_that_disagrees_is_named);
  tcase_add_test(cases, an_id_is_free_again_when_its_last_element_has_stopped);
  tcase_add_test(cases, sharers_keep_their_own_description_and_interval);
  tcase_add_test(cases, a_model_change_reaches_every_sharer);
  tcase_add_test(cases, a_model_that_one_sharer_cannot_decode_changes_for_none);
  tcase_add_test(cases, elements_with_different_models_share_nothing);
  return suite;
}

GST_CHECK_MAIN(sharing)
