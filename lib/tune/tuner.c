/* The public face of tuning: takes frames, runs the stages, and writes the result. */
#include <glib/gstdio.h>
#include <tidlinfer/tuner.h>
#include <unistd.h>

#include "compile/match.h"
#include "model/inputs.h"
#include "model/model.h"
#include "model/tuning/apply.h"
#include "model/tuning/binding.h"
#include "tune/agreement.h"
#include "tune/calibrate.h"
#include "tune/equalize.h"
#include "tune/search.h"

#define FEWEST_TO_LEARN_FROM 4
#define FEWEST_SET_ASIDE 2

/* Each stage runs the model as often as so many multiply-adds allow, within bounds. Counting work
 * rather than time gives the same tuning on a busy machine as on an idle one. */
typedef struct {
  double work;
  guint fewest, most;
} Budget;
static const Budget samples_budget = {2e11, 12, 72}, checks_budget = {1.5e11, 8, 64},
                    probes_budget = {8e11, 96, 1000};
/* An element that a node writes costs as much as so many multiply-adds. */
#define MACS_AN_ELEMENT 12

struct _TidlInferTuner {
  GObject parent;
  TdlModelIdentity identity;
  TidlInferModel *model;
  TidlInferDescription *description;
  float least_score;
  TdlGraph *graph;
  TdlFrames *frames;
  TdlTuning *tuning; /* Of the last run. */
};

G_DEFINE_TYPE(TidlInferTuner, tidlinfer_tuner, G_TYPE_OBJECT)

static void tidlinfer_tuner_finalize(GObject *object) {
  TidlInferTuner *self = TIDLINFER_TUNER(object);
  g_clear_pointer(&self->tuning, tdl_tuning_free);
  g_clear_pointer(&self->frames, tdl_frames_free);
  g_clear_pointer(&self->graph, tdl_graph_free);
  g_clear_object(&self->description);
  g_clear_object(&self->model);
  g_free(self->identity.place);
  G_OBJECT_CLASS(tidlinfer_tuner_parent_class)->finalize(object);
}

static void tidlinfer_tuner_class_init(TidlInferTunerClass *class) {
  G_OBJECT_CLASS(class)->finalize = tidlinfer_tuner_finalize;
}

static void tidlinfer_tuner_init(TidlInferTuner *self) {}

static gboolean is_quantized(const TdlGraph *graph) {
  TDL_FOR_EACH_NODE (node, graph)
    if (tdl_node_macs(node) > 0 && (!tdl_dtype_is_float(node->inputs[0]->type.dtype) ||
                                    tdl_made_by(node->inputs[0], TDL_OP_DEQUANTIZE) != NULL))
      return TRUE;
  return FALSE;
}

static const char *find_obstacle(TdlGraph *graph) {
  if (g_str_equal(graph->source_format, "tidl") || is_quantized(graph))
    return "it is quantised already; tune the float model that it was made from";
  g_autoptr(GArray) state = tdl_state_sources(graph);
  if (state != NULL)
    return "it carries state from frame to frame, which tuning cannot follow; try precision=half";
  TdlNetwork *network = tdl_network_new(graph);
  const gboolean has_layers = network->layers->len > 0;
  tdl_network_free(network);
  return has_layers ? NULL
                    : "it has no convolution or dense layer with float weights, so there is "
                      "nothing to tune";
}

/* Finds count from about the user's threshold on, but fainter ones are decoded too. */
static gboolean describe(TidlInferTuner *self, const TidlInferOptions *options, GError **error) {
  g_autoptr(TidlInferDescription) users = tidlinfer_description_new(self->model, options, error);
  if (users == NULL)
    return FALSE;
  const TdlDecodeSettings *settings = tdl_description_decode_settings(users);
  self->least_score = settings != NULL ? CLAMP(settings->threshold, 0.2f, 0.7f) : 0;
  g_autoptr(TidlInferOptions) own = tidlinfer_options_copy(options);
  tidlinfer_options_set(own, "threshold", TDL_AGREEMENT_THRESHOLD, NULL);
  self->description = tidlinfer_description_new(self->model, own, error);
  return self->description != NULL;
}

