/* How near a pool comes to the sum of its devices' rates. The devices are emulated, and sleep for
 * 4, 4 and 1 ms a frame; so this measures the scheduler and its threads, and no hardware. */
#include "emulators/faulty.h"
#include "support/pools.h"

#define SECONDS 2

static double measure(TidlInferModel *model, const char *options) {
  g_autoptr(TidlInferPool) pool = test_pool_new(model, options);
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  const gint64 start = g_get_monotonic_time();
  guint pushed = 0, popped = 0;
  for (; g_get_monotonic_time() - start < SECONDS * G_TIME_SPAN_SECOND; popped++) {
    while (pushed - popped < tidlinfer_pool_get_capacity(pool))
      test_push_noise(stream, model, pushed++);
    tidlinfer_result_unref(tidlinfer_stream_pop(stream));
  }
  return popped * (double)G_TIME_SPAN_SECOND / (double)(g_get_monotonic_time() - start);
}

int main(void) {
  static const gulong microseconds[] = {4000, 4000, 1000};
  test_faulty_reset();
  g_autoptr(TidlInferModel) model = test_small_model();
  double sum = 0;
  for (guint i = 0; i < G_N_ELEMENTS(microseconds); i++) {
    g_autofree char *name = g_strdup_printf("front.%u", i);
    g_autofree char *options = g_strconcat("device=", name, NULL);
    test_faulty_set_job_time(name, microseconds[i]);
    const double rate = measure(model, options);
    g_print("%s alone: %.0f frames a second\n", name, rate);
    sum += rate;
  }
  const double rate = measure(model, "device=front.0-2");
  g_print("together: %.0f frames a second, %.0f%% of their sum\n", rate, 100 * rate / sum);
  return 0;
}
