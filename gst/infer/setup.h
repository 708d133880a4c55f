/* All that a frame needs from its element, as it stood when the frame arrived. Neither structure
 * ever changes: a new setting or model makes a new one. */
#pragma once

#include "analytics/tiles.h"
#include "meta/analytics/analytics.h"
#include "settings.h"

/* A loaded model and its pool. Elements with one model-instance-id share it. */
typedef struct {
  TdlSettings *settings; /* Only TDL_ENGINE_PROPERTIES count. */
  const char *name;
  TidlInferModel *model;
  TidlInferPool *pool;
  guint batch_size;
  GstClockTime batch_timeout;
} TdlEngine;

typedef struct {
  int width, height;
} TdlInputSize;

typedef struct {
  TdlSettings *settings;
  TdlEngine *engine;
  TidlInferDescription *description;
  TdlTensorGroup *tensors; /* May be NULL. */
  char *decoder;
  TdlInputSize input_size;
  guint max_detections;
  guint interval;
  gboolean skips_still;
  gboolean on_objects;
  gboolean is_recurrent;
  float crop_margin;
  /* The width over the height of a reader that can take a line in parts, or 0. */
  float line_aspect;
  char **object_classes; /* NULL for all. */
  GArray *ignored;       /* TdlOutline */
  TdlTiling tiling;
  guint views; /* The requests for one region: itself, then its tiles if there are several. */
  gboolean qos;
  gboolean post_messages;
} TdlSetup;

/* Loads and compiles the model, which can take seconds. `replaced` may be NULL. */
TdlEngine *tdl_engine_new(const TdlSettings *settings, const TdlEngine *replaced, GError **error);
TdlEngine *tdl_engine_ref(TdlEngine *engine);
void tdl_engine_unref(TdlEngine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlEngine, tdl_engine_unref)

/* `previous`, which may be NULL, lends its description if that would come out the same. */
TdlSetup *tdl_setup_new(TdlEngine *engine, const TdlSettings *settings, const TdlSetup *previous,
                        TdlProperties changed, GError **error);
/* Says whether the model finds objects of the class that is asked about. */
void tdl_setup_answer_class_query(const TdlSetup *setup, GstQuery *query);
TdlSetup *tdl_setup_ref(TdlSetup *setup);
void tdl_setup_unref(TdlSetup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlSetup, tdl_setup_unref)
