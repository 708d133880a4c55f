#include "setup.h"

#include "classes.h"

#include "analytics/zones/outline.h"
#include "base/limits.h"

TdlEngine *tdl_engine_new(const TdlSettings *settings, const TdlEngine *replaced, GError **error) {
  const char *path = g_value_get_string(&settings->values[TDL_PROP_MODEL]);
  if (!path || !*path) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "no model is set; set the model property to an ONNX or TFLite file, a TIDL "
                "config, or a name from the catalogue");
    return NULL;
  }
  g_autoptr(TidlInferOptions) options =
      tdl_settings_to_options(settings, TDL_ENGINE_PROPERTIES, error);
  g_autoptr(TidlInferModel) model = options ? tidlinfer_model_load(path, options, error) : NULL;
  TidlInferPool *old = replaced ? replaced->pool : NULL;
  TidlInferPool *pool = model ? tidlinfer_pool_new_replacing(old, model, options, error) : NULL;
  if (!pool)
    return NULL;

  TdlEngine *engine = g_atomic_rc_box_new(TdlEngine);
  *engine = (TdlEngine){
      .settings = tdl_settings_copy(settings),
      .model = g_steal_pointer(&model),
      .pool = pool,
      .batch_size = g_value_get_uint(&settings->values[TDL_PROP_BATCH_SIZE]),
      .batch_timeout = g_value_get_uint(&settings->values[TDL_PROP_BATCH_TIMEOUT]) * GST_MSECOND,
  };
  engine->name = g_value_get_string(&engine->settings->values[TDL_PROP_MODEL]);
  return engine;
}

TdlEngine *tdl_engine_ref(TdlEngine *engine) {
  return g_atomic_rc_box_acquire(engine);
}

static void clear_engine(TdlEngine *engine) {
  g_object_unref(engine->pool);
  g_object_unref(engine->model);
  tdl_settings_free(engine->settings);
}

void tdl_engine_unref(TdlEngine *engine) {
  g_atomic_rc_box_release_full(engine, (GDestroyNotify)clear_engine);
}

static gboolean parse_tile_count(char *text, int *count) {
  guint64 number;
  if (!g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, TDL_MAX_TILES_A_SIDE, &number, NULL))
    return FALSE;
  *count = (int)number;
  return TRUE;
}

static gboolean read_tiling(const TdlSettings *settings, TdlTiling *tiling, GError **error) {
  const char *text = g_value_get_string(&settings->values[TDL_PROP_TILES]);
  *tiling = (TdlTiling){1, 1, (float)g_value_get_double(&settings->values[TDL_PROP_TILE_OVERLAP])};
  if (!text || !*text)
    return TRUE;
  g_auto(GStrv) parts = g_strsplit_set(text, "xX", -1);
  if (g_strv_length(parts) == 2 && parse_tile_count(parts[0], &tiling->columns) &&
      parse_tile_count(parts[1], &tiling->rows))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "tiles is \"%s\", but must be COLUMNSxROWS with each from 1 to %d, such as 3x2", text,
              TDL_MAX_TILES_A_SIDE);
  return FALSE;
}

static TidlInferDescription *describe(TdlEngine *engine, const TdlSettings *settings,
                                      GError **error) {
  g_autoptr(TidlInferOptions) options =
      tdl_settings_to_options(settings, TDL_DESCRIPTION_PROPERTIES, error);
  return options ? tidlinfer_description_new(engine->model, options, error) : NULL;
}

/* NULL if the description has no such value. */
static char *dup_described(TidlInferDescription *description, const char *name) {
  g_autoptr(GVariant) all = tidlinfer_description_inspect(description);
  g_autoptr(GVariant) entry = g_variant_lookup_value(all, name, G_VARIANT_TYPE_VARDICT);
  char *text = NULL;
  if (entry)
    g_variant_lookup(entry, "value", "s", &text);
  return text;
}

static guint described_max_detections(TidlInferDescription *description) {
  g_autofree char *text = dup_described(description, "max-detections");
  guint64 number;
  if (text && g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT, &number, NULL))
    return (guint)number;
  return G_MAXUINT;
}

static float described_crop_margin(TidlInferDescription *description) {
  g_autofree char *text = dup_described(description, "crop-margin");
  return (float)g_ascii_strtod(text, NULL);
}

