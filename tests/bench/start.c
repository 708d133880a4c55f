/* Prints what the library takes from opening a float model to its first result, with one core: the
 * milliseconds, and the KiB by which the process's peak memory grew, less the caller's input.
 * With --stages after the model, the milliseconds are the processor's, and there are three: for
 * importing, compiling and running. */
#include <stdlib.h>
#include <string.h>
#include <tidlinfer/tidlinfer.h>
#include <time.h>

#include "resident.h"

static TidlInferTensor *make_input(TidlInferModel *model, GError **error) {
  g_autoptr(GVariant) report = tidlinfer_model_inspect(model);
  g_autoptr(GVariant) inputs = g_variant_lookup_value(report, "inputs", NULL);
  g_autoptr(GVariant) input = g_variant_get_child_value(inputs, 0);
  g_autoptr(GVariant) shape = g_variant_lookup_value(input, "shape", NULL);
  gsize n_dims, bytes = sizeof(float);
  const int *dims = g_variant_get_fixed_array(shape, &n_dims, sizeof(int));
  for (gsize axis = 0; axis < n_dims; axis++)
    bytes *= dims[axis];
  /* Written, so that its pages count. Each float is about 0.75. */
  g_autoptr(GBytes) data = g_bytes_new_take(memset(g_malloc(bytes), 0x3f, bytes), bytes);
  return tidlinfer_tensor_new(NULL, "float32", dims, n_dims, data, error);
}

static double milliseconds(clock_t from, clock_t to) {
  return (double)(to - from) * 1000 / CLOCKS_PER_SEC;
}

int main(int argc, char **argv) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  tidlinfer_options_set(options, "device", "cpu.0", NULL);
  const long before = resident_kib("VmRSS:");
  const gint64 start = g_get_monotonic_time();
  const clock_t began = clock();
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(argc > 1 ? argv[1] : "ball", NULL, &error);
  const clock_t imported = clock();
  g_autoptr(TidlInferPool) pool = model ? tidlinfer_pool_new(model, options, &error) : NULL;
  g_autoptr(TidlInferTensor) input = pool ? make_input(model, &error) : NULL;
  const clock_t compiled = clock();
  g_autoptr(TidlInferStream) stream = input ? tidlinfer_stream_new(pool) : NULL;
  if (stream == NULL || !tidlinfer_stream_push_tensors(stream, &input, 1, &error)) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  tidlinfer_result_unref(tidlinfer_stream_pop(stream));
  if (argc > 2 && strcmp(argv[2], "--stages") == 0)
    g_print("%.3f %.3f %.3f ", milliseconds(began, imported), milliseconds(imported, compiled),
            milliseconds(compiled, clock()));
  else
    g_print("%.3f ", (double)(g_get_monotonic_time() - start) / 1000);
  g_print("%ld\n", resident_kib("VmHWM:") - before -
                       (long)(g_bytes_get_size(tidlinfer_tensor_get_data(input)) / 1024));
  return 0;
}
