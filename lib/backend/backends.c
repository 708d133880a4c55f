#include "backend/backends.h"

static const TdlBackend *const built_in[] = {
    &tdl_cpu_backend,
#ifdef TDL_HAVE_OPENCL
    &tdl_gpu_backend, &tdl_opencl_backend, &tdl_eve_backend, &tdl_dsp_backend, &tdl_gemx_backend,
#endif
#ifdef TDL_HAVE_ORT
    &tdl_ort_backend,
#endif
    &tdl_ref_backend,
};

static GSList *registered;

const TdlBackend *tdl_backend_at(guint index) {
  if (index < G_N_ELEMENTS(built_in))
    return built_in[index];
  return g_slist_nth_data(registered, index - G_N_ELEMENTS(built_in));
}

const TdlBackend *tdl_backend_host(void) {
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++)
    if (backend->is_host)
      break;
  return backend;
}

void tdl_backend_register(const TdlBackend *backend) {
  registered = g_slist_append(registered, (gpointer)backend);
}
