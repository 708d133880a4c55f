#include "check.h"

#include <math.h>
#include <string.h>

#include "support/onnx_case.h"
#include "support/runner.h"

/* Those of ONNX's own runner. */
#define RELATIVE_TOLERANCE 1e-3
#define ABSOLUTE_TOLERANCE 1e-7

static double stored(const TdlTensor *tensor, gsize index) {
  const TdlTensor plain = {{tensor->type.dtype, tensor->type.shape}, tensor->data};
  return test_tensor_real(&plain, index);
}

/* The element of `expected` at the coordinates that `index` has in `shape`, or else the fill. */
static double expected_at(const TdlTensor *expected, const TdlShape *shape, gsize index) {
  gssize strides[TDL_MAX_RANK];
  tdl_shape_strides(&expected->type.shape, strides);
  gsize place = 0;
  for (int axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--]) {
    const int coordinate = (int)(index % shape->dims[axis]);
    if (coordinate >= expected->type.shape.dims[axis])
      return tdl_dtype_is_float(expected->type.dtype) ? 0 : -1;
    place += coordinate * strides[axis];
  }
  return stored(expected, place);
}

static gboolean has_counted_rows(const TdlGraph *graph) {
  gsize size;
  const void *file = g_bytes_get_data(graph->source, &size);
  return memmem(file, size, "NonZero", 7) != NULL || memmem(file, size, "NonMaxSupp", 10) != NULL;
}

static gboolean type_fits(const TdlType *got, const TdlType *expected, gboolean may_be_longer) {
  for (int axis = 0; axis < got->shape.rank; axis++)
    if (may_be_longer ? got->shape.dims[axis] < expected->shape.dims[axis]
                      : got->shape.dims[axis] != expected->shape.dims[axis])
      return FALSE;
  return got->dtype == expected->dtype && got->shape.rank == expected->shape.rank;
}

static void check_output(const char *kind, guint output, const TdlTensor *got,
                         const TdlTensor *expected, gboolean may_be_longer) {
  if (!type_fits(&got->type, &expected->type, may_be_longer)) {
    g_autofree char *found = tdl_type_to_string(&got->type);
    g_autofree char *wanted = tdl_type_to_string(&expected->type);
    g_test_fail_printf("%s: output %u is %s, not %s", kind, output, found, wanted);
    return;
  }
  for (gsize i = 0; i < tdl_shape_count(&got->type.shape); i++) {
    const double found = stored(got, i), wanted = expected_at(expected, &got->type.shape, i);
    const double tolerance = tdl_dtype_is_float(got->type.dtype) && isfinite(wanted)
                                 ? ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * fabs(wanted)
                                 : 0;
    if (found != wanted && !(fabs(found - wanted) <= tolerance) &&
        !(isnan(found) && isnan(wanted))) {
      g_test_fail_printf("%s: element %zu of output %u is %.9g, not %.9g", kind, i, output, found,
                         wanted);
      return;
    }
  }
}

void check_outputs(const TdlGraph *graph, TdlTensor *const *inputs, const GPtrArray *expected) {
  const TdlBackend *backend;
  for (guint b = 0; (backend = tdl_backend_at(b)) != NULL; b++) {
    if (!backend->is_host)
      continue;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) outputs = test_run_graph(backend, graph, inputs, 1, &error);
    if (outputs == NULL) {
      g_test_fail_printf("%s: %s", backend->kind, error->message);
      continue;
    }
    g_assert_cmpuint(outputs->len, ==, expected->len);
    for (guint i = 0; i < outputs->len; i++)
      check_output(backend->kind, i, outputs->pdata[i], expected->pdata[i],
                   has_counted_rows(graph));
  }
}

void check_refusal(const GError *error, const char *reason) {
  if (!g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED) ||
      strstr(error->message, reason) == NULL)
    g_test_fail_printf("expected a refusal with \"%s\", but got: %s", reason,
                       error != NULL ? error->message : "a graph");
}

char **read_lines(const char *name) {
  g_autofree char *path = g_test_build_filename(G_TEST_DIST, "tests", "conformance", name, NULL);
  return test_read_lines(path);
}

GPtrArray *new_tensor_array(void) {
  return g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
}
