#include "vision/preprocess/preprocess.h"

#include <stdlib.h>

#include "vision/preprocess/colour.h"
#include "vision/preprocess/input_writer.h"
#include "vision/preprocess/scaler.h"
#include "vision/preprocess/warp.h"

struct _TdlPreprocessor {
  const TdlPixelKernels *kernels;
  TdlScaler *scalers[3]; /* One for each of the format's grids. */
  TdlInputWriter *writer;
  guint8 *unturned; /* The scaled pixels of a frame that is not stored upright. */
  gsize unturned_size;
};

TdlPreprocessor *tdl_preprocessor_new_for_isa(TdlIsa isa) {
  TdlPreprocessor *preprocessor = g_new0(TdlPreprocessor, 1);
  preprocessor->kernels = tdl_pixel_kernels(isa);
  preprocessor->writer = tdl_input_writer_new(preprocessor->kernels);
  return preprocessor;
}

TdlPreprocessor *tdl_preprocessor_new(void) {
  return tdl_preprocessor_new_for_isa(tdl_isa_best());
}

void tdl_preprocessor_free(TdlPreprocessor *preprocessor) {
  if (preprocessor == NULL)
    return;
  for (gsize i = 0; i < G_N_ELEMENTS(preprocessor->scalers); i++)
    g_clear_pointer(&preprocessor->scalers[i], tdl_scaler_free);
  tdl_input_writer_free(preprocessor->writer);
  g_free(preprocessor->unturned);
  g_free(preprocessor);
}

static void start_scalers(TdlPreprocessor *preprocessor, const TidlInferImage *image,
                          const TdlPlacement *placement, TdlFilter filter) {
  const TdlRect target = placement->target;
  const gboolean transposed = placement->mapping.transposed;
  TdlScaling scaling = {.type = image->format->type,
                        .cosited = {image->cosited[0], image->cosited[1]},
                        .image_width = image->width,
                        .source = placement->source,
                        .target_width = transposed ? target.height : target.width,
                        .target_height = transposed ? target.width : target.height,
                        .filter = filter};
  scaling.source.x += image->crop.x;
  scaling.source.y += image->crop.y;
  for (int i = 0; i < image->format->n_grids; i++) {
    TdlScaler **scaler = &preprocessor->scalers[i];
    scaling.grid = image->format->grids[i];
    if (*scaler == NULL || !tdl_scaler_suits(*scaler, &scaling)) {
      g_clear_pointer(scaler, tdl_scaler_free);
      *scaler = tdl_scaler_new(&scaling, preprocessor->kernels);
    }
    tdl_scaler_start(*scaler, image);
  }
}

static void write_border(TdlInputWriter *writer, const TdlPlacement *placement) {
  const TdlRect target = placement->target;
  const int width = placement->input_width, height = placement->input_height;
  const int right = target.x + target.width, bottom = target.y + target.height;
  tdl_input_writer_pad(writer, (TdlRect){0, 0, width, target.y});
  tdl_input_writer_pad(writer, (TdlRect){0, target.y, target.x, target.height});
  tdl_input_writer_pad(writer, (TdlRect){right, target.y, width - right, target.height});
  tdl_input_writer_pad(writer, (TdlRect){0, bottom, width, height - bottom});
}

typedef struct {
  const TdlPixelFormat *format;
  TdlChannelOrder order;
  TdlColourMatrix matrix;
} Conversion;

/* Fills a padded row for each of the model's channels. */
static void convert_row(TdlPreprocessor *preprocessor, const Conversion *conversion,
                        TdlRowPair components[3], int width, guint8 *const *channels) {
  const int red = conversion->order == TDL_CHANNELS_BGR ? 2 : 0;
  guint8 *const rgb[3] = {channels[red], channels[1], channels[2 - red]};
  if (conversion->format->model == TDL_COLOUR_GRAY)
    components[1] = components[2] = components[0];
  preprocessor->kernels->make_pixels(rgb, components, &conversion->matrix, tdl_pad_row(width));
}

static void make_row(TdlPreprocessor *preprocessor, const Conversion *conversion, int y, int width,
                     guint8 *const *channels) {
  const TdlPixelFormat *format = conversion->format;
  TdlRowPair components[3] = {0};
  for (int i = 0, component = 0; i < format->n_grids; component += format->grids[i++].count)
    tdl_scaler_get_row(preprocessor->scalers[i], y, &components[component]);
  convert_row(preprocessor, conversion, components, width, channels);
}

