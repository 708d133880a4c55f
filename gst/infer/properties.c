/* The specs of the element's properties. The command makes its options from them. */
#include "elements.h"
#include "settings.h"

#include "base/limits.h"

#define LIVE TDL_LIVE_PROPERTY
#define AT_START (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define DESCRIBED " (unset: from the model's description)"
#define DESCRIBED_NUMBER " (-1: from the model's description)"

static GParamSpec *specs[TDL_PROP_STATS + 1];

static GType register_performance_hint(void) {
  static const GEnumValue values[] = {
      {0, "The most frames a second: each core works on its own frame", "throughput"},
      {1, "The shortest time for a frame: all cores work on it", "latency"},
      {0},
  };
  return g_enum_register_static("TidlInferPerformanceHint", values);
}

static GType register_precision(void) {
  static const GEnumValue values[] = {
      {0, "As tuned if a tuning file is beside the model, or else the model's", "auto"},
      {1, "The model file's own types", "model"},
      {2, "16 bits wherever that is faster", "half"},
      {0},
  };
  return g_enum_register_static("TidlInferPrecision", values);
}

static GType register_inference_region(void) {
  static const GEnumValue values[] = {
      {TDL_REGION_FULL_FRAME, "The whole frame", "full-frame"},
      {TDL_REGION_ROI_LIST, "Each object that an earlier element found", "roi-list"},
      {0},
  };
  return g_enum_register_static("TidlInferInferenceRegion", values);
}

static void define_engine_properties(void) {
  specs[TDL_PROP_MODEL] = g_param_spec_string(
      "model", "Model",
      "An ONNX or TFLite file, a TIDL config, or a name from the catalogue, such as \"ball\"", NULL,
      LIVE);
  specs[TDL_PROP_DEVICE] = g_param_spec_string(
      "device", "Device",
      "Where the model runs: \"auto\", or a comma list of kinds (\"cpu\") and single devices "
      "(\"cpu.0\") from \"tidlinfer devices\"",
      "auto", LIVE);
  specs[TDL_PROP_DEVICE_OPTIONS] = g_param_spec_string(
      "device-options", "Device options",
      "Settings for accelerators, as a comma list of NAME=VALUE or a structure, such as "
      "\"deadline=500,retry=5000\"",
      NULL, LIVE);
  specs[TDL_PROP_LAYER_MAP] = g_param_spec_string(
      "layer-map", "Layer map",
      "Pins layers, by index or name, to kinds of device, as in \"0-20=gpu,21-=cpu\" (unset: "
      "chosen by their cost)",
      NULL, LIVE);
  specs[TDL_PROP_TRACE_FILE] = g_param_spec_string(
      "trace-file", "Trace file",
      "A file for a Chrome trace of what each device does with each frame", NULL, LIVE);
  specs[TDL_PROP_PERFORMANCE_HINT] =
      g_param_spec_enum("performance-hint", "Performance hint",
                        "Whether to aim for the most frames a second or the shortest time for each",
                        register_performance_hint(), 0, LIVE);
  specs[TDL_PROP_PRECISION] =
      g_param_spec_enum("precision", "Precision", "The arithmetic that a float model runs in",
                        register_precision(), 0, LIVE);
  specs[TDL_PROP_BATCH_SIZE] = g_param_spec_uint(
      "batch-size", "Batch size",
      "How many frames, tiles or objects to run together (0: whatever waits when a device is free)",
      0, TDL_MAX_BATCH_SIZE, 0, LIVE);
  specs[TDL_PROP_BATCH_TIMEOUT] = g_param_spec_uint(
      "batch-timeout", "Batch timeout",
      "Milliseconds to wait for a batch to fill before running it as it is", 0, 3600000, 100, LIVE);
  specs[TDL_PROP_INPUT_SIZE] = g_param_spec_string(
      "input-size", "Input size",
      "WIDTHxHEIGHT of the input, for a model that leaves it open" DESCRIBED, NULL, LIVE);
}

