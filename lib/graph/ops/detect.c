/* Non-maximum suppression, as ONNX has it and as part of TensorFlow Lite's SSD operator. */
#include <string.h>

#include "graph/ops/op.h"
#include "graph/ops/ranking.h"

#define MAX_BOXES (1 << 22)

typedef struct {
  float top, left, bottom, right;
} Box;

static float area_of(const Box *box) {
  return (box->bottom - box->top) * (box->right - box->left);
}

static float overlap(const Box *a, const Box *b) {
  const float height = MIN(a->bottom, b->bottom) - MAX(a->top, b->top);
  const float width = MIN(a->right, b->right) - MAX(a->left, b->left);
  if (height <= 0 || width <= 0)
    return 0;
  return height * width / (area_of(a) + area_of(b) - height * width);
}

/* Suppresses greedily among the boxes that have been offered to it. */
typedef struct {
  TdlRanking offered;
  float iou_threshold;
  int most_tried; /* 0 for all that are offered. */
  /* Boxes are decoded only when their turn comes. */
  Box (*decode)(const TdlNode *node, const TdlTensor *inputs, gsize index);
  int n_kept;
  int *kept;
  Box *kept_boxes;
} Suppressor;

/* It is to be cleared even if this fails. */
static gboolean suppressor_init(Suppressor *suppressor, int boxes, int most) {
  suppressor->offered.candidates = tdl_try_alloc(boxes, sizeof(TdlRankEntry), NULL);
  suppressor->kept = tdl_try_alloc(MIN(boxes, most), sizeof(int), NULL);
  suppressor->kept_boxes = tdl_try_alloc(MIN(boxes, most), sizeof(Box), NULL);
  return suppressor->offered.candidates != NULL && suppressor->kept != NULL &&
         suppressor->kept_boxes != NULL;
}

static void suppressor_clear(Suppressor *suppressor) {
  g_free(suppressor->offered.candidates);
  g_free(suppressor->kept);
  g_free(suppressor->kept_boxes);
}

static void offer(TdlRanking *ranking, int index, const TdlElements *scores, gsize score_index) {
  ranking->candidates[ranking->count++] =
      (TdlRankEntry){tdl_ranking_key(scores, score_index), index};
}

/* Fills `kept`, best first, and forgets the offers. */
static void suppress(Suppressor *suppressor, const TdlNode *node, const TdlTensor *inputs,
                     int most) {
  tdl_ranking_start(&suppressor->offered);
  suppressor->n_kept = 0;
  int tries = suppressor->most_tried > 0 ? suppressor->most_tried : G_MAXINT;
  while (suppressor->offered.count > 0 && suppressor->n_kept < most && tries-- > 0) {
    const int index = tdl_ranking_pop(&suppressor->offered);
    const Box box = suppressor->decode(node, inputs, index);
    int rival = 0;
    while (rival < suppressor->n_kept &&
           !(overlap(&box, &suppressor->kept_boxes[rival]) > suppressor->iou_threshold))
      rival++;
    if (rival == suppressor->n_kept) {
      suppressor->kept[rival] = index;
      suppressor->kept_boxes[suppressor->n_kept++] = box;
    }
  }
  suppressor->offered.count = 0;
}

static void read_four(const TdlNode *node, const TdlTensor *inputs, guint input, gsize row,
                      float *values) {
  const TdlElements x = tdl_input_elements(node, inputs, input);
  const TdlShape *shape = &inputs[input].type.shape;
  for (gsize i = 0; i < 4; i++)
    values[i] = (float)tdl_get_real(&x, row * shape->dims[shape->rank - 1] + i);
}

static Box box_around(float y, float x, float height, float width) {
  return (Box){y - height / 2, x - width / 2, y + height / 2, x + width / 2};
}

static gboolean inputs_are_real(const TdlNodeSpec *spec) {
  for (guint i = 0; i < spec->n_inputs; i++)
    if (!tdl_type_is_real(&spec->inputs[i]->type))
      return FALSE;
  return TRUE;
}

static const char *infer_nms(const TdlNodeSpec *spec, TdlType *results) {
  const TdlShape *boxes = &spec->inputs[0]->type.shape, *scores = &spec->inputs[1]->type.shape;
  if (!inputs_are_real(spec) || scores->rank != 3 ||
      !tdl_shape_equal(boxes, &TDL_SHAPE(scores->dims[0], scores->dims[2], 4)))
    return "it needs real boxes [batch, N, 4] and scores [batch, classes, N]";
  if (scores->dims[2] > MAX_BOXES)
    return tdl_too_large;
  const int per_class = CLAMP(spec->attrs.nms.max_per_class, 0, scores->dims[2]);
  results[0] = (TdlType){TDL_I64, TDL_SHAPE(scores->dims[0] * scores->dims[1] * per_class, 3)};
  results[1] = (TdlType){TDL_I64};
  return NULL;
}

