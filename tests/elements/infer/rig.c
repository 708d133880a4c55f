#include "rig.h"

#include <math.h>

GstElement *infer_new(const char *model, const char *properties) {
  g_autofree char *description = g_strconcat("tidlinfer ", properties, NULL);
  GstElement *element = gst_parse_launch_full(description, NULL, GST_PARSE_FLAG_FATAL_ERRORS, NULL);
  fail_unless(element != NULL, "cannot make %s", description);
  const gboolean as_it_is = !model || g_path_is_absolute(model) || g_str_equal(model, "ball");
  g_object_set(element, "model", as_it_is ? model : test_model(model), NULL);
  return gst_object_ref_sink(element);
}

static void note_update(GstElement *element, int status, const char *path, GAsyncQueue *updates) {
  g_async_queue_push(updates, g_strdup_printf("%d %s", status, path));
}

static Rig *rig_make(const char *model, const char *properties, gboolean live) {
  static int streams;
  Rig *rig = g_new(Rig, 1);
  *rig = (Rig){
      .element = infer_new(model, properties),
      .bus = gst_bus_new(),
      .stream = g_atomic_int_add(&streams, 1),
      .updates = g_async_queue_new_full(g_free),
  };
  gst_element_set_bus(rig->element, rig->bus);
  g_signal_connect(rig->element, "model-updated", G_CALLBACK(note_update), rig->updates);
  if (gst_element_set_state(rig->element, GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE)
    expect_message(rig->bus, GST_MESSAGE_ERROR, "(no error)", NULL);
  rig->harness = gst_harness_new_with_element(rig->element, "sink", "src");
  gst_harness_set_live(rig->harness, live);
  rig_set_caps(rig, SMALL_CAPS);
  return rig;
}

Rig *rig_new(const char *model, const char *properties, ...) {
  va_list arguments;
  va_start(arguments, properties);
  g_autofree char *text = g_strdup_vprintf(properties, arguments);
  va_end(arguments);
  return rig_make(model, text, FALSE);
}

Rig *rig_new_live(const char *model, const char *properties) {
  return rig_make(model, properties, TRUE);
}

void rig_free(Rig *rig) {
  gst_harness_teardown(rig->harness);
  gst_bus_set_flushing(rig->bus, TRUE);
  gst_object_unref(rig->element);
  gst_object_unref(rig->bus);
  g_async_queue_unref(rig->updates);
  g_free(rig);
}

void rig_set_caps(Rig *rig, const char *text) {
  GstCaps *caps = gst_caps_from_string(text);
  fail_unless(gst_video_info_from_caps(&rig->info, caps));
  gst_harness_set_src_caps(rig->harness, caps);
}

void rig_set_size(Rig *rig, const char *format, int width, int height) {
  g_autofree char *caps = g_strdup_printf("video/x-raw,format=%s,width=%d,height=%d,framerate=25/1",
                                          format, width, height);
  rig_set_caps(rig, caps);
}

void rig_send(Rig *rig, GstEvent *event) {
  fail_unless(gst_harness_push_event(rig->harness, event));
}

void rig_flush(Rig *rig) {
  test_flush(rig->harness);
  for (GstBuffer *early; (early = gst_harness_try_pull(rig->harness));)
    gst_buffer_unref(early);
  rig->pulled = rig->pushed;
}

void rig_drain(Rig *rig) {
  g_autoptr(GstQuery) query = gst_query_new_drain();
  gst_pad_peer_query(rig->harness->srcpad, query);
}

void frame_colour(guint stream, guint number, guint8 rgb[3]) {
  rgb[0] = (guint8)(number * 5);
  rgb[1] = (guint8)(number / 50 * 5);
  rgb[2] = (guint8)(stream * 5);
}

GstBuffer *rig_black_frame(Rig *rig) {
  GstBuffer *buffer = gst_buffer_new_allocate(NULL, rig->info.size, NULL);
  gst_buffer_memset(buffer, 0, 0, rig->info.size);
  return buffer;
}

void rig_draw_box(Rig *rig, GstBuffer *buffer, TidlInferBox box, guint32 rgb) {
  GstMapInfo map;
  fail_unless(gst_buffer_map(buffer, &map, GST_MAP_WRITE));
  for (int y = (int)box.y; y < box.y + box.height; y++) {
    for (int x = (int)box.x; x < box.x + box.width; x++)
      GST_WRITE_UINT24_BE(map.data + (gsize)y * rig->info.stride[0] + (gsize)x * 3, rgb);
  }
  gst_buffer_unmap(buffer, &map);
}

void rig_draw_ball(Rig *rig, GstBuffer *buffer, float x, float y, float radius) {
  for (int row = (int)(y - radius); row < y + radius; row++) {
    const float rise = row + 0.5f - y, half = sqrtf(fmaxf(radius * radius - rise * rise, 0));
    rig_draw_box(rig, buffer, (TidlInferBox){roundf(x - half), row, roundf(2 * half), 1}, 0xffffff);
  }
}

static GstBuffer *number(Rig *rig, GstBuffer *buffer) {
  GST_BUFFER_OFFSET(buffer) = rig->pushed;
  GST_BUFFER_PTS(buffer) = rig->pushed++ * FRAME_TIME;
  GST_BUFFER_DURATION(buffer) = FRAME_TIME;
  return buffer;
}

void rig_paint(Rig *rig, GstBuffer *buffer) {
  guint8 rgb[3];
  frame_colour(rig->stream, rig->pushed, rgb);
  rig_draw_box(rig, number(rig, buffer), (TidlInferBox){0, 0, rig->info.width, rig->info.height},
               GST_READ_UINT24_BE(rgb));
}

GstBuffer *rig_next_frame(Rig *rig) {
  GstBuffer *buffer = rig_black_frame(rig);
  rig_paint(rig, buffer);
  return buffer;
}

void rig_push(Rig *rig, guint count) {
  for (guint i = 0; i < count; i++)
    assert_equals_int(gst_harness_push(rig->harness, rig_next_frame(rig)), GST_FLOW_OK);
}

TdlMeta *rig_pull(Rig *rig) {
  g_autoptr(GstBuffer) buffer = gst_harness_pull(rig->harness);
  fail_unless(buffer != NULL, "frame %u never came", rig->pulled);
  assert_equals_uint64(GST_BUFFER_OFFSET(buffer), rig->pulled);
  rig->pulled++;
  GstCustomMeta *custom = gst_buffer_get_custom_meta(buffer, TDL_META_NAME);
  fail_unless(custom != NULL);
  int width, height;
  fail_unless(gst_structure_get(gst_custom_meta_get_structure(custom), "width", G_TYPE_INT, &width,
                                "height", G_TYPE_INT, &height, NULL));
  return tdl_meta_read(buffer, width, height);
}

TdlMeta *rig_infer(Rig *rig, GstBuffer *buffer) {
  assert_equals_int(gst_harness_push(rig->harness, number(rig, buffer)), GST_FLOW_OK);
  return rig_pull(rig);
}

const float *entry_values(const TdlMetaEntry *entry, gsize count) {
  fail_unless(entry->status == TDL_STATUS_INFERRED, "not inferred: %s", entry->error);
  fail_unless(entry->tensors->len > 0);
  const TdlMetaTensor *tensor = &g_array_index(entry->tensors, TdlMetaTensor, 0);
  assert_equals_string(tensor->type, "float32");
  GstMapInfo map;
  fail_unless(gst_buffer_map(tensor->data, &map, GST_MAP_READ));
  assert_equals_uint64(map.size, count * sizeof(float));
  const float *values = (const float *)map.data;
  gst_buffer_unmap(tensor->data, &map);
  return values;
}

void assert_colour(const TdlMetaEntry *entry, const guint8 rgb[3], int sign, float tolerance) {
  const float *means = entry_values(entry, 3);
  for (int c = 0; c < 3; c++)
    fail_unless(fabsf(means[c] - sign * rgb[c]) <= tolerance, "channel %d is %g, not %d", c,
                means[c], sign * rgb[c]);
}

void rig_expect_signed(Rig *rig, guint count, int sign) {
  for (guint i = 0; i < count; i++) {
    guint8 rgb[3];
    frame_colour(rig->stream, rig->pulled, rgb);
    g_autoptr(TdlMeta) meta = rig_pull(rig);
    assert_equals_int(meta->entries->len, 1);
    assert_colour(TDL_META_ENTRY(meta, 0), rgb, sign, 0.1f);
  }
}

void rig_expect(Rig *rig, guint count) {
  rig_expect_signed(rig, count, 1);
}

void rig_expect_status(Rig *rig, guint count, TdlStatus status) {
  for (guint i = 0; i < count; i++) {
    g_autoptr(TdlMeta) meta = rig_pull(rig);
    assert_equals_int(meta->entries->len, 1);
    const TdlMetaEntry *entry = TDL_META_ENTRY(meta, 0);
    fail_unless(entry->status == status, "frame %u has status %d, not %d", rig->pulled - 1,
                entry->status, status);
    assert_equals_int(entry->tensors->len > 0, status == TDL_STATUS_INFERRED);
  }
}

void rig_expect_event(Rig *rig, GstEventType type) {
  for (;;) {
    g_autoptr(GstEvent) event = gst_harness_pull_event(rig->harness);
    fail_unless(event != NULL, "no %s came", gst_event_type_get_name(type));
    if (GST_EVENT_TYPE(event) == type)
      return;
  }
}

void rig_expect_update(Rig *rig, int status, const char *path) {
  g_autofree char *expected = g_strdup_printf("%d %s", status, path);
  g_autofree char *update = g_async_queue_timeout_pop(rig->updates, PATIENCE / GST_USECOND);
  assert_equals_string(update, expected);
}

guint64 rig_stat(Rig *rig, const char *field) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig->element, "stats", &stats, NULL);
  guint64 value;
  fail_unless(gst_structure_get_uint64(stats, field, &value));
  return value;
}