static void write_warped(TdlPreprocessor *preprocessor, const Conversion *conversion,
                         const TidlInferImage *image, const TdlPlacement *placement,
                         TdlFilter filter) {
  const TdlRect target = placement->target;
  const TidlInferMapping mapping = tdl_placement_to_frame(placement);
  const gsize width = tdl_pad_row(target.width);
  gint16 *rows = tdl_rows_new(width, 3 * sizeof *rows);
  gint16 *const samples[3] = {rows, rows + width, rows + 2 * width};
  TdlRowPair components[3];
  for (int c = 0; c < 3; c++)
    components[c] = (TdlRowPair){samples[c], samples[c], 0};
  for (int y = target.y; y < target.y + target.height; y++) {
    tdl_warp_row(image, &mapping, filter, target.x, y, target.width, samples);
    convert_row(preprocessor, conversion, components, target.width,
                tdl_input_writer_pixels(preprocessor->writer));
    tdl_input_writer_write(preprocessor->writer, target.x, y, target.width);
  }
  free(rows);
}

/* The frame is scaled as it is stored, so only the input's few pixels are turned. */
static void write_turned(TdlPreprocessor *preprocessor, const Conversion *conversion,
                         TdlOrientation orientation, TdlRect target) {
  const int width = orientation.transposes ? target.height : target.width;
  const int height = orientation.transposes ? target.width : target.height;
  /* With an odd number of blocks to a row, a column spreads over the whole cache. */
  const gssize stride = tdl_pad_row(width) | TDL_ROW_BLOCK;
  const gsize plane = (gsize)stride * height;
  if (preprocessor->unturned_size < 3 * plane) {
    g_free(preprocessor->unturned);
    preprocessor->unturned = g_malloc(preprocessor->unturned_size = 3 * plane);
  }
  for (int y = 0; y < height; y++) {
    guint8 *row = preprocessor->unturned + y * stride;
    make_row(preprocessor, conversion, y, width, (guint8 *[]){row, row + plane, row + 2 * plane});
  }

  const TdlGridWalk walk = tdl_walk_upright(orientation, width, height, 1, stride);
  guint8 *const *channels = tdl_input_writer_pixels(preprocessor->writer);
  for (int y = 0; y < target.height; y++) {
    for (int c = 0; c < (conversion->order == TDL_CHANNELS_GRAY ? 1 : 3); c++) {
      const guint8 *from = preprocessor->unturned + c * plane + walk.first + y * walk.y_step;
      guint8 *to = channels[c];
      for (int x = 0; x < target.width; x++)
        to[x] = from[x * walk.x_step];
    }
    tdl_input_writer_write(preprocessor->writer, target.x, target.y + y, target.width);
  }
}

static gboolean lies_within(TdlRect rect, int width, int height) {
  return rect.x >= 0 && rect.y >= 0 && rect.width > 0 && rect.height > 0 &&
         rect.width <= width - rect.x && rect.height <= height - rect.y;
}

void tdl_preprocess(TdlPreprocessor *preprocessor, const TidlInferImage *image,
                    const TdlPlacement *placement, const TdlPixelSettings *settings,
                    const TdlInputBuffer *input) {
  const TdlRect target = placement->target;
  g_return_if_fail(placement->is_turned ||
                   lies_within(placement->source, image->crop.width, image->crop.height));
  g_return_if_fail(lies_within(target, placement->input_width, placement->input_height));

  const TdlChannelOrder order = settings->channel_order;
  const Conversion conversion = {
      image->format, order,
      tdl_colour_matrix(image->format, &image->colorimetry, order == TDL_CHANNELS_GRAY)};
  TdlInputWriter *writer = preprocessor->writer;
  tdl_input_writer_start(writer, settings, input, placement->input_width);
  write_border(writer, placement);
  if (placement->is_turned) {
    write_warped(preprocessor, &conversion, image, placement, settings->filter);
    return;
  }

  start_scalers(preprocessor, image, placement, settings->filter);
  const TdlOrientation orientation = tdl_mapping_orientation(&placement->mapping);
  if (!tdl_orientation_is_upright(orientation)) {
    write_turned(preprocessor, &conversion, orientation, target);
    return;
  }
  guint8 *const *channels = tdl_input_writer_pixels(writer);
  for (int y = 0; y < target.height; y++) {
    make_row(preprocessor, &conversion, y, target.width, channels);
    tdl_input_writer_write(writer, target.x, target.y + y, target.width);
  }
}

void tdl_pixel_range(const TdlPixelSettings *pixels, double *low, double *high) {
  *low = *high = 0;
  for (int c = 0; c < (pixels->channel_order == TDL_CHANNELS_GRAY ? 1 : 3); c++) {
    const double black = -pixels->mean[c] / pixels->std[c];
    const double white = (255 - pixels->mean[c]) / pixels->std[c];
    *low = MIN(*low, MIN(black, white));
    *high = MAX(*high, MAX(black, white));
  }
}
