/* The ICD loader finds a call's function through the first member of its object. PoCL's own objects
 * are handed out with that member pointing at this file's table, so nothing needs wrapping. */
#include "emulators/icd.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <string.h>

#include "base/lock.h"
#include "emulators/icd_habits.h"

#define EXPORT __attribute__((visibility("default")))
#define POCL "libpocl.so.2"

EXPORT const IcdControl *icd_get_control(void);

static cl_icd_dispatch real, table;
static cl_platform_id the_platform;

/* The lock guards all of these, and is never held in a call to PoCL. */
static GMutex lock;
static GCond replaced;
static struct {
  IcdFault fault;
  const char *calls;
  guint nth, matched, hits, serial;
} wanted = {.calls = "*"};
static GPtrArray *history; /* The names of the calls since the request. */
static _Thread_local const char *last_call;
static int live;
static IcdTraffic traffic;
static GHashTable *mappings; /* From their starts to their ends. */
static cl_event failed_launch;

static gboolean claims_gpu, claims_own_memory;
static const char *claimed_version;

static void request(IcdFault fault, const char *calls, guint nth) {
  g_mutex_lock(&lock);
  wanted = (__typeof__(wanted)){fault, g_intern_string(calls), nth, .serial = wanted.serial + 1};
  g_ptr_array_set_size(history, 0);
  traffic = (IcdTraffic){0};
  failed_launch = NULL;
  g_cond_broadcast(&replaced);
  g_mutex_unlock(&lock);
}

static guint count_calls(const char *calls) {
  guint count = 0;
  g_mutex_lock(&lock);
  for (guint i = 0; i < history->len; i++)
    count += g_pattern_match_simple(calls, history->pdata[i]);
  g_mutex_unlock(&lock);
  return count;
}

static guint count_hits(void) {
  g_mutex_lock(&lock);
  const guint hits = wanted.hits;
  g_mutex_unlock(&lock);
  return hits;
}

static int add_live(int change) {
  g_mutex_lock(&lock);
  const int count = live += change;
  g_mutex_unlock(&lock);
  return count;
}

static int count_live(void) {
  return add_live(0);
}

static void disguise(gboolean as_gpu, const char *driver_version) {
  claims_gpu = as_gpu;
  claimed_version = driver_version;
}

static const IcdPretence *pretences;
static guint64 longest;
static GHashTable *made_up; /* From events to their nanoseconds. The lock guards these two. */

static void pretend(const IcdPretence *list) {
  pretences = list;
  longest = 0;
}

static guint64 longest_ns(void) {
  g_mutex_lock(&lock);
  const guint64 ns = longest;
  g_mutex_unlock(&lock);
  return ns;
}

static const IcdPretence *pretence_for(const char *name) {
  static const IcdPretence none;
  for (const IcdPretence *each = pretences; each != NULL && each->kernels != NULL; each++)
    if (g_pattern_match_simple(each->kernels, name))
      return each;
  return &none;
}

static const IcdPretence *pretence_of(cl_kernel kernel) {
  char name[256] = "";
  real.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
  return pretence_for(name);
}

static gboolean fails_to_build(const char *source) {
  gboolean fails = FALSE;
  for (const char *at = source; (at = strstr(at, "void ")) != NULL; at++) {
    g_autofree char *name = g_strndup(at + 5, strcspn(at + 5, "("));
    fails |= pretence_for(name)->fails_to_build;
  }
  return fails;
}

/* With 0, the event has its true times. */
static void make_up_time(cl_event event, guint64 ns) {
  g_mutex_lock(&lock);
  if (made_up == NULL)
    made_up = g_hash_table_new(NULL, NULL);
  g_hash_table_insert(made_up, event, GSIZE_TO_POINTER(ns));
  longest = MAX(longest, ns);
  g_mutex_unlock(&lock);
}

/* Every call starts here. */
static gboolean fails(const char *name) {
  g_mutex_lock(&lock);
  g_ptr_array_add(history, (gpointer)name);
  last_call = name;
  const gboolean hit = wanted.fault != ICD_WORKS && g_pattern_match_simple(wanted.calls, name) &&
                       (++wanted.matched == wanted.nth || wanted.nth == 0);
  const IcdFault fault = hit ? wanted.fault : ICD_WORKS;
  wanted.hits += hit;
  for (const guint serial = wanted.serial; fault == ICD_HANGS && serial == wanted.serial;)
    g_cond_wait(&replaced, &lock);
  g_mutex_unlock(&lock);
  return fault == ICD_FAILS || fault == ICD_FAILS_LATER;
}

