/* Joins the sources of a model's description with its decoder. */
#include "model/description.h"

#include <string.h>

#include "model/classes.h"
#include "model/guess.h"
#include "model/inputs.h"
#include "model/model.h"
#include "model/options.h"
#include "model/outputs.h"
#include "model/structure.h"
#include "vision/decoders/candidates.h"
#include "vision/decoders/registry.h"

struct _TidlInferDescription {
  GObject parent;
  TdlFeed feed;
  TidlInferOptions *values;
  GHashTable *origins; /* From option name to origin; both are static strings. */
  const TdlDecoder *decoder;
  const TdlDecoder *family; /* The decoder that fits, even if none is wanted. */
  TdlReading reading;
  GPtrArray *labels;
  TdlDecodeSettings settings;
};

G_DEFINE_TYPE(TidlInferDescription, tidlinfer_description, G_TYPE_OBJECT)

static const TdlSetting defaults[] = {
    {"pad-value", "0"},        {"crop-fraction", "1"},    {"crop-margin", "0"},
    {"align", "none"},         {"resize", "bilinear"},    {"threshold", "0.5"},
    {"iou-threshold", "0.45"}, {"max-detections", "300"}, {NULL}};

/* A wrong guess at one of these gives wrong results. The rest are a matter of taste. */
static const char *const guessed_options[] = {"decoder", "channel-order", "mean",
                                              "std",     "fit",           NULL};

static void tidlinfer_description_finalize(GObject *object) {
  TidlInferDescription *self = TIDLINFER_DESCRIPTION(object);
  g_clear_object(&self->feed.model);
  g_clear_pointer(&self->feed.filled, g_ptr_array_unref);
  g_clear_pointer(&self->feed.state_sources, g_array_unref);
  tidlinfer_options_free(self->values);
  g_hash_table_unref(self->origins);
  g_free(self->reading.plan);
  g_clear_pointer(&self->labels, g_ptr_array_unref);
  g_clear_pointer(&self->settings.classes, g_hash_table_unref);
  g_clear_pointer(&self->settings.groups, g_hash_table_unref);
  G_OBJECT_CLASS(tidlinfer_description_parent_class)->finalize(object);
}

static void tidlinfer_description_class_init(TidlInferDescriptionClass *class) {
  G_OBJECT_CLASS(class)->finalize = tidlinfer_description_finalize;
}

static void tidlinfer_description_init(TidlInferDescription *self) {
  self->values = tidlinfer_options_new();
  self->origins = g_hash_table_new(g_str_hash, g_str_equal);
}

static const char *value_of(TidlInferDescription *self, const char *name) {
  return tidlinfer_options_get(self->values, name);
}

static gboolean comes_from(TidlInferDescription *self, const char *name, const char *origin) {
  return g_strcmp0(g_hash_table_lookup(self->origins, name), origin) == 0;
}

/* `normalize` stands for both `mean` and `std`, so one source's word shuts out another's numbers.
 */
static gboolean is_settled(TidlInferDescription *self, const char *name) {
  if (strcmp(name, "normalize") == 0 && value_of(self, "mean") != NULL &&
      value_of(self, "std") != NULL)
    return TRUE;
  if ((strcmp(name, "mean") == 0 || strcmp(name, "std") == 0) &&
      value_of(self, "normalize") != NULL)
    return TRUE;
  return value_of(self, name) != NULL;
}

static void settle(TidlInferDescription *self, const char *name, const char *value,
                   const char *origin) {
  if (tidlinfer_options_set(self->values, name, value, NULL))
    g_hash_table_insert(self->origins, (char *)name, (char *)origin);
}

/* Sets a value unless an earlier source has. `auto` is no value. */
static void offer(TidlInferDescription *self, const char *name, const char *value,
                  const char *origin) {
  if (value == NULL || is_settled(self, name) ||
      (strcmp(name, "decoder") == 0 && strcmp(value, "auto") == 0))
    return;
  if (strcmp(origin, "guess") == 0 && !g_strv_contains(guessed_options, name))
    origin = "default";
  settle(self, name, value, origin);
}

