/* `tidlevents` on made-up tracks. */
#include "elements.h"
#include "findings.h"

#include <glib/gstdio.h>
#include <json-glib/json-glib.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH 96
#define HEIGHT 64
#define STEP (100 * GST_MSECOND)

typedef struct {
  GstHarness *harness;
  char *folder;
  int n_frames;
} Rig;

static Rig rig_start(double seconds) {
  Rig rig = {.folder = g_dir_make_tmp("events-XXXXXX", NULL)};
  g_autofree char *location = g_build_filename(rig.folder, "door-{time}.mp4", NULL);
  g_autoptr(GstElement) element = gst_object_ref_sink(gst_element_factory_make("tidlevents", NULL));
  g_object_set(element, "location", location, "seconds-before", seconds, "seconds-after", seconds,
               NULL);
  rig.harness = gst_harness_new_with_element(element, "sink", "src");
  gst_harness_set_src_caps_str(rig.harness,
                               "video/x-raw,format=I420,width=96,height=64,framerate=10/1");
  return rig;
}

/* Returns how many files there were. */
static int rig_end(Rig *rig) {
  gst_harness_teardown(rig->harness);
  int count = 0;
  g_autoptr(GDir) files = g_dir_open(rig->folder, 0, NULL);
  for (const char *name; (name = g_dir_read_name(files)); count++) {
    g_autofree char *path = g_build_filename(rig->folder, name, NULL);
    g_unlink(path);
  }
  g_rmdir(rig->folder);
  g_free(rig->folder);
  return count;
}

/* With a `track_id` of 0 the frames are empty. */
static void film(Rig *rig, int count, guint64 track_id) {
  for (int n = 0; n < count; n++) {
    g_autoptr(TdlMeta) meta = test_meta_new(WIDTH, HEIGHT, TDL_STATUS_INFERRED);
    if (track_id != 0)
      test_add_object(meta, "a \"cat\"", 0.9f, (TidlInferBox){80 - n, -5, 30, 30})->track_id =
          track_id;
    GstBuffer *frame = test_frame_new(rig->harness, meta);
    GST_BUFFER_PTS(frame) = rig->n_frames++ * STEP;
    assert_equals_int(gst_harness_push(rig->harness, frame), GST_FLOW_OK);
  }
}

static void expect_file(JsonObject *capture, const char *key, gsize offset, const char *mark) {
  g_autofree char *bytes = NULL;
  gsize size;
  fail_unless(
      g_file_get_contents(json_object_get_string_member(capture, key), &bytes, &size, NULL));
  fail_unless(size > 100 && memcmp(bytes + offset, mark, strlen(mark)) == 0);
}

static void expect_capture(Rig *rig, int track_id, gboolean has_clip) {
  g_autoptr(GstBuffer) line = gst_harness_pull(rig->harness);
  char text[1024] = "";
  gst_buffer_extract(line, 0, text, sizeof text - 1);
  g_autoptr(JsonNode) root = json_from_string(text, NULL);
  JsonObject *capture = json_object_get_object_member(json_node_get_object(root), "capture");
  assert_equals_int(json_object_get_int_member(capture, "track_id"), track_id);
  assert_equals_string(json_object_get_string_member(capture, "label"), "a \"cat\"");
  expect_file(capture, "snapshot", 0, "\xff\xd8\xff");
  assert_equals_int(json_object_has_member(capture, "clip"), has_clip);
  if (has_clip)
    expect_file(capture, "clip", 4, "ftyp");
}

static void end_stream(Rig *rig, guint n_lines) {
  fail_unless(gst_harness_push_event(rig->harness, gst_event_new_eos()));
  assert_equals_int(gst_harness_buffers_in_queue(rig->harness), n_lines);
}

GST_START_TEST(each_track_gets_a_snapshot_and_a_clip) {
  Rig rig = rig_start(0.5);
  film(&rig, 10, 0);
  film(&rig, 5, 1);
  film(&rig, 2, 2); /* Too brief. */
  film(&rig, 35, 0);
  film(&rig, 5, 3);
  end_stream(&rig, 2);
  expect_capture(&rig, 1, TRUE);
  expect_capture(&rig, 3, TRUE);
  assert_equals_int(rig_end(&rig), 4);
}
GST_END_TEST

static gpointer say_down(gpointer harness) {
  GstStructure *status = gst_structure_new(TDL_CAMERA_STATUS, "up", G_TYPE_BOOLEAN, FALSE, NULL);
  gst_harness_push_event(harness, gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM_OOB, status));
  return NULL;
}

GST_START_TEST(a_track_is_reported_once_when_its_camera_fails) {
  Rig rig = rig_start(0);
  film(&rig, 5, 1);
  GThread *camera = g_thread_new("camera", say_down, rig.harness);
  film(&rig, 5, 1);
  g_thread_join(camera);
  expect_capture(&rig, 1, FALSE);
  film(&rig, 5, 1);
  end_stream(&rig, 0);
  assert_equals_int(rig_end(&rig), 1);
}
GST_END_TEST

GST_START_TEST(files_are_kept_at_a_stop_without_an_end_of_stream) {
  Rig rig = rig_start(0.5);
  film(&rig, 5, 1);
  assert_equals_int(rig_end(&rig), 2);
}
GST_END_TEST

static void need_element(const char *name) {
  g_autoptr(GstElementFactory) factory = gst_element_factory_find(name);
  if (factory)
    return;
  g_print("1..0 # SKIP %s is not installed\n", name);
  exit(0);
}

static Suite *events_suite(void) {
  need_element("jpegenc");
  need_element("mp4mux");
  need_element("openh264enc");
  Suite *suite = suite_create("events");
  TCase *cases = tcase_create("events");
  suite_add_tcase(suite, cases);
  tcase_add_test(cases, each_track_gets_a_snapshot_and_a_clip);
  tcase_add_test(cases, a_track_is_reported_once_when_its_camera_fails);
  tcase_add_test(cases, files_are_kept_at_a_stop_without_an_end_of_stream);
  return suite;
}

GST_CHECK_MAIN(events)
