/* Prints the objects and tensors of each frame. It needs only GStreamer:
 *
 *   cc read_meta.c $(pkg-config --cflags --libs gstreamer-1.0)
 */
#include <gst/gst.h>

static const GValueArray *get_list(const GstStructure *structure, const char *field) {
  return g_value_get_boxed(gst_structure_get_value(structure, field));
}

static void print_object(const GstStructure *object) {
  double x, y, width, height;
  gst_structure_get(object, "x", G_TYPE_DOUBLE, &x, "y", G_TYPE_DOUBLE, &y, "width", G_TYPE_DOUBLE,
                    &width, "height", G_TYPE_DOUBLE, &height, NULL);
  g_print("object %s %.0f %.0f %.0f %.0f\n", gst_structure_get_string(object, "label"), x, y, width,
          height);
}

static void print_tensor(const GstStructure *tensor) {
  GstBuffer *data = gst_value_get_buffer(gst_structure_get_value(tensor, "data"));
  GstMapInfo map;
  if (!g_str_equal(gst_structure_get_string(tensor, "type"), "float32") ||
      !gst_buffer_map(data, &map, GST_MAP_READ))
    return;
  const float *values = (const float *)map.data;
  float largest = -G_MAXFLOAT;
  for (gsize i = 0; i < map.size / sizeof *values; i++)
    largest = MAX(largest, values[i]);
  gst_buffer_unmap(data, &map);

  g_print("tensor float32");
  const GValueArray *dims = get_list(tensor, "dims");
  for (guint i = 0; i < dims->n_values; i++)
    g_print(" %d", g_value_get_int(&dims->values[i]));
  g_print(" %.3f\n", largest);
}

static void print_frame(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer unused) {
  const GstStructure *meta =
      gst_custom_meta_get_structure(gst_buffer_get_custom_meta(buffer, "TidlInferMeta"));
  const GValueArray *objects = get_list(meta, "objects");
  for (guint i = 0; i < objects->n_values; i++)
    print_object(gst_value_get_structure(&objects->values[i]));

  const GValueArray *entries = get_list(meta, "entries");
  for (guint i = 0; i < entries->n_values; i++) {
    const GValueArray *tensors = get_list(gst_value_get_structure(&entries->values[i]), "tensors");
    for (guint t = 0; t < tensors->n_values; t++)
      print_tensor(gst_value_get_structure(&tensors->values[t]));
  }
}

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  g_autoptr(GstElement) pipeline =
      gst_parse_launch("videotestsrc pattern=ball num-buffers=3 ! video/x-raw,width=320,height=240"
                       " ! tidlinfer model=ball ! fakesink name=sink signal-handoffs=true",
                       NULL);
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_signal_connect(sink, "handoff", G_CALLBACK(print_frame), NULL);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  g_autoptr(GstMessage) end = gst_bus_timed_pop_filtered(
      GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return GST_MESSAGE_TYPE(end) != GST_MESSAGE_EOS;
}
