/* A whole pipeline, short enough to run under an emulator. */
#include <gst/video/video.h>

enum { FRAMES = 3, BALL_SIZE = 40, SLACK = 3 };

/* The middle of the bright pixels. */
static void find_ball(GstSample *sample, double middle[2]) {
  GstVideoInfo info;
  GstVideoFrame frame;
  g_assert_true(gst_video_info_from_caps(&info, gst_sample_get_caps(sample)));
  g_assert_true(gst_video_frame_map(&frame, &info, gst_sample_get_buffer(sample), GST_MAP_READ));
  double sums[2] = {0}, count = 0;
  const guint8 *row = GST_VIDEO_FRAME_PLANE_DATA(&frame, 0);
  for (int y = 0; y < info.height; y++, row += GST_VIDEO_FRAME_PLANE_STRIDE(&frame, 0)) {
    for (int x = 0; x < info.width; x++) {
      const gboolean bright = row[x] > 128;
      sums[0] += bright * (x + 0.5);
      sums[1] += bright * (y + 0.5);
      count += bright;
    }
  }
  gst_video_frame_unmap(&frame);
  middle[0] = sums[0] / count;
  middle[1] = sums[1] / count;
}

static void check_sample(GstSample *sample) {
  GstCustomMeta *meta = gst_buffer_get_custom_meta(gst_sample_get_buffer(sample), "TidlInferMeta");
  g_assert_nonnull(meta);
  const GValueArray *objects =
      g_value_get_boxed(gst_structure_get_value(gst_custom_meta_get_structure(meta), "objects"));
  g_assert_cmpuint(objects->n_values, ==, 1);
  const GstStructure *object = gst_value_get_structure(&objects->values[0]);
  g_assert_cmpstr(gst_structure_get_string(object, "label"), ==, "ball");

  double middle[2];
  find_ball(sample, middle);
  for (int axis = 0; axis < 2; axis++) {
    double start, size;
    g_assert_true(gst_structure_get_double(object, axis == 0 ? "x" : "y", &start));
    g_assert_true(gst_structure_get_double(object, axis == 0 ? "width" : "height", &size));
    g_assert_cmpfloat_with_epsilon(start + size / 2, middle[axis], SLACK);
    g_assert_cmpfloat_with_epsilon(size, BALL_SIZE, 2 * SLACK);
  }
}

static void test_finds_the_ball(void) {
  g_autoptr(GError) error = NULL;
  g_autofree char *text = g_strdup_printf(
      "videotestsrc pattern=ball num-buffers=%d ! video/x-raw,format=NV12,width=480,height=360 ! "
      "tidlinfer model=ball ! appsink name=sink sync=false",
      FRAMES);
  g_autoptr(GstElement) pipeline = gst_parse_launch(text, &error);
  g_assert_no_error(error);
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_assert_cmpint(gst_element_set_state(pipeline, GST_STATE_PLAYING), !=, GST_STATE_CHANGE_FAILURE);
  for (int i = 0; i < FRAMES; i++) {
    g_autoptr(GstSample) sample = NULL;
    g_signal_emit_by_name(sink, "try-pull-sample", 300 * GST_SECOND, &sample);
    g_assert_nonnull(sample);
    check_sample(sample);
  }
  gst_element_set_state(pipeline, GST_STATE_NULL);
}

int main(int argc, char **argv) {
  gst_init(NULL, NULL);
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/pipeline/finds-the-ball", test_finds_the_ball);
  return g_test_run();
}