static void define_input_properties(void) {
  specs[TDL_PROP_CHANNEL_ORDER] = g_param_spec_string(
      "channel-order", "Channel order",
      "The colours that the model takes: rgb, bgr or gray" DESCRIBED, NULL, LIVE);
  specs[TDL_PROP_MEAN] =
      g_param_spec_string("mean", "Mean",
                          "One or three numbers to subtract from pixels of 0 to 255: "
                          "input = (pixel - mean) / std" DESCRIBED,
                          NULL, LIVE);
  specs[TDL_PROP_STD] = g_param_spec_string(
      "std", "Standard deviation",
      "One or three numbers to divide pixels by; 255 gives inputs of 0 to 1" DESCRIBED, NULL, LIVE);
  specs[TDL_PROP_NORMALIZE] =
      g_param_spec_string("normalize", "Normalize",
                          "Mean and std in a word: imagenet, unit (0 to 1), signed (-1 to 1) or "
                          "raw (0 to 255)" DESCRIBED,
                          NULL, LIVE);
  specs[TDL_PROP_FIT] =
      g_param_spec_string("fit", "Fit",
                          "How a picture of another shape goes into the input: stretch, letterbox, "
                          "letterbox-top-left, crop or full-height" DESCRIBED,
                          NULL, LIVE);
  specs[TDL_PROP_PAD_VALUE] = g_param_spec_int(
      "pad-value", "Pad value", "The pixel value of a letterbox's border" DESCRIBED_NUMBER, -1, 255,
      -1, LIVE);
  specs[TDL_PROP_CROP_FRACTION] = g_param_spec_double(
      "crop-fraction", "Crop fraction",
      "The central share of the picture's width and height that is used" DESCRIBED_NUMBER, -1, 1,
      -1, LIVE);
  specs[TDL_PROP_CROP_MARGIN] = g_param_spec_double(
      "crop-margin", "Crop margin",
      "With roi-list, the share of an object's size that is added on each side" DESCRIBED_NUMBER,
      -1, 10, -1, LIVE);
  specs[TDL_PROP_ALIGN] = g_param_spec_string(
      "align", "Align",
      "With roi-list, what turns an object upright: none, its corners, or face for its "
      "landmarks" DESCRIBED,
      NULL, LIVE);
  specs[TDL_PROP_RESIZE] = g_param_spec_string(
      "resize", "Resize", "How pictures are scaled: bilinear or area" DESCRIBED, NULL, LIVE);
}

static void define_output_properties(void) {
  specs[TDL_PROP_DECODER] = g_param_spec_string(
      "decoder", "Decoder",
      "How outputs become results: auto, none, classification, segmentation, yolox, yolov5, "
      "yolov8, yolov8-seg, yolov8-pose, yolov8-obb, yolo-e2e, detr, boxes, fastestdet, ssd, "
      "yunet, ultraface, blazeface, movenet, text-boxes, ctc, embedding or map",
      "auto", LIVE);
  specs[TDL_PROP_LABELS_FILE] =
      g_param_spec_string("labels-file", "Labels file",
                          "A file with the name of each class, one a line" DESCRIBED, NULL, LIVE);
  specs[TDL_PROP_THRESHOLD] =
      g_param_spec_double("threshold", "Threshold",
                          "The lowest score that is reported" DESCRIBED_NUMBER, -1, 1, -1, LIVE);
  specs[TDL_PROP_IOU_THRESHOLD] = g_param_spec_double(
      "iou-threshold", "IoU threshold",
      "Of two boxes whose intersection over union is above this, only the better is "
      "kept" DESCRIBED_NUMBER,
      -1, 1, -1, LIVE);
  specs[TDL_PROP_MAX_DETECTIONS] = g_param_spec_int(
      "max-detections", "Maximum detections",
      "The most results for a frame, or for an object in a cascade" DESCRIBED_NUMBER, -1, G_MAXINT,
      -1, LIVE);
  specs[TDL_PROP_CLASSES] = g_param_spec_string(
      "classes", "Classes", "A comma list of the labels to report (unset: all)", NULL, LIVE);
  specs[TDL_PROP_CLASS_GROUPS] = g_param_spec_string(
      "class-groups", "Class groups",
      "Classes to report as one, like \"vehicle: car,truck,bus; pet: cat,dog\"", NULL, LIVE);
  specs[TDL_PROP_ATTACH_TENSORS] = g_param_spec_boolean(
      "attach-tensors", "Attach tensors",
      "Attach the model's output tensors to each frame, as well as the results", TRUE, LIVE);
}

