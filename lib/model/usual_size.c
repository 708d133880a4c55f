#include "model/usual_size.h"

#include "model/inputs.h"
#include "model/structure.h"

static const TdlUsualSize sizes[] = {
    /* PP-OCR's sizes. A longer line is read in parts. */
    {"320x48", &tdl_ctc_decoder},
    {"320x32", &tdl_ctc_decoder},
    {"960x960", &tdl_text_boxes_decoder},
    {"1280x720", &tdl_map_decoder, .needs_state = TRUE}, /* Video matting. */
    /* Depth Anything's is a multiple of 14, and a convolutional network's of 32. */
    {"518x518", &tdl_map_decoder},
    {"512x512", &tdl_map_decoder},
    {"224x224", &tdl_embedding_decoder},
};

gboolean tdl_usual_size_suits(const TdlUsualSize *usual, const TdlGraph *graph) {
  const TdlValue *input = graph->inputs->len > 0 ? tdl_picture_input(graph) : NULL;
  TdlImageAxes axes;
  if (input == NULL || graph->outputs->len == 0 || !tdl_shape_image_axes(&input->type.shape, &axes))
    return FALSE;
  g_autoptr(GArray) state_sources = tdl_state_sources(graph);
  if (usual->needs_state && state_sources == NULL)
    return FALSE;
  const int *dims = input->type.shape.dims;
  g_autofree TdlType *outputs = tdl_output_types(graph);
  TdlModelView view = {.width = dims[axes.x],
                       .height = dims[axes.y],
                       .channels = axes.channel >= 0 ? dims[axes.channel] : 1,
                       .channels_first = axes.channel < axes.x,
                       .n_outputs = graph->outputs->len,
                       .outputs = outputs};
  /* A dictionary may still come from labels-file, so one that suits is assumed. */
  if (usual->family == &tdl_ctc_decoder && outputs->shape.rank == 3)
    view.n_classes = outputs->shape.dims[2] - 1;
  tdl_survey_structure(graph, &view);
  TdlReading reading;
  const gboolean suits = tdl_decoder_fits(usual->family, &view, &reading, NULL);
  g_free(reading.plan);
  return suits;
}

GPtrArray *tdl_usual_sizes(const TdlGraph *trial) {
  GPtrArray *order = g_ptr_array_new();
  int n_shown = 0;
  for (const TdlUsualSize *usual = sizes; usual < sizes + G_N_ELEMENTS(sizes); usual++) {
    const gboolean is_shown = trial != NULL && tdl_usual_size_suits(usual, trial);
    g_ptr_array_insert(order, is_shown ? n_shown++ : -1, (gpointer)usual);
  }
  return order;
}
