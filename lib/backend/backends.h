/* The back ends of this build. */
#pragma once

#include "compile/backend.h"

extern const TdlBackend tdl_cpu_backend, tdl_ref_backend;
extern const TdlBackend tdl_gpu_backend, tdl_opencl_backend;
extern const TdlBackend tdl_eve_backend, tdl_dsp_backend;
extern const TdlBackend tdl_gemx_backend;
extern const TdlBackend tdl_ort_backend;

/* Returns NULL past the last one. */
const TdlBackend *tdl_backend_at(guint index);
/* The one that takes the nodes which others lack. */
const TdlBackend *tdl_backend_host(void);
/* For tests. Call it before another thread uses the library. */
void tdl_backend_register(const TdlBackend *backend);
