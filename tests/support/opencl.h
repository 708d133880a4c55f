/* What the tests of the OpenCL back end share. Meson's environment chooses the driver. */
#pragma once

#include "backend/backends.h"

/* Skips the running test, and returns FALSE, if the driver has no device. */
gboolean test_need_opencl(void);
/* What Oclgrind has reported, or NULL if that is nothing or OCLGRIND_LOG is not set. */
char *test_oclgrind_report(void);
/* The `opencl` back end with a setting of `opencl-kernels`, until the next call. */
const TdlBackend *test_opencl_with_kernels(const char *kernels);
/* The same with one of `opencl-features` too. */
const TdlBackend *test_opencl_with_features(const char *kernels, const char *features);

/* Runs a model's graph as test_run_graph() does, with the host taking the nodes that `backend`
 * refuses. Gives the share of the multiply-adds that `backend` had. */
GPtrArray *test_run_partitioned(const TdlBackend *backend, const TdlGraph *graph,
                                TdlTensor *const *inputs, double *share);

/* Makes an empty folder the user's cache, and returns it. Call it before GLib has looked. */
char *test_use_new_cache(void);
void test_remove_folder(const char *path);

/* A new folder laid out like that of XRT 2.`release`, with its libraries in `folder`. The OpenCL
 * library is a link to `opencl`, or else empty. */
char *test_xrt_new(const char *folder, const char *release, const char *opencl);
