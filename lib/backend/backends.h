/* The back ends of this build. */
#pragma once

#include "compile/backend.h"

extern const TdlBackend tdl_cpu_backend, tdl_ref_backend;
