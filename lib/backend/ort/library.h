/* ONNX Runtime, opened at run time. Its C API is a table of functions that only ever grows, so the
 * few that we need are declared here by their places in it. */
#pragma once

#include <stdint.h>
#include <tidlinfer/common.h>

/* NULL means success. */
typedef struct _TdlOrtStatus TdlOrtStatus;

/* Every other object of its is a `void *` here. */
#define TDL_ORT_FUNCTIONS(X)                                                                    \
  X(2, const char *, GetErrorMessage, (const TdlOrtStatus *))                                   \
  X(3, TdlOrtStatus *, CreateEnv, (int severity, const char *name, void **env))                 \
  X(6, TdlOrtStatus *, DisableTelemetryEvents, (void *env))                                     \
  X(7, TdlOrtStatus *, CreateSession,                                                           \
    (void *env, const char *path, void *options, void **session))                               \
  X(8, TdlOrtStatus *, CreateSessionFromArray,                                                  \
    (void *env, const void *, size_t, void *options, void **session))                           \
  X(9, TdlOrtStatus *, Run,                                                                     \
    (void *session, void *options, const char *const *input_names, void *const *inputs, size_t, \
     const char *const *output_names, size_t, void **outputs))                                  \
  X(10, TdlOrtStatus *, CreateSessionOptions, (void **options))                                 \
  X(23, TdlOrtStatus *, SetSessionGraphOptimizationLevel, (void *options, int))                 \
  X(24, TdlOrtStatus *, SetIntraOpNumThreads, (void *options, int))                             \
  X(33, TdlOrtStatus *, SessionGetInputTypeInfo, (void *session, size_t, void **type))          \
  X(34, TdlOrtStatus *, SessionGetOutputTypeInfo, (void *session, size_t, void **type))         \
  X(39, TdlOrtStatus *, CreateRunOptions, (void **options))                                     \
  X(46, TdlOrtStatus *, RunOptionsSetTerminate, (void *options))                                \
  X(47, TdlOrtStatus *, RunOptionsUnsetTerminate, (void *options))                              \
  X(49, TdlOrtStatus *, CreateTensorWithDataAsOrtValue,                                         \
    (void *memory, void *data, size_t bytes, const int64_t *dims, size_t rank, int element,     \
     void **value))                                                                             \
  X(51, TdlOrtStatus *, GetTensorMutableData, (void *value, void **data))                       \
  X(55, TdlOrtStatus *, CastTypeInfoToTensorInfo, (void *type, void **info))                    \
  X(60, TdlOrtStatus *, GetTensorElementType, (void *info, int *element))                       \
  X(61, TdlOrtStatus *, GetDimensionsCount, (void *info, size_t *rank))                         \
  X(62, TdlOrtStatus *, GetDimensions, (void *info, int64_t *dims, size_t rank))                \
  X(65, TdlOrtStatus *, GetTensorTypeAndShape, (void *value, void **info))                      \
  X(69, TdlOrtStatus *, CreateCpuMemoryInfo, (int allocator, int kind, void **memory))          \
  X(93, void, ReleaseStatus, (TdlOrtStatus *))                                                  \
  X(95, void, ReleaseSession, (void *))                                                         \
  X(96, void, ReleaseValue, (void *))                                                           \
  X(97, void, ReleaseRunOptions, (void *))                                                      \
  X(98, void, ReleaseTypeInfo, (void *))                                                        \
  X(99, void, ReleaseTensorTypeAndShapeInfo, (void *))                                          \
  X(100, void, ReleaseSessionOptions, (void *))                                                 \
  X(125, TdlOrtStatus *, GetAvailableProviders, (char ***names, int *count))                    \
  X(126, TdlOrtStatus *, ReleaseAvailableProviders, (char **names, int count))                  \
  X(130, TdlOrtStatus *, AddSessionConfigEntry,                                                 \
    (void *options, const char *key, const char *value))                                        \
  X(170, TdlOrtStatus *, AppendTensorRT, (void *options, void *provider))                       \
  X(171, TdlOrtStatus *, CreateTensorRTProviderOptions, (void **provider))                      \
  X(172, TdlOrtStatus *, UpdateTensorRTProviderOptions,                                         \
    (void *provider, char **keys, char **values, size_t))                                       \
  X(174, void, ReleaseTensorRTProviderOptions, (void *))                                        \
  X(204, TdlOrtStatus *, AppendCUDA, (void *options, void *provider))                           \
  X(205, TdlOrtStatus *, CreateCUDAProviderOptions, (void **provider))                          \
  X(206, TdlOrtStatus *, UpdateCUDAProviderOptions,                                             \
    (void *provider, char **keys, char **values, size_t))                                       \
  X(208, void, ReleaseCUDAProviderOptions, (void *))                                            \
  X(216, TdlOrtStatus *, AppendProvider,                                                        \
    (void *options, const char *name, char **keys, char **values, size_t))

typedef struct {
  void *handle; /* dlopen()'s, for a vendor's own symbols. */
  const char *version;
  void *env, *host_memory;
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define TDL_ORT_MEMBER(slot, Result, name, parameters) Result(*name) parameters;
  TDL_ORT_FUNCTIONS(TDL_ORT_MEMBER)
#undef TDL_ORT_MEMBER
} TdlOrt;

/* Opens the library, or finds it open. It is never closed, and any thread may use it. */
const TdlOrt *tdl_ort_open(GError **error);
/* Takes the status. Returns FALSE, with its message as the error, unless it is NULL. */
gboolean tdl_ort_check(const TdlOrt *ort, TdlOrtStatus *status, GError **error);