guint64 rig_batches(Rig *rig, guint size) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig->element, "stats", &stats, NULL);
  const GValueArray *sizes = g_value_get_boxed(gst_structure_get_value(stats, "batch-sizes"));
  return size <= sizes->n_values ? g_value_get_uint64(&sizes->values[size - 1]) : 0;
}

gulong rig_block(Rig *rig) {
  return gst_pad_add_probe(GST_PAD_PEER(rig->harness->sinkpad),
                           GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER, NULL, NULL, NULL);
}

void rig_unblock(Rig *rig, gulong probe) {
  gst_pad_remove_probe(GST_PAD_PEER(rig->harness->sinkpad), probe);
}

void rig_wait_until_blocked(Rig *rig) {
  wait_until(gst_pad_is_blocking(GST_PAD_PEER(rig->harness->sinkpad)));
}

void assert_near_box(TidlInferBox box, TidlInferBox expected, float tolerance) {
  fail_unless(fabsf(box.x - expected.x) <= tolerance && fabsf(box.y - expected.y) <= tolerance &&
                  fabsf(box.x + box.width - expected.x - expected.width) <= tolerance &&
                  fabsf(box.y + box.height - expected.y - expected.height) <= tolerance,
              "the box is %g,%g %gx%g, not %g,%g %gx%g", box.x, box.y, box.width, box.height,
              expected.x, expected.y, expected.width, expected.height);
}