static void offer_all(TidlInferDescription *self, const TidlInferOptions *options,
                      const char *origin) {
  const char *name;
  for (guint i = 0; (name = tdl_described_option(i)) != NULL; i++)
    offer(self, name, tidlinfer_options_get(options, name), origin);
}

static gboolean fail_with(const GError *cause, GError **error) {
  g_propagate_error(error, g_error_copy(cause));
  return FALSE;
}

static gboolean find_image_input(TidlInferDescription *self, TdlModelView *view, GError **error) {
  const TdlGraph *graph = tdl_model_graph(self->feed.model);
  if (graph->inputs->len == 0) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                "it has no input, so no picture can go to it");
    return FALSE;
  }
  const TdlType *type = &tdl_picture_input(graph)->type;
  TdlImageAxes *axes = &self->feed.axes;
  if (!tdl_shape_image_axes(&type->shape, axes)) {
    g_autofree char *actual = tdl_type_to_string(type);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                "its input is %s, not one picture of 1 or 3 channels (1xCxHxW or 1xHxWxC); give "
                "it tensors instead, as `tidlinfer eval` does",
                actual);
    return FALSE;
  }
  view->width = self->feed.width = type->shape.dims[axes->x];
  view->height = self->feed.height = type->shape.dims[axes->y];
  view->channels = axes->channel >= 0 ? type->shape.dims[axes->channel] : 1;
  view->channels_first = axes->channel < axes->x;
  g_autofree char *size = g_strdup_printf("%dx%d", view->width, view->height);
  offer(self, "input-size", size, tdl_model_sources(self->feed.model)->size_origin);
  self->feed.state_sources = tdl_state_sources(graph);
  self->feed.filled = tdl_fill_inputs(graph, view->width, view->height, error);
  return self->feed.filled != NULL;
}

static gboolean find_labels(TidlInferDescription *self, const TidlInferOptions *options,
                            GError **error) {
  const char *path = tidlinfer_options_get(options, "labels-file");
  if (path != NULL)
    return (self->labels = tdl_model_read_labels(self->feed.model, path, error)) != NULL;
  const TdlModelSources *all = tdl_model_sources(self->feed.model);
  const struct {
    const TdlModelSource *source;
    const char *origin;
  } sources[] = {{&all->modelinfo, "modelinfo"},
                 {&all->folder, "folder"},
                 {&all->metadata, "metadata"},
                 {&all->publisher, "publisher"}};
  for (gsize i = 0; i < G_N_ELEMENTS(sources) && self->labels == NULL; i++) {
    const TdlModelSource *source = sources[i].source;
    if (source == &all->folder && all->stated->has_dictionary)
      continue;
    if (source->labels_error != NULL)
      return fail_with(source->labels_error, error);
    if (source->labels == NULL)
      continue;
    self->labels = g_ptr_array_ref(source->labels);
    offer(self, "labels-file", tdl_options_word(source->options, "labels-file", "(built in)"),
          sources[i].origin);
  }
  return TRUE;
}

