#include "backend/opencl/kernels/lines.h"

#define GROUP_SIZE 128
/* A team grows until each member has so few elements, and that many stay in registers. */
#define FEW 8
/* So many adjacent floats make good use of a read from a GPU's memory. */
#define GOOD_RUN 16
#define ENOUGH_WORK_ITEMS 16384

/* Whether a line's elements lie closer together than the lines do. */
static gboolean runs_along_lines(const TdlView *view, guint inner_axes) {
  const TdlOrder order = tdl_view_order(view);
  int i = view->shape.rank - 1;
  while (i >= 0 && view->shape.dims[order.axes[i]] == 1)
    i--;
  return i < 0 || (inner_axes >> order.axes[i] & 1) != 0;
}

static gboolean wants_larger_team(const TdlClKernel *kernel, int team, gboolean along) {
  const gboolean has_many = team * FEW < kernel->inner_cells;
  if (along)
    return has_many || (team < GOOD_RUN && team * 2 < kernel->inner_cells);
  /* Neighbours have neighbouring lines, so a group must keep several. */
  return has_many && (gint64)kernel->outer_cells * team < ENOUGH_WORK_ITEMS &&
         GROUP_SIZE / team / 2 >= MIN(kernel->outer_cells, GOOD_RUN / 2);
}

TdlClLines tdl_cl_lines(TdlClKernel *kernel, guint inner_axes) {
  const TdlView *source = &kernel->source;
  tdl_cl_split(kernel, &source->shape, tdl_view_order(source), inner_axes, 1);
  const TdlClTensor x = tdl_cl_tensor(kernel, source, &kernel->nodes[0]->inputs[0]->type);
  const gboolean along = runs_along_lines(source, inner_axes);
  int team = 1;
  while (kernel->style.tiled && team < GROUP_SIZE && wants_larger_team(kernel, team, along))
    team *= 2;
  if (team == 1) {
    tdl_cl_for_items(kernel, kernel->outer_cells, 8 * (gint64)kernel->inner_cells);
    tdl_cl_line(kernel, "const int p = item, member = 0, length = %d;", kernel->inner_cells);
    return (TdlClLines){kernel, x, 1, 1};
  }
  const int lines = GROUP_SIZE / team, spacing = along ? 1 : lines;
  kernel->launch.groups = (gsize)tdl_cl_parts(kernel->outer_cells, lines);
  kernel->launch.group_size = GROUP_SIZE;
  tdl_cl_line(kernel, "const int id = get_local_id(0), member = id / %du %% %du;", spacing, team);
  tdl_cl_line(kernel, "const int p = get_group_id(0) * %d + id / %du %% %du;", lines,
              along ? team : 1, lines);
  /* Work-items past the last line must still reach the barriers. */
  tdl_cl_line(kernel, "const int length = p < %s ? %d : 0;",
              tdl_cl_int(kernel, kernel->outer_cells), kernel->inner_cells);
  return (TdlClLines){kernel, x, team, spacing};
}

static int elements_each(const TdlClLines *lines) {
  return tdl_cl_parts(lines->kernel->inner_cells, lines->team);
}

static void open_loop(const TdlClLines *lines) {
  TdlClKernel *kernel = lines->kernel;
  if (!lines->held) {
    tdl_cl_line(kernel, "for (int c = member; c < length; c += %d) {", lines->team);
    return;
  }
  tdl_cl_line(kernel, "#pragma unroll");
  tdl_cl_line(kernel, "for (int i = 0, c = member; i < %d; i++, c += %d) if (c < length) {",
              elements_each(lines), lines->team);
}

TdlClValue tdl_cl_for_elements(const TdlClLines *lines) {
  open_loop(lines);
  return tdl_cl_load(lines->kernel, &lines->x, NULL);
}

void tdl_cl_hold_reals(TdlClLines *lines) {
  TdlClKernel *kernel = lines->kernel;
  lines->held = kernel->style.tiled && elements_each(lines) <= FEW;
  if (!lines->held)
    return;
  tdl_cl_line(kernel, "float held[%d];", elements_each(lines));
  tdl_cl_line(kernel, "held[i] = %s;", tdl_cl_real(kernel, tdl_cl_for_elements(lines)));
  tdl_cl_line(kernel, "}");
}

const char *tdl_cl_for_reals(const TdlClLines *lines) {
  if (!lines->held)
    return tdl_cl_real(lines->kernel, tdl_cl_for_elements(lines));
  open_loop(lines);
  return "held[i]";
}

/* In two steps rather than a tree's seven, since each costs a barrier. */
void tdl_cl_share(const TdlClLines *lines, const char *type, const char *total,
                  const char *combined) {
  TdlClKernel *kernel = lines->kernel;
  if (lines->team == 1)
    return;
  const int left = lines->team > 2 * FEW ? FEW : lines->team;
  const char *parts = tdl_cl_text(kernel, "%s_parts", total);
  tdl_cl_line(kernel, "local %s %s[%d];", type, parts, GROUP_SIZE);
  tdl_cl_line(kernel, "%s[id] = %s;", parts, total);
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  if (left < lines->team) {
    tdl_cl_line(kernel, "if (member < %d) {", left);
    tdl_cl_line(kernel, "for (int i = %d; i < %d; i += %d) {", left, lines->team, left);
    tdl_cl_line(kernel, "const %s one = %s[id + i * %d];", type, parts, lines->spacing);
    tdl_cl_line(kernel, "%s = %s;", total, combined);
    tdl_cl_line(kernel, "}");
    tdl_cl_line(kernel, "%s[id] = %s;", parts, total);
    tdl_cl_line(kernel, "}");
    tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  }
  tdl_cl_line(kernel, "%s = %s[id - member * %d];", total, parts, lines->spacing);
  tdl_cl_line(kernel, "for (int i = 1; i < %d; i++) {", left);
  tdl_cl_line(kernel, "const %s one = %s[id + (i - member) * %d];", type, parts, lines->spacing);
  tdl_cl_line(kernel, "%s = %s;", total, combined);
  tdl_cl_line(kernel, "}");
}

void tdl_cl_for_leader(const TdlClLines *lines) {
  if (lines->team > 1)
    tdl_cl_line(lines->kernel, "if (member == 0 && length > 0) {");
}

const char *tdl_cl_ranking_key(TdlClKernel *kernel, TdlClValue value, gboolean smallest) {
  const char *key = tdl_cl_plain(kernel, value);
  if (value.dtype == TDL_F32) {
    /* On the bits, since a device may take denormal numbers for zero. NaN is the largest. */
    const char *size = tdl_cl_let(kernel, "int", "as_int(%s) & INT_MAX", key);
    key = tdl_cl_text(kernel, "(%s > 0x7f800000 ? INT_MAX : as_int(%s) < 0 ? -%s : %s)", size, key,
                      size, size);
  }
  return tdl_cl_let(kernel, "int", "%s%s", smallest ? "~" : "", key);
}
