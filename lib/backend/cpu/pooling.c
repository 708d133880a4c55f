/* Clips the windows, and hands runs of like windows to the kernels, which test no borders. */
#include "backend/cpu/pooling.h"

#include <math.h>

#include "backend/cpu/pooling_kernels.h"
#include "backend/cpu/program.h"
#include "base/memory.h"

/* Keeps a sum of bytes in an int32. */
#define MAX_SUMMED_CELLS (G_MAXINT32 / 256)
/* Threads that share the channels take this many at a time. */
#define CHANNEL_BLOCK 16

enum { DOWN, ACROSS };

/* One window along one axis. */
typedef struct {
  int first, count; /* Its real cells. */
  int counted;      /* The cells that an average divides by. */
  int like;         /* How many windows, from this one on, differ only by the stride. */
} Span;

struct _TdlPooling {
  TdlPoolingInfo info;
  const TdlPoolingKernels *kernels;
  TdlPoolingType type;
  char *name;
  Span *spans[2];
  /* The maximum of each input column is taken first, once for all windows of an output row. */
  gboolean separable;
  /* A maximum is taken in the input's quantisation, and then changed as an average of one cell. */
  gboolean requantizes_max;
  int input_zero_point;
  double scale_ratio;      /* Output over input. */
  TdlPoolingFinish finish; /* With a divisor for one cell. */
  TdlPoolingFinish unchanged;
  gsize row_bytes; /* Of a row of the workspace. */
};

static gboolean is_8_bit(TdlDType dtype) {
  return dtype == TDL_U8 || dtype == TDL_I8;
}

static const char *validate_axis(const TdlPoolingInfo *info, int axis) {
  const TdlWindow *window = &info->attrs.window;
  if (info->input_size[axis] < 1 || info->output_size[axis] < 1)
    return "the image is empty";
  if (info->attrs.size[axis] < 1 || window->stride[axis] < 1 || window->dilation[axis] < 1)
    return "a window's size, stride or dilation is below 1";
  if (window->pad_before[axis] < 0 || window->pad_after[axis] < 0)
    return "the padding is negative";
  return NULL;
}

static gboolean is_sound(const TdlPoolingInfo *info, const int size[2], TdlQuant quant) {
  return tdl_type_check(&(TdlType){info->dtype, TDL_SHAPE(size[0], size[1], info->channels), quant},
                        NULL);
}

const char *tdl_pooling_validate(const TdlPoolingInfo *info) {
  if (!is_8_bit(info->dtype) && !tdl_dtype_is_float(info->dtype))
    return "the type is none of uint8, int8, float16 and float32";
  if (info->channels < 1)
    return "the image is empty";
  for (int axis = DOWN; axis <= ACROSS; axis++) {
    const char *reason = validate_axis(info, axis);
    if (reason != NULL)
      return reason;
  }
  if (!is_sound(info, info->input_size, info->input_quant) ||
      !is_sound(info, info->output_size, info->output_quant))
    return "the image is too large, or its quantisation is impossible";
  if ((gint64)MAX(info->input_size[ACROSS], info->output_size[ACROSS]) * info->channels >
      TDL_MAX_TENSOR_BYTES / 32)
    return "a row is too long";
  if (!(info->min <= info->max))
    return "the range of results is empty";
  const gint64 cells = (gint64)MIN(info->attrs.size[DOWN], info->input_size[DOWN]) *
                       MIN(info->attrs.size[ACROSS], info->input_size[ACROSS]);
  if (is_8_bit(info->dtype) && info->attrs.average && cells > MAX_SUMMED_CELLS)
    return "a window has too many cells to sum in 32 bits";
  return NULL;
}

/* How many cells of a window that starts at `start` lie before `end`. */
static int cells_before(const TdlPoolAttrs *attrs, int axis, gint64 start, gint64 end) {
  const gint64 dilation = attrs->window.dilation[axis];
  return (int)CLAMP((end - start + dilation - 1) / dilation, 0, attrs->size[axis]);
}