static gboolean choose_decoder(TidlInferDescription *self, TdlModelView view, GError **error) {
  const TdlGraph *graph = tdl_model_graph(self->feed.model);
  const TdlModelSources *sources = tdl_model_sources(self->feed.model);
  g_autofree TdlType *outputs = tdl_output_types(graph);
  view.outputs = outputs;
  view.n_outputs = graph->outputs->len;
  while (view.n_outputs > 1 && tdl_is_state_output(self->feed.state_sources, view.n_outputs - 1))
    view.n_outputs--;
  view.n_classes = sources->stated->n_classes;
  if (view.n_classes == 0 && self->labels != NULL)
    view.n_classes = (int)self->labels->len;
  if (view.n_classes == 0)
    view.n_classes = sources->published_classes;
  view.n_keypoints = sources->stated->n_keypoints;
  view.keypoint_size = sources->stated->keypoint_size;
  view.centred_boxes = sources->stated->centred_boxes;
  view.is_multi_label = sources->is_multi_label;
  tdl_survey_structure(graph, &view);

  const char *named = value_of(self, "decoder");
  if (named != NULL && (self->decoder = tdl_find_decoder(named)) != NULL) {
    view.named = TRUE;
    self->family = self->decoder;
    return tdl_decoder_fits(self->decoder, &view, &self->reading, error);
  }
  /* Even with `none`, the family tells how to feed the model. */
  const char *stated = tidlinfer_options_get(sources->metadata.options, "decoder");
  const char *origin = stated != NULL ? "metadata" : "publisher";
  if (stated == NULL)
    stated = tidlinfer_options_get(sources->publisher.options, "decoder");
  const gboolean is_clear =
      g_strcmp0(stated, "none") == 0 ||
      tdl_guess_decoder(&view, stated, &self->family, &self->reading, named == NULL ? error : NULL);
  if (named != NULL || !is_clear)
    return named != NULL;
  self->decoder = self->family;
  const char *name = self->decoder != NULL ? self->decoder->name : "none";
  offer(self, "decoder", name, g_strcmp0(stated, name) == 0 ? origin : "guess");
  if (self->decoder == NULL)
    tdl_model_remark(
        self->feed.model,
        "no decoder fits its outputs, so it gives only tensors; set decoder if one can read them");
  return TRUE;
}

/* Leaves out what a source says of colours if the input has another number of them. */
static void offer_metadata(TidlInferDescription *self, const TdlModelView *view,
                           const TdlModelSource *source, const char *origin) {
  g_autoptr(TidlInferOptions) metadata = tidlinfer_options_copy(source->options);
  float values[3];
  if (view->channels == 3 && strcmp(tdl_options_word(metadata, "channel-order", ""), "gray") == 0)
    tidlinfer_options_set(metadata, "channel-order", NULL, NULL);
  if (tdl_options_channels(metadata, "mean", values) > (guint)view->channels ||
      tdl_options_channels(metadata, "std", values) > (guint)view->channels)
    tdl_options_apply(metadata, (TdlSetting[]){{"mean"}, {"std"}, {NULL}});
  offer_all(self, metadata, origin);
}

static void offer_the_rest(TidlInferDescription *self, const TdlModelView *view) {
  const TdlGraph *graph = tdl_model_graph(self->feed.model);
  g_autoptr(TidlInferOptions) from_input = tdl_guess_from_input(graph, view);
  g_autoptr(TidlInferOptions) from_family =
      tdl_guess_from_family(graph, view, self->reading.defaults);
  const TdlModelSources *sources = tdl_model_sources(self->feed.model);
  if (!sources->stated->knows_input_type)
    offer_all(self, from_input, "guess");
  offer_metadata(self, view, &sources->metadata, "metadata");
  offer_metadata(self, view, &sources->publisher, "publisher");
  offer_all(self, from_family, "guess");
  for (const TdlSetting *setting = defaults; setting->name != NULL; setting++)
    offer(self, setting->name, setting->value, "default");
}

static gboolean find_scaling(TidlInferDescription *self, GError **error) {
  const char *word = value_of(self, "normalize");
  const TdlSetting *scaling =
      word != NULL ? tdl_scaling_of(word, value_of(self, "channel-order")) : NULL;
  for (; scaling != NULL && scaling->name != NULL; scaling++)
    if (value_of(self, scaling->name) == NULL)
      settle(self, scaling->name, scaling->value, g_hash_table_lookup(self->origins, "normalize"));
  const gboolean has_mean = value_of(self, "mean") != NULL, has_std = value_of(self, "std") != NULL;
  if (!has_mean && !has_std)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "nothing shows how its input is scaled; set normalize to imagenet, unit (0 to 1), "
                "signed (-1 to 1) or raw (0 to 255), or set mean and std. `tidlinfer inspect MODEL "
                "PHOTO` shows the answer under each");
  else if (!has_mean || !has_std)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "%s is set, but nothing shows its %s; set that too, or set normalize to imagenet, "
                "unit, signed or raw",
                has_mean ? "mean" : "std", has_mean ? "std" : "mean");
  return has_mean && has_std;
}

