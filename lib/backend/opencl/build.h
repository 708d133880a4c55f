/* Gets a device's program for some source: from the cache, or from the driver's compiler. */
#pragma once

#include "backend/driver/cl_library.h"

typedef struct {
  const TdlClDevice *device;
  cl_context context;
  const char *source;
  const char *cache_folder; /* NULL for no cache. */
} TdlClBuild;

/* The source's key in the cache. NULL without one, or if the driver will not say what it is. */
char *tdl_cl_build_key(const TdlClBuild *build);
/* Returns NULL if the cache has nothing that the driver takes. */
cl_program tdl_cl_build_from_cache(const TdlClBuild *build);
cl_program tdl_cl_build_from_source(const TdlClBuild *build, GError **error);
/* Call it after the kernels have run: some drivers make their machine code only then. */
void tdl_cl_build_save(const TdlClBuild *build, cl_program program);
