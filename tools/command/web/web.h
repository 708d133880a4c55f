/* `run --web`: the page, its API and /metrics, served from a thread of their own. Call everything
 * from the main thread. All but web_open() do nothing if `web` is NULL. */
#pragma once

#include "run/chain.h"
#include "run/config.h"

typedef struct Web Web;

/* Starts to serve, or sets `*opened` to NULL if that was not asked for. `config` and its databases
 * must outlive it. */
gboolean web_open(const RunConfig *config, Web **opened, GError **error);
/* Shows an input whose pipeline is built, and about to start. */
void web_attach(Web *web, const Input *input, GstElement *source, const Chain *chain);
/* Its pipeline has stopped. `error` may be NULL. */
void web_detach(Web *web, const Input *input, const GError *error);
/* Call it once all pipelines have stopped. */
void web_close(Web *web);