TidlInferTuner *tidlinfer_tuner_new(const char *path, const TidlInferOptions *options,
                                    GError **error) {
  g_return_val_if_fail(path != NULL, NULL);
  g_autoptr(TidlInferTuner) self = g_object_new(TIDLINFER_TYPE_TUNER, NULL);
  self->model = tdl_model_load_to_tune(path, options, &self->identity, error);
  self->graph = self->model != NULL ? tdl_model_take_graph(self->model, FALSE, error) : NULL;
  if (self->graph == NULL)
    return NULL;
  const char *obstacle = self->graph->inputs->len > 0 ? find_obstacle(self->graph) : NULL;
  if (obstacle != NULL) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED, "%s: %s",
                tdl_model_name(self->model), obstacle);
    return NULL;
  }
  if (!describe(self, options, error))
    return NULL;
  self->frames = tdl_frames_new(tdl_description_feed(self->description));
  return g_steal_pointer(&self);
}

gboolean tidlinfer_tuner_add_image(TidlInferTuner *tuner, TidlInferImage *image, guint source,
                                   GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_TUNER(tuner) && image != NULL, FALSE);
  return tdl_frames_add(tuner->frames, image, source, error);
}

static guint afford(const TdlGraph *graph, const Budget *budget) {
  double work = 1;
  TDL_FOR_EACH_NODE (node, graph)
    if (!tdl_only_moves(node))
      work += (double)tdl_node_macs(node) +
              MACS_AN_ELEMENT * (double)tdl_shape_count(&node->outputs[0]->type.shape);
  return (guint)CLAMP(budget->work / work, budget->fewest, budget->most);
}

static gboolean check_frames(TdlFrameCounts counts, guint learnt, guint aside, GError **error) {
  if (learnt >= FEWEST_TO_LEARN_FROM && aside >= FEWEST_SET_ASIDE)
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INPUT,
              "too few frames to tune on: of %" G_GUINT64_FORMAT ", %" G_GUINT64_FORMAT
              " are featureless, and only %u differ from each other; give a minute of video of the "
              "real scene, or some dozens of photos",
              counts.offered, counts.featureless, learnt + aside);
  return FALSE;
}

static void clear_session(TdlSession *session) {
  g_clear_pointer(&session->bytes, tdl_tuning_free);
  g_clear_pointer(&session->samples, g_array_unref);
  g_clear_pointer(&session->network, tdl_network_free);
  g_free(session->ranges);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlSession, clear_session)

static TdlTuning *tune(TdlSession *session, const GArray *learnt, const GArray *aside, double goal,
                       TdlVerdict *verdict, GError **error) {
  const TdlGraph *graph = session->network->graph;
  const TdlFeed *feed = tdl_description_feed(session->description);
  session->samples = tdl_samples_vary(feed, learnt, afford(graph, &samples_budget), TRUE, error);
  GArray *checks =
      session->samples != NULL && tdl_session_report(session, "Running in float", 0, error)
          ? tdl_samples_vary(feed, aside, afford(graph, &checks_budget), FALSE, error)
          : NULL;
  g_autoptr(TdlComparison) check =
      checks != NULL ? tdl_comparison_new(session, checks, TRUE, error) : NULL;
  if (check == NULL || !tdl_equalize(session, error) || !tdl_calibrate(session, error))
    return NULL;
  return tdl_search(session, check, goal, afford(graph, &probes_budget), verdict, error);
}