static Box decode_nms_box(const TdlNode *node, const TdlTensor *inputs, gsize index) {
  float v[4];
  read_four(node, inputs, 0, index, v);
  if (node->attrs.nms.centred_boxes)
    return box_around(v[1], v[0], v[3], v[2]);
  return (Box){MIN(v[0], v[2]), MIN(v[1], v[3]), MAX(v[0], v[2]), MAX(v[1], v[3])};
}

static gboolean evaluate_nms(const TdlNode *node, const TdlTensor *inputs,
                             const TdlTensor *outputs) {
  const TdlNmsAttrs *nms = &node->attrs.nms;
  const TdlElements scores = tdl_input_elements(node, inputs, 1);
  const int *dims = inputs[1].type.shape.dims;
  gint64 *rows = outputs[0].data, *count = outputs[1].data;
  *count = 0;
  if (tdl_type_bytes(&outputs[0].type) == 0)
    return TRUE;
  memset(rows, 0, tdl_type_bytes(&outputs[0].type));

  Suppressor suppressor = {.iou_threshold = nms->iou_threshold, .decode = decode_nms_box};
  const gboolean ready = suppressor_init(&suppressor, dims[2], nms->max_per_class);
  gsize score = 0;
  for (int image = 0; ready && image < dims[0]; image++) {
    const int first_box = image * dims[2];
    for (int class_id = 0; class_id < dims[1]; class_id++) {
      for (int box = 0; box < dims[2]; box++, score++)
        if (tdl_get_real(&scores, score) > nms->score_threshold)
          offer(&suppressor.offered, first_box + box, &scores, score);
      suppress(&suppressor, node, inputs, nms->max_per_class);
      for (int i = 0; i < suppressor.n_kept; i++) {
        *rows++ = image;
        *rows++ = class_id;
        *rows++ = suppressor.kept[i] - first_box;
      }
      *count += suppressor.n_kept;
    }
  }
  suppressor_clear(&suppressor);
  return ready;
}

static const char *infer_ssd(const TdlNodeSpec *spec, TdlType *results) {
  const TdlSsdAttrs *ssd = &spec->attrs.ssd;
  const TdlShape *encodings = &spec->inputs[0]->type.shape, *scores = &spec->inputs[1]->type.shape;
  if (!inputs_are_real(spec) || encodings->rank != 3 || encodings->dims[0] != 1 ||
      encodings->dims[2] < 4 || scores->rank != 3 || scores->dims[0] != 1 ||
      scores->dims[1] != encodings->dims[1] ||
      !tdl_shape_equal(&spec->inputs[2]->type.shape, &TDL_SHAPE(encodings->dims[1], 4)))
    return "it needs real encodings [1, N, 4], scores [1, N, classes] and anchors [N, 4]";
  if (ssd->classes < 1 || (scores->dims[2] != ssd->classes && scores->dims[2] - 1 != ssd->classes))
    return "the scores do not fit the number of classes";
  if (ssd->max_detections < 1 || ssd->max_classes_per_detection < 1 ||
      (ssd->per_class && ssd->detections_per_class < 1))
    return "a number of detections is less than 1";
  const gint64 rows = (gint64)ssd->max_detections * ssd->max_classes_per_detection;
  if (rows > MAX_BOXES || scores->dims[1] > MAX_BOXES || ssd->classes > MAX_BOXES ||
      tdl_shape_count(scores) > TDL_MAX_CANDIDATES)
    return tdl_too_large;
  results[0] = (TdlType){TDL_F32, TDL_SHAPE(1, (int)rows, 4)};
  results[1] = results[2] = (TdlType){TDL_F32, TDL_SHAPE(1, (int)rows)};
  results[3] = (TdlType){TDL_F32, TDL_SHAPE(1)};
  return spec->result == NULL || spec->result->dtype == TDL_F32 ? NULL : "the results are float32";
}

static Box decode_ssd_box(const TdlNode *node, const TdlTensor *inputs, gsize index) {
  const float *scales = node->attrs.ssd.scales;
  float code[4], anchor[4];
  read_four(node, inputs, 0, index, code);
  read_four(node, inputs, 2, index, anchor);
  return box_around((float)((double)code[0] / scales[0] * anchor[2] + anchor[0]),
                    (float)((double)code[1] / scales[1] * anchor[3] + anchor[1]),
                    (float)(exp((double)code[2] / scales[2]) * anchor[2]),
                    (float)(exp((double)code[3] / scales[3]) * anchor[3]));
}