static gboolean is_described(TidlInferDescription *description, const char *name,
                             const char *value) {
  g_autofree char *text = dup_described(description, name);
  return g_strcmp0(text, value) == 0;
}

static TdlInputSize described_input_size(TidlInferDescription *description) {
  g_autofree char *size = dup_described(description, "input-size");
  char *cross;
  const int width = (int)g_ascii_strtoll(size, &cross, 10);
  return (TdlInputSize){width, (int)g_ascii_strtoll(cross + 1, NULL, 10)};
}

static float described_line_aspect(TidlInferDescription *description) {
  if (!is_described(description, "decoder", "ctc") ||
      !is_described(description, "fit", "full-height") ||
      !is_described(description, "align", "corners"))
    return 0;
  const TdlInputSize size = described_input_size(description);
  return (float)size.width / (float)size.height;
}

static gboolean has_state(TidlInferDescription *description) {
  g_autoptr(GVariant) report = tidlinfer_description_inspect_outputs(description);
  return g_variant_lookup(report, "recurrent", "b", NULL);
}

TdlSetup *tdl_setup_new(TdlEngine *engine, const TdlSettings *settings, const TdlSetup *previous,
                        TdlProperties changed, GError **error) {
  TdlTiling tiling;
  if (!read_tiling(settings, &tiling, error))
    return NULL;
  g_autoptr(GArray) ignored =
      tdl_areas_parse(g_value_get_string(&settings->values[TDL_PROP_IGNORE]), error);
  if (!ignored) {
    g_prefix_error(error, "ignore: ");
    return NULL;
  }
  TidlInferDescription *description = previous && !(changed & TDL_DESCRIPTION_PROPERTIES)
                                          ? g_object_ref(previous->description)
                                          : describe(engine, settings, error);
  if (!description)
    return NULL;

  const GValue *values = settings->values;
  const guint tiles = tiling.columns * tiling.rows;
  TdlSetup *setup = g_atomic_rc_box_new(TdlSetup);
  *setup = (TdlSetup){
      .settings = tdl_settings_copy(settings),
      .engine = tdl_engine_ref(engine),
      .description = description,
      .decoder = dup_described(description, "decoder"),
      .input_size = described_input_size(description),
      .max_detections = described_max_detections(description),
      .interval = g_value_get_uint(&values[TDL_PROP_INFERENCE_INTERVAL]),
      .skips_still = g_value_get_boolean(&values[TDL_PROP_SKIP_STILL]),
      .on_objects = g_value_get_enum(&values[TDL_PROP_INFERENCE_REGION]) == TDL_REGION_ROI_LIST,
      .is_recurrent = has_state(description),
      .crop_margin = described_crop_margin(description),
      .line_aspect = tiles > 1 ? 0 : described_line_aspect(description),
      .object_classes = tdl_split_labels(g_value_get_string(&values[TDL_PROP_OBJECT_CLASS])),
      .ignored = g_steal_pointer(&ignored),
      .tiling = tiling,
      .views = tiles > 1 ? 1 + tiles : 1,
      .qos = g_value_get_boolean(&values[TDL_PROP_QOS]),
      .post_messages = g_value_get_boolean(&values[TDL_PROP_POST_MESSAGES]),
  };
  if (g_value_get_boolean(&values[TDL_PROP_ATTACH_TENSORS]))
    setup->tensors = tdl_tensor_group_new(description, !setup->on_objects);
  return setup;
}

TdlSetup *tdl_setup_ref(TdlSetup *setup) {
  return g_atomic_rc_box_acquire(setup);
}

void tdl_setup_answer_class_query(const TdlSetup *setup, GstQuery *query) {
  if (g_strcmp0(setup->decoder, "classification") != 0)
    tdl_class_query_answer(query, setup->description, setup->on_objects);
}

static void clear_setup(TdlSetup *setup) {
  g_strfreev(setup->object_classes);
  g_array_unref(setup->ignored);
  g_free(setup->decoder);
  tdl_tensor_group_unref(setup->tensors);
  g_object_unref(setup->description);
  tdl_engine_unref(setup->engine);
  tdl_settings_free(setup->settings);
}

void tdl_setup_unref(TdlSetup *setup) {
  g_atomic_rc_box_release_full(setup, (GDestroyNotify)clear_setup);
}