static Span *clip_windows(const TdlPoolingInfo *info, int axis) {
  const TdlPoolAttrs *attrs = &info->attrs;
  const TdlWindow *window = &attrs->window;
  const gint64 size = info->input_size[axis];
  const int n_outputs = info->output_size[axis];
  Span *spans = tdl_try_alloc(n_outputs, sizeof(Span), NULL);
  for (int i = n_outputs - 1; spans != NULL && i >= 0; i--) {
    const gint64 start = (gint64)i * window->stride[axis] - window->pad_before[axis];
    const int skipped = cells_before(attrs, axis, start, 0);
    Span span = {.count = cells_before(attrs, axis, start, size) - skipped, .like = 1};
    if (span.count > 0)
      span.first = (int)(start + (gint64)skipped * window->dilation[axis]);
    span.counted = attrs->average && attrs->count_padding
                       ? cells_before(attrs, axis, start, size + window->pad_after[axis])
                       : span.count;
    const Span *next = &spans[i + 1];
    if (i + 1 < n_outputs && next->count == span.count && next->counted == span.counted &&
        next->first - span.first == window->stride[axis])
      span.like += next->like;
    spans[i] = span;
  }
  return spans;
}

static float scale_of(TdlQuant quant) {
  return quant.scale != 0 ? quant.scale : 1;
}

/* A limit of the real range, as steps from the output's zero point. */
static float limit_in_steps(const TdlPooling *pooling, float limit) {
  const float steps = rintf(limit / scale_of(pooling->info.output_quant));
  return CLAMP(steps, -pooling->finish.zero_point, 255 - pooling->finish.zero_point);
}

static void divide_by(const TdlPooling *pooling, double cells, TdlPoolingFinish *finish) {
  /* Past these bounds every result saturates, or is zero. Within them nothing overflows. */
  const double divisor = MAX(cells, 1) * pooling->scale_ratio;
  finish->divisor = (float)CLAMP(divisor, 0x1p-20, 0x1p62);
  finish->inverse = 1 / finish->divisor;
}

static void plan_finish(TdlPooling *pooling) {
  const TdlPoolingInfo *info = &pooling->info;
  pooling->scale_ratio = (double)scale_of(info->output_quant) / scale_of(info->input_quant);
  pooling->finish = (TdlPoolingFinish){.min = info->min, .max = info->max};
  pooling->unchanged = (TdlPoolingFinish){.min = -INFINITY, .max = INFINITY};
  if (pooling->type == TDL_POOLING_BYTES) {
    const int flip = info->dtype == TDL_I8 ? 0x80 : 0;
    pooling->input_zero_point = info->input_quant.zero_point + flip;
    pooling->finish = (TdlPoolingFinish){.bias = pooling->input_zero_point,
                                         .zero_point = info->output_quant.zero_point + flip,
                                         .flip = flip};
    pooling->finish.min = limit_in_steps(pooling, info->min);
    pooling->finish.max = limit_in_steps(pooling, info->max);
    pooling->unchanged = (TdlPoolingFinish){.min = 0, .max = 255, .flip = flip};
  }
  divide_by(pooling, 1, &pooling->finish);
}

static const TdlPoolingKernels *kernels_for(TdlIsa isa) {
#ifdef __x86_64__
  if (tdl_isa_allows(isa, TDL_ISA_AVX512))
    return &tdl_pooling_kernels_avx512;
  if (tdl_isa_allows(isa, TDL_ISA_AVX2))
    return &tdl_pooling_kernels_avx2;
#elif defined(TDL_HAVE_NEON)
  if (tdl_isa_allows(isa, TDL_ISA_NEON))
    return &tdl_pooling_kernels_neon;
#endif
  return &tdl_pooling_kernels_orc;
}

/* Compares the loads for an output row, counting the extra store as two. */
static gboolean separating_pays(const TdlPoolingInfo *info) {
  const double rows = MIN(info->attrs.size[DOWN], info->input_size[DOWN]);
  const double loads =
      (double)MIN(info->attrs.size[ACROSS], info->input_size[ACROSS]) * info->output_size[ACROSS];
  return (rows + 2) * info->input_size[ACROSS] + loads < rows * loads;
}

