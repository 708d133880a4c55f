/* The element's frames and serialised events, which leave in the order in which they came.
 *
 * Upstream's thread admits and adds a frame, a pool's thread answers it, and the source pad's task
 * pushes it. The queue decides how many frames to hold and which are too late to infer. One lock
 * guards it; that is never held across a push, a query or a bus message. */
#pragma once

#include "frame.h"
#include "stats.h"

typedef struct _TdlInferQueue TdlInferQueue;

/* The task calls it for each frame that is to go downstream. The frame stays the queue's. */
typedef GstFlowReturn (*TdlPushFunc)(GstElement *element, TdlFrame *frame);

/* The element and its source pad outlive it. */
TdlInferQueue *tdl_queue_new(GstElement *element, GstPad *srcpad, TdlPushFunc push);
void tdl_queue_free(TdlInferQueue *self);

/* States. */

/* Forgets the statistics and what was measured. */
void tdl_queue_reset(TdlInferQueue *self);
gboolean tdl_queue_activate(TdlInferQueue *self);
gboolean tdl_queue_deactivate(TdlInferQueue *self);
void tdl_queue_set_playing(TdlInferQueue *self, gboolean playing);
/* Refuses more input, wakes every thread that waits, and drops the pool's requests. */
void tdl_queue_interrupt(TdlInferQueue *self);
/* Frees what is queued. The task and upstream's thread must have stopped. */
void tdl_queue_clear(TdlInferQueue *self);
void tdl_queue_resume(TdlInferQueue *self);

/* The setup for frames that arrive from now on, which is NULL while the element is stopped. The
 * queue takes `setup`. */
void tdl_queue_set_setup(TdlInferQueue *self, TdlSetup *setup);
TdlSetup *tdl_queue_ref_setup(TdlInferQueue *self);

/* Upstream's thread. */

/* Waits until a frame may be added, and returns what upstream should be told. */
GstFlowReturn tdl_queue_wait_for_room(TdlInferQueue *self);
/* Counts a frame in. If it `is_due` for inference, and not too late, it gets a stream. */
void tdl_queue_admit(TdlInferQueue *self, TdlFrame *frame, gboolean is_due);
/* Each takes its argument. */
GstFlowReturn tdl_queue_add_frame(TdlInferQueue *self, TdlFrame *frame);
gboolean tdl_queue_add_event(TdlInferQueue *self, GstEvent *event);
/* Returns FALSE if a flush ended the wait. */
gboolean tdl_queue_wait_until_empty(TdlInferQueue *self);

/* What the pipeline says, and asks. */

void tdl_queue_set_frame_time(TdlInferQueue *self, GstClockTime time);
/* From upstream's answer. */
void tdl_queue_note_latency(TdlInferQueue *self, GstQuery *query);
void tdl_queue_note_upstream_event(TdlInferQueue *self, GstEvent *event);
/* Adds its own to upstream's answer. */
void tdl_queue_add_latency(TdlInferQueue *self, GstQuery *query);
/* Returns how many frames it may hold, for upstream to allocate. */
guint tdl_queue_promise_depth(TdlInferQueue *self);
/* TRUE once for each time that it may hold more than it promised. */
gboolean tdl_queue_outgrew_promise(TdlInferQueue *self);
/* TRUE once after a still frame has found no results to repeat, and has left as skipped. */
gboolean tdl_queue_lost_results(TdlInferQueue *self);
TdlStats tdl_queue_get_stats(TdlInferQueue *self);