typedef struct {
  const TdlNode *node;
  const TdlTensor *inputs, *outputs;
  TdlElements scores;
  int anchors, columns, background; /* `background` is 1 if column 0 is no class. */
  Suppressor suppressor;
  TdlRankEntry *candidates; /* Room for those of either way to detect. */
} Ssd;

static int score_index(const Ssd *ssd, int anchor, int class_id) {
  return anchor * ssd->columns + ssd->background + class_id;
}

static void write_detection(const Ssd *ssd, int row, int score) {
  ((Box *)ssd->outputs[0].data)[row] = decode_ssd_box(ssd->node, ssd->inputs, score / ssd->columns);
  ((float *)ssd->outputs[1].data)[row] = (float)(score % ssd->columns - ssd->background);
  ((float *)ssd->outputs[2].data)[row] = (float)tdl_get_real(&ssd->scores, score);
}

static void offer_anchor(Ssd *ssd, int anchor, int score) {
  if (tdl_get_real(&ssd->scores, score) >= ssd->node->attrs.ssd.score_threshold)
    offer(&ssd->suppressor.offered, anchor, &ssd->scores, score);
}

/* The compiler vectorises the loops of these two. */
static guint8 largest_byte(const guint8 *bytes, int count, guint8 sign) {
  enum { BLOCK = 16 };
  guint8 lanes[BLOCK] = {0}, largest = 0;
  /* The last block overlaps the one before it. */
  for (int first = 0; first < count && count >= BLOCK; first += BLOCK) {
    const guint8 *block = bytes + MIN(first, count - BLOCK);
    for (int i = 0; i < BLOCK; i++)
      lanes[i] = MAX(lanes[i], (guint8)(block[i] ^ sign));
  }
  for (int i = 0; i < BLOCK; i++)
    largest = MAX(largest, lanes[i]);
  for (int i = 0; i < count && count < BLOCK; i++)
    largest = MAX(largest, (guint8)(bytes[i] ^ sign));
  return largest;
}

/* Positive floats order as their bits do. Returns -1 if any is negative or NaN. */
static int best_positive(const float *floats, int count) {
  gint32 largest = 0, signs = 0;
  for (int i = 0; i < count; i++) {
    gint32 bits;
    memcpy(&bits, &floats[i], sizeof bits);
    largest = MAX(largest, bits);
    signs |= bits;
  }
  float best;
  memcpy(&best, &largest, sizeof best);
  if (signs < 0 || isnan(best))
    return -1;
  int index = 0;
  while (floats[index] != best)
    index++;
  return index;
}

static int best_score(const Ssd *ssd, int anchor) {
  const int first = score_index(ssd, anchor, 0), end = first + ssd->node->attrs.ssd.classes;
  const TdlElements *scores = &ssd->scores;
  const int found = scores->dtype == TDL_F32
                        ? best_positive((const float *)scores->data + first, end - first)
                        : -1;
  if (found >= 0)
    return first + found;
  TdlRankEntry best = {G_MININT64, first};
  for (int i = first; i < end; i++) {
    const gint64 key = tdl_ranking_key(scores, i);
    if (key > best.key)
      best = (TdlRankEntry){key, i};
  }
  return best.index;
}

/* Bytes order as their scores do, so they are never dequantised. */
static void offer_best_bytes(Ssd *ssd) {
  const TdlSsdAttrs *attrs = &ssd->node->attrs.ssd;
  const guint8 sign = ssd->scores.dtype == TDL_I8 ? 0x80 : 0;
  int least = 0;
  const TdlQuant quant = ssd->scores.quant;
  while (least < 256 &&
         !((float)(least - sign - quant.zero_point) * quant.scale >= attrs->score_threshold))
    least++;
  TdlRanking *offered = &ssd->suppressor.offered;
  for (int anchor = 0; anchor < ssd->anchors; anchor++) {
    const guint8 *scores = (const guint8 *)ssd->scores.data + score_index(ssd, anchor, 0);
    const int best = largest_byte(scores, attrs->classes, sign);
    offered->candidates[offered->count] = (TdlRankEntry){best, anchor};
    offered->count += best >= least;
  }
}

