#include "commands.h"
#include "console.h"
#include "elements.h"
#include "hub/catalogue.h"
#include "report.h"
#include "signals.h"
#include "tune/sampling.h"

#define MOST_SECONDS 3600
/* Less than this is within the noise of a timing. */
#define LEAST_GAIN 1.05
/* Fewer different frames than this earn a warning. */
#define FEW_FRAMES 24

typedef struct {
  double seconds, agreement;
  gboolean json, force;
} TuneOptions;

/* The options of `run` that say how an input is read. */
static const char *const input_settings[] = {
    "max-frames",      "password-file", "camera-caps", "camera-timeout",
    "reconnect-limit", "max-delay",     NULL};

static gboolean sort_settings(const Arguments *arguments, Options *reading,
                              TidlInferOptions *options, GError **error) {
  for (guint i = 0; i < arguments->settings->len; i++) {
    const Setting *setting = &g_array_index(arguments->settings, Setting, i);
    g_autoptr(GError) cause = NULL;
    if (g_strv_contains(input_settings, setting->name)
            ? !options_apply(reading, setting, &cause)
            : !tidlinfer_options_set(options, setting->name, setting->value, &cause))
      return usage_error(error, "%s", cause->message);
  }
  return TRUE;
}

static GPtrArray *list_inputs(const Arguments *arguments, const Options *reading, GError **error) {
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)input_free);
  for (guint i = 0; i < arguments->operands->len; i++) {
    g_autofree char *subject = g_strdup_printf("the address of input %u", i + 1);
    if (!address_check(arguments->operands->pdata[i], subject, error))
      return NULL;
    inputs_add_argument(inputs, arguments->operands->pdata[i], reading);
  }
  if (inputs->len == 0 && !arguments_lack(arguments, "an INPUT", NULL, error))
    return NULL;
  return g_steal_pointer(&inputs);
}

/* One bad photo in a folder is no reason to do without the rest. */
static gboolean read_inputs(TidlInferTuner *tuner, const GPtrArray *inputs, double seconds,
                            GError **error) {
  Sampling sampling = {tuner, seconds, inputs->len};
  for (guint i = 0; i < inputs->len; i++) {
    const Input *input = inputs->pdata[i];
    g_autoptr(GError) cause = NULL;
    if (sampling_read(&sampling, input, i, &cause))
      continue;
    if (!input->is_in_folder) {
      g_propagate_error(error, g_steal_pointer(&cause));
      return FALSE;
    }
    console_tell("warning: %s", cause->message);
  }
  return TRUE;
}

static gboolean show_progress(const char *stage, double fraction, gpointer user_data) {
  console_progress(fraction, "%s", stage);
  return TRUE;
}

static void warn_of_poor_samples(GVariant *report) {
  const double different =
      report_number(report, "frames_kept") + report_number(report, "frames_set_aside");
  if (different < FEW_FRAMES)
    console_tell("warning: only %.0f frames differ from each other, so the agreement is rough; a "
                 "minute of video is better",
                 different);
  if (report_flag(report, "has_decoder") && report_number(report, "results") == 0)
    console_tell("warning: the model finds next to nothing in these frames, so only its tensors "
                 "were compared; tune on a scene with what it should find");
}

/* A signal that ended the process meanwhile would leave a temporary file behind. */
static char *save(TidlInferTuner *tuner, GError **error) {
  const SavedSignals saved = signals_divert(SIG_IGN);
  g_autofree char *path = tidlinfer_tuner_save(tuner, error);
  signals_restore(&saved);
  return path ? g_filename_display_name(path) : NULL;
}

static void print_json(GVariant *report, const char *path) {
  g_autoptr(GVariantDict) all = g_variant_dict_new(report);
  if (path)
    g_variant_dict_insert(all, "tuning", "s", path);
  report_print_json(g_variant_dict_end(all));
}

static void print_text(GVariant *report, const char *path) {
  console_print("frames     %.0f read; %.0f kept to learn from, and %.0f set aside\n",
                report_number(report, "frames"), report_number(report, "frames_kept"),
                report_number(report, "frames_set_aside"));
  console_print(
      "layers     %.0f in 8 bits, with %.0f%% of the multiply-adds; %.0f in 16 bits; %.0f "
      "in 32\n",
      report_number(report, "layers_8_bit"), 100 * report_number(report, "share_8_bit"),
      report_number(report, "layers_16_bit"), report_number(report, "layers_32_bit"));
  console_print("agreement  %.1f%% with the float model, ",
                100 * report_number(report, "agreement"));
  if (report_number(report, "results") > 0)
    console_print("over %.0f results in frames set aside\n", report_number(report, "results"));
  else
    console_print("in its tensors for frames set aside\n");
  console_print("gain       %.2fx on one core: %.2f ms a frame, from %.2f\n",
                report_number(report, "gain"), report_number(report, "tuned_ms"),
                report_number(report, "float_ms"));
  if (path)
    console_print("tuning     %s\n", path);
}

