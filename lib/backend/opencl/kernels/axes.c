/* Softmax, normalisation, reductions and arg-max. */
#include "backend/opencl/kernels/lines.h"
#include "compile/match.h"

/* Of the variables `total` and `one`. */
static const char *combined(TdlClKernel *kernel, TdlReduceKind kind, const char *total) {
  if (kind == TDL_REDUCE_MAX || kind == TDL_REDUCE_MIN)
    return tdl_cl_text(kernel, "one %c %s || isnan(one) ? one : %s",
                       kind == TDL_REDUCE_MAX ? '>' : '<', total, total);
  return tdl_cl_text(kernel, "%s %c one", total, kind == TDL_REDUCE_PROD ? '*' : '+');
}

/* A total of some function of a line's reals: call begin_total(), and then end_total() with the
 * function of what that returned. */
static const char *begin_total(const TdlClLines *lines, TdlReduceKind kind, const char *total) {
  static const char *const starts[] = {[TDL_REDUCE_SUM] = "0.0f",
                                       [TDL_REDUCE_MEAN] = "0.0f",
                                       [TDL_REDUCE_MAX] = "-INFINITY",
                                       [TDL_REDUCE_MIN] = "INFINITY",
                                       [TDL_REDUCE_PROD] = "1.0f"};
  tdl_cl_line(lines->kernel, "float %s = %s, %s_lost = 0.0f;", total, starts[kind], total);
  return tdl_cl_for_reals(lines);
}

static void end_total(const TdlClLines *lines, TdlReduceKind kind, const char *total,
                      const char *one) {
  TdlClKernel *kernel = lines->kernel;
  tdl_cl_line(kernel, "const float one = %s;", one);
  if ((kind == TDL_REDUCE_SUM || kind == TDL_REDUCE_MEAN) && !lines->held) {
    /* Kahan's sum, since a line may have millions of elements. */
    tdl_cl_line(kernel, "const float term = one + %s_lost, next = %s + term;", total, total);
    tdl_cl_line(kernel, "%s_lost = isfinite(next) ? term - (next - %s) : 0.0f;", total, total);
    tdl_cl_line(kernel, "%s = next;", total);
  } else {
    tdl_cl_line(kernel, "%s = %s;", total, combined(kernel, kind, total));
  }
  tdl_cl_line(kernel, "}");
  tdl_cl_share(lines, "float", total, combined(kernel, kind, total));
  if (kind == TDL_REDUCE_MEAN)
    tdl_cl_line(kernel, "%s /= %d.0f;", total, kernel->inner_cells);
}

static void finish_real(TdlClKernel *kernel, const char *real) {
  tdl_cl_finish(
      kernel, tdl_cl_from_real(kernel, kernel->nodes[0], tdl_cl_let(kernel, "float", "%s", real)));
}

static void write_softmax(TdlClLines *lines, const TdlNode *node) {
  TdlClKernel *kernel = lines->kernel;
  tdl_cl_hold_reals(lines);
  end_total(lines, TDL_REDUCE_MAX, "largest", begin_total(lines, TDL_REDUCE_MAX, "largest"));
  end_total(lines, TDL_REDUCE_SUM, "sum",
            tdl_cl_text(kernel, "exp(%s - largest)", begin_total(lines, TDL_REDUCE_SUM, "sum")));
  tdl_cl_line(kernel, "const float shifted = %s - largest;", tdl_cl_for_reals(lines));
  tdl_cl_line(kernel, "const float result = %s;",
              node->attrs.softmax.log ? "shifted - log(sum)" : "exp(shifted) / sum");
  finish_real(kernel, node->attrs.softmax.guarded ? "isnan(result) ? 0.0f : result" : "result");
}

static void write_normalize(TdlClLines *lines, const TdlNode *node) {
  TdlClKernel *kernel = lines->kernel;
  tdl_cl_hold_reals(lines);
  end_total(lines, TDL_REDUCE_MEAN, "mean", begin_total(lines, TDL_REDUCE_MEAN, "mean"));
  tdl_cl_line(kernel, "const float off = %s - mean;",
              begin_total(lines, TDL_REDUCE_MEAN, "variance"));
  end_total(lines, TDL_REDUCE_MEAN, "variance", "off * off");
  tdl_cl_line(kernel, "const float deviation = sqrt(variance + %s);",
              tdl_cl_float(kernel, node->attrs.normalize.epsilon));
  finish_real(kernel, tdl_cl_text(kernel, "(%s - mean) / deviation", tdl_cl_for_reals(lines)));
}

static TdlClValue mean_in_fixed_point(const TdlClLines *lines, const TdlNode *node) {
  TdlClKernel *kernel = lines->kernel;
  tdl_cl_line(kernel, "int sum = 0;");
  tdl_cl_line(kernel, "sum += %s;", tdl_cl_steps(kernel, tdl_cl_for_elements(lines)));
  tdl_cl_line(kernel, "}");
  tdl_cl_share(lines, "int", "sum", "sum + one");
  const TdlMultiplier multiplier = tdl_mean_multiplier(
      (double)lines->x.quant.scale / node->outputs[0]->type.quant.scale, kernel->inner_cells);
  return tdl_cl_from_whole_steps(kernel, node, tdl_cl_rescale_by(kernel, "sum", multiplier), NULL);
}

static void write_reduce(const TdlClLines *lines, const TdlNode *node) {
  const TdlReduceKind kind = node->attrs.reduce.kind;
  TdlClValue result;
  if (kind == TDL_REDUCE_MEAN && node->arithmetic == TDL_ARITHMETIC_TFLITE &&
      tdl_all_values(node, tdl_is_quantized_byte) &&
      lines->kernel->inner_cells < G_MAXINT32 / 255) {
    result = mean_in_fixed_point(lines, node);
  } else {
    end_total(lines, kind, "total", begin_total(lines, kind, "total"));
    result = tdl_cl_from_real(lines->kernel, node, "total");
  }
  tdl_cl_for_leader(lines);
  tdl_cl_finish(lines->kernel, result);
}

/* `best` is a key and its index. */
static void write_arg_reduce(const TdlClLines *lines, const TdlNode *node) {
  TdlClKernel *kernel = lines->kernel;
  const gboolean last = node->attrs.arg_reduce.last_index;
  const char *better =
      tdl_cl_text(kernel, "one.x > best.x || (one.x == best.x && one.y %c best.y) ? one : best",
                  last ? '>' : '<');
  tdl_cl_line(kernel, "int2 best = (int2)(INT_MIN, %s);", last ? "-1" : "INT_MAX");
  tdl_cl_line(
      kernel, "const int2 one = (int2)(%s, c);",
      tdl_cl_ranking_key(kernel, tdl_cl_for_elements(lines), node->attrs.arg_reduce.smallest));
  tdl_cl_line(kernel, "best = %s;", better);
  tdl_cl_line(kernel, "}");
  tdl_cl_share(lines, "int2", "best", better);
  tdl_cl_for_leader(lines);
  tdl_cl_finish(kernel, (TdlClValue){"best.y", node->outputs[0]->type.dtype});
}

void tdl_cl_write_along_axes(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  TdlClLines lines = tdl_cl_lines(kernel, tdl_inner_axes(node));
  if (node->op == TDL_OP_SOFTMAX)
    write_softmax(&lines, node);
  else if (node->op == TDL_OP_NORMALIZE)
    write_normalize(&lines, node);
  else if (node->op == TDL_OP_REDUCE)
    write_reduce(&lines, node);
  else
    write_arg_reduce(&lines, node);
}