static void *adopt(void *object, gboolean counted) {
  if (object != NULL)
    *(const cl_icd_dispatch **)object = &table;
  add_live(object != NULL && counted);
  return object;
}

static void *refuse(cl_int *status) {
  if (status != NULL)
    *status = CL_OUT_OF_RESOURCES;
  return NULL;
}

static cl_int answer(const void *value, size_t size, size_t room, void *to, size_t *needed) {
  if (needed != NULL)
    *needed = size;
  if (to != NULL && room >= size)
    memcpy(to, value, size);
  return to == NULL || room >= size ? CL_SUCCESS : CL_INVALID_VALUE;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define FORWARD(name, parameters, arguments)                         \
  static cl_int emulated_##name parameters {                         \
    return fails(#name) ? CL_OUT_OF_RESOURCES : real.name arguments; \
  }
#define CREATE(type, name, parameters, arguments)                            \
  static type emulated_##name parameters {                                   \
    return fails(#name) ? refuse(status) : adopt(real.name arguments, TRUE); \
  }
#define RELEASE(name, type)                       \
  static cl_int emulated_##name(type object) {    \
    const gboolean failed = fails(#name);         \
    const cl_int status = real.name(object);      \
    add_live(-1);                                 \
    return failed ? CL_OUT_OF_RESOURCES : status; \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

#define QUERY cl_uint name, size_t room, void *value, size_t *size
#define WAITS cl_uint n_events, const cl_event *events, cl_event *event

FORWARD(clGetPlatformInfo, (cl_platform_id platform, QUERY), (platform, name, room, value, size))
FORWARD(clGetProgramInfo, (cl_program program, QUERY), (program, name, room, value, size))
FORWARD(clGetProgramBuildInfo, (cl_program program, cl_device_id device, QUERY),
        (program, device, name, room, value, size))
FORWARD(clBuildProgram,
        (cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
         void (*notify)(cl_program, void *), void *data),
        (program, count, devices, options, notify, data))
FORWARD(clFlush, (cl_command_queue queue), (queue))

CREATE(cl_context, clCreateContext,
       (const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
        void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *status),
       (properties, count, devices, notify, data, status))
CREATE(cl_command_queue, clCreateCommandQueue,
       (cl_context context, cl_device_id device, cl_command_queue_properties properties,
        cl_int *status),
       (context, device, properties, status))
CREATE(cl_mem, clCreateBuffer,
       (cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status),
       (context, flags, size, host, status))
CREATE(cl_program, clCreateProgramWithBinary,
       (cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes,
        const unsigned char **binaries, cl_int *each, cl_int *status),
       (context, count, devices, sizes, binaries, each, status))
CREATE(cl_kernel, clCreateKernel, (cl_program program, const char *name, cl_int *status),
       (program, name, status))

RELEASE(clReleaseContext, cl_context)
RELEASE(clReleaseCommandQueue, cl_command_queue)
RELEASE(clReleaseMemObject, cl_mem)
RELEASE(clReleaseProgram, cl_program)
RELEASE(clReleaseKernel, cl_kernel)
RELEASE(clReleaseEvent, cl_event)

static cl_int emulated_clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size,
                                      const void *value) {
  icd_habits_note_argument(kernel, index, size, value);
  return fails("clSetKernelArg") ? CL_OUT_OF_RESOURCES
                                 : real.clSetKernelArg(kernel, index, size, value);
}

static gboolean is_embedded(void) {
  return g_getenv("ICD_EMBEDDED_PROFILE") != NULL;
}

static cl_program emulated_clCreateProgramWithSource(cl_context context, cl_uint count,
                                                     const char **texts, const size_t *sizes,
                                                     cl_int *status) {
  icd_habits_build();
  /* The types, the functions named after them, and their literals. */
  if (fails("clCreateProgramWithSource") ||
      (is_embedded() &&
       g_regex_match_simple("(\\b|_)u?long|\\b\\d[[:xdigit:]xu]*l", texts[0], G_REGEX_CASELESS, 0)))
    return refuse(status);
  if (fails_to_build(texts[0]))
    return adopt(
        real.clCreateProgramWithSource(context, 1, &(const char *){"#error made up"}, NULL, status),
        TRUE);
  return adopt(real.clCreateProgramWithSource(context, count, texts, sizes, status), TRUE);
}

/* Transfers and waits. */

static void separate_memory(gboolean is_separate) {
  claims_own_memory = is_separate;
}

static IcdTraffic count_traffic(void) {
  TDL_LOCK_SCOPE(&lock);
  return traffic;
}

static gboolean holds(gpointer start, gpointer end, gpointer address) {
  return (guintptr)start <= (guintptr)address && (guintptr)address < (guintptr)end;
}

static cl_int note_command(cl_int status, cl_bool blocks, cl_event *event) {
  if (status == CL_SUCCESS && event != NULL)
    adopt(*event, TRUE);
  TDL_LOCK_SCOPE(&lock);
  traffic.blocking += blocks;
  return status;
}

static void note_transfer(gsize *total, gsize bytes, const void *host, cl_bool blocks) {
  TDL_LOCK_SCOPE(&lock);
  *total += bytes;
  traffic.unpinned += g_hash_table_find(mappings, holds, (gpointer)host) == NULL ? bytes : 0;
  traffic.unsettled += !blocks;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): as above. */
#define TRANSFER(name, total, bytes, parameters, arguments)  \
  static cl_int emulated_##name parameters {                 \
    if (fails(#name))                                        \
      return CL_OUT_OF_RESOURCES;                            \
    note_transfer(&traffic.total, bytes, host, blocks);      \
    return note_command(real.name arguments, blocks, event); \
  }
#define RUN(name, total, type)                                                                 \
  TRANSFER(name, total, size,                                                                  \
           (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, \
            type host, WAITS),                                                                 \
           (queue, buffer, blocks, offset, size, host, n_events, events, event))
#define RECT(name, total, type)                                                                 \
  TRANSFER(name, total, size[0] * size[1] * size[2],                                            \
           (cl_command_queue queue, cl_mem buffer, cl_bool blocks, const size_t *origin,        \
            const size_t *host_origin, const size_t *size, size_t row, size_t slice,            \
            size_t host_row, size_t host_slice, type host, WAITS),                              \
           (queue, buffer, blocks, origin, host_origin, size, row, slice, host_row, host_slice, \
            host, n_events, events, event))
/* NOLINTEND(bugprone-macro-parentheses) */

RUN(clEnqueueWriteBuffer, up, const void *)
RUN(clEnqueueReadBuffer, down, void *)
RECT(clEnqueueWriteBufferRect, up, const void *)
RECT(clEnqueueReadBufferRect, down, void *)

static void *emulated_clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                         cl_map_flags flags, size_t offset, size_t size, WAITS,
                                         cl_int *status) {
  if (fails("clEnqueueMapBuffer"))
    return refuse(status);
  guint8 *start = real.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, n_events,
                                          events, event, status);
  if (note_command(*status, blocks, event) != CL_SUCCESS)
    return NULL;
  TDL_LOCK_SCOPE(&lock);
  g_hash_table_insert(mappings, start, start + size);
  return start;
}

