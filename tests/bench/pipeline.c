/* Plays a pipeline to its end: bench-pipeline DESCRIPTION
 * Prints the milliseconds of processor time from its start to its stop, in all threads, and the
 * process's peak memory in KiB. */
#include <gst/gst.h>
#include <time.h>

#include "resident.h"

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  if (argc != 2) {
    g_printerr("usage: bench-pipeline DESCRIPTION\n");
    return 2;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) pipeline =
      gst_parse_launch_full(argv[1], NULL, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  if (!pipeline) {
    g_printerr("%s\n", error->message);
    return 2;
  }

  const clock_t start = clock();
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  g_autoptr(GstMessage) end =
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE,
                                 GST_MESSAGE_EOS | GST_MESSAGE_WARNING | GST_MESSAGE_ERROR);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  if (GST_MESSAGE_TYPE(end) != GST_MESSAGE_EOS) {
    gst_printerrln("%" GST_PTR_FORMAT, end);
    return 1;
  }
  g_print("%f %ld\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC, resident_kib("VmHWM:"));
  return 0;
}
