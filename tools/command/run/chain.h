/* The elements between an input's decoded frames and its outputs. */
#pragma once

#include "run/input.h"

typedef struct {
  GstElement *first;     /* Takes any raw video. */
  GstElement *inference; /* The first `tidlinfer`. */
  GstElement *zones;     /* NULL unless the input counts. */
  GstElement *last;      /* Gives the frames that every output gets. */
  GstElement *json;
  GstElement *results;                              /* A `fakesink` that gets each line. */
  GstElement *publisher, *writer, *window, *events; /* NULL unless asked for. */
  gboolean is_live, knows_if_live;
} Chain;

/* `output` may be NULL. */
gboolean chain_add(Chain *chain, GstElement *pipeline, const char *model, const Input *input,
                   const char *output, GError **error);

/* Whether the source goes on when the chain does not. Only the thread that gives lines may ask. */
gboolean chain_is_live(Chain *chain);
/* What the outputs lost and went on after, or NULL. Ask once the pipeline has stopped. */
char *chain_explain_loss(const Chain *chain);

/* Adds a `tidlinfer` to `pipeline`. All that are made this way share one loaded model. */
GstElement *chain_add_inference(GstElement *pipeline, const char *model, const Options *options,
                                GError **error);
