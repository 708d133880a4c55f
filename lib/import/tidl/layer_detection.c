/* DetectionOutput, the last step of Caffe's SSD. It is built on the SSD_POSTPROCESS operator,
 * which treats its two axes alike, so x can go first throughout. */
#include <math.h>

#include "import/tidl/builder.h"

#define CENTRE_AND_SIZE 2
#define MAX_PRIORS (1 << 22)
#define MAX_CLASSES (1 << 16)
#define MAX_ROWS (1 << 16)
#define MAX_HEADS 64

/* A head's values in the array of priors. A width and a height for each box of a cell follow. */
typedef struct {
  float boxes, grid_w, grid_h, image_w, image_h, step_w, step_h, offset, variances[4];
} Head;

#define HEAD_VALUES ((int)(sizeof(Head) / sizeof(float)))

/* What the heads give, with a row for each prior. */
typedef struct {
  GPtrArray *offsets, *scores; /* A TdlValue for each head. */
  GArray *anchors;             /* Four floats: centre and size, as shares of the image. */
} Priors;

static void priors_clear(Priors *priors) {
  g_ptr_array_unref(priors->offsets);
  g_ptr_array_unref(priors->scores);
  g_array_unref(priors->anchors);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Priors, priors_clear)

static gboolean is_count(float value, int most) {
  return value >= 1 && value <= (float)most && value == floorf(value);
}

static gboolean parameters_are_sound(TdlTidlBuilder *builder) {
  const TdlTidlDetection *detection = &builder->layer->detection;
  const TdlShape stated = tdl_tidl_shape(&builder->layer->outputs[0]);
  if (detection->code_type != CENTRE_AND_SIZE || !detection->share_location || detection->eta != 1)
    tdl_tidl_unsupported(builder,
                         "only codeType 2 with shareLocation and an eta of 1 is supported");
  else if (builder->inputs[0]->type.shape.dims[TDL_TIDL_N] != 1)
    tdl_tidl_unsupported(builder, "it works on several images at once");
  else if (detection->n_classes < 1 || detection->n_classes > MAX_CLASSES ||
           (detection->n_classes == 1 && detection->background_label == 0))
    tdl_tidl_invalid(builder, "it has %d classes", detection->n_classes);
  else if (!isfinite(detection->confidence_threshold) || !isfinite(detection->nms_threshold))
    tdl_tidl_invalid(builder, "a threshold is not a finite number");
  else if (detection->keep_top_k < 1 || detection->keep_top_k > MAX_ROWS ||
           tdl_shape_count(&stated) !=
               (gsize)detection->keep_top_k * TDL_TIDL_DETECTION_COLUMNS * sizeof(float))
    tdl_tidl_invalid(builder, "its output does not have the size that keepTopK %d calls for",
                     detection->keep_top_k);
  return builder->graph->error == NULL;
}

/* A head's part of an input, which is [boxes][width][cells], as [boxes, width, cells]. */
static TdlValue *head_part(TdlTidlBuilder *builder, int input, int first_prior, const Head *head,
                           int width) {
  const int boxes = (int)head->boxes, cells = (int)head->grid_w * (int)head->grid_h;
  TdlValue *all = tdl_tidl_rows(builder, builder->inputs[input]);
  TdlValue *part =
      tdl_add_slice(builder->graph, all, TDL_TIDL_W, first_prior * width, boxes * cells * width);
  return tdl_add_reshape(builder->graph, part, TDL_SHAPE(boxes, width, cells));
}

static TdlValue *row_for_each_prior(TdlGraph *graph, TdlValue *part) {
  if (part == NULL)
    return NULL;
  const int *dims = part->type.shape.dims;
  return tdl_add_reshape(graph, tdl_add_transpose(graph, part, (int[]){0, 2, 1}),
                         TDL_SHAPE(1, dims[0] * dims[2], dims[1]));
}