static void define_stream_properties(void) {
  specs[TDL_PROP_MODEL_INSTANCE_ID] = g_param_spec_string(
      "model-instance-id", "Model instance id",
      "Elements with the same id share one loaded model, and batch their frames together", NULL,
      AT_START);
  specs[TDL_PROP_INFERENCE_INTERVAL] = g_param_spec_uint(
      "inference-interval", "Inference interval",
      "Infer every Nth frame; the others pass on, marked as skipped", 1, G_MAXINT, 1, LIVE);
  specs[TDL_PROP_SKIP_STILL] = g_param_spec_boolean(
      "skip-still", "Skip still frames",
      "Infer only when the picture changes; the other frames get the last results again", FALSE,
      LIVE);
  specs[TDL_PROP_INFERENCE_REGION] = g_param_spec_enum(
      "inference-region", "Inference region",
      "Whether the model looks at the whole frame, or at each object found upstream",
      register_inference_region(), TDL_REGION_FULL_FRAME, LIVE);
  specs[TDL_PROP_OBJECT_CLASS] = g_param_spec_string(
      "object-class", "Object class",
      "With roi-list, a comma list of the labels of the objects to look at (unset: all)", NULL,
      LIVE);
  specs[TDL_PROP_IGNORE] = g_param_spec_string(
      "ignore", "Ignore",
      "Polygons, with x,y from 0 to 1, in which objects and motion do not count, like "
      "\"poster: 0,0 0.2,0 0.2,0.5 0,0.5\"",
      NULL, LIVE);
  specs[TDL_PROP_TILES] = g_param_spec_string(
      "tiles", "Tiles",
      "COLUMNSxROWS of overlapping tiles to infer on besides the whole picture, to find small "
      "objects",
      "1x1", LIVE);
  specs[TDL_PROP_TILE_OVERLAP] = g_param_spec_double(
      "tile-overlap", "Tile overlap",
      "The share of a tile's width or height that its neighbour covers too", 0, 0.9, 0.2, LIVE);
  specs[TDL_PROP_QOS] = g_param_spec_boolean(
      "qos", "Quality of service",
      "Let a late frame pass on without inference, so that a slow model does not delay the video",
      TRUE, LIVE);
  specs[TDL_PROP_POST_MESSAGES] =
      g_param_spec_boolean("post-messages", "Post messages",
                           "Post each inferred frame's results on the bus too", FALSE, LIVE);
  specs[TDL_PROP_STATS] = g_param_spec_boxed(
      "stats", "Statistics", "Frame counts, latencies, batch sizes and the load on each device",
      GST_TYPE_STRUCTURE, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS);
}

void tdl_properties_install(GObjectClass *object_class) {
  define_engine_properties();
  define_input_properties();
  define_output_properties();
  define_stream_properties();
  g_object_class_install_properties(object_class, G_N_ELEMENTS(specs), specs);
  gst_type_mark_as_plugin_api(specs[TDL_PROP_PERFORMANCE_HINT]->value_type, 0);
  gst_type_mark_as_plugin_api(specs[TDL_PROP_PRECISION]->value_type, 0);
  gst_type_mark_as_plugin_api(specs[TDL_PROP_INFERENCE_REGION]->value_type, 0);
}

GParamSpec *tdl_property_spec(TdlProperty property) {
  return specs[property];
}
