#include "backend/opencl/build.h"

#include <string.h>

#include "backend/opencl/cache.h"

#define MOST_LOG_BYTES (1 << 20)
#define LOG_BYTES_SHOWN 600

#define OPTIONS "-w -cl-denorms-are-zero"
#define EXACT_DIVISION " -cl-fp32-correctly-rounded-divide-sqrt"
#define VERSION_3 " -cl-std=CL3.0"

/* OpenCL C 1.2, which is the default, has no dot products. */
static const char *options_for(const TdlClBuild *build) {
  static const char *const options[2][2] = {
      {OPTIONS, OPTIONS VERSION_3}, {OPTIONS EXACT_DIVISION, OPTIONS EXACT_DIVISION VERSION_3}};
  return options[build->device->traits.divides_exactly][strstr(build->source, "4x8packed") != NULL];
}

char *tdl_cl_build_key(const TdlClBuild *build) {
  const TdlClDevice *device = build->device;
  if (build->cache_folder == NULL)
    return NULL;
  g_autofree char *platform =
      tdl_cl_platform_text(device->cl, device->platform, CL_PLATFORM_VERSION, NULL);
  g_autofree char *name = tdl_cl_device_text(device, CL_DEVICE_NAME, NULL);
  g_autofree char *version = tdl_cl_device_text(device, CL_DEVICE_VERSION, NULL);
  g_autofree char *driver = tdl_cl_device_text(device, CL_DRIVER_VERSION, NULL);
  if (platform == NULL || name == NULL || version == NULL || driver == NULL)
    return NULL;
  return tdl_cl_cache_key(
      (const char *[]){build->source, options_for(build), platform, name, version, driver, NULL});
}

static cl_int compile(const TdlClBuild *build, cl_program program) {
  const TdlClDevice *device = build->device;
  return device->cl->clBuildProgram(program, 1, &device->id, options_for(build), NULL, NULL);
}

cl_program tdl_cl_build_from_cache(const TdlClBuild *build) {
  const TdlClDevice *device = build->device;
  g_autofree char *key = tdl_cl_build_key(build);
  g_autoptr(GBytes) binary = key != NULL ? tdl_cl_cache_read(build->cache_folder, key) : NULL;
  if (binary == NULL)
    return NULL;
  gsize size;
  const guint8 *data = g_bytes_get_data(binary, &size);
  cl_program program = device->cl->clCreateProgramWithBinary(build->context, 1, &device->id, &size,
                                                             &data, NULL, NULL);
  if (program != NULL && compile(build, program) != CL_SUCCESS)
    device->cl->clReleaseProgram(g_steal_pointer(&program));
  return program;
}

static void add_log(const TdlClDevice *device, cl_program program, GError **error) {
  g_autofree char *log = g_malloc0(MOST_LOG_BYTES + 1);
  device->cl->clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, MOST_LOG_BYTES, log,
                                    NULL);
  log[LOG_BYTES_SHOWN] = '\0';
  g_autofree char *text = g_utf8_make_valid(g_strdelimit(g_strstrip(log), "\r\n", ' '), -1);
  if (text[0] != '\0')
    g_prefix_error(error, "the driver's compiler said \"%s\"; ", text);
}

cl_program tdl_cl_build_from_source(const TdlClBuild *build, GError **error) {
  const TdlClDevice *device = build->device;
  const char *source = build->source;
  cl_int status;
  cl_program program =
      device->cl->clCreateProgramWithSource(build->context, 1, &source, NULL, &status);
  if (!tdl_cl_check(status, "clCreateProgramWithSource", error))
    return NULL;
  if (tdl_cl_check(compile(build, program), "clBuildProgram", error))
    return program;
  add_log(device, program, error);
  device->cl->clReleaseProgram(program);
  return NULL;
}

void tdl_cl_build_save(const TdlClBuild *build, cl_program program) {
  const TdlClLibrary *cl = build->device->cl;
  g_autofree char *key = tdl_cl_build_key(build);
  size_t size = 0;
  if (key == NULL ||
      cl->clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) !=
          CL_SUCCESS ||
      size == 0 || size > TDL_CL_CACHE_BYTES)
    return;
  guint8 *data = g_malloc0(size);
  g_autoptr(GBytes) binary = g_bytes_new_take(data, size);
  if (cl->clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL) == CL_SUCCESS)
    tdl_cl_cache_write(build->cache_folder, key, binary, TDL_CL_CACHE_BYTES);
}
