#include "arguments.h"
#include "commands.h"
#include "console.h"
#include "hub/catalogue.h"
#include "report.h"
#include "scalings.h"
#include "tensors/engine.h"

#include <string.h>

typedef struct {
  GVariant *model, *pool;
  /* A model that takes no picture, or needs a setting, has no description but a reason. */
  GVariant *description;
  GError *description_error;
  GVariant *answers; /* NULL without a photo. */
} Reports;

static void clear_reports(Reports *reports) {
  g_clear_pointer(&reports->model, g_variant_unref);
  g_clear_pointer(&reports->pool, g_variant_unref);
  g_clear_pointer(&reports->description, g_variant_unref);
  g_clear_error(&reports->description_error);
  g_clear_pointer(&reports->answers, g_variant_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reports, clear_reports)

static gboolean gather(TidlInferModel *model, const TidlInferOptions *options, const char *photo,
                       Reports *reports, GError **error) {
  g_autoptr(TidlInferDescription) description =
      tidlinfer_description_new(model, options, &reports->description_error);
  /* A labels file that cannot be read is the user's mistake, not a fact about the model. */
  if (g_error_matches(reports->description_error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE)) {
    g_propagate_error(error, g_steal_pointer(&reports->description_error));
    return FALSE;
  }
  g_autoptr(TidlInferPool) pool = tidlinfer_pool_new(model, options, error);
  if (!pool || !engine_wait_for_devices(pool, error))
    return FALSE;
  reports->model = tidlinfer_model_inspect(model);
  reports->pool = tidlinfer_pool_inspect(pool);
  reports->description = description ? tidlinfer_description_inspect(description) : NULL;
  if (!photo)
    return TRUE;
  /* A tuning holds for one scaling only. */
  g_autoptr(TidlInferOptions) untuned = tidlinfer_options_copy(options);
  if (strcmp(report_text(reports->pool, "precision"), "tuned") == 0) {
    tidlinfer_options_set(untuned, "precision", "model", NULL);
    g_clear_object(&pool);
    pool = tidlinfer_pool_new(model, untuned, error);
  }
  return pool && (reports->answers = scalings_try(model, pool, untuned, photo, error));
}

static void add_entries(GVariantBuilder *report, GVariant *dictionary) {
  g_autoptr(GPtrArray) entries = report_items(dictionary);
  for (guint i = 0; i < entries->len; i++)
    g_variant_builder_add_value(report, entries->pdata[i]);
}

static void print_json(const Reports *reports) {
  GVariantBuilder report = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
  add_entries(&report, reports->model);
  if (reports->description)
    report_add(&report, "description", reports->description);
  else
    report_add(
        &report, "description_error",
        g_variant_new_take_string(g_utf8_make_valid(reports->description_error->message, -1)));
  add_entries(&report, reports->pool);
  if (reports->answers)
    report_add(&report, "answers", reports->answers);
  report_print_json(g_variant_builder_end(&report));
}

static char *format_field(GVariant *dictionary, const char *key) {
  g_autoptr(GVariant) value = g_variant_lookup_value(dictionary, key, NULL);
  return value ? report_format(value) : NULL;
}

static void print_tensors(const char *heading, GVariant *model, const char *key) {
  console_print("\n%s\n", heading);
  g_autoptr(GPtrArray) tensors = report_list(model, key);
  for (guint i = 0; i < tensors->len; i++) {
    GVariant *tensor = tensors->pdata[i];
    g_autofree char *name = format_field(tensor, "name");
    g_autofree char *shape = format_field(tensor, "shape");
    g_autofree char *scale = format_field(tensor, "scale");
    g_autofree char *zero_point = format_field(tensor, "zero_point");
    console_print("  %-16s %s [%s]", name, report_text(tensor, "dtype"), shape);
    if (scale && zero_point)
      console_print(", scale %s, zero point %s", scale, zero_point);
    console_print("\n");
  }
}

static void print_description(const Reports *reports) {
  console_print("\nDescription\n");
  if (!reports->description) {
    console_print("  none: %s\n", reports->description_error->message);
    return;
  }
  GVariantIter settings;
  const char *name;
  GVariant *setting;
  g_variant_iter_init(&settings, reports->description);
  while (g_variant_iter_loop(&settings, "{&sv}", &name, &setting)) {
    g_autofree char *value = format_field(setting, "value");
    console_print("  %-16s %-28s (%s)\n", name, value, report_text(setting, "origin"));
  }
}

static void print_precision(const Reports *reports) {
  g_autoptr(GVariant) tuning = g_variant_lookup_value(reports->model, "tuning", NULL);
  console_print("\nPrecision\n  %s", report_text(reports->pool, "precision"));
  if (tuning)
    console_print(", by %s, with an agreement of %.1f%%\n"
                  "  %.0f layers in 8 bits, %.0f in 16 and %.0f in 32",
                  report_text(tuning, "path"), 100 * report_number(tuning, "agreement"),
                  report_number(tuning, "layers_8_bit"), report_number(tuning, "layers_16_bit"),
                  report_number(tuning, "layers_32_bit"));
  console_print("\n");
}

static void print_plan(guint index, GVariant *plan) {
  g_autoptr(GVariantDict) facts = g_variant_dict_new(plan);
  g_variant_dict_remove(facts, "groups");
  g_autoptr(GVariant) rest = g_variant_ref_sink(g_variant_dict_end(facts));
  g_autofree char *summary = report_format(rest);
  console_print("  plan %u: %s\n", index, summary);

  g_autoptr(GPtrArray) groups = report_list(plan, "groups");
  for (guint i = 0; i < groups->len; i++) {
    g_autofree char *group = report_format(groups->pdata[i]);
    console_print("    group %u: %s\n", i, group);
  }
}

static void print_text(const Reports *reports) {
  GVariant *model = reports->model, *pool = reports->pool;
  console_print("%s: %s, %.0f nodes, %.1f million multiply-adds\n", report_text(model, "path"),
                report_text(model, "format"), report_number(model, "nodes"),
                report_number(model, "macs") / 1e6);
  print_tensors("Inputs", model, "inputs");
  print_tensors("Outputs", model, "outputs");
  print_description(reports);
  print_precision(reports);

  g_autofree char *devices = format_field(pool, "devices");
  console_print("\nPool\n  %.0f EOPs on %s (%s)\n", report_number(pool, "eops"), devices,
                report_text(pool, "isa"));
  g_autoptr(GPtrArray) plans = report_list(pool, "plans");
  for (guint i = 0; i < plans->len; i++)
    print_plan(i, plans->pdata[i]);
  if (reports->answers)
    scalings_print(reports->answers);
}

static gboolean print_graph(TidlInferModel *model, const TidlInferOptions *options,
                            const char *stage, gboolean graphviz, GError **error) {
  g_autofree char *text = tidlinfer_model_dump(model, options, stage, graphviz, error);
  if (text)
    console_print("%s", text);
  return text != NULL;
}

gboolean command_inspect(char **argv, GError **error) {
  gboolean json = FALSE, graphviz = FALSE;
  g_autofree char *stage = NULL;
  const GOptionEntry entries[] = {
      {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL},
      {"dump", 0, 0, G_OPTION_ARG_FILENAME, &stage,
       "Print the graph after 'import' or a pass; an unknown stage lists them", "STAGE"},
      {"graphviz", 0, 0, G_OPTION_ARG_NONE, &graphviz, "Dump in Graphviz's language", NULL},
      {NULL}};
  static const char *const settings[] = {"device",
                                         "device-options",
                                         "layer-map",
                                         "performance-hint",
                                         "precision",
                                         "batch-size",
                                         "input-size",
                                         "channel-order",
                                         "mean",
                                         "std",
                                         "normalize",
                                         "fit",
                                         "pad-value",
                                         "crop-fraction",
                                         "resize",
                                         "decoder",
                                         "labels-file",
                                         "threshold",
                                         "iou-threshold",
                                         "max-detections",
                                         "classes",
                                         "class-groups",
                                         NULL};
  const Syntax syntax = {
      .operands = "MODEL [PHOTO]",
      .summary = "Shows a model's tensors, how it is fed and decoded, and how it would be run.\n"
                 "With a photo, it also shows the answer under each word of --normalize." MODEL_HELP
                     SHAPES_HELP,
      .entries = entries,
      .takes_model = TRUE,
      .main_settings = settings,
      .max_operands = 1};
  g_autoptr(Arguments) arguments = arguments_parse(&syntax, argv, error);
  g_autoptr(TidlInferOptions) options = arguments ? arguments_to_options(arguments, error) : NULL;
  g_autoptr(FileSet) files =
      options ? arguments_list_files(arguments, arguments->operands, error) : NULL;
  if (!files || !catalogue_fetch_if_missing(arguments->model, error))
    return FALSE;
  if (json && (stage || graphviz))
    return usage_error(error, "a graph cannot be dumped as JSON");
  const char *photo = arguments->operands->len > 0 ? arguments->operands->pdata[0] : NULL;
  if (photo && (stage || graphviz))
    return usage_error(error, "a graph is dumped without a photo");

  console_divert_libraries();
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(arguments->model, options, error);
  if (!model)
    return FALSE;
  if (stage || graphviz)
    return print_graph(model, options, stage ? stage : "import", graphviz, error);
  g_auto(Reports) reports = {0};
  if (!gather(model, options, photo, &reports, error))
    return FALSE;
  (json ? print_json : print_text)(&reports);
  return TRUE;
}