static void add_anchors(GArray *anchors, const Head *head, const float *sizes) {
  for (int box = 0; box < (int)head->boxes; box++, sizes += 2)
    for (int y = 0; y < (int)head->grid_h; y++)
      for (int x = 0; x < (int)head->grid_w; x++) {
        const float anchor[] = {((float)x + head->offset) * head->step_w / head->image_w,
                                ((float)y + head->offset) * head->step_h / head->image_h,
                                sizes[0] / head->image_w, sizes[1] / head->image_h};
        g_array_append_vals(anchors, anchor, 1);
      }
}

static void add_head(TdlTidlBuilder *builder, Priors *priors, const Head *head,
                     const float *sizes) {
  TdlGraph *graph = builder->graph;
  const TdlTidlDetection *detection = &builder->layer->detection;
  const int first = (int)priors->anchors->len;
  TdlValue *offsets = head_part(builder, 0, first, head, 4);
  if (!detection->variance_encoded)
    offsets = tdl_add_binary(graph, TDL_BINARY_MUL, offsets,
                             tdl_add_array(graph, TDL_F32, TDL_SHAPE(4, 1), head->variances));
  g_ptr_array_add(priors->offsets, row_for_each_prior(graph, offsets));

  TdlValue *logits = head_part(builder, 1, first, head, detection->n_classes);
  TdlValue *scores = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {1}}, TDL_INPUTS(logits)});
  g_ptr_array_add(priors->scores, row_for_each_prior(graph, scores));
  add_anchors(priors->anchors, head, sizes);
}

/* Returns FALSE unless the array describes exactly `n_priors` priors. */
static gboolean add_heads(TdlTidlBuilder *builder, Priors *priors, const float *values, int count,
                          int n_priors) {
  if (count < 1 || !is_count(values[0], MAX_HEADS))
    return FALSE;
  int at = 1;
  for (int i = 0; i < (int)values[0]; i++) {
    Head head;
    if (count - at < HEAD_VALUES)
      return FALSE;
    memcpy(&head, values + at, sizeof head);
    at += HEAD_VALUES;
    if (!is_count(head.boxes, MIN((count - at) / 2, n_priors)) ||
        !is_count(head.grid_w, n_priors) || !is_count(head.grid_h, n_priors) || head.image_w < 1 ||
        head.image_h < 1 ||
        (double)head.boxes * head.grid_w * head.grid_h > n_priors - priors->anchors->len)
      return FALSE;
    add_head(builder, priors, &head, values + at);
    at += 2 * (int)head.boxes;
  }
  return (int)priors->anchors->len == n_priors;
}

static gboolean read_priors(TdlTidlBuilder *builder, Priors *priors) {
  const TdlTidlDetection *detection = &builder->layer->detection;
  const gsize n_offsets = tdl_shape_count(&builder->inputs[0]->type.shape),
              n_priors = n_offsets / 4;
  TdlValue *array = tdl_tidl_take_floats(builder, detection->n_prior_values);
  if (array == NULL)
    return FALSE;
  if (n_priors > MAX_PRIORS)
    tdl_graph_fail(builder->graph, TIDLINFER_ERROR_LIMIT, "it has more than the limit of %d priors",
                   MAX_PRIORS);
  else if (n_offsets % 4 != 0 ||
           tdl_shape_count(&builder->inputs[1]->type.shape) !=
               (guint64)n_priors * detection->n_classes ||
           !add_heads(builder, priors, tdl_value_tensor(array).data, detection->n_prior_values,
                      (int)n_priors))
    tdl_tidl_invalid(builder, "its priors do not fit its inputs");
  return builder->graph->error == NULL;
}

static TdlValue *join(TdlGraph *graph, const GPtrArray *parts, int axis) {
  return tdl_add_concat(graph, (TdlValue *const *)parts->pdata, parts->len, axis);
}