TdlPooling *tdl_pooling_configure(const TdlPoolingInfo *info, TdlIsa isa) {
  static const char *const type_names[TDL_N_DTYPES] = {
      [TDL_F32] = "f32", [TDL_F16] = "f16", [TDL_U8] = "u8", [TDL_I8] = "i8"};
  const gboolean is_max = !info->attrs.average;
  TdlPooling *pooling = g_new0(TdlPooling, 1);
  pooling->info = *info;
  pooling->kernels = kernels_for(isa);
  pooling->type = is_8_bit(info->dtype)    ? TDL_POOLING_BYTES
                  : info->dtype == TDL_F16 ? TDL_POOLING_F16
                                           : TDL_POOLING_F32;
  pooling->name = g_strdup_printf("%s_%s_%s", is_max ? "max" : "average", type_names[info->dtype],
                                  pooling->kernels->name);
  for (int axis = DOWN; axis <= ACROSS; axis++)
    pooling->spans[axis] = clip_windows(info, axis);
  if (pooling->spans[DOWN] == NULL || pooling->spans[ACROSS] == NULL) {
    tdl_pooling_free(pooling);
    return NULL;
  }
  pooling->separable = is_max && separating_pays(info);
  pooling->requantizes_max = is_max && !tdl_quant_equal(info->input_quant, info->output_quant);
  plan_finish(pooling);
  const gsize width = MAX(info->input_size[ACROSS], info->output_size[ACROSS]);
  pooling->row_bytes = tdl_align_up(width * info->channels * 4);
  return pooling;
}

void tdl_pooling_free(TdlPooling *pooling) {
  if (pooling == NULL)
    return;
  g_free(pooling->spans[DOWN]);
  g_free(pooling->spans[ACROSS]);
  g_free(pooling->name);
  g_free(pooling);
}

const char *tdl_pooling_kernel_name(const TdlPooling *pooling) {
  return pooling->name;
}

/* The workspace holds the columns' maxima, the maxima to requantise, and the kernels' scratch. */
static guint8 *workspace_row(const TdlPooling *pooling, void *workspace, int row) {
  return (guint8 *)workspace + row * pooling->row_bytes;
}

gsize tdl_pooling_workspace(const TdlPooling *pooling) {
  return pooling->row_bytes *
         (pooling->separable + pooling->requantizes_max + pooling->kernels->scratch_rows);
}

/* Rows of pixels, with steps in bytes. */
typedef struct {
  guint8 *data;
  gssize row_step, pixel_step;
} Pixels;

/* A stride or dilation larger than the input is never taken, and must not overflow. */
static gssize step_along(const TdlPooling *pooling, int axis, int cells, gssize cell_step) {
  return MIN(cells, pooling->info.input_size[axis]) * cell_step;
}

/* Pools each of `count` columns of `run`'s rows by itself. */
static void pool_columns(TdlPoolingKernel kernel, TdlPoolingRun run, Pixels from, Pixels to,
                         int count) {
  run.input = from.data;
  run.columns = 1;
  run.row_step = from.row_step;
  run.window_step = from.pixel_step;
  run.output = to.data;
  run.output_step = to.pixel_step;
  run.n_outputs = count;
  kernel(&run);
}

static void pool_windows(const TdlPooling *pooling, TdlPoolingRun run, Pixels from, Pixels to,
                         int counted_rows) {
  const TdlPoolAttrs *attrs = &pooling->info.attrs;
  const TdlPoolingKernels *kernels = pooling->kernels;
  run.row_step = from.row_step;
  run.column_step = step_along(pooling, ACROSS, attrs->window.dilation[ACROSS], from.pixel_step);
  run.window_step = step_along(pooling, ACROSS, attrs->window.stride[ACROSS], from.pixel_step);
  run.output_step = to.pixel_step;
  for (int x = 0; x < pooling->info.output_size[ACROSS]; x += run.n_outputs) {
    const Span *span = &pooling->spans[ACROSS][x];
    run.input = from.data + span->first * from.pixel_step;
    run.columns = span->count;
    run.output = to.data + x * to.pixel_step;
    run.n_outputs = span->like;
    if (attrs->average) {
      run.finish.bias = run.rows * run.columns * pooling->input_zero_point;
      divide_by(pooling, (double)counted_rows * span->counted, &run.finish);
    }
    (attrs->average ? kernels->average : kernels->max)[pooling->type](&run);
  }
}

