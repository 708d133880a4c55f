/* The devices of the ICD loader. */
#include <dlfcn.h>
#include <glob.h>

#include "backend/backends.h"
#include "backend/driver/xrt_guard.h"
#include "backend/opencl/program.h"

#define LOADER "libOpenCL.so.1"
#define UNITS_VARIABLE "TIDLINFER_OPENCL_UNITS"
#define MOST_SUB_DEVICES 1024
/* PCI's numbers for them. */
#define NVIDIA 0x10de
#define AMD 0x1002
/* Of cl_khr_fp16 and cl_khr_integer_dot_product, which older headers lack. */
#define HALF_FP_CONFIG 0x1033
#define DOT_PRODUCT_CAPABILITIES 0x1073
#define DOT_PRODUCT_PACKED_ACCELERATION 0x1075
#define DOT_PRODUCT_TAKES_PACKED 1

/* Devices live as long as the process, and a kind may be listed more than once. */
G_LOCK_DEFINE_STATIC(handles);
static GSList *handles;

gboolean tdl_cl_may_have_gpu(void) {
  /* DRM's render nodes, and the vendors' drivers that have none. */
  static const char *const nodes[] = {"/dev/dri/renderD*", "/dev/nvidia[0-9]*", "/dev/nvgpu",
                                      "/dev/kfd",          "/dev/mali*",        "/dev/kgsl-3d*",
                                      "/dev/galcore",      "/dev/pvr*",         "/dev/dxg"};
  gboolean found = g_getenv("OCL_ICD_VENDORS") != NULL;
  for (gsize i = 0; i < G_N_ELEMENTS(nodes) && !found; i++) {
    glob_t matches = {0};
    found = glob(nodes[i], GLOB_NOSORT, NULL, &matches) == 0;
    globfree(&matches);
  }
  return found;
}

/* A device that will not say something is taken to have zero of it. */
#define ASK(device, name, answer) \
  (device)->cl->clGetDeviceInfo((device)->id, name, sizeof(answer), &(answer), NULL)

/* Simulators claim to be a CPU as well. */
static gboolean is_real_gpu(const TdlClDevice *device) {
  cl_device_type type = 0;
  ASK(device, CL_DEVICE_TYPE, type);
  return (type & CL_DEVICE_TYPE_GPU) != 0 && (type & CL_DEVICE_TYPE_CPU) == 0;
}

/* Without an instruction for them, dot products are slower than those of floats. The extension's
 * first version does not say whether there is one. */
static gboolean has_fast_dots(const TdlClDevice *device) {
  cl_bitfield capabilities = 0;
  cl_bool accelerated[6] = {CL_TRUE}; /* The first is for signed operands. */
  ASK(device, DOT_PRODUCT_CAPABILITIES, capabilities);
  ASK(device, DOT_PRODUCT_PACKED_ACCELERATION, accelerated);
  return (capabilities & DOT_PRODUCT_TAKES_PACKED) != 0 && accelerated[0];
}

static void find_features(TdlClDevice *device) {
  g_autofree char *profile = tdl_cl_device_text(device, CL_DEVICE_PROFILE, NULL);
  g_autofree char *text = tdl_cl_device_text(device, CL_DEVICE_EXTENSIONS, NULL);
  g_auto(GStrv) words = g_strsplit(text != NULL ? text : "", " ", -1);
  const char *const *extensions = (const char *const *)words;
  device->traits.has_longs =
      g_strcmp0(profile, "FULL_PROFILE") == 0 || g_strv_contains(extensions, "cles_khr_int64");
  /* Sums that round towards zero drift, and overflow unseen. */
  const cl_device_fp_config needed = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
  cl_device_fp_config halves = 0;
  if (g_strv_contains(extensions, "cl_khr_fp16"))
    ASK(device, HALF_FP_CONFIG, halves);
  device->traits.has_halves = (halves & needed) == needed;
  g_autofree char *version = tdl_cl_device_text(device, CL_DEVICE_VERSION, NULL);
  device->traits.has_dots = g_strcmp0(version, "OpenCL 3") >= 0 &&
                            g_strv_contains(extensions, "cl_khr_integer_dot_product") &&
                            has_fast_dots(device);
}

