/* The tidlinfer element, for the files of this folder. Each calls only those after it: element.c,
 * shared_model.c, pads.c, chain.c, caps.c, output.c, and then the queue, which does not know the
 * element's type.
 *
 * The locks, in the order in which they are taken: `announce_lock`, a shared model's lock, then
 * either the object lock or the queue's. Only `announce_lock` is ever held across a push, a query,
 * a bus message or a signal. */
#pragma once

#include "messages.h"
#include "queue.h"
#include "stillness.h"

typedef struct _TdlInfer TdlInfer;
#define TDL_INFER(object) ((TdlInfer *)(object))

typedef struct _TdlSharedModel TdlSharedModel;

struct _TdlInfer {
  GstElement parent;
  GstPad *sinkpad, *srcpad;
  TdlInferQueue *queue;

  /* Under the object lock. */
  TdlSettings *settings;
  TdlProperties changed;     /* Set, but not yet acted on. */
  TdlSharedModel *shared;    /* From READY to PAUSED, until the way back. */
  GVariant *last_pool_stats; /* Kept when the element stops. */

  /* Held while model-updated is emitted, so that none is after the element has stopped. */
  GRecMutex announce_lock;

  /* Upstream's thread has these, under the sink pad's stream lock. */
  GstCaps *caps; /* As they came. */
  TdlTensorGroup *announced_tensors;
  GstVideoInfo info;
  int orientation; /* By EXIF's number. */
  GstSegment segment;
  gboolean has_checked_classes;
  GWeakRef complete_description; /* The last that gave every class that is needed downstream. */
  gboolean has_jumped; /* Since the last inferred frame, so that recurrent state is stale. */
  guint frames_since_inferred;
  TdlStillness stillness;
  GstClockTime next_latency_query; /* By the monotonic clock. */

  /* The task has these. */
  char *last_failure;          /* The last warning, until a frame succeeds. */
  GWeakRef logged_pool;        /* The pool that the debug log last described, */
  GVariant *logged_pool_stats; /* and how it stood. */
};

/* The first argument of model-updated. */
typedef enum { TDL_UPDATE_DONE, TDL_UPDATE_FAILED, TDL_UPDATE_SUPERSEDED } TdlUpdateStatus;

/* shared_model.c */
gboolean tdl_shared_model_join(TdlInfer *self, GError **error);
void tdl_shared_model_leave(TdlInfer *self);
/* Acts on the properties that were set since the last call, if the element is running. */
gboolean tdl_shared_model_apply_changes(TdlInfer *self, GError **error);

/* pads.c */
void tdl_pads_add(TdlInfer *self);

/* caps.c */
GstCaps *tdl_caps_new_template(void);
/* For either pad. */
gboolean tdl_caps_answer_query(TdlInfer *self, GstPad *pad, GstQuery *query);
gboolean tdl_caps_answer_accept(TdlInfer *self, GstPad *pad, GstQuery *query);
/* These two queue a caps event: for new frames, and if a frame's setup has other tensors. */
gboolean tdl_caps_set(TdlInfer *self, GstCaps *caps);
void tdl_caps_follow_setup(TdlInfer *self, const TdlSetup *setup);
void tdl_caps_forget(TdlInfer *self);

/* chain.c */
GstFlowReturn tdl_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer);
/* Asks upstream for its latency and notes the answer, which is left in `query`. */
gboolean tdl_query_upstream_latency(TdlInfer *self, GstQuery *query);
void tdl_refresh_upstream_latency(TdlInfer *self);

/* output.c */
GstFlowReturn tdl_push_frame(GstElement *element, TdlFrame *frame);