void expect_message(GstBus *bus, GstMessageType type, ...) {
  g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(bus, PATIENCE, type);
  fail_unless(message != NULL, "no %s came", gst_message_type_get_name(type));
  g_autoptr(GError) error = NULL;
  (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(message, &error,
                                                                                    NULL);
  va_list texts;
  va_start(texts, type);
  for (const char *text; (text = va_arg(texts, const char *));)
    fail_unless(strstr(error->message, text), "\"%s\" is not in \"%s\"", text, error->message);
  va_end(texts);
}

void expect_refusal(GstElement *element, const char *text, const char *more) {
  g_autoptr(GstBus) bus = gst_bus_new();
  gst_element_set_bus(element, bus);
  assert_equals_int(gst_element_set_state(element, GST_STATE_PLAYING), GST_STATE_CHANGE_FAILURE);
  expect_message(bus, GST_MESSAGE_ERROR, text, more, NULL);
  gst_element_set_state(element, GST_STATE_NULL);
  gst_bus_set_flushing(bus, TRUE);
  gst_element_set_bus(element, NULL);
}

GstElement *pipeline_new(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *description = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autoptr(GError) error = NULL;
  GstElement *pipeline = gst_parse_launch(description, &error);
  fail_if(error != NULL, "%s", error ? error->message : "");
  return gst_object_ref_sink(pipeline);
}

void pipeline_wait_for_eos(GstElement *pipeline) {
  g_autoptr(GstMessage) end = gst_bus_timed_pop_filtered(
      GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  g_autoptr(GError) error = NULL;
  if (GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR)
    gst_message_parse_error(end, &error, NULL);
  fail_if(error != NULL, "%s", error ? error->message : "");
}

static GstPadProbeReturn count_frame(GstPad *pad, GstPadProbeInfo *info, gpointer count) {
  g_atomic_int_inc((int *)count);
  return GST_PAD_PROBE_OK;
}

void pipeline_count(GstElement *pipeline, const char *name, int *count) {
  g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(pipeline), name);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, count_frame, count, NULL);
}

guint count_threads(void) {
  g_thread_pool_stop_unused_threads();
  g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
  guint count = 0;
  while (g_dir_read_name(threads))
    count++;
  return count;
}

Suite *infer_suite_new(const char *name, TCase **cases) {
  tdl_meta_register();
  Suite *suite = suite_create(name);
  *cases = tcase_create(name);
  tcase_add_unchecked_fixture(*cases, test_models_create, test_models_remove);
  suite_add_tcase(suite, *cases);
  return suite;
}