static void find_traits(TdlClDevice *device) {
  size_t group_size = 0;
  cl_ulong local_bytes = 0, global_bytes = 0, largest_buffer = 0;
  cl_uint lanes = 0, vendor = 0;
  cl_device_fp_config floats = 0;
  cl_device_type type = 0;
  ASK(device, CL_DEVICE_TYPE, type);
  ASK(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
  ASK(device, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes);
  ASK(device, CL_DEVICE_VENDOR_ID, vendor);
  ASK(device, CL_DEVICE_GLOBAL_MEM_SIZE, global_bytes);
  ASK(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest_buffer);
  ASK(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, lanes);
  ASK(device, CL_DEVICE_SINGLE_FP_CONFIG, floats);
  device->traits.is_gpu = is_real_gpu(device) && group_size >= 128 && local_bytes >= 16384;
  device->traits.many_registers = vendor == NVIDIA || vendor == AMD;
  device->traits.is_processor = (type & CL_DEVICE_TYPE_CPU) != 0;
  device->traits.maps_buffers = TRUE;
  device->traits.largest_group = group_size;
  device->traits.local_bytes = local_bytes;
  device->traits.global_bytes = global_bytes;
  device->traits.largest_buffer = largest_buffer;
  device->traits.lanes = (int)MIN(lanes, 16);
  device->traits.divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  find_features(device);
}

static void add_device(GArray *devices, const TdlBackend *backend, const TdlClDevice *device) {
  TdlClDevice *handle = g_new(TdlClDevice, 1);
  *handle = *device;
  G_LOCK(handles);
  handles = g_slist_prepend(handles, handle);
  G_UNLOCK(handles);
  find_traits(handle);

  cl_uint units = 0;
  ASK(handle, CL_DEVICE_MAX_COMPUTE_UNITS, units);
  g_autofree char *name = tdl_cl_device_text(handle, CL_DEVICE_NAME, NULL);
  g_autofree char *platform =
      tdl_cl_platform_text(handle->cl, handle->platform, CL_PLATFORM_NAME, NULL);
  char *description =
      g_strdup_printf("%s, %u compute unit%s, through %s", name != NULL ? name : "No name", units,
                      units == 1 ? "" : "s", platform != NULL ? platform : "OpenCL");
  const TdlDevice listed = {backend, (int)devices->len, description, backend == &tdl_gpu_backend,
                            handle};
  g_array_append_val(devices, listed);
}

/* A device that cannot be divided stays whole. */
static void add_parts(GArray *devices, const TdlBackend *backend, TdlClDevice device, guint units) {
  const cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY,
                                                  (cl_device_partition_property)units, 0};
  g_autofree cl_device_id *ids = g_new(cl_device_id, MOST_SUB_DEVICES);
  cl_uint count = 0;
  if (units == 0 ||
      device.cl->clCreateSubDevices(device.id, equally, MOST_SUB_DEVICES, ids, &count) !=
          CL_SUCCESS ||
      count == 0) {
    add_device(devices, backend, &device);
    return;
  }
  for (guint i = 0; i < MIN(count, MOST_SUB_DEVICES); i++) {
    device.id = ids[i];
    add_device(devices, backend, &device);
  }
}

static gboolean read_units(guint64 *units, GError **error) {
  const char *text = g_getenv(UNITS_VARIABLE);
  if (text == NULL || text[0] == '\0' ||
      g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT16, units, NULL))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              UNITS_VARIABLE " must be a number of compute units, such as 1");
  return FALSE;
}

/* On TI's images that file is TI's library, which aborts in any call if its daemon is missing. */
static const TdlClLibrary *open_loader(GError **error) {
  const TdlClLibrary *cl = tdl_cl_library_open(LOADER, error);
  if (cl == NULL || dlsym(cl->handle, "__malloc_ddr") == NULL)
    return cl;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
              "this system's OpenCL library is TI's; its devices are dsp and eve");
  return NULL;
}

static gboolean list(const TdlBackend *backend, GArray *devices, GError **error) {
  const gboolean only_gpus = backend == &tdl_gpu_backend;
  guint64 units = 0;
  const TdlClLibrary *cl =
      read_units(&units, error) && tdl_icd_loader_is_safe(error) ? open_loader(error) : NULL;
  g_autoptr(GArray) platforms = cl != NULL ? tdl_cl_list_platforms(cl, error) : NULL;
  if (platforms == NULL)
    return FALSE;
  /* One broken driver does not hide the others. */
  g_autoptr(GError) fault = NULL;
  for (guint p = 0; p < platforms->len; p++) {
    g_autoptr(GArray) found = tdl_cl_list_devices(
        cl, g_array_index(platforms, cl_platform_id, p),
        only_gpus ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL, fault == NULL ? &fault : NULL);
    for (guint i = 0; found != NULL && i < found->len; i++)
      if (!only_gpus || is_real_gpu(&g_array_index(found, TdlClDevice, i)))
        add_parts(devices, backend, g_array_index(found, TdlClDevice, i), (guint)units);
  }
  if (devices->len > 0)
    return TRUE;
  if (fault != NULL)
    g_propagate_prefixed_error(error, g_steal_pointer(&fault), "an OpenCL driver is broken: ");
  else
    g_set_error(
        error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
        "no OpenCL driver has a %s; install the one for your hardware. Mesa's rusticl "
        "also needs RUSTICL_ENABLE set to its name for it, such as radeonsi, iris or panfrost",
        only_gpus ? "GPU" : "device");
  return FALSE;
}

gboolean tdl_cl_list_all(GArray *devices, GError **error) {
  return list(&tdl_opencl_backend, devices, error);
}

gboolean tdl_cl_list_gpus(GArray *devices, GError **error) {
  return list(&tdl_gpu_backend, devices, error);
}
