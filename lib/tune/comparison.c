#include "tune/comparison.h"

#include <math.h>

#include "tune/agreement.h"
#include "tune/runner.h"

/* With fewer finds than this, the tensors are compared instead. */
#define FEWEST_FINDS 8
#define FEWEST_TIMINGS 2
#define MOST_TIMINGS 50
#define TIMING_SECONDS 1.0

struct _TdlComparison {
  const TdlSession *session;
  GArray *samples;
  /* TdlValue: the model's outputs if they are needed, and then its heads. */
  GPtrArray *values;
  gboolean decodes;
  guint first_compared; /* Outputs that a decoder reads may be in any order, and are left out. */
  GPtrArray *sketches;  /* For each sample, those of the compared values. */
  GArray *findings;     /* TdlFindings, for each sample. */
};

void tdl_comparison_free(TdlComparison *comparison) {
  g_array_unref(comparison->samples);
  g_ptr_array_unref(comparison->values);
  g_ptr_array_unref(comparison->sketches);
  g_array_unref(comparison->findings);
  g_free(comparison);
}

static GPtrArray *list_outputs(const TdlGraph *graph) {
  GPtrArray *values = g_ptr_array_new();
  for (guint i = 0; i < graph->outputs->len; i++)
    g_ptr_array_add(values, g_array_index(graph->outputs, TdlOutput, i).value);
  return values;
}

static TdlRunner *start(const TdlComparison *comparison, const TdlTuning *tuning, GError **error) {
  return tdl_runner_new(comparison->session->network->graph, comparison->values, tuning,
                        comparison->session->description, error);
}

static gboolean decode(const TdlComparison *comparison, const TdlRunner *runner,
                       const TdlTensor *outputs, TdlFindings *findings, GError **error) {
  return !comparison->decodes ||
         tdl_description_decode(comparison->session->description, outputs,
                                tdl_runner_placement(runner), findings, error);
}

static gboolean record(TdlComparison *comparison, GError **error) {
  g_autoptr(TdlRunner) runner = start(comparison, NULL, error);
  g_array_set_size(comparison->findings, comparison->samples->len);
  for (guint i = 0; runner != NULL && i < comparison->samples->len; i++) {
    const TdlTensor *values =
        tdl_runner_run(runner, &g_array_index(comparison->samples, TdlSample, i), error);
    if (values == NULL || !decode(comparison, runner, values,
                                  &g_array_index(comparison->findings, TdlFindings, i), error))
      return FALSE;
    for (guint k = comparison->first_compared; k < comparison->values->len; k++)
      g_ptr_array_add(comparison->sketches, tdl_sketch(&values[k]));
  }
  return runner != NULL;
}

TdlComparison *tdl_comparison_new(const TdlSession *session, GArray *samples, gboolean decodes,
                                  GError **error) {
  const TdlNetwork *network = session->network;
  const gboolean is_raw =
      tdl_description_decode_settings(session->description) == NULL || network->heads->len == 0;
  g_autoptr(TdlComparison) comparison = g_new(TdlComparison, 1);
  *comparison =
      (TdlComparison){session,
                      samples,
                      decodes || is_raw ? list_outputs(network->graph) : g_ptr_array_new(),
                      decodes,
                      .sketches = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                      .findings = g_array_new(FALSE, TRUE, sizeof(TdlFindings))};
  g_array_set_clear_func(comparison->findings, (GDestroyNotify)tdl_findings_clear);
  comparison->first_compared = is_raw ? 0 : comparison->values->len;
  for (guint i = 0; i < network->heads->len; i++)
    g_ptr_array_add(comparison->values, network->heads->pdata[i]);
  return record(comparison, error) ? g_steal_pointer(&comparison) : NULL;
}

gboolean tdl_comparison_judge(TdlComparison *comparison, const TdlTuning *tuning,
                              TdlVerdict *verdict, GError **error) {
  const guint n_compared = comparison->values->len - comparison->first_compared;
  g_autofree TdlDeviation *deviations = g_new0(TdlDeviation, n_compared);
  TdlAgreement agreement = {comparison->session->least_score};
  g_autoptr(TdlRunner) runner = start(comparison, tuning, error);
  if (runner == NULL)
    return FALSE;
  for (guint i = 0; i < comparison->samples->len; i++) {
    const TdlTensor *values =
        tdl_runner_run(runner, &g_array_index(comparison->samples, TdlSample, i), error);
    if (values == NULL)
      return FALSE;
    for (guint k = 0; k < n_compared; k++) {
      g_autoptr(GArray) sketch = tdl_sketch(&values[comparison->first_compared + k]);
      tdl_deviation_add(&deviations[k], comparison->sketches->pdata[i * n_compared + k], sketch);
    }
    /* Outputs that the decoder refuses have found nothing. */
    TdlFindings found = {0};
    if (!decode(comparison, runner, values, &found, NULL)) {
      tdl_findings_clear(&found);
      found = (TdlFindings){0};
    }
    tdl_agreement_add(&agreement, &g_array_index(comparison->findings, TdlFindings, i), &found);
    tdl_findings_clear(&found);
  }

  double shares = 0;
  for (guint k = 0; k < n_compared; k++)
    shares += tdl_deviation_share(&deviations[k]);
  verdict->noise = sqrt(shares / n_compared);
  verdict->finds = agreement.finds >= FEWEST_FINDS && agreement.total > 0 ? agreement.finds : 0;
  verdict->agreement = verdict->finds > 0 ? agreement.shared / agreement.total : 1 - verdict->noise;
  return TRUE;
}

gboolean tdl_time_tunings(const TdlSession *session, const TdlTuning *first,
                          const TdlTuning *second, double seconds[2], GError **error) {
  const TdlGraph *graph = session->network->graph;
  g_autoptr(GPtrArray) outputs = list_outputs(graph);
  g_autoptr(TdlRunner) one = tdl_runner_new(graph, outputs, first, session->description, error);
  g_autoptr(TdlRunner) other =
      one != NULL ? tdl_runner_new(graph, outputs, second, session->description, error) : NULL;
  if (other == NULL)
    return FALSE;
  seconds[0] = seconds[1] = INFINITY;
  double spent = 0;
  for (int i = 0; i < FEWEST_TIMINGS || (i < MOST_TIMINGS && spent < TIMING_SECONDS); i++) {
    if (!tdl_session_report(session, "Timing", MIN(spent / TIMING_SECONDS, 1), error))
      return FALSE;
    /* Twice each, so that one run finds the caches as a stream of frames leaves them. */
    for (int turn = 0; turn < 4; turn++) {
      TdlRunner *runner = turn < 2 ? one : other;
      if (tdl_runner_run(runner, &g_array_index(session->samples, TdlSample, 0), error) == NULL)
        return FALSE;
      seconds[turn / 2] = fmin(seconds[turn / 2], tdl_runner_seconds(runner));
      spent += tdl_runner_seconds(runner);
    }
  }
  return TRUE;
}