static cl_int emulated_clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *start,
                                               WAITS) {
  if (fails("clEnqueueUnmapMemObject"))
    return CL_OUT_OF_RESOURCES;
  g_mutex_lock(&lock);
  g_hash_table_remove(mappings, start);
  g_mutex_unlock(&lock);
  return note_command(real.clEnqueueUnmapMemObject(queue, buffer, start, n_events, events, event),
                      CL_FALSE, event);
}

static cl_int state_of(cl_event event) {
  cl_int state = CL_QUEUED;
  real.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
  TDL_LOCK_SCOPE(&lock);
  return event == failed_launch && state == CL_COMPLETE ? CL_OUT_OF_RESOURCES : state;
}

static cl_int settle(cl_int status) {
  TDL_LOCK_SCOPE(&lock);
  traffic.unsettled = 0;
  return status;
}

/* How often a thread asks depends on time, so only its first question counts as a call. */
static gboolean asks_again(void) {
  TDL_LOCK_SCOPE(&lock);
  traffic.questions++;
  return g_strcmp0(last_call, "clGetEventInfo") == 0;
}

static cl_int emulated_clGetEventInfo(cl_event event, QUERY) {
  if (!asks_again() && fails("clGetEventInfo"))
    return CL_OUT_OF_RESOURCES;
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS)
    return real.clGetEventInfo(event, name, room, value, size);
  const cl_int state = state_of(event);
  const cl_int status = answer(&state, sizeof state, room, value, size);
  return state <= CL_COMPLETE ? settle(status) : status;
}

