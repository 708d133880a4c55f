/* A decoder turns the outputs of one family of models into findings. To add one, write a file that
 * defines a TdlDecoder, and name it here and in the table in registry.c. */
#pragma once

#include "graph/table_part.h"
#include "graph/tensor.h"
#include "vision/findings.h"
#include "vision/geometry.h"

typedef enum {
  TDL_HEAD_SIGMOID = 1 << 0,
  TDL_HEAD_SOFTMAX = 1 << 1,
  TDL_HEAD_EXP = 1 << 2,
  TDL_HEAD_ARITHMETIC = 1 << 3,
  TDL_HEAD_ARG_MAX = 1 << 4,
  TDL_HEAD_POSITION = 1 << 5, /* Adds something that differs from row to row. */
} TdlHeadOp;

typedef enum {
  TDL_ROLE_UNKNOWN,
  TDL_ROLE_SCORE, /* A sigmoid or softmax, or a product of them. */
  TDL_ROLE_CLASS, /* The place of a best value. */
  TDL_ROLE_CONSTANT,
} TdlRole;

typedef enum { TDL_BOX_UNKNOWN, TDL_BOX_CORNERS, TDL_BOX_CENTRED } TdlBoxForm;

/* How the model computes one cell of an output. This tells apart families whose shapes agree. */
typedef struct {
  guint layer; /* Identifies the last layer with weights before the cell; 0 if none was found. */
  guint steps; /* The TdlHeadOps between that layer and the cell. */
  gboolean is_dense; /* That layer is no convolution. */
  TdlRole role;
} TdlCellOrigin;

/* What is known of a model before it runs. */
typedef struct {
  int width, height, channels;
  gboolean channels_first;
  guint n_outputs;
  const TdlType *outputs; /* As a result holds them. */

  /* From the labels and the metadata; 0 where they do not say. */
  int n_classes, n_keypoints, keypoint_size;
  gboolean centred_boxes, is_multi_label;

  int ssd_classes;             /* How many classes its SSD post-processing has, or 0. */
  gboolean selects_rows;       /* It has a top-k or a suppression of its own. */
  gboolean interleaves_pixels; /* It starts by moving neighbouring pixels into channels. */
  int suppressed_rows;         /* How many boxes go into its own suppression, or 0. */
  int stem_kernel;             /* The width of the largest kernel that reads the picture, or 0. */
  gboolean samples_grid;       /* As deformable attention does. */
  gboolean uses_relu, has_other_inputs;
  TdlCellOrigin (*trace)(gconstpointer graph, guint output, gsize index);
  /* From the places of a box's first and third numbers. */
  TdlBoxForm (*trace_box)(gconstpointer graph, guint output, gsize first, gsize third);
  gconstpointer graph;

  /* The decoder was asked for by name, so it takes any outputs that it can read. Otherwise it takes
   * only those that show its family. */
  gboolean named;
} TdlModelView;

/* An option's name and value. A list of them ends with a NULL name. */
typedef struct {
  const char *name, *value;
} TdlSetting;

/* How a decoder will read a model's outputs. */
typedef struct {
  gpointer plan;              /* The decoder's own; one block from g_malloc(). */
  const TdlSetting *defaults; /* What models of this family usually need. */
  int n_classes;              /* 0 if the outputs do not show it. */
  int n_keypoints;
  gboolean has_background; /* Class 0 is the background, which lists of labels may leave out. */
  const char *label;       /* What the family finds, if that is always the same. */
  TdlShape expected;       /* After a refusal, a shape that would fit, if its rank is not 0. */
  /* After a refusal: the shapes fit, but the graph does not show that they mean this. */
  gboolean is_unclear;
} TdlReading;

/* Classes that are reported as one. */
typedef struct {
  int class_id; /* The lowest of theirs. */
  char name[];
} TdlClassGroup;

typedef struct {
  const GPtrArray *labels; /* May be NULL, or lack some classes. */
  GHashTable *classes;     /* The set of class numbers to report, or NULL for all. */
  float threshold, iou_threshold;
  int max_detections;
  GHashTable *groups; /* From class numbers to TdlClassGroup; may be NULL. */
} TdlDecodeSettings;

typedef struct {
  const TdlTensor *outputs;
  const TdlPlacement *placement;
  const TdlDecodeSettings *settings;
  TdlFindings *findings;
  /* Set by tdl_report_impossible(): what shows that the outputs have another layout. */
  char **impossible;
  /* May be NULL. The output that needs() names has only that part, and these are its rows. */
  const GArray *rows;
} TdlDecodeJob;

typedef struct {
  const char *name;
  const char *takes; /* The shapes, for the error when they do not fit. */
  /* `reading` comes zeroed. */
  gboolean (*fits)(const TdlModelView *model, TdlReading *reading);
  /* It is safe whatever the tensors hold. Any thread may call it. */
  void (*decode)(gconstpointer plan, const TdlDecodeJob *job);
  /* May be NULL. If one of GStreamer's tensor decoders reads these outputs, it sets the id that
   * each has there, by output, and returns the id of their group. Else it returns NULL. */
  const char *(*identify)(gconstpointer plan, const char **ids);
  /* May be NULL. If it has one scan, which is for the candidates' floor, and reads no more of that
   * output than a part, it gives the part and returns the output. Else it returns -1. */
  int (*needs)(gconstpointer plan, TdlTablePart *part);
} TdlDecoder;

extern const TdlDecoder tdl_blazeface_decoder;
extern const TdlDecoder tdl_boxes_decoder;
extern const TdlDecoder tdl_classification_decoder;
extern const TdlDecoder tdl_ctc_decoder;
extern const TdlDecoder tdl_detr_decoder;
extern const TdlDecoder tdl_embedding_decoder;
extern const TdlDecoder tdl_fastestdet_decoder;
extern const TdlDecoder tdl_map_decoder;
extern const TdlDecoder tdl_movenet_decoder;
extern const TdlDecoder tdl_segmentation_decoder;
extern const TdlDecoder tdl_ssd_decoder;
extern const TdlDecoder tdl_text_boxes_decoder;
extern const TdlDecoder tdl_ultraface_decoder;
extern const TdlDecoder tdl_yolo_e2e_decoder;
extern const TdlDecoder tdl_yolov5_decoder;
extern const TdlDecoder tdl_yolov8_decoder;
extern const TdlDecoder tdl_yolov8_obb_decoder;
extern const TdlDecoder tdl_yolov8_pose_decoder;
extern const TdlDecoder tdl_yolov8_seg_decoder;
extern const TdlDecoder tdl_yolox_decoder;
extern const TdlDecoder tdl_yunet_decoder;

/* Gives the reading a copy of the decoder's plan. */
void tdl_reading_set_plan(TdlReading *reading, gconstpointer plan, gsize size);

/* Asks the decoder. The error gives the expected and the actual shapes. */
gboolean tdl_decoder_fits(const TdlDecoder *decoder, const TdlModelView *model, TdlReading *reading,
                          GError **error);

#define TDL_IMAGENET_MEAN "123.675,116.28,103.53"
#define TDL_IMAGENET_STD "58.395,57.12,57.375"

/* What the training framework that a model's input layout points to usually feeds it. No framework
 * has one scaling, so that is left open. */
const TdlSetting *tdl_layout_defaults(const TdlModelView *model);
