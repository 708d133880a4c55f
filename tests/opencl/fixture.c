#include "fixture.h"

#include <math.h>

#include "support/data.h"
#include "support/opencl.h"
#include "support/runner.h"

void set_up(Fixture *f, gconstpointer unused) {
  *f = (Fixture){tdl_graph_new(TDL_ARITHMETIC_TFLITE),
                 g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free),
                 g_rand_new_with_seed(7)};
}

static void compare(const Fixture *f, const char *kernels, const GPtrArray *expected) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) outputs = test_run_graph(test_opencl_with_kernels(kernels), f->graph,
                                                (TdlTensor **)f->inputs->pdata, 1, &error);
  g_assert_no_error(error);
  g_assert_cmpstr(test_oclgrind_report(), ==, NULL);
  for (guint n = 0; n < expected->len; n++) {
    const TdlTensor *tensor = expected->pdata[n];
    for (gsize i = 0; i < tdl_shape_count(&tensor->type.shape); i++) {
      const gint64 *words = ((const TdlTensor *)outputs->pdata[n])->data, *right = tensor->data;
      if (tensor->type.dtype == TDL_I64 && words[i] != right[i])
        g_error("%s: element %zu of output %u is %" G_GINT64_FORMAT ", not %" G_GINT64_FORMAT,
                kernels, i, n, words[i], right[i]);
      const double a = test_tensor_real(outputs->pdata[n], i), b = test_tensor_real(tensor, i);
      if (!(a == b || (isfinite(b) && fabs(a - b) <= f->tolerance * MAX(1, fabs(b))) ||
            (isnan(a) && isnan(b))))
        g_error("%s: element %zu of output %u is %.9g, not %.9g", kernels, i, n, a, b);
    }
  }
}

void check(Fixture *f, gconstpointer unused) {
  g_assert_no_error(f->graph->error);
  g_autoptr(GPtrArray) expected =
      test_run_graph(&tdl_ref_backend, f->graph, (TdlTensor **)f->inputs->pdata, 1, NULL);
  if (test_need_opencl()) {
    compare(f, "vector", expected);
    compare(f, "tiled", expected);
  }
  tdl_graph_free(f->graph);
  g_ptr_array_unref(f->inputs);
  g_rand_free(f->rand);
}

/* Floats are halves from -4 to 4, so that some are equal. Integers take their whole range. */
static TdlTensor *new_noise(const Fixture *f, const TdlType *type) {
  TdlTensor *tensor = test_tensor_new(type);
  for (gsize i = 0; type->dtype == TDL_F32 && i < tdl_shape_count(&type->shape); i++)
    ((float *)tensor->data)[i] = (float)g_rand_int_range(f->rand, -8, 9) / 2;
  for (gsize i = 0; type->dtype != TDL_F32 && i < tdl_type_bytes(type); i++)
    ((guint8 *)tensor->data)[i] = (guint8)g_rand_int(f->rand);
  return tensor;
}

TdlValue *input(const Fixture *f, TdlType type) {
  g_ptr_array_add(f->inputs, new_noise(f, &type));
  return tdl_graph_add_input(f->graph, "x", &type);
}

TdlValue *constant(const Fixture *f, TdlType type) {
  g_autoptr(TdlTensor) noise = new_noise(f, &type);
  g_autoptr(GBytes) bytes = g_bytes_new(noise->data, tdl_type_bytes(&type));
  return tdl_graph_add_constant(f->graph, "c", &type, bytes);
}

void output(const Fixture *f, TdlNodeSpec spec) {
  tdl_graph_add_output(f->graph, "y", tdl_graph_add_node(f->graph, &spec));
}
