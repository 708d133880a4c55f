/* An OpenCL library, opened at run time into a function table of its own. A process may need
 * several: TI's has the ICD loader's file name, and neither it nor Xilinx's works through the
 * loader. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <glib.h>

/* clang-format off */
#define TDL_CL_FUNCTIONS(X) \
  X(clBuildProgram) \
  X(clCreateBuffer) \
  X(clCreateCommandQueue) \
  X(clCreateContext) \
  X(clCreateKernel) \
  X(clCreateProgramWithBinary) \
  X(clCreateProgramWithBuiltInKernels) \
  X(clCreateProgramWithSource) \
  X(clCreateSubBuffer) \
  X(clCreateSubDevices) \
  X(clEnqueueMigrateMemObjects) \
  X(clEnqueueNDRangeKernel) \
  X(clEnqueueReadBuffer) \
  X(clEnqueueTask) \
  X(clEnqueueWriteBuffer) \
  X(clFinish) \
  X(clFlush) \
  X(clGetDeviceIDs) \
  X(clGetDeviceInfo) \
  X(clGetEventInfo) \
  X(clGetEventProfilingInfo) \
  X(clGetKernelWorkGroupInfo) \
  X(clGetPlatformIDs) \
  X(clGetPlatformInfo) \
  X(clGetProgramBuildInfo) \
  X(clGetProgramInfo) \
  X(clReleaseCommandQueue) \
  X(clReleaseContext) \
  X(clReleaseDevice) \
  X(clReleaseEvent) \
  X(clReleaseKernel) \
  X(clReleaseMemObject) \
  X(clReleaseProgram) \
  X(clSetKernelArg) \
  X(clWaitForEvents)

/* The ICD loader has these too. In a vendor's own library they may be NULL. */
#define TDL_CL_LOADER_FUNCTIONS(X) \
  X(clEnqueueMapBuffer) \
  X(clEnqueueReadBufferRect) \
  X(clEnqueueUnmapMemObject) \
  X(clEnqueueWriteBufferRect)
/* clang-format on */

typedef struct {
  void *handle; /* dlopen()'s, for a vendor's own symbols. */
#define TDL_CL_MEMBER(name) __typeof__(name) *(name);
  TDL_CL_FUNCTIONS(TDL_CL_MEMBER)
  TDL_CL_LOADER_FUNCTIONS(TDL_CL_MEMBER)
#undef TDL_CL_MEMBER
} TdlClLibrary;

/* A device of any such library. It lives as long as the process. */
typedef struct {
  const TdlClLibrary *cl;
  cl_platform_id platform;
  cl_device_id id;
  /* What generated kernels may count on. Zeros give modest ones, which suit a DSP. */
  struct {
    gboolean is_gpu;          /* With work-groups of 128, and 16 KiB of local memory. */
    int lanes;                /* Of its float vectors. */
    gboolean divides_exactly; /* It takes -cl-fp32-correctly-rounded-divide-sqrt. */
    gboolean has_longs;       /* 64-bit integers, which the embedded profile may lack. */
    gboolean has_halves;      /* float16 arithmetic. */
    gboolean has_dots;        /* An instruction for the dot product of four signed bytes. */
    gboolean many_registers;  /* A work-item may have 255. */
    gsize largest_group;
    guint64 local_bytes, global_bytes, largest_buffer;
    gboolean is_processor; /* It is the host's own. */
    gboolean maps_buffers; /* It has TDL_CL_LOADER_FUNCTIONS. */
  } traits;
} TdlClDevice;

/* Opens a library, or finds it open. It is never closed, since drivers leave threads behind. */
const TdlClLibrary *tdl_cl_library_open(const char *path, GError **error);

/* Returns FALSE, with an error that names the call and the status, unless `status` is CL_SUCCESS.
 */
gboolean tdl_cl_check(cl_int status, const char *call, GError **error);

/* Valid UTF-8, or NULL on failure. */
char *tdl_cl_platform_text(const TdlClLibrary *cl, cl_platform_id platform, cl_platform_info name,
                           GError **error);
char *tdl_cl_device_text(const TdlClDevice *device, cl_device_info name, GError **error);

/* The TdlClDevices of a type on one platform; none is no error. */
GArray *tdl_cl_list_devices(const TdlClLibrary *cl, cl_platform_id platform, cl_device_type type,
                            GError **error);
/* The library's cl_platform_ids; none is no error. */
GArray *tdl_cl_list_platforms(const TdlClLibrary *cl, GError **error);
