/* Usage: bench-auto MODEL DEVICE DEVICE-OPTIONS [FRAMES]
 * For auto.py. Keeps a pool of a float model full, for so many frames or until its input ends. Then
 * it prints the frames, how many differed from the first, and each device but the cores. */
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <tidlinfer/tidlinfer.h>

static TidlInferTensor *make_input(TidlInferModel *model, GError **error) {
  g_autoptr(GVariant) report = tidlinfer_model_inspect(model);
  g_autoptr(GVariant) inputs = g_variant_lookup_value(report, "inputs", NULL);
  g_autoptr(GVariant) input = g_variant_get_child_value(inputs, 0);
  g_autoptr(GVariant) shape = g_variant_lookup_value(input, "shape", NULL);
  gsize n_dims, count = 1;
  const int *dims = g_variant_get_fixed_array(shape, &n_dims, sizeof(int));
  for (gsize axis = 0; axis < n_dims; axis++)
    count *= dims[axis];
  float *reals = g_new(float, count);
  for (gsize i = 0; i < count; i++)
    reals[i] = (float)(i * 7919 % 256) / 256;
  g_autoptr(GBytes) data = g_bytes_new_take(reals, count * sizeof(float));
  return tidlinfer_tensor_new(NULL, "float32", dims, n_dims, data, error);
}

static const float *reals_of(const TidlInferResult *result, gsize *count) {
  const float *reals =
      g_bytes_get_data(tidlinfer_tensor_get_data(tidlinfer_result_get_tensor(result, 0)), count);
  *count /= sizeof(float);
  return reals;
}

static gboolean differs(const TidlInferResult *result, const TidlInferResult *first) {
  if (tidlinfer_result_get_error(result) != NULL)
    return TRUE;
  gsize count;
  const float *got = reals_of(result, &count), *wanted = reals_of(first, &count);
  for (gsize i = 0; i < count; i++)
    if (!(fabsf(got[i] - wanted[i]) <= 1e-3F * (1 + fabsf(wanted[i]))))
      return TRUE;
  return FALSE;
}

static void print_devices(TidlInferPool *pool) {
  g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(pool);
  g_autoptr(GVariant) devices = g_variant_lookup_value(stats, "devices", NULL);
  for (gsize i = 0; i < g_variant_n_children(devices); i++) {
    g_autoptr(GVariant) device = g_variant_get_child_value(devices, i);
    const char *name = "", *state = "";
    guint64 requests = 0;
    g_variant_lookup(device, "name", "&s", &name);
    g_variant_lookup(device, "state", "&s", &state);
    g_variant_lookup(device, "requests", "t", &requests);
    if (!g_str_has_prefix(name, "cpu"))
      g_print(" %s %s after %" G_GUINT64_FORMAT " frames", name, state, requests);
  }
}

static gboolean run(TidlInferPool *pool, TidlInferTensor *input, guint frames, GError **error) {
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  g_autoptr(TidlInferResult) first = NULL;
  guint pushed = 0, popped = 0, wrong = 0;
  for (; frames > 0 ? popped < frames : poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0; popped++) {
    for (; pushed - popped < tidlinfer_pool_get_capacity(pool); pushed++)
      if (!tidlinfer_stream_push_tensors(stream, &input, 1, error))
        return FALSE;
    g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
    if (first == NULL)
      first = g_steal_pointer(&result);
    else
      wrong += differs(result, first);
  }
  g_print("%u %u", popped, wrong);
  print_devices(pool);
  g_print("\n");
  return TRUE;
}

int main(int argc, char **argv) {
  if (argc < 4)
    return 2;
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  tidlinfer_options_set(options, "device", argv[2], NULL);
  tidlinfer_options_set(options, "device-options", argv[3], NULL);
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(argv[1], options, &error);
  g_autoptr(TidlInferPool) pool = model ? tidlinfer_pool_new(model, options, &error) : NULL;
  g_autoptr(TidlInferTensor) input = pool ? make_input(model, &error) : NULL;
  if (input != NULL && run(pool, input, argc > 4 ? (guint)strtoul(argv[4], NULL, 10) : 0, &error))
    return 0;
  g_printerr("%s\n", error->message);
  return 1;
}
