/* `tidlblur` on chequered frames. A place counts as hidden if its chequers are gone. */
#include "findings.h"

#define WIDTH 161
#define HEIGHT 121
#define STRIDE GST_ROUND_UP_4(WIDTH)
#define CONTRAST 60
#define CAPS "video/x-raw,format=GRAY8,width=161,height=121,framerate=10/1"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstHarness, gst_harness_teardown)

static GstHarness *rig_new(const char *elements) {
  GstHarness *harness = gst_harness_new_parse(elements);
  gst_harness_set_src_caps_str(harness, CAPS);
  return harness;
}

/* Takes `meta`, which may be NULL. */
static GstBuffer *chequers_new(GstHarness *harness, TdlMeta *meta) {
  g_autoptr(TdlMeta) owned = meta;
  GstBuffer *frame = test_frame_new(harness, owned);
  GstMapInfo map;
  fail_unless(gst_buffer_map(frame, &map, GST_MAP_WRITE));
  for (gsize i = 0; i < map.size; i++)
    map.data[i] = (guint8)((i / STRIDE + i % STRIDE) % 2 * CONTRAST);
  gst_buffer_unmap(frame, &map);
  return frame;
}

static gboolean is_hidden(GstBuffer *frame, gsize x, gsize y) {
  guint8 pair[2];
  fail_unless(gst_buffer_extract(frame, y * STRIDE + x, pair, sizeof pair) == sizeof pair);
  return ABS(pair[0] - pair[1]) < CONTRAST / 4;
}

static TdlMeta *people_new(const TidlInferBox *boxes, int count) {
  TdlMeta *meta = test_meta_new(WIDTH, HEIGHT, TDL_STATUS_INFERRED);
  for (int i = 0; i < count; i++)
    test_add_object(meta, "person", 0.9f, boxes[i]);
  return meta;
}

static GstBuffer *blur(GstHarness *harness, TdlMeta *meta) {
  return gst_harness_push_and_pull(harness, chequers_new(harness, meta));
}

GST_START_TEST(objects_at_the_borders_are_hidden_on_a_copy) {
  static const TidlInferBox boxes[] = {{-10, -10, 30, 30}, {140, 100, 90, 90}, {80, 0, 0.1f, 0.1f}};
  g_autoptr(GstHarness) harness = rig_new("tidlblur");
  g_autoptr(GstBuffer) shared = chequers_new(harness, people_new(boxes, G_N_ELEMENTS(boxes)));
  g_autoptr(GstBuffer) frame = gst_harness_push_and_pull(harness, gst_buffer_ref(shared));
  fail_unless(is_hidden(frame, 0, 0) && is_hidden(frame, WIDTH - 2, HEIGHT - 1));
  fail_if(is_hidden(frame, 80, 60) || is_hidden(shared, 0, 0));
}
GST_END_TEST

/* The mask is the right half of its box. */
GST_START_TEST(a_mask_is_hidden_or_else_all_around_it) {
  static const TidlInferBox box = {40, 20, 80, 80};
  const gboolean background = __i__;
  g_autoptr(GstHarness) harness =
      rig_new(background ? "tidlblur background=true" : "tidlblur shape=mask");
  TdlMeta *meta = people_new(&box, 1);
  test_set_mask(TDL_META_OBJECT(meta, 0), &(TidlInferMask){box, 2, 2, 2, (guint32[]){2, 2}});
  g_autoptr(GstBuffer) frame = blur(harness, meta);
  assert_equals_int(is_hidden(frame, 100, 60), !background);
  assert_equals_int(is_hidden(frame, 55, 60), background);
  assert_equals_int(is_hidden(frame, 5, 5), background);
}
GST_END_TEST

/* Without timestamps, ten frames make the second that it is held for. */
GST_START_TEST(someone_who_is_missed_behind_another_stays_hidden) {
  static const TidlInferBox boxes[] = {{60, 40, 60, 80}, {70, 10, 40, 80}};
  g_autoptr(GstHarness) harness = rig_new("tidlblur");
  for (int n = 0; n < 13; n++) {
    g_autoptr(GstBuffer) frame = blur(harness, people_new(boxes, n == 0 ? 2 : 1));
    fail_unless(is_hidden(frame, 90, 15) == (n <= 10), "frame %d", n);
  }
}
GST_END_TEST

/* The car is a truck's repeat, and then the only sighting of a track that is usually a truck. */
GST_START_TEST(an_object_that_the_tracker_relabels_or_drops_is_hidden) {
  static const TidlInferBox box = {40, 20, 80, 80};
  g_autoptr(GstHarness) harness = rig_new("tidltrack ! tidlblur object-class=car hold-time=0");
  for (int n = 0; n < 7; n++) {
    TdlMeta *meta = test_meta_new(WIDTH, HEIGHT, TDL_STATUS_INFERRED);
    const gboolean has_car = n == 4 || n == 6;
    if (n < 6)
      test_add_object(meta, "truck", 0.9f, box);
    if (has_car)
      test_add_object(meta, "car", 0.8f, box);
    g_autoptr(GstBuffer) frame = blur(harness, meta);
    g_autoptr(TdlMeta) tracked = tdl_meta_read(frame, WIDTH, HEIGHT);
    assert_equals_int(tracked->objects->len, 1);
    assert_equals_string(TDL_META_OBJECT(tracked, 0)->label, "truck");
    fail_unless(is_hidden(frame, 80, 60) == has_car, "frame %d", n);
  }
}
GST_END_TEST