GVariant *tidlinfer_tuner_run(TidlInferTuner *tuner, double agreement,
                              TidlInferProgressFunc progress, gpointer user_data, GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_TUNER(tuner) && agreement >= 0 && agreement <= 1, NULL);
  const TdlFrameCounts counts = tdl_frames_count(tuner->frames);
  g_autoptr(GArray) learnt = tdl_samples_new();
  g_autoptr(GArray) aside = tdl_samples_new();
  tdl_frames_divide(tuner->frames, learnt, aside);
  if (!check_frames(counts, learnt->len, aside->len, error))
    return NULL;

  g_auto(TdlSession) session = {tdl_network_new(tuner->graph),
                                tuner->description,
                                NULL,
                                progress,
                                user_data,
                                tuner->least_score};
  TdlVerdict verdict;
  double seconds[2];
  g_clear_pointer(&tuner->tuning, tdl_tuning_free);
  g_autoptr(TdlTuning) tuning = tune(&session, learnt, aside, agreement, &verdict, error);
  if (tuning == NULL || !tdl_time_tunings(&session, NULL, tuning, seconds, error)) {
    g_prefix_error(error, "%s: ", tdl_model_name(tuner->model));
    return NULL;
  }
  tuning->agreement = CLAMP(verdict.agreement, 0, 1);
  tdl_tuning_bind(tuning, tuner->identity.checksum, tuner->graph,
                  tdl_description_feed(tuner->description));

  g_auto(GVariantDict) report = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert(&report, "frames", "t", counts.offered);
  g_variant_dict_insert(&report, "frames_featureless", "t", counts.featureless);
  g_variant_dict_insert(&report, "frames_kept", "u", learnt->len);
  g_variant_dict_insert(&report, "frames_set_aside", "u", aside->len);
  g_variant_dict_insert(&report, "agreement", "d", tuning->agreement);
  g_variant_dict_insert(&report, "compared", "s", verdict.finds > 0 ? "results" : "tensors");
  g_variant_dict_insert(&report, "results", "u", verdict.finds);
  g_variant_dict_insert(&report, "has_decoder", "b",
                        tdl_description_decode_settings(tuner->description) != NULL);
  tdl_tuning_report_layers(tuning, tuner->graph, &report);
  g_variant_dict_insert(&report, "float_ms", "d", seconds[0] * 1e3);
  g_variant_dict_insert(&report, "tuned_ms", "d", seconds[1] * 1e3);
  g_variant_dict_insert(&report, "gain", "d", seconds[1] > 0 ? seconds[0] / seconds[1] : 1);
  tuner->tuning = g_steal_pointer(&tuning);
  return g_variant_ref_sink(g_variant_dict_end(&report));
}

/* GLib writes a new file and renames it, so a reader never sees half of one. */
static gboolean write_file(const char *path, GBytes *bytes, GError **error) {
  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  g_autoptr(GError) cause = NULL;
  if (g_file_set_contents(path, data, (gssize)size, &cause))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE, "cannot write the tuning: %s",
              cause->message);
  return FALSE;
}

char *tidlinfer_tuner_save(TidlInferTuner *tuner, GError **error) {
  g_return_val_if_fail(TIDLINFER_IS_TUNER(tuner) && tuner->tuning != NULL, NULL);
  const TdlModelIdentity *model = &tuner->identity;
  g_autoptr(GBytes) bytes = tdl_tuning_to_bytes(tuner->tuning, error);
  if (bytes == NULL)
    return NULL;
  g_autofree char *own = tdl_tuning_path_of_user(model->place, model->is_built_in);
  g_autofree char *folder = g_path_get_dirname(model->place);
  if (model->is_built_in || g_access(folder, W_OK) != 0) {
    g_autofree char *own_folder = g_path_get_dirname(own);
    g_mkdir_with_parents(own_folder, 0777);
    return write_file(own, bytes, error) ? g_steal_pointer(&own) : NULL;
  }
  g_autofree char *beside = tdl_tuning_path_beside(model->place);
  if (!write_file(beside, bytes, error))
    return NULL;
  /* An earlier one there would be found first. */
  g_unlink(own);
  return g_steal_pointer(&beside);
}