static gboolean fill_feed(TidlInferDescription *self, int channels, GError **error) {
  TdlPixelSettings *pixels = &self->feed.pixels;
  self->feed.fit = tdl_options_choice(self->values, "fit");
  self->feed.crop_fraction = tdl_options_real(self->values, "crop-fraction", 1);
  self->feed.crop_margin = tdl_options_real(self->values, "crop-margin", 0);
  self->feed.align = tdl_options_choice(self->values, "align");
  pixels->channel_order = tdl_options_choice(self->values, "channel-order");
  pixels->filter = tdl_options_choice(self->values, "resize");
  pixels->pad_value = tdl_options_real(self->values, "pad-value", 0);
  const guint n_means = tdl_options_channels(self->values, "mean", pixels->mean);
  const guint n_stds = tdl_options_channels(self->values, "std", pixels->std);

  const char *wrong = (pixels->channel_order == TDL_CHANNELS_GRAY) != (channels == 1)
                          ? "channel-order"
                      : n_means > (guint)channels ? "mean"
                      : n_stds > (guint)channels  ? "std"
                                                  : NULL;
  if (wrong != NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "%s is \"%s\", but the model's input has %s", wrong, value_of(self, wrong),
                channels == 1 ? "one channel" : "three channels");
  return wrong == NULL;
}

static gboolean fill_decode_settings(TidlInferDescription *self, GError **error) {
  if (self->decoder == NULL)
    return TRUE;
  g_autoptr(GPtrArray) given = g_steal_pointer(&self->labels);
  self->labels = tdl_align_labels(given, &self->reading);
  const int n_classes = self->reading.n_classes;
  if (self->labels != NULL && n_classes > 0 && self->labels->len != (guint)n_classes)
    tdl_model_remark(self->feed.model, "it has %d classes but %u labels; check labels-file",
                     n_classes, self->labels->len);

  self->settings = (TdlDecodeSettings){
      .labels = self->labels,
      .threshold = tdl_options_real(self->values, "threshold", 0),
      .iou_threshold = tdl_options_real(self->values, "iou-threshold", 0),
      .max_detections = tdl_options_int(self->values, "max-detections", 1),
  };
  return tdl_choose_classes(&self->settings, value_of(self, "classes"),
                            value_of(self, "class-groups"), n_classes, error);
}

static void log_guesses(TidlInferDescription *self) {
  g_autoptr(GString) guesses = g_string_new(NULL);
  for (const char *const *name = guessed_options; *name != NULL; name++)
    if (comes_from(self, *name, "guess"))
      g_string_append_printf(guesses, " %s=%s", *name, value_of(self, *name));
  if (guesses->len > 0)
    tdl_model_remark(self->feed.model, "guessed%s; set any that is wrong", guesses->str);
}

static gboolean describe(TidlInferDescription *self, const TidlInferOptions *options,
                         GError **error) {
  const TdlModelSource *modelinfo = &tdl_model_sources(self->feed.model)->modelinfo;
  if (modelinfo->error != NULL)
    return fail_with(modelinfo->error, error);
  const GError *unreadable = tdl_model_sources(self->feed.model)->publisher.error;
  if (unreadable != NULL)
    return fail_with(unreadable, error);
  TdlModelView view = {0};
  if (!find_image_input(self, &view, error))
    return FALSE;
  offer_all(self, options, "property");
  offer_all(self, modelinfo->options, "modelinfo");
  if (!find_labels(self, options, error) || !choose_decoder(self, view, error))
    return FALSE;
  offer_the_rest(self, &view);
  if (!find_scaling(self, error) || !fill_feed(self, view.channels, error) ||
      !fill_decode_settings(self, error))
    return FALSE;
  const TdlLoadedTuning *tuning = tdl_model_tuning(self->feed.model, options);
  if (tuning != NULL && !tdl_loaded_tuning_check_feeding(tuning, &self->feed, error))
    return FALSE;
  self->feed.attach_tensors = strcmp(tdl_options_word(options, "attach-tensors", ""), "false") != 0;
  log_guesses(self);
  return TRUE;
}

