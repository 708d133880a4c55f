/* The kernels through which a port crosses in fewer bytes, and which ports have them. */
#pragma once

#include "backend/opencl/code.h"

#define TDL_CL_PIXEL_KERNEL "expand_pixels"
#define TDL_CL_ROW_KERNEL "select_rows"

/* Marks the inputs that take pixels, and adds the kernels that the ports need to the source. */
void tdl_cl_add_short_forms(TdlClCode *code, guint n_inputs, GString *source);

/* A frame's TdlPixelForm and pixels. */
gsize tdl_cl_pixel_bytes(const TdlPort *input);
/* The room for a frame's list of rows; 0 if the output is never filtered. A list is 32-bit words:
 * two counters, the whole columns, and then for each row its number and its cells. */
gsize tdl_cl_list_bytes(const TdlClCode *code, const TdlPort *output);
#define TDL_CL_LIST_COUNTERS 2