static gboolean tune(TidlInferTuner *tuner, const GPtrArray *inputs, const TuneOptions *own,
                     GError **error) {
  g_autoptr(GVariant) report =
      read_inputs(tuner, inputs, own->seconds, error)
          ? tidlinfer_tuner_run(tuner, own->agreement / 100, show_progress, NULL, error)
          : NULL;
  console_clear_progress();
  if (!report)
    return FALSE;
  warn_of_poor_samples(report);
  const gboolean is_narrower =
      report_number(report, "layers_8_bit") + report_number(report, "layers_16_bit") > 0;
  const gboolean is_wanted =
      own->force || (is_narrower && report_number(report, "gain") >= LEAST_GAIN);
  g_autofree char *path = is_wanted ? save(tuner, error) : NULL;
  if (is_wanted && !path)
    return FALSE;
  (own->json ? print_json : print_text)(report, path);
  if (!is_wanted && console_flush(error))
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                "there is no gain, so no tuning was written: %s",
                is_narrower
                    ? "what keeps the agreement is no faster on this processor; try a lower "
                      "--agreement, or --force it for another device"
                    : "no layer keeps the agreement in fewer bits; try a lower --agreement");
  return is_wanted;
}

gboolean command_tune(char **argv, GError **error) {
  TuneOptions own = {.seconds = 60, .agreement = 95};
  const GOptionEntry entries[] = {{"seconds", 0, 0, G_OPTION_ARG_DOUBLE, &own.seconds,
                                   "Read each camera or stream for this long (60)", "S"},
                                  {"agreement", 0, 0, G_OPTION_ARG_DOUBLE, &own.agreement,
                                   "How closely results must agree with the float model's (95)",
                                   "PERCENT"},
                                  {"force", 0, 0, G_OPTION_ARG_NONE, &own.force,
                                   "Write the tuning even if it is no faster", NULL},
                                  {"json", 0, 0, G_OPTION_ARG_NONE, &own.json, "Print JSON", NULL},
                                  {NULL}};
  static const char *const settings[] = {
      "input-size",  "channel-order", "mean",          "std",    "normalize",
      "fit",         "pad-value",     "crop-fraction", "resize", "decoder",
      "labels-file", "threshold",     "classes",       NULL};
  const Syntax syntax = {
      .operands = "MODEL INPUT...",
      .summary = "Learns from samples which layers of a float model can run in 8 bits, and writes\n"
                 "MODEL.tuning, which is used from then on." MODEL_HELP "\n"
                 "INPUT is as for 'run', whose --max-frames, --password-file and options for\n"
                 "cameras apply. About a minute of video from the real scene is best.",
      .entries = entries,
      .takes_model = TRUE,
      .main_settings = settings,
      .max_operands = G_MAXUINT};
  g_autoptr(Arguments) arguments = arguments_parse(&syntax, argv, error);
  if (!arguments || !elements_init(error))
    return FALSE;
  if (!(own.seconds > 0 && own.seconds <= MOST_SECONDS))
    return usage_error(error, "--seconds must be over 0 and at most %d", MOST_SECONDS);
  if (!(own.agreement >= 0 && own.agreement < 100))
    return usage_error(error, "--agreement must be a percentage from 0 to under 100");

  g_autoptr(Options) reading = options_new(NULL);
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  g_autoptr(GPtrArray) inputs = sort_settings(arguments, reading, options, error)
                                    ? list_inputs(arguments, reading, error)
                                    : NULL;
  g_autoptr(FileSet) files =
      inputs ? arguments_list_files(arguments, arguments->operands, error) : NULL;
  if (!files || !catalogue_fetch_if_missing(arguments->model, error))
    return FALSE;
  console_divert_libraries();
  g_autoptr(TidlInferTuner) tuner = tidlinfer_tuner_new(arguments->model, options, error);
  return tuner && tune(tuner, inputs, &own, error);
}