TidlInferDescription *tidlinfer_description_new(TidlInferModel *model,
                                                const TidlInferOptions *options, GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_MODEL(model), NULL);
  g_autoptr(TidlInferDescription) self = g_object_new(TIDLINFER_TYPE_DESCRIPTION, NULL);
  self->feed.model = g_object_ref(model);
  if (describe(self, options, error))
    return g_steal_pointer(&self);
  g_prefix_error(error, "%s: ", tdl_model_name(model));
  return NULL;
}

GVariant *tidlinfer_description_inspect(TidlInferDescription *description) {
  g_return_val_if_fail(TIDLINFER_IS_DESCRIPTION(description), NULL);
  GVariantBuilder report;
  g_variant_builder_init(&report, G_VARIANT_TYPE_VARDICT);
  const char *name;
  for (guint i = 0; (name = tdl_described_option(i)) != NULL; i++) {
    if (value_of(description, name) == NULL)
      continue;
    g_autofree char *value = g_utf8_make_valid(value_of(description, name), -1);
    g_variant_builder_add(&report, "{sv}", name,
                          g_variant_new_parsed("{'value': <%s>, 'origin': <%s>}", value,
                                               g_hash_table_lookup(description->origins, name)));
  }
  return g_variant_ref_sink(g_variant_builder_end(&report));
}

GVariant *tidlinfer_description_inspect_outputs(TidlInferDescription *description) {
  g_return_val_if_fail(TIDLINFER_IS_DESCRIPTION(description), NULL);
  TidlInferModel *model = description->feed.model;
  return tdl_report_outputs(tdl_model_graph(model), tdl_model_sources(model)->modelinfo_file,
                            description->family, description->reading.plan);
}

gboolean tidlinfer_description_check_class(TidlInferDescription *description, const char *name,
                                           GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_DESCRIPTION(description) && name != NULL, FALSE);
  return description->decoder == NULL ||
         tdl_check_class(&description->settings, description->reading.n_classes, name, error);
}

const TdlFeed *tdl_description_feed(TidlInferDescription *description) {
  return &description->feed;
}

const TdlDecodeSettings *tdl_description_decode_settings(TidlInferDescription *description) {
  return description->decoder != NULL ? &description->settings : NULL;
}

int tdl_description_needs(TidlInferDescription *description, TdlTablePart *part, float *floor) {
  if (description->decoder == NULL || description->decoder->needs == NULL)
    return -1;
  *floor = tdl_candidates_floor(&description->settings);
  return description->decoder->needs(description->reading.plan, part);
}

gboolean tdl_description_decode(TidlInferDescription *description, const TdlTensor *outputs,
                                const TdlPlacement *placement, TdlFindings *findings,
                                GError **error) {
  return tdl_description_decode_part(description, outputs, NULL, placement, findings, error);
}

gboolean tdl_description_decode_part(TidlInferDescription *description, const TdlTensor *outputs,
                                     const GArray *rows, const TdlPlacement *placement,
                                     TdlFindings *findings, GError **error) {
  g_autofree char *impossible = NULL;
  if (description->decoder != NULL)
    description->decoder->decode(
        description->reading.plan,
        &(TdlDecodeJob){outputs, placement, &description->settings, findings, &impossible, rows});
  if (placement->is_turned)
    tdl_findings_turn(findings, placement);
  if (impossible == NULL)
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "%s: read as %s, its outputs hold %s, which is impossible; set decoder to the one "
              "for their layout, or to none for the tensors alone",
              tdl_model_name(description->feed.model), description->decoder->name, impossible);
  return FALSE;
}
