/* What the model targets do with a file that the readers accept. */
#include <string.h>

#include "compile/plan.h"
#include "fuzz.h"
#include "model/model.h"
#include "model/precision.h"
#include "support/describing.h"
#include "support/runner.h"

/* A mutation can make a sound model of any size. */
#define MOST_WORK_RUN 600000
#define MOST_WEIGHT_BYTES_COMPILED (1 << 20)

static guint64 work_of(const TdlGraph *graph) {
  guint64 work = 0;
  for (guint i = 0; i < graph->values->len; i++)
    work += tdl_shape_count(&((const TdlValue *)graph->values->pdata[i])->type.shape);
  TDL_FOR_EACH_NODE (node, graph) {
    work += tdl_node_work(node);
  }
  return work;
}

static guint64 weight_bytes_of(const TdlGraph *graph) {
  guint64 bytes = 0;
  for (guint i = 0; i < graph->values->len; i++) {
    const TdlValue *value = graph->values->pdata[i];
    bytes += tdl_value_is_constant(value) ? tdl_type_bytes(&value->type) : 0;
  }
  return bytes;
}

/* Huge shapes are what size arithmetic gets wrong, and compiling them costs little. */
static void compile_for_host(const TdlGraph *graph) {
  g_autoptr(GError) error = NULL;
  const TdlBackend *host = tdl_backend_host();
  TdlProgram *program =
      host->compile(tdl_graph_copy(graph), &(TdlCompileOptions){.gang = 1}, &error);
  if (!g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT))
    g_assert_no_error(error);
  if (program != NULL)
    host->free_program(program);
}

/* No driver is needed for this. */
static void compile_for_accelerators(const TdlGraph *graph) {
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++) {
    if (backend->is_host || backend->whole_models_only)
      continue;
    g_autoptr(GError) error = NULL;
    g_autoptr(TdlPlan) plan = tdl_partition(
        graph, &(TdlPartitionOptions){tdl_backend_host(), &backend, 1, .insist = TRUE}, &error);
    if (!fuzz_check_outcome(plan, error))
      continue;
    const TdlDevice *no_device = NULL;
    const gboolean compiled =
        tdl_plan_compile(plan, &(TdlCompileOptions){.gang = 1}, &no_device, &error);
    fuzz_check_outcome(compiled ? plan : NULL, error);
  }
}

/* Any bits will do, so NaNs and wild indexes are among them. */
static TdlTensor *new_input(const TdlType *type) {
  TdlTensor *tensor = test_tensor_new(type);
  guint32 state = (guint32)tdl_type_bytes(type);
  for (gsize i = 0, size = tdl_type_bytes(type); i < size; i++) {
    state = state * 1664525 + 1013904223;
    ((guint8 *)tensor->data)[i] = state >> (type->dtype == TDL_BOOL ? 31 : 24);
  }
  return tensor;
}

/* Outputs as a result holds them. */
static TdlTensor *as_in_result(const TdlTensor *output) {
  const TdlType *type = &output->type;
  const gboolean real = type->dtype == TDL_F16 || tdl_type_is_quantized(type);
  TdlTensor *tensor = test_tensor_new(&(TdlType){real ? TDL_F32 : type->dtype, type->shape});
  if (!real)
    memcpy(tensor->data, output->data, tdl_type_bytes(type));
  for (gsize i = 0, count = real ? tdl_shape_count(&type->shape) : 0; i < count; i++)
    ((float *)tensor->data)[i] = (float)test_tensor_real(output, i);
  return tensor;
}

static void run_and_decode(const TdlGraph *graph, TidlInferDescription *description) {
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < graph->inputs->len; i++)
    g_ptr_array_add(inputs, new_input(&((TdlValue *)graph->inputs->pdata[i])->type));
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) outputs =
      test_run_graph(tdl_backend_host(), graph, (TdlTensor **)inputs->pdata, 1, &error);
  if (!g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT))
    g_assert_no_error(error);
  if (outputs == NULL || description == NULL)
    return;

  g_autoptr(GPtrArray) real = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < outputs->len; i++)
    g_ptr_array_add(real, as_in_result(outputs->pdata[i]));
  TestDecoding decoding = {description, real};
  test_decode(&decoding, (TdlRect){3, 5, 64, 48});
  tdl_findings_clear(&decoding.findings);
  g_clear_error(&decoding.error);
}

void fuzz_use_model(const char *path) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, &error);
  if (!fuzz_check_outcome(model, error))
    return;
  g_variant_unref(tidlinfer_model_inspect(model));
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, NULL, NULL);
  g_autoptr(TidlInferOptions) scaled = tidlinfer_options_new();
  tidlinfer_options_set(scaled, "normalize", "unit", NULL);
  if (description == NULL)
    description = tidlinfer_description_new(model, scaled, &error);
  if (fuzz_check_outcome(description, error))
    g_variant_unref(tidlinfer_description_inspect(description));

  if (weight_bytes_of(tdl_model_graph(model)) > MOST_WEIGHT_BYTES_COMPILED)
    return;
  g_autoptr(TdlGraph) graph = tdl_model_take_graph(model, TRUE, NULL);
  if (graph == NULL || !tdl_model_apply_precision(model, NULL, graph, NULL))
    return;
  compile_for_accelerators(graph);
  if (work_of(graph) <= MOST_WORK_RUN)
    run_and_decode(graph, description);
  else
    compile_for_host(graph);
}
