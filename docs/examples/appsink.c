/* Prints the tracked objects of each frame that an appsink gives.
 *
 *   cc appsink.c $(pkg-config --cflags --libs tidlinfer-gst-1.0 gstreamer-app-1.0)
 */
#include <gst/app/app.h>
#include <tidlinfer/gst.h>

static void print_objects(GstSample *sample) {
  g_autoptr(TidlInferGstFrame) frame =
      tidlinfer_gst_frame_new(gst_sample_get_buffer(sample), gst_sample_get_caps(sample), NULL);
  g_autoptr(GPtrArray) objects = tidlinfer_gst_frame_list_objects(frame);
  for (guint id = 0; id < objects->len; id++) {
    const TidlInferObject *object = objects->pdata[id];
    g_print("%s %" G_GUINT64_FORMAT " %.0f %.0f %.0f %.0f\n", object->label,
            tidlinfer_gst_frame_get_track_id(frame, (int)id), object->box.x, object->box.y,
            object->box.width, object->box.height);
  }
}

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) pipeline =
      gst_parse_launch("videotestsrc pattern=ball num-buffers=3 ! video/x-raw,width=320,height=240"
                       " ! tidlinfer model=ball ! tidltrack ! appsink name=sink sync=false",
                       &error);
  if (error != NULL) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  gst_element_set_state(pipeline, GST_STATE_PLAYING);

  /* An error does not wake a pull, so wait a little at a time and look at the bus. */
  g_autoptr(GstMessage) failure = NULL;
  do {
    g_autoptr(GstSample) sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink), GST_SECOND / 10);
    if (sample != NULL)
      print_objects(sample);
    failure = gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR);
  } while (failure == NULL && !gst_app_sink_is_eos(GST_APP_SINK(sink)));
  gst_element_set_state(pipeline, GST_STATE_NULL);

  if (failure != NULL) {
    gst_message_parse_error(failure, &error, NULL);
    g_printerr("%s\n", error->message);
  }
  return failure != NULL;
}