static cl_int emulated_clWaitForEvents(cl_uint count, const cl_event *events) {
  if (fails("clWaitForEvents"))
    return CL_OUT_OF_RESOURCES;
  note_command(CL_SUCCESS, state_of(events[count - 1]) > CL_COMPLETE, NULL);
  cl_int status = real.clWaitForEvents(count, events);
  for (cl_uint i = 0; i < count; i++)
    if (state_of(events[i]) < CL_COMPLETE)
      status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  return settle(status);
}

static cl_int emulated_clFinish(cl_command_queue queue) {
  return fails("clFinish") ? CL_OUT_OF_RESOURCES
                           : settle(note_command(real.clFinish(queue), CL_TRUE, NULL));
}

static void note_launch(cl_event event, gboolean failed) {
  TDL_LOCK_SCOPE(&lock);
  failed_launch = failed ? event : failed_launch;
}

static gboolean fails_later(void) {
  TDL_LOCK_SCOPE(&lock);
  return wanted.fault == ICD_FAILS_LATER;
}

static cl_int emulated_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
                                              cl_uint rank, const size_t *offset,
                                              const size_t *global, const size_t *local, WAITS) {
  const IcdPretence *pretence = pretence_of(kernel);
  const gboolean failed = fails("clEnqueueNDRangeKernel");
  if ((failed && !fails_later()) || pretence->fails_to_launch)
    return CL_OUT_OF_RESOURCES;
  if (pretence->group_limit > 0 && local[0] > pretence->group_limit && !pretence->ignores_limit)
    return CL_INVALID_WORK_GROUP_SIZE;
  cl_command_queue_properties properties = 0;
  real.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  const guint64 ns = pretence->group_ns > 0 && (properties & CL_QUEUE_PROFILING_ENABLE) != 0
                         ? pretence->group_ns * (global[0] / local[0]) * global[1]
                         : 0;
  const cl_int status = ns > 0 ? real.clEnqueueMarkerWithWaitList(queue, n_events, events, event)
                               : icd_habits_launch(&real, queue, kernel, rank, offset, global,
                                                   local, n_events, events, event);
  if (status == CL_SUCCESS && event != NULL) {
    make_up_time(adopt(*event, TRUE), ns);
    note_launch(*event, failed);
  }
  return status;
}

static cl_int emulated_clGetEventProfilingInfo(cl_event event, QUERY) {
  if (fails("clGetEventProfilingInfo"))
    return CL_OUT_OF_RESOURCES;
  g_mutex_lock(&lock);
  const cl_ulong ns = made_up != NULL ? GPOINTER_TO_SIZE(g_hash_table_lookup(made_up, event)) : 0;
  g_mutex_unlock(&lock);
  if (ns == 0)
    return real.clGetEventProfilingInfo(event, name, room, value, size);
  return answer(&(cl_ulong){name == CL_PROFILING_COMMAND_END ? ns : 0}, sizeof ns, room, value,
                size);
}

static cl_int emulated_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, QUERY) {
  if (fails("clGetKernelWorkGroupInfo"))
    return CL_OUT_OF_RESOURCES;
  const IcdPretence *pretence = pretence_of(kernel);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && pretence->group_limit > 0)
    return answer(&pretence->group_limit, sizeof(size_t), room, value, size);
  if (name == CL_KERNEL_LOCAL_MEM_SIZE && pretence->local_bytes > 0)
    return answer(&pretence->local_bytes, sizeof(cl_ulong), room, value, size);
  return real.clGetKernelWorkGroupInfo(kernel, device, name, room, value, size);
}

static cl_int adopt_devices(cl_int status, cl_device_id *devices, cl_uint room, cl_uint found,
                            cl_uint *count) {
  for (cl_uint i = 0; status == CL_SUCCESS && devices != NULL && i < MIN(found, room); i++)
    adopt(devices[i], FALSE);
  if (count != NULL)
    *count = found;
  return status;
}

static cl_int emulated_clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                                      cl_device_id *devices, cl_uint *count) {
  if (fails("clGetDeviceIDs"))
    return CL_OUT_OF_RESOURCES;
  if (claims_gpu && type != CL_DEVICE_TYPE_ALL)
    type = type == CL_DEVICE_TYPE_GPU ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU;
  cl_uint found = 0;
  const cl_int status = real.clGetDeviceIDs(platform, type, room, devices, &found);
  return adopt_devices(status, devices, room, found, count);
}

