/* A layer group's program, and what the parts of the back end offer each other. */
#pragma once

#include "backend/driver/cl_library.h"
#include "backend/opencl/code.h"
#include "backend/opencl/overflow.h"

/* One uploads or downloads while the other computes. */
#define TDL_CL_CONTEXTS 2
#define TDL_CL_LARGEST_BATCH 64

typedef struct _TdlClVerdicts TdlClVerdicts;

typedef enum { TDL_CL_KERNELS_AUTO, TDL_CL_KERNELS_TILED, TDL_CL_KERNELS_VECTOR } TdlClKernels;
typedef enum { TDL_CL_MEMORY_AUTO, TDL_CL_MEMORY_SHARED, TDL_CL_MEMORY_SEPARATE } TdlClMemoryKind;

/* Without the first, kernels use what the device has. */
typedef enum {
  TDL_CL_FEATURES_GIVEN = 1 << 0,
  TDL_CL_FEATURE_LONGS = 1 << 1,
  TDL_CL_FEATURE_HALVES = 1 << 2,
  TDL_CL_FEATURE_DOTS = 1 << 3,
  TDL_CL_FEATURE_REGISTERS = 1 << 4,
} TdlClFeatures;

typedef struct {
  TdlProgram base;
  TdlClKernels kernels;
  TdlClMemoryKind memory;
  guint features;   /* TdlClFeatures */
  int frames, tile; /* As in TdlClStyle. */
  int tuning_ms;    /* For timing variants; -1 leaves it to the device. */
  int load_deadline_ms;
  char *cache_folder; /* NULL for no cache. */
  TdlClCode *code;    /* For the device that it was compiled for. */
  /* After the passes, for checking a device and for one that wants another style. NULL once every
   * device has been checked with the program's own code. */
  TdlGraph *graph;
  TdlClVerdicts *verdicts;
  TdlClRerunner *rerunner; /* If the code has halves. */
} TdlClProgram;

/* `device` may be NULL. */
static inline TdlClStyle tdl_cl_style(const TdlClProgram *program, const TdlClDevice *device) {
  const gboolean tiled = program->kernels == TDL_CL_KERNELS_AUTO
                             ? device != NULL && device->traits.is_gpu
                             : program->kernels == TDL_CL_KERNELS_TILED;
  const int lanes = device != NULL && !tiled ? device->traits.lanes : 0;
  const gboolean asks = device != NULL && program->features == 0;
  const gboolean halves =
      asks ? device->traits.has_halves : (program->features & TDL_CL_FEATURE_HALVES) != 0;
  return (TdlClStyle){
      tiled,
      lanes >= 16  ? 16
      : lanes >= 8 ? 8
                   : 4,
      .longs = asks ? device->traits.has_longs : (program->features & TDL_CL_FEATURE_LONGS) != 0,
      .halves = halves,
      .dots = asks ? device->traits.has_dots : (program->features & TDL_CL_FEATURE_DOTS) != 0,
      .many_registers = asks ? device->traits.many_registers
                             : (program->features & TDL_CL_FEATURE_REGISTERS) != 0,
      /* A processor loses more by converting halves than it saves in memory. */
      .stores_halves = (tiled || (halves && !asks)) &&
                       (program->code == NULL || program->code->style.stores_halves),
      .frames = program->frames, .tile = program->tile,
      .whole_ports = device != NULL && !device->traits.maps_buffers};
}

gboolean tdl_cl_list_all(GArray *devices, GError **error);
gboolean tdl_cl_list_gpus(GArray *devices, GError **error);
gboolean tdl_cl_may_have_gpu(void);

TdlExecutable *tdl_cl_load_program(const TdlProgram *base, const TdlDevice *const *devices,
                                   GError **error);
void tdl_cl_unload(TdlExecutable *executable);
void tdl_cl_run(TdlExecutable *executable, TdlJob *job);
TdlPortMemory *tdl_cl_borrow(TdlExecutable *executable, guint frames);
void tdl_cl_give_back(TdlPortMemory *memory);
