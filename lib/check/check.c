/* tidlinfer_check_devices(): which networks run on which devices, and the report. */
#include "backend/backends.h"
#include "base/report.h"
#include "check/networks.h"
#include "check/privacy.h"
#include "check/trial.h"
#include "device/devices.h"
#include "model/model.h"

/* Bounds are shares of the largest output. This one is for float32 sums in another order. */
#define FLOAT_BOUND 1e-4
/* A few steps, since a device may round each layer the other way. */
#define QUANTISED_BOUND 0.04
/* TI's cores keep each layer in 8 bits, in a range that they learn from the frames before. */
#define TIDL_BOUND 0.08
#define TIDL_SETTLING 24

typedef struct {
  const char *name;
  TdlGraph *(*build)(GError **error); /* NULL for the catalogue's model of that name. */
  double bound;
  guint settling;
  const char *kinds[3]; /* Of the devices that run its format as it is; none for any device. */
} Network;

static const Network networks[] = {
    {"features", tdl_check_features, FLOAT_BOUND},
    {"features-int8", tdl_check_features_in_8_bits, QUANTISED_BOUND},
    {"classifier", tdl_check_classifier, FLOAT_BOUND},
    {"tidl-features", tdl_check_tidl_features, TIDL_BOUND, TIDL_SETTLING, {"eve", "dsp"}},
    {"tidl-classifier", tdl_check_tidl_classifier, TIDL_BOUND, TIDL_SETTLING, {"eve", "dsp"}},
    {"ball", NULL, FLOAT_BOUND},
};

typedef struct {
  TidlInferOptions *options; /* Its `device` is the one being checked. */
  TdlTrial *trials[G_N_ELEMENTS(networks)];
  GVariantBuilder devices, missing;
  gboolean passed;
} Check;

static GVariant *report_private(const Check *check, const char *text) {
  return text == NULL ? NULL
                      : g_variant_new_take_string(tdl_hide_paths(
                            text, tidlinfer_options_get(check->options, "device-options")));
}

static TdlTrial *trial_of(Check *check, gsize index, GError **error) {
  const Network *network = &networks[index];
  if (check->trials[index] != NULL)
    return check->trials[index];
  TdlGraph *graph = network->build != NULL ? network->build(error) : NULL;
  TidlInferModel *model = network->build == NULL ? tidlinfer_model_load(network->name, NULL, error)
                          : graph != NULL        ? tdl_model_new_from_graph(network->name, graph)
                                                 : NULL;
  return check->trials[index] = tdl_trial_new(model, error);
}

/* NULL if the device cannot run such a network. */
static GVariant *check_network(Check *check, const TdlBackend *backend, gsize index,
                               GError **error) {
  const Network *network = &networks[index];
  const double bound = MAX(network->bound, backend->rounding);
  g_autoptr(GError) failure = NULL;
  TdlTrialFigures figures;
  const TdlTrial *trial = trial_of(check, index, &failure);
  if (trial != NULL &&
      tdl_trial_run(trial, check->options, network->settling, &figures, &failure)) {
    const gboolean is_right = figures.difference <= bound;
    g_autofree char *layer =
        is_right || backend->whole_models_only
            ? NULL
            : tdl_trial_find_layer(trial, check->options, network->settling, bound);
    check->passed &= is_right;
    return TDL_REPORT({"name", tdl_report_text(network->name)},
                      {"result", tdl_report_text(is_right ? "ok" : "wrong")},
                      {"difference", g_variant_new_double(MIN(figures.difference, G_MAXFLOAT))},
                      {"bound", g_variant_new_double(bound)},
                      {"ms", g_variant_new_double(figures.ms)},
                      {"layer", report_private(check, layer)});
  }
  if (failure->code == TIDLINFER_ERROR_SETTING)
    g_propagate_error(error, g_steal_pointer(&failure));
  if (failure == NULL || failure->code == TIDLINFER_ERROR_UNSUPPORTED)
    return NULL;
  check->passed = FALSE;
  return TDL_REPORT({"name", tdl_report_text(network->name)}, {"result", tdl_report_text("failed")},
                    {"reason", report_private(check, failure->message)});
}

static void add_device(Check *check, const char *name, const char *description, GPtrArray *runs) {
  check->passed &= runs->len > 0;
  g_variant_builder_add_value(
      &check->devices,
      TDL_REPORT({"name", tdl_report_text(name)},
                 {"description", report_private(check, description)},
                 {"networks", g_variant_new_array(G_VARIANT_TYPE_VARDICT, (GVariant **)runs->pdata,
                                                  runs->len)}));
}

static GPtrArray *new_runs(void) {
  return g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_unref);
}

static gboolean add_run(Check *check, const TdlBackend *backend, gsize index, GPtrArray *runs,
                        GError **error) {
  GError *failure = NULL;
  GVariant *run = check_network(check, backend, index, &failure);
  if (run != NULL)
    g_ptr_array_add(runs, g_variant_ref_sink(run));
  if (failure != NULL)
    g_propagate_error(error, failure);
  return failure == NULL;
}

static gboolean is_for(const Network *network, const TdlBackend *backend) {
  const gboolean has_file = network->build == NULL;
  return has_file == backend->whole_models_only &&
         (network->kinds[0] == NULL || g_strv_contains(network->kinds, backend->kind));
}