static cl_int emulated_clGetDeviceInfo(cl_device_id device, QUERY) {
  if (fails("clGetDeviceInfo"))
    return CL_OUT_OF_RESOURCES;
  if (name == CL_DEVICE_PROFILE && is_embedded())
    return answer("EMBEDDED_PROFILE", sizeof "EMBEDDED_PROFILE", room, value, size);
  if (name == CL_DEVICE_TYPE && claims_gpu)
    return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), room, value, size);
  if (name == CL_DEVICE_HOST_UNIFIED_MEMORY && claims_own_memory)
    return answer(&(cl_bool){CL_FALSE}, sizeof(cl_bool), room, value, size);
  if (name == CL_DRIVER_VERSION && claimed_version != NULL)
    return answer(claimed_version, strlen(claimed_version) + 1, room, value, size);
  return real.clGetDeviceInfo(device, name, room, value, size);
}

static cl_int emulated_clCreateSubDevices(cl_device_id device,
                                          const cl_device_partition_property *properties,
                                          cl_uint room, cl_device_id *devices, cl_uint *count) {
  if (fails("clCreateSubDevices"))
    return CL_OUT_OF_RESOURCES;
  cl_uint found = 0;
  const cl_int status = real.clCreateSubDevices(device, properties, room, devices, &found);
  return adopt_devices(status, devices, room, found, count);
}

/* The rest stay empty, so that a call which the emulator does not know cannot pass unseen. */
#define SLOT(name) .name = emulated_##name
static cl_icd_dispatch table = {
    SLOT(clBuildProgram),
    SLOT(clCreateBuffer),
    SLOT(clCreateCommandQueue),
    SLOT(clCreateContext),
    SLOT(clCreateKernel),
    SLOT(clCreateProgramWithBinary),
    SLOT(clCreateProgramWithSource),
    SLOT(clCreateSubDevices),
    SLOT(clEnqueueMapBuffer),
    SLOT(clEnqueueNDRangeKernel),
    SLOT(clEnqueueReadBuffer),
    SLOT(clEnqueueReadBufferRect),
    SLOT(clEnqueueUnmapMemObject),
    SLOT(clEnqueueWriteBuffer),
    SLOT(clEnqueueWriteBufferRect),
    SLOT(clFinish),
    SLOT(clFlush),
    SLOT(clGetDeviceIDs),
    SLOT(clGetDeviceInfo),
    SLOT(clGetEventInfo),
    SLOT(clGetEventProfilingInfo),
    SLOT(clGetKernelWorkGroupInfo),
    SLOT(clGetPlatformInfo),
    SLOT(clGetProgramBuildInfo),
    SLOT(clGetProgramInfo),
    SLOT(clReleaseCommandQueue),
    SLOT(clReleaseContext),
    SLOT(clReleaseEvent),
    SLOT(clReleaseKernel),
    SLOT(clReleaseMemObject),
    SLOT(clReleaseProgram),
    SLOT(clSetKernelArg),
    SLOT(clWaitForEvents),
};

static gpointer open_pocl(gpointer unused) {
  claims_gpu = icd_habits().gpu;
  history = g_ptr_array_new();
  mappings = g_hash_table_new(NULL, NULL);
  void *pocl = dlopen(POCL, RTLD_NOW | RTLD_LOCAL);
  void *(*find)(const char *) = pocl != NULL ? dlsym(pocl, "clGetExtensionFunctionAddress") : NULL;
  clIcdGetPlatformIDsKHR_fn get_platforms = find != NULL ? find("clIcdGetPlatformIDsKHR") : NULL;
  if (get_platforms == NULL || get_platforms(1, &the_platform, NULL) != CL_SUCCESS)
    return NULL;
  real = **(const cl_icd_dispatch **)the_platform;
  return adopt(the_platform, FALSE);
}

static gboolean has_pocl(void) {
  static GOnce once = G_ONCE_INIT;
  return g_once(&once, open_pocl, NULL) != NULL;
}

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  if (!has_pocl() || fails("clGetPlatformIDs"))
    return CL_OUT_OF_RESOURCES;
  if (platforms != NULL && room > 0)
    platforms[0] = the_platform;
  if (count != NULL)
    *count = 1;
  return CL_SUCCESS;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
  if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
    return get_platforms;
  return strcmp(name, "clGetPlatformInfo") == 0 ? emulated_clGetPlatformInfo : NULL;
}

const IcdControl *icd_get_control(void) {
  static const IcdControl control = {request,    count_calls,     count_hits,
                                     count_live, disguise,        .pretend = pretend,
                                     longest_ns, separate_memory, count_traffic};
  return has_pocl() ? &control : NULL;
}
