#include "backend/ort/library.h"

#include <dlfcn.h>

#define VARIABLE "TIDLINFER_ONNXRUNTIME"
/* That of release 1.12, the first to have every function that we use. */
#define API_VERSION 12
/* Errors come back as statuses, so they need not be printed as well. */
#define LOG_ONLY_FATAL 4

typedef struct {
  void *const *(*get_api)(uint32_t version);
  const char *(*get_version)(void);
} ApiBase;

/* Guards `opened`, and is held while the library is first opened. */
G_LOCK_DEFINE_STATIC(opened);
static TdlOrt opened;

gboolean tdl_ort_check(const TdlOrt *ort, TdlOrtStatus *status, GError **error) {
  if (status == NULL)
    return TRUE;
  g_autofree char *message = g_utf8_make_valid(ort->GetErrorMessage(status), -1);
  ort->ReleaseStatus(status);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "ONNX Runtime says: %s",
              g_strstrip(g_strdelimit(message, "\n", ' ')));
  return FALSE;
}

static void *load_library(GError **error) {
  const char *path = g_getenv(VARIABLE);
  const gboolean is_named = path != NULL && path[0] != '\0';
  void *handle = dlopen(is_named ? path : "libonnxruntime.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == NULL && !is_named)
    handle = dlopen("libonnxruntime.so", RTLD_NOW | RTLD_LOCAL);
  if (handle == NULL) {
    g_autofree char *cause = g_utf8_make_valid(dlerror(), -1);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "ONNX Runtime cannot be opened (%s); set " VARIABLE
                " to the path of its libonnxruntime.so",
                cause);
  }
  return handle;
}

static gboolean find_functions(TdlOrt *ort, GError **error) {
  const ApiBase *(*get_base)(void) = dlsym(ort->handle, "OrtGetApiBase");
  if (get_base == NULL) {
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                        "the library that " VARIABLE " names is not ONNX Runtime");
    return FALSE;
  }
  ort->version = get_base()->get_version();
  void *const *table = get_base()->get_api(API_VERSION);
  if (table == NULL) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "ONNX Runtime %s is too old; install 1.%d or later", ort->version, API_VERSION);
    return FALSE;
  }
#define FIND(slot, Result, name, parameters) ort->name = table[slot];
  TDL_ORT_FUNCTIONS(FIND)
#undef FIND
  return TRUE;
}

static gboolean open_library(TdlOrt *ort, GError **error) {
  return (ort->handle = load_library(error)) != NULL && find_functions(ort, error) &&
         tdl_ort_check(ort, ort->CreateEnv(LOG_ONLY_FATAL, "tidlinfer", &ort->env), error) &&
         tdl_ort_check(ort, ort->DisableTelemetryEvents(ort->env), error) &&
         tdl_ort_check(ort, ort->CreateCpuMemoryInfo(0, 0, &ort->host_memory), error);
}

const TdlOrt *tdl_ort_open(GError **error) {
  G_LOCK(opened);
  const gboolean is_open = opened.host_memory != NULL || open_library(&opened, error);
  G_UNLOCK(opened);
  return is_open ? &opened : NULL;
}