static void pool_row(const TdlPooling *pooling, Pixels input, Pixels output, int y, int channels,
                     void *workspace) {
  const TdlPoolingInfo *info = &pooling->info;
  const Span *span = &pooling->spans[DOWN][y];
  const gssize dense_step = channels * (gssize)tdl_dtype_size(info->dtype);
  const int used_rows = pooling->separable + pooling->requantizes_max;
  TdlPoolingRun run = {.rows = span->count,
                       .channels = channels,
                       .finish = pooling->unchanged,
                       .scratch =
                           used_rows ? workspace_row(pooling, workspace, used_rows) : workspace};

  input.row_step = step_along(pooling, DOWN, info->attrs.window.dilation[DOWN], input.row_step);

  if (pooling->separable) {
    const Pixels columns = {workspace, 0, dense_step};
    pool_columns(pooling->kernels->max[pooling->type], run, input, columns,
                 info->input_size[ACROSS]);
    input = columns;
    run.rows = 1;
  }
  if (pooling->requantizes_max) {
    const Pixels maxima = {workspace_row(pooling, workspace, pooling->separable), 0, dense_step};
    pool_windows(pooling, run, input, maxima, 1);
    run.rows = 1;
    run.finish = pooling->finish;
    pool_columns(pooling->kernels->average[pooling->type], run, maxima, output,
                 info->output_size[ACROSS]);
  } else {
    run.finish = pooling->finish;
    pool_windows(pooling, run, input, output, span->counted);
  }
}

static Pixels input_of(const TdlPooling *pooling, const TdlPoolingBuffers *buffers) {
  const gssize size = (gssize)tdl_dtype_size(pooling->info.dtype);
  return (Pixels){(guint8 *)buffers->input, buffers->input_row_stride * size,
                  buffers->input_pixel_stride * size};
}

static Pixels output_of(const TdlPooling *pooling, const TdlPoolingBuffers *buffers) {
  const gssize size = (gssize)tdl_dtype_size(pooling->info.dtype);
  return (Pixels){buffers->output, buffers->output_row_stride * size,
                  buffers->output_pixel_stride * size};
}

void tdl_pooling_run(const TdlPooling *pooling, const TdlPoolingBuffers *buffers, void *workspace,
                     int part, int parts) {
  const TdlPoolingInfo *info = &pooling->info;
  int top = 0, bottom = info->output_size[DOWN], first_channel = 0, channels = info->channels;
  if (bottom >= parts) {
    top = tdl_share_start(bottom, part, parts);
    bottom = tdl_share_start(bottom, part + 1, parts);
  } else {
    const int blocks = tdl_divide_up(channels, CHANNEL_BLOCK);
    first_channel = tdl_share_start(blocks, part, parts) * CHANNEL_BLOCK;
    channels =
        MIN(tdl_share_start(blocks, part + 1, parts) * CHANNEL_BLOCK, channels) - first_channel;
  }
  if (channels <= 0)
    return;

  const gssize size = (gssize)tdl_dtype_size(info->dtype);
  for (int y = top; y < bottom; y++) {
    Pixels input = input_of(pooling, buffers), output = output_of(pooling, buffers);
    input.data += pooling->spans[DOWN][y].first * input.row_step + first_channel * size;
    output.data += y * output.row_step + first_channel * size;
    pool_row(pooling, input, output, y, channels, workspace);
  }
}

void tdl_pooling_run_row(const TdlPooling *pooling, const TdlPoolingBuffers *buffers,
                         void *workspace, int y) {
  pool_row(pooling, input_of(pooling, buffers), output_of(pooling, buffers), y,
           pooling->info.channels, workspace);
}
