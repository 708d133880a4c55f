/* The element's properties: their specs, and sets of their values. */
#pragma once

#include <gst/gst.h>
#include <tidlinfer/tidlinfer.h>

/* In three runs, which the masks below rely on. */
typedef enum {
  TDL_PROP_MODEL = 1,
  TDL_PROP_DEVICE,
  TDL_PROP_DEVICE_OPTIONS,
  TDL_PROP_LAYER_MAP,
  TDL_PROP_TRACE_FILE,
  TDL_PROP_PERFORMANCE_HINT,
  TDL_PROP_PRECISION,
  TDL_PROP_BATCH_SIZE,
  TDL_PROP_BATCH_TIMEOUT,
  TDL_PROP_INPUT_SIZE,

  TDL_PROP_CHANNEL_ORDER,
  TDL_PROP_MEAN,
  TDL_PROP_STD,
  TDL_PROP_NORMALIZE,
  TDL_PROP_FIT,
  TDL_PROP_PAD_VALUE,
  TDL_PROP_CROP_FRACTION,
  TDL_PROP_CROP_MARGIN,
  TDL_PROP_ALIGN,
  TDL_PROP_RESIZE,
  TDL_PROP_DECODER,
  TDL_PROP_LABELS_FILE,
  TDL_PROP_THRESHOLD,
  TDL_PROP_IOU_THRESHOLD,
  TDL_PROP_MAX_DETECTIONS,
  TDL_PROP_CLASSES,
  TDL_PROP_CLASS_GROUPS,
  TDL_PROP_ATTACH_TENSORS,

  TDL_PROP_MODEL_INSTANCE_ID,
  TDL_PROP_INFERENCE_INTERVAL,
  TDL_PROP_SKIP_STILL,
  TDL_PROP_INFERENCE_REGION,
  TDL_PROP_OBJECT_CLASS,
  TDL_PROP_IGNORE,
  TDL_PROP_TILES,
  TDL_PROP_TILE_OVERLAP,
  TDL_PROP_QOS,
  TDL_PROP_POST_MESSAGES,

  TDL_N_SETTINGS,
  TDL_PROP_STATS = TDL_N_SETTINGS,
} TdlProperty;

/* A set of properties, a bit each. */
typedef guint64 TdlProperties;
#define TDL_PROPERTY_BIT(property) ((TdlProperties)1 << (property))
#define TDL_PROPERTY_RUN(first, end) (TDL_PROPERTY_BIT(end) - TDL_PROPERTY_BIT(first))

/* What makes the model and its pool. Elements that share an instance agree on these. */
#define TDL_ENGINE_PROPERTIES TDL_PROPERTY_RUN(TDL_PROP_MODEL, TDL_PROP_CHANNEL_ORDER)
#define TDL_DESCRIPTION_PROPERTIES \
  TDL_PROPERTY_RUN(TDL_PROP_CHANNEL_ORDER, TDL_PROP_MODEL_INSTANCE_ID)
#define TDL_ALL_PROPERTIES TDL_PROPERTY_RUN(TDL_PROP_MODEL, TDL_N_SETTINGS)

typedef enum { TDL_REGION_FULL_FRAME, TDL_REGION_ROI_LIST } TdlInferenceRegion;

typedef struct {
  GValue values[TDL_N_SETTINGS];
} TdlSettings;

void tdl_properties_install(GObjectClass *object_class);
GParamSpec *tdl_property_spec(TdlProperty property);

/* Every value starts at its default. */
TdlSettings *tdl_settings_new(void);
TdlSettings *tdl_settings_copy(const TdlSettings *settings);
void tdl_settings_free(TdlSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlSettings, tdl_settings_free)

void tdl_settings_assign(TdlSettings *settings, const TdlSettings *from, TdlProperties which);
/* Gives `which` to the library. It names the property in its error for a malformed value. */
TidlInferOptions *tdl_settings_to_options(const TdlSettings *settings, TdlProperties which,
                                          GError **error);
/* Whether an element with `settings` can use an engine that was made with `shared`. */
gboolean tdl_settings_check_shared(const TdlSettings *settings, const TdlSettings *shared,
                                   GError **error);
