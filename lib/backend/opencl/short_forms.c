#include "backend/opencl/short_forms.h"

#include "compile/crossing.h"

/* Smaller ports cross whole in less time than a launch takes. */
#define LEAST_PICTURE_BYTES (64 << 10)
#define LEAST_TABLE_BYTES (256 << 10)
/* A list has room for this share of its table. */
#define LIST_SHARE 4

G_STATIC_ASSERT(offsetof(TdlPixelForm, reals) == 16 * sizeof(guint32) &&
                sizeof(TdlPixelForm) == 784 * sizeof(guint32));

/* Floats are moved as integers, so no bit changes. Both kernels count in 32-bit words. pixels.c and
 * rows.c say what their numbers are. */
static const char pixel_kernel[] =
    "kernel void " TDL_CL_PIXEL_KERNEL
    "(global uint *restrict arena, global const uint *restrict forms, int16 a) {\n"
    "  global uint4 *to = (global uint4 *)(arena + get_global_id(1) * a.s0 + a.s1);\n"
    "  global const uint *form = forms + get_global_id(1) * a.s2, *reals = form + 16;\n"
    "  global const uchar4 *pixels = (global const uchar4 *)(form + 784);\n"
    "  const uint stride = form[0], first = get_global_id(0) * a.s3;\n"
    "  const uint end = min(first + a.s3, (uint)a.s4);\n"
    "  if (stride == 0)\n"
    "    return;\n"
    "  uint table = 4 * first / stride % 3 * 256, left = stride - 4 * first % stride;\n"
    "  for (uint i = first; i < end; i++) {\n"
    "    uint4 at = convert_uint4(pixels[i]);\n"
    "#define STEP(lane) at.lane += table; \\\n"
    "    if (--left == 0) { left = stride; table = table == 512 ? 0 : table + 256; }\n"
    "    STEP(x) STEP(y) STEP(z) STEP(w)\n"
    "#undef STEP\n"
    "    to[i] = (uint4)(reals[at.x], reals[at.y], reals[at.z], reals[at.w]);\n"
    "  }\n"
    "}\n\n";

/* Jobs take turns with a list's two counters, and each clears the next one's. */
static const char row_kernel[] =
    "kernel void " TDL_CL_ROW_KERNEL
    "(global const uint *restrict arena, global uint *restrict lists, int16 a) {\n"
    "  global const uint *table = arena + get_global_id(1) * a.s0 + a.s1;\n"
    "  global uint *list = lists + get_global_id(1) * a.s2;\n"
    "  const int first = get_global_id(0) * a.s3, rows = a.s4, columns = a.s5, step = a.s7;\n"
    "  const int first_score = a.s8, n_scores = a.s9, n_whole = a.sa, turn = a.sd;\n"
    "  for (int frame = 0; frame < a.se && first == 0 && get_global_id(1) == 0; frame++)\n"
    "    lists[frame * a.s2 + 1 - turn] = 0;\n"
    "  for (int row = first; row < min(first + a.s3, rows); row++) {\n"
    "    global const uint *cells = table + row * a.s6;\n"
    "    for (int c = 0; c < n_whole; c++)\n"
    "      list[2 + c * rows + row] = cells[c * step];\n"
    "    int passes = 0;\n"
    "    for (int c = first_score; c < first_score + n_scores; c++)\n"
    "      passes |= as_float(cells[c * step]) >= as_float(a.sb);\n"
    "    const uint place = passes ? atomic_inc(list + turn) : UINT_MAX;\n"
    "    if (place < (uint)a.sc) {\n"
    "      global uint *entry = list + 2 + n_whole * rows + place * (1 + columns);\n"
    "      entry[0] = row;\n"
    "      for (int c = 0; c < columns; c++)\n"
    "        entry[1 + c] = cells[c * step];\n"
    "    }\n"
    "  }\n"
    "}\n\n";

gsize tdl_cl_pixel_bytes(const TdlPort *input) {
  return sizeof(TdlPixelForm) + (input->bytes / sizeof(float) + 3) / 4 * 4;
}

/* Without launches there is no program to hold a kernel. */
static gboolean is_large(const TdlClCode *code, const TdlPort *port, gsize least) {
  return code->launches->len > 0 && !code->style.whole_ports && port->type.dtype == TDL_F32 &&
         port->bytes >= least;
}

gsize tdl_cl_list_bytes(const TdlClCode *code, const TdlPort *output) {
  int axes = 0;
  for (int axis = 0; axis < output->type.shape.rank; axis++)
    axes += output->type.shape.dims[axis] > 1;
  return axes == 2 && is_large(code, output, LEAST_TABLE_BYTES) ? output->bytes / LIST_SHARE : 0;
}

void tdl_cl_add_short_forms(TdlClCode *code, guint n_inputs, GString *source) {
  gboolean has_pixels = FALSE, has_rows = FALSE;
  for (guint i = 0; i < code->ports->len; i++) {
    TdlPort *port = &g_array_index(code->ports, TdlClPort, i).port;
    port->takes_pixels = i < n_inputs && is_large(code, port, LEAST_PICTURE_BYTES) &&
                         tdl_shape_image_axes(&port->type.shape, &(TdlImageAxes){0});
    has_pixels |= port->takes_pixels;
    has_rows |= i >= n_inputs && tdl_cl_list_bytes(code, port) > 0;
  }
  g_string_append(source, has_pixels ? pixel_kernel : "");
  g_string_append(source, has_rows ? row_kernel : "");
}