/* Each anchor competes once, with its best class. Returns the number of detections. */
static int detect_across_classes(Ssd *ssd) {
  const TdlSsdAttrs *attrs = &ssd->node->attrs.ssd;
  if (tdl_dtype_size(ssd->scores.dtype) == 1 && ssd->scores.channels == NULL)
    offer_best_bytes(ssd);
  else
    for (int anchor = 0; anchor < ssd->anchors; anchor++)
      offer_anchor(ssd, anchor, best_score(ssd, anchor));
  suppress(&ssd->suppressor, ssd->node, ssd->inputs, attrs->max_detections);

  for (int i = 0; i < ssd->suppressor.n_kept; i++) {
    TdlRanking classes = {ssd->candidates};
    for (int class_id = 0; class_id < attrs->classes; class_id++) {
      const int score = score_index(ssd, ssd->suppressor.kept[i], class_id);
      offer(&classes, score, &ssd->scores, score);
    }
    tdl_ranking_start(&classes);
    for (int j = 0; j < attrs->max_classes_per_detection && classes.count > 0; j++)
      write_detection(ssd, i * attrs->max_classes_per_detection + j, tdl_ranking_pop(&classes));
  }
  return ssd->suppressor.n_kept;
}

static int detect_within_classes(Ssd *ssd) {
  const TdlSsdAttrs *attrs = &ssd->node->attrs.ssd;
  const int per_class = MIN(attrs->detections_per_class, attrs->max_detections);
  TdlRanking survivors = {ssd->candidates};
  ssd->suppressor.most_tried = attrs->candidates_per_class;
  for (int class_id = 0; class_id < attrs->classes; class_id++) {
    for (int anchor = 0; anchor < ssd->anchors; anchor++)
      offer_anchor(ssd, anchor, score_index(ssd, anchor, class_id));
    suppress(&ssd->suppressor, ssd->node, ssd->inputs, per_class);
    /* Numbered so that ties go to the lower class, and then to the lower anchor. */
    for (int i = 0; i < ssd->suppressor.n_kept; i++)
      offer(&survivors, class_id * ssd->anchors + ssd->suppressor.kept[i], &ssd->scores,
            score_index(ssd, ssd->suppressor.kept[i], class_id));
  }
  tdl_ranking_start(&survivors);
  int count = 0;
  while (count < attrs->max_detections && survivors.count > 0) {
    const int best = tdl_ranking_pop(&survivors);
    write_detection(ssd, count++, score_index(ssd, best % ssd->anchors, best / ssd->anchors));
  }
  return count;
}

static gboolean evaluate_ssd(const TdlNode *node, const TdlTensor *inputs,
                             const TdlTensor *outputs) {
  const TdlSsdAttrs *attrs = &node->attrs.ssd;
  const int *dims = inputs[1].type.shape.dims;
  for (guint i = 0; i < node->n_outputs; i++)
    memset(outputs[i].data, 0, tdl_type_bytes(&outputs[i].type));
  if (dims[1] == 0)
    return TRUE;
  Ssd ssd = {node,
             inputs,
             outputs,
             tdl_input_elements(node, inputs, 1),
             dims[1],
             dims[2],
             dims[2] - attrs->classes,
             {.iou_threshold = attrs->iou_threshold, .decode = decode_ssd_box}};
  const int per_class = MIN(MIN(attrs->detections_per_class, attrs->max_detections), ssd.anchors);
  ssd.candidates = tdl_try_alloc((guint64)attrs->classes * (attrs->per_class ? per_class : 1),
                                 sizeof(TdlRankEntry), NULL);
  const gboolean ready = ssd.candidates != NULL &&
                         suppressor_init(&ssd.suppressor, ssd.anchors, attrs->max_detections);
  if (ready)
    *(float *)outputs[3].data =
        (float)(attrs->per_class ? detect_within_classes(&ssd) : detect_across_classes(&ssd));
  suppressor_clear(&ssd.suppressor);
  g_free(ssd.candidates);
  return ready;
}

/* At worst every score's box meets every box that is kept. */
static guint64 suppression_steps(const TdlNode *node) {
  const int most =
      node->op == TDL_OP_NMS ? node->attrs.nms.max_per_class : node->attrs.ssd.max_detections;
  return (guint64)tdl_shape_count(&node->inputs[1]->type.shape) *
         (CLAMP(most, 0, node->inputs[0]->type.shape.dims[1]) + sizeof(TdlRankEntry));
}

const TdlOpInfo tdl_op_nms = {
    .name = "nms",
    .min_inputs = 2,
    .max_inputs = 2,
    .n_outputs = 2,
    .infer = infer_nms,
    .try_evaluate = evaluate_nms,
    .steps = suppression_steps,
};

const TdlOpInfo tdl_op_ssd_postprocess = {
    .name = "ssd_postprocess",
    .min_inputs = 3,
    .max_inputs = 3,
    .n_outputs = 4,
    .infer = infer_ssd,
    .try_evaluate = evaluate_ssd,
    .steps = suppression_steps,
};
