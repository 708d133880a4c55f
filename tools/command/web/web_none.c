/* For builds without libsoup. */
#include "web/web.h"

gboolean web_open(const RunConfig *config, Web **opened, GError **error) {
  *opened = NULL;
  if (!((const Options *)config->options->pdata[0])->web)
    return TRUE;
  g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
              "this build has no web page; install libsoup 3 and build with -Dweb=enabled");
  return FALSE;
}

void web_attach(Web *web, const Input *input, GstElement *source, const Chain *chain) {}

void web_detach(Web *web, const Input *input, const GError *error) {}

void web_close(Web *web) {}