static gboolean check_device(Check *check, const char *name, const TdlDevice *device,
                             GError **error) {
  g_autoptr(GPtrArray) runs = new_runs();
  tidlinfer_options_set(check->options, "device", name, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(networks); i++)
    if (is_for(&networks[i], device->backend) && !add_run(check, device->backend, i, runs, error))
      return FALSE;
  add_device(check, name, device->description, runs);
  return TRUE;
}

/* The host's cores are alike, and may be many, so they are checked together unless named. */
static gboolean check_choice(Check *check, const TdlDeviceChoice *choice, GError **error) {
  if (choice->backend->is_host && choice->named->len == 0)
    return check_device(check, choice->backend->kind, choice->devices->pdata[0], error);
  for (guint i = 0; i < choice->devices->len; i++) {
    g_autofree char *name = tdl_device_name(choice->devices->pdata[i]);
    if (!check_device(check, name, choice->devices->pdata[i], error))
      return FALSE;
  }
  return TRUE;
}

/* The first device of each kind that the model splits itself between, or NULL if any is lacking. */
static char *name_chain(TidlInferModel *model, const GPtrArray *choices,
                        const TdlBackend **backend) {
  GVariant *details = tdl_model_graph(model)->source_details;
  g_autofree const char **kinds = NULL;
  if (details == NULL || !g_variant_lookup(details, "layer-kinds", "^a&s", &kinds))
    return NULL;
  g_autoptr(GString) chain = g_string_new(NULL);
  for (const char **kind = kinds; *kind != NULL; kind++) {
    const TdlDeviceChoice *choice = tdl_devices_find(choices, *kind);
    if (choice == NULL && **kind != '\0')
      return NULL;
    g_autofree char *name = choice != NULL ? tdl_device_name(choice->devices->pdata[0]) : NULL;
    if (name != NULL && strstr(chain->str, name) == NULL) {
      g_string_append_printf(chain, "%s%s", chain->len > 0 ? "," : "", name);
      *backend = choice->backend;
    }
  }
  return g_strdup(chain->str);
}

static gboolean check_chains(Check *check, const GPtrArray *choices, GError **error) {
  for (gsize i = 0; i < G_N_ELEMENTS(networks); i++) {
    const TdlBackend *backend = NULL;
    g_autofree char *chain =
        check->trials[i] != NULL ? name_chain(check->trials[i]->model, choices, &backend) : NULL;
    if (chain == NULL || backend == NULL)
      continue;
    g_autoptr(GPtrArray) runs = new_runs();
    tidlinfer_options_set(check->options, "device", chain, NULL);
    if (!add_run(check, backend, i, runs, error))
      return FALSE;
    add_device(check, chain, "One feeding the other", runs);
  }
  return TRUE;
}

static char *list_every_kind(void) {
  GString *kinds = g_string_new(NULL);
  for (guint i = 0; tdl_backend_at(i) != NULL; i++)
    if (tdl_backend_at(i) != &tdl_ref_backend)
      g_string_append_printf(kinds, "%s,", tdl_backend_at(i)->kind);
  return g_string_free(kinds, FALSE);
}

static gboolean check_listed(Check *check, const char *listed, GError **error) {
  g_autofree char *kinds = listed != NULL ? g_strdup(listed) : list_every_kind();
  g_autoptr(GPtrArray) absent = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
  g_autoptr(GError) failure = NULL;
  g_autoptr(GPtrArray) choices =
      tdl_devices_choose(kinds, TDL_KINDS_ALL, G_MAXINT64, absent, &failure);
  if (choices == NULL && (absent->len == 0 || failure->code == TIDLINFER_ERROR_SETTING)) {
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
  }
  check->passed = listed == NULL || absent->len == 0;
  for (guint i = 0; i < absent->len; i++)
    g_variant_builder_add_value(&check->missing,
                                report_private(check, ((GError *)absent->pdata[i])->message));
  for (guint i = 0; choices != NULL && i < choices->len; i++)
    if (!check_choice(check, choices->pdata[i], error))
      return FALSE;
  return choices == NULL || check_chains(check, choices, error);
}

GVariant *tidlinfer_check_devices(const TidlInferOptions *options, GError **error) {
  g_autoptr(TidlInferOptions) own = tidlinfer_options_new();
  if (options != NULL)
    tidlinfer_options_set(own, "device-options", tidlinfer_options_get(options, "device-options"),
                          NULL);
  Check check = {own};
  g_variant_builder_init(&check.devices, G_VARIANT_TYPE("aa{sv}"));
  g_variant_builder_init(&check.missing, G_VARIANT_TYPE_STRING_ARRAY);
  const gboolean ran = check_listed(
      &check, options != NULL ? tidlinfer_options_get(options, "device") : NULL, error);
  for (gsize i = 0; i < G_N_ELEMENTS(networks); i++)
    tdl_trial_free(check.trials[i]);
  g_autoptr(GVariant) report =
      g_variant_ref_sink(TDL_REPORT({"passed", g_variant_new_boolean(check.passed)},
                                    {"devices", g_variant_builder_end(&check.devices)},
                                    {"missing", g_variant_builder_end(&check.missing)}));
  return ran ? g_steal_pointer(&report) : NULL;
}
