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

/* Asserts that the plan of `opencl` alone, and that of `gpu` beside `cpu`, have 99% of the
 * multiply-adds on the device and at most two cuts. It needs no driver. */
void test_assert_stays_on_device(const TdlGraph *graph);
/* Runs a model's graph as test_run_graph() does, with the host taking the nodes that `backend`
 * refuses. The plan must keep to the limits above. */
GPtrArray *test_run_partitioned(const TdlBackend *backend, const TdlGraph *graph,
                                TdlTensor *const *inputs);

/* Makes an empty folder the user's cache, and returns it. Call it before GLib has looked. */
char *test_use_new_cache(void);
void test_remove_folder(const char *path);

/* A new folder laid out like that of XRT 2.`release`, with its libraries in `folder`. The OpenCL
 * library is a link to `opencl`, or else empty. */
char *test_xrt_new(const char *folder, const char *release, const char *opencl);
