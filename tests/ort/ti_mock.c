/* A mock of TI's fork of ONNX Runtime, in one of its two layouts of options. It is the stock
 * library that TIDLINFER_TEST_STOCK_ORT names, and TI's functions, which only print what they are
 * given. */
#include <dlfcn.h>
#include <glib.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

const void *OrtGetApiBase(void) {
  void *stock = dlopen(g_getenv("TIDLINFER_TEST_STOCK_ORT"), RTLD_NOW | RTLD_LOCAL);
  const void *(*get_base)(void) = dlsym(stock, "OrtGetApiBase");
  return get_base();
}

#ifdef WITH_FIELDS
typedef struct {
  int debug_level;
  char artifacts_folder[512];
  int priority;
  float max_pre_empt_delay;
  int core_number;
} Options;

void *OrtSessionsOptionsSetDefault_Tidl(Options *options) {
  *options = (Options){.priority = 7, .core_number = 1};
  return NULL;
}

void *OrtSessionOptionsAppendExecutionProvider_Tidl(void *session, Options *options) {
  g_printerr("TIDL: %d %s %d %g %d\n", options->debug_level, options->artifacts_folder,
             options->priority, options->max_pre_empt_delay, options->core_number);
  return NULL;
}
#else
typedef struct {
  struct {
    char key[512], value[512];
  } pairs[24];
  int count;
} Options;

void *OrtSessionOptionsInitialize_Tidl(Options *options) {
  *options = (Options){{{"initialised", "yes"}}, 1};
  return NULL;
}

void *OrtSessionOptionsSet_Tidl(Options *options, const char *key, const char *value) {
  g_strlcpy(options->pairs[options->count].key, key, sizeof options->pairs[0].key);
  g_strlcpy(options->pairs[options->count++].value, value, sizeof options->pairs[0].value);
  return NULL;
}

void *OrtSessionOptionsAppendExecutionProvider_Tidl(void *session, const Options *options) {
  g_printerr("TIDL:");
  for (int i = 0; i < options->count; i++)
    g_printerr(" %s=%s", options->pairs[i].key, options->pairs[i].value);
  g_printerr("\n");
  return NULL;
}
#endif
