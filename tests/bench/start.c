/* Prints what the library takes from opening a float model to its first result, with one core: the
 * milliseconds, and the KiB by which the process's peak memory grew, less the caller's input. */
#include <stdlib.h>
#include <string.h>
#include <tidlinfer/tidlinfer.h>

static long resident_kib(const char *field) {
  g_autofree char *status = NULL;
  if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL))
    g_error("there is no /proc");
  return strtol(strstr(status, field) + strlen(field), NULL, 10);
}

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

int main(int argc, char **argv) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  tidlinfer_options_set(options, "device", "cpu.0", NULL);
  const long before = resident_kib("VmRSS:");
  const gint64 start = g_get_monotonic_time();
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(argc > 1 ? argv[1] : "ball", NULL, &error);
  g_autoptr(TidlInferPool) pool = model ? tidlinfer_pool_new(model, options, &error) : NULL;
  g_autoptr(TidlInferTensor) input = pool ? make_input(model, &error) : NULL;
  g_autoptr(TidlInferStream) stream = input ? tidlinfer_stream_new(pool) : NULL;
  if (stream == NULL || !tidlinfer_stream_push_tensors(stream, &input, 1, &error)) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  tidlinfer_result_unref(tidlinfer_stream_pop(stream));
  g_print("%.3f %ld\n", (double)(g_get_monotonic_time() - start) / 1000,
          resident_kib("VmHWM:") - before -
              (long)(g_bytes_get_size(tidlinfer_tensor_get_data(input)) / 1024));
  return 0;
}