/* The operator knows only a background that comes first. */
static TdlValue *without_column(TdlGraph *graph, TdlValue *scores, int column, int columns) {
  TdlValue *parts[] = {tdl_add_slice(graph, scores, 2, 0, column),
                       tdl_add_slice(graph, scores, 2, column + 1, columns - column - 1)};
  return tdl_add_concat(graph, parts, column + 1 < columns ? 2 : 1, 2);
}

static TdlValue *as_columns(TdlGraph *graph, TdlValue *list, int rows, int columns) {
  return tdl_add_reshape(graph, list, TDL_SHAPE(1, 1, rows, columns));
}

static TdlValue *number(TdlGraph *graph, double value) {
  return tdl_add_scalar(graph, TDL_F32, value);
}

static TdlValue *choose(TdlGraph *graph, TdlValue *condition, TdlValue *yes, TdlValue *no) {
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(condition, yes, no)});
}

/* `found` are the operator's boxes, classes, scores and count. Its classes skip the background. */
static TdlValue *add_list(TdlGraph *graph, TdlValue *const *found, int rows, int background) {
  g_autofree float *places = g_new(float, rows);
  for (int i = 0; i < rows; i++)
    places[i] = (float)i;
  TdlValue *in_use =
      tdl_add_binary(graph, TDL_BINARY_LESS,
                     tdl_add_array(graph, TDL_F32, TDL_SHAPE(1, 1, rows, 1), places), found[3]);
  TdlValue *classes = as_columns(graph, found[1], rows, 1);
  TdlValue *labels =
      choose(graph, tdl_add_binary(graph, TDL_BINARY_LESS, classes, number(graph, background)),
             classes, tdl_add_binary(graph, TDL_BINARY_ADD, classes, number(graph, 1)));
  TdlValue *columns[] = {choose(graph, in_use, number(graph, 0), number(graph, -1)),
                         choose(graph, in_use, labels, number(graph, 0)),
                         as_columns(graph, found[2], rows, 1),
                         as_columns(graph, found[0], rows, 4)};
  return tdl_add_concat(graph, columns, G_N_ELEMENTS(columns), TDL_TIDL_W);
}

TdlValue *tdl_tidl_detection_output(TdlTidlBuilder *builder, int output) {
  TdlGraph *graph = builder->graph;
  const TdlTidlDetection *detection = &builder->layer->detection;
  g_auto(Priors) priors = {g_ptr_array_new(), g_ptr_array_new(),
                           g_array_new(FALSE, FALSE, 4 * sizeof(float))};
  if (!parameters_are_sound(builder) || !read_priors(builder, &priors))
    return NULL;

  const int columns = detection->n_classes, rows = detection->keep_top_k;
  const gboolean has_background =
      detection->background_label >= 0 && detection->background_label < columns;
  const int background = has_background ? detection->background_label : columns;
  TdlValue *offsets = join(graph, priors.offsets, 1), *scores = join(graph, priors.scores, 1);
  if (has_background && background > 0)
    scores = without_column(graph, scores, background, columns);
  TdlValue *anchors =
      tdl_add_array(graph, TDL_F32, TDL_SHAPE((int)priors.anchors->len, 4), priors.anchors->data);
  const TdlSsdAttrs ssd = {.classes = columns - has_background,
                           .max_detections = rows,
                           .max_classes_per_detection = 1,
                           .detections_per_class = rows,
                           .candidates_per_class = MAX(detection->top_k, 0),
                           .per_class = TRUE,
                           /* Caffe wants scores above the threshold. */
                           .score_threshold = nextafterf(detection->confidence_threshold, INFINITY),
                           .iou_threshold = detection->nms_threshold,
                           .scales = {1, 1, 1, 1}};
  TdlValue *found[TDL_MAX_OUTPUTS];
  tdl_graph_add_node_outputs(
      graph,
      &(TdlNodeSpec){TDL_OP_SSD_POSTPROCESS, {.ssd = ssd}, TDL_INPUTS(offsets, scores, anchors)},
      found);
  return add_list(graph, found, rows, background);
}