static GstPadProbeReturn drop_first(GstPad *pad, GstPadProbeInfo *info, gpointer has_dropped) {
  return g_atomic_int_compare_and_exchange((int *)has_dropped, FALSE, TRUE) ? GST_PAD_PROBE_DROP
                                                                            : GST_PAD_PROBE_OK;
}

/* In the first frame that tidlblur gets, the second model has looked at nothing. As a cascade it
 * had nothing to look at. */
GST_START_TEST(a_frame_that_one_of_two_models_skipped_is_hidden_whole) {
  const gboolean is_cascade = __i__;
  g_autofree char *elements = g_strdup_printf(
      "tidlinfer model=ball device=cpu ! tidlinfer model=ball device=cpu inference-interval=2 "
      "inference-region=%s ! tidlblur",
      is_cascade ? "roi-list" : "full-frame");
  int has_dropped = FALSE;
  g_autoptr(GstHarness) harness = rig_new(elements);
  g_autoptr(GstElement) element = gst_harness_find_element(harness, "tidlblur");
  gst_pad_add_probe(element->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, drop_first, &has_dropped,
                    NULL);
  gst_harness_push(harness, chequers_new(harness, NULL));
  g_autoptr(GstBuffer) frame = blur(harness, NULL);
  assert_equals_int(is_hidden(frame, 80, 60), !is_cascade);
}
GST_END_TEST

static TdlMeta *undecoded_new(const TidlInferBox *boxes, int count) {
  TdlMeta *meta = people_new(boxes, count);
  const TdlMetaTensor tensor = {g_strdup("y"), g_strdup("float32"),
                                g_array_new(FALSE, FALSE, sizeof(int)), gst_buffer_new()};
  TDL_META_ENTRY(meta, 0)->decoder = g_strdup("none");
  g_array_append_val(TDL_META_ENTRY(meta, 0)->tensors, tensor);
  return meta;
}

GST_START_TEST(tensors_alone_are_hidden_whole_until_a_decoder_shows_itself) {
  static const TidlInferBox box = {40, 20, 40, 40};
  g_autoptr(GstHarness) harness = rig_new("tidlblur");
  for (int n = 0; n < 4; n++) {
    g_autoptr(GstBuffer) frame = blur(harness, undecoded_new(&box, n == 2));
    fail_unless(is_hidden(frame, 120, 100) == (n < 2), "frame %d", n);
  }
}
GST_END_TEST

/* The group takes the label away from the blur, or from a cascade before it. */
GST_START_TEST(frames_are_hidden_whole_while_a_live_change_takes_the_label_away) {
  g_autoptr(GstHarness) harness = rig_new(
      __i__ ? "tidlinfer name=first model=ball device=cpu ! tidlblur object-class=ball"
            : "tidlinfer name=first model=ball device=cpu ! tidlinfer model=ball device=cpu "
              "inference-region=roi-list object-class=ball ! tidlblur");
  g_autoptr(GstElement) first = gst_bin_get_by_name(GST_BIN(harness->element), "first");
  for (int n = 0; n < 6; n++) {
    const gboolean is_away = n == 2 || n == 3;
    if (n % 2 == 0)
      g_object_set(first, "class-groups", is_away ? "toy: ball" : NULL, NULL);
    g_autoptr(GstBuffer) frame = blur(harness, NULL);
    fail_unless(is_hidden(frame, 80, 60) == is_away, "frame %d", n);
  }
}
GST_END_TEST

static gpointer change_properties(gpointer element) {
  for (int n = 0; n < 200; n++)
    g_object_set(element, "object-class", n % 2 ? "person" : "person,car", "margin", n / 1e3, NULL);
  return NULL;
}

GST_START_TEST(properties_can_change_while_frames_flow) {
  static const TidlInferBox box = {40, 20, 40, 40};
  g_autoptr(GstHarness) harness = rig_new("tidlblur");
  g_autoptr(GstElement) element = gst_harness_find_element(harness, "tidlblur");
  GThread *thread = g_thread_new("properties", change_properties, element);
  for (int n = 0; n < 50; n++) {
    g_autoptr(GstBuffer) frame = blur(harness, people_new(&box, 1));
    fail_unless(is_hidden(frame, 60, 40) && !is_hidden(frame, 120, 100));
  }
  g_thread_join(thread);
}
GST_END_TEST

static Suite *blur_suite(void) {
  Suite *suite = suite_create("blur");
  TCase *cases = tcase_create("blur");
  suite_add_tcase(suite, cases);
  tcase_add_test(cases, objects_at_the_borders_are_hidden_on_a_copy);
  tcase_add_loop_test(cases, a_mask_is_hidden_or_else_all_around_it, 0, 2);
  tcase_add_test(cases, someone_who_is_missed_behind_another_stays_hidden);
  tcase_add_test(cases, an_object_that_the_tracker_relabels_or_drops_is_hidden);
  tcase_add_loop_test(cases, a_frame_that_one_of_two_models_skipped_is_hidden_whole, 0, 2);
  tcase_add_test(cases, tensors_alone_are_hidden_whole_until_a_decoder_shows_itself);
  tcase_add_loop_test(cases, frames_are_hidden_whole_while_a_live_change_takes_the_label_away, 0,
                      2);
  tcase_add_test(cases, properties_can_change_while_frames_flow);
  return suite;
}

GST_CHECK_MAIN(blur)
