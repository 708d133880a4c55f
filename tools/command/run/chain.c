/* videoconvert ! tidlinfer ! [tidltrack] ! [tidlzones] ! [tidlblur] ! [tee] ! tidljson ! fakesink
 *
 * Each --then adds a `tidlinfer` after the first.
 * The writer, the window and `tidlevents` branch off the tee, and the database and the publisher
 * off one after `tidljson`. The converter passes frames through untouched unless `tidlinfer` cannot
 * read their format. */
#include "run/chain.h"

#include "elements.h"
#include "properties.h"
#include "run/blur.h"
#include "run/cascade.h"
#include "run/databases.h"
#include "run/events.h"
#include "run/publisher.h"
#include "run/window.h"
#include "run/writer.h"

GstElement *chain_add_inference(GstElement *pipeline, const char *model, const Options *options,
                                GError **error) {
  GstElement *element = elements_add(pipeline, "tidlinfer", error);
  if (!element)
    return NULL;
  g_object_set(element, "model", model, "model-instance-id", "run", "attach-tensors", FALSE, NULL);
  return properties_apply_all(element, options->properties, "", error) ? element : NULL;
}

/* Links `next`, which is NULL if making it failed, after `*last`. */
static gboolean extend(GstElement **last, GstElement *next, GError **error) {
  if (!next || !elements_link(*last, next, error))
    return FALSE;
  *last = next;
  return TRUE;
}

static gboolean append(GstElement **last, const char *factory, GError **error) {
  return extend(last, elements_add(GST_ELEMENT_PARENT(*last), factory, error), error);
}

static gboolean add_counting(Chain *chain, GstElement **last, const Options *options,
                             GError **error) {
  const gboolean counts = options_count(options);
  if (!counts && !options->track && !options->events)
    return TRUE;
  if (!append(last, "tidltrack", error) ||
      !properties_apply_all(*last, options->track_properties, TRACK_PREFIX, error))
    return FALSE;
  if (!counts)
    return TRUE;
  if (!append(last, "tidlzones", error))
    return FALSE;
  chain->zones = *last;
  g_object_set(*last, "object-class", options_find(options->properties, "object-class"), NULL);
  return properties_apply_all(*last, options->zones_properties, ZONES_PREFIX, error);
}

static gboolean add_blur(GstElement **last, const Options *options, GError **error) {
  return !options->blur || extend(last, blur_add(GST_ELEMENT_PARENT(*last), options, error), error);
}

/* Its lines join those of `last`. */
static gboolean add_events(Chain *chain, GstElement *tee, GstElement **last, const Input *input,
                           GError **error) {
  chain->events = events_add(GST_ELEMENT_PARENT(tee), input, error);
  return chain->events && append(last, "funnel", error) &&
         elements_link(tee, chain->events, error) && elements_link(chain->events, *last, error);
}

static gboolean add_results(Chain *chain, GstElement *last, const Input *input, GError **error) {
  GstElement *frames = last;
  if (!append(&last, "tidljson", error))
    return FALSE;
  chain->json = last;
  g_autofree char *source = g_utf8_make_valid(input_get_source(input), -1);
  g_object_set(last, "source", source, NULL);
  if (input->options->only_changes)
    g_object_set(last, "only-changes", TRUE, NULL);
  if (input->options->events && !add_events(chain, frames, &last, input, error))
    return FALSE;
  if ((input->database || input->options->mqtt) && !append(&last, "tee", error))
    return FALSE;
  if (input->database) {
    GstElement *store = elements_add(GST_ELEMENT_PARENT(last), DATABASE_SINK, error);
    if (!store || !elements_link(last, store, error))
      return FALSE;
    g_object_set(store, "location", input->database, NULL);
  }
  if (input->options->mqtt) {
    chain->publisher = publisher_add(GST_ELEMENT_PARENT(last), input->options, source, error);
    if (!chain->publisher || !elements_link(last, chain->publisher, error))
      return FALSE;
  }
  if (!append(&last, "fakesink", error))
    return FALSE;
  chain->results = last;
  g_object_set(last, "async", FALSE, "signal-handoffs", TRUE, NULL);
  return TRUE;
}

static gboolean add_branches(Chain *chain, GstElement *last, const Input *input, const char *output,
                             GError **error) {
  GstElement *pipeline = GST_ELEMENT_PARENT(last);
  chain->last = last;
  if ((output || input->options->show || input->options->events) && !append(&last, "tee", error))
    return FALSE;
  /* The window comes first: the other sinks hold the first frame until the window has it. */
  if (input->options->show) {
    chain->window = window_add(pipeline, error);
    if (!chain->window || !elements_link(last, chain->window, error))
      return FALSE;
  }
  if (!add_results(chain, last, input, error))
    return FALSE;
  if (!output)
    return TRUE;
  chain->writer = writer_add(pipeline, output, input, error);
  return chain->writer && elements_link(last, chain->writer, error);
}

gboolean chain_add(Chain *chain, GstElement *pipeline, const char *model, const Input *input,
                   const char *output, GError **error) {
  GstElement *last = chain->first = elements_add(pipeline, "videoconvert", error);
  return last &&
         (chain->inference = chain_add_inference(pipeline, model, input->options, error)) != NULL &&
         extend(&last, chain->inference, error) &&
         (last = cascade_add_elements(input->options->cascade, last, error)) != NULL &&
         add_counting(chain, &last, input->options, error) &&
         add_blur(&last, input->options, error) && add_branches(chain, last, input, output, error);
}

gboolean chain_is_live(Chain *chain) {
  if (!chain->knows_if_live) {
    g_autoptr(GstQuery) query = gst_query_new_latency();
    chain->knows_if_live = gst_pad_peer_query(chain->json->sinkpads->data, query);
    if (chain->knows_if_live)
      gst_query_parse_latency(query, &chain->is_live, NULL, NULL);
  }
  return chain->is_live;
}

char *chain_explain_loss(const Chain *chain) {
  const guint64 lost = chain->publisher ? publisher_count_lost(chain->publisher) : 0;
  g_autoptr(GString) text = g_string_new(NULL);
  if (lost > 0)
    g_string_printf(text, "the broker did not get %" G_GUINT64_FORMAT " of its lines", lost);
  if (chain->writer && writer_has_failed(chain->writer))
    g_string_append_printf(text, "%sa part of it could not be recorded", text->len ? ", and " : "");
  if (chain->events && events_have_failed(chain->events))
    g_string_append_printf(text, "%ssome of its events could not be kept",
                           text->len ? ", and " : "");
  return text->len ? g_strdup(text->str) : NULL;
}
