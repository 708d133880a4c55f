#include "backend/driver/cl_library.h"

#include <dlfcn.h>
#include <tidlinfer/common.h>

/* What the ICD loader answers when no driver is installed. */
#define PLATFORM_NOT_FOUND (-1001)
/* Beyond these a driver's answer is not believed. */
#define MOST_ITEMS 256
#define LONGEST_TEXT 65536

G_LOCK_DEFINE_STATIC(libraries);
static GSList *libraries;

static gboolean find_functions(TdlClLibrary *cl, const char *path, GError **error) {
  static const struct {
    const char *name;
    gsize offset;
  } functions[] = {
#define ENTRY(name) {#name, offsetof(TdlClLibrary, name)},
      TDL_CL_FUNCTIONS(ENTRY)
#undef ENTRY
  };
  for (gsize i = 0; i < G_N_ELEMENTS(functions); i++) {
    void *function = dlsym(cl->handle, functions[i].name);
    if (function == NULL) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                  "%s is no OpenCL 1.2 library: it lacks %s", path, functions[i].name);
      return FALSE;
    }
    G_STRUCT_MEMBER(void *, cl, functions[i].offset) = function;
  }
#define FIND(name) cl->name = dlsym(cl->handle, #name);
  TDL_CL_LOADER_FUNCTIONS(FIND)
#undef FIND
  return TRUE;
}

static const TdlClLibrary *remember(const TdlClLibrary *cl) {
  G_LOCK(libraries);
  GSList *known = libraries;
  while (known != NULL && ((TdlClLibrary *)known->data)->handle != cl->handle)
    known = known->next;
  if (known == NULL) {
    known = libraries = g_slist_prepend(libraries, g_new(TdlClLibrary, 1));
    *(TdlClLibrary *)known->data = *cl;
  }
  G_UNLOCK(libraries);
  return known->data;
}

const TdlClLibrary *tdl_cl_library_open(const char *path, GError **error) {
  TdlClLibrary cl = {dlopen(path, RTLD_NOW | RTLD_LOCAL)};
  if (cl.handle == NULL) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "cannot open %s", dlerror());
    return NULL;
  }
  return find_functions(&cl, path, error) ? remember(&cl) : NULL;
}

static const char *status_name(cl_int status) {
#define NAME(code) \
  case code:       \
    return #code
  switch (status) {
    NAME(CL_DEVICE_NOT_FOUND);
    NAME(CL_DEVICE_NOT_AVAILABLE);
    NAME(CL_COMPILER_NOT_AVAILABLE);
    NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    NAME(CL_OUT_OF_RESOURCES);
    NAME(CL_OUT_OF_HOST_MEMORY);
    NAME(CL_BUILD_PROGRAM_FAILURE);
    NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    NAME(CL_INVALID_VALUE);
    NAME(CL_INVALID_BINARY);
    NAME(CL_INVALID_BUFFER_SIZE);
    NAME(CL_INVALID_COMMAND_QUEUE);
    NAME(CL_INVALID_KERNEL_NAME);
    NAME(CL_INVALID_WORK_GROUP_SIZE);
  default:
    return "an error";
  }
#undef NAME
}

gboolean tdl_cl_check(cl_int status, const char *call, GError **error) {
  if (status != CL_SUCCESS)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "%s gave %s (%d)", call,
                status_name(status), (int)status);
  return status == CL_SUCCESS;
}

char *tdl_cl_platform_text(const TdlClLibrary *cl, cl_platform_id platform, cl_platform_info name,
                           GError **error) {
  g_autofree char *text = g_malloc0(LONGEST_TEXT + 1);
  const cl_int status = cl->clGetPlatformInfo(platform, name, LONGEST_TEXT, text, NULL);
  return tdl_cl_check(status, "clGetPlatformInfo", error) ? g_utf8_make_valid(text, -1) : NULL;
}

char *tdl_cl_device_text(const TdlClDevice *device, cl_device_info name, GError **error) {
  g_autofree char *text = g_malloc0(LONGEST_TEXT + 1);
  const cl_int status = device->cl->clGetDeviceInfo(device->id, name, LONGEST_TEXT, text, NULL);
  return tdl_cl_check(status, "clGetDeviceInfo", error) ? g_utf8_make_valid(text, -1) : NULL;
}

GArray *tdl_cl_list_devices(const TdlClLibrary *cl, cl_platform_id platform, cl_device_type type,
                            GError **error) {
  cl_device_id ids[MOST_ITEMS];
  cl_uint count = 0;
  const cl_int status = cl->clGetDeviceIDs(platform, type, MOST_ITEMS, ids, &count);
  if (status != CL_DEVICE_NOT_FOUND && !tdl_cl_check(status, "clGetDeviceIDs", error))
    return NULL;
  GArray *devices = g_array_new(FALSE, FALSE, sizeof(TdlClDevice));
  for (guint i = 0; status == CL_SUCCESS && i < MIN(count, MOST_ITEMS); i++)
    g_array_append_vals(devices, &(TdlClDevice){cl, platform, ids[i]}, 1);
  return devices;
}

GArray *tdl_cl_list_platforms(const TdlClLibrary *cl, GError **error) {
  cl_platform_id ids[MOST_ITEMS];
  cl_uint count = 0;
  const cl_int status = cl->clGetPlatformIDs(MOST_ITEMS, ids, &count);
  if (status != PLATFORM_NOT_FOUND && !tdl_cl_check(status, "clGetPlatformIDs", error))
    return NULL;
  return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(cl_platform_id)), ids,
                             status == CL_SUCCESS ? MIN(count, MOST_ITEMS) : 0);
}
