#include "elements.h"
#include "meta/meta.h"
#include "simd/orc_memory.h"

static gboolean plugin_init(GstPlugin *plugin) {
  tdl_meta_register();
  /* Before the converters of any pipeline compile theirs. */
  tdl_orc_reserve_code_memory();

  gboolean ok = TRUE;
  ok &= tdl_blur_register(plugin);
  ok &= tdl_events_register(plugin);
  ok &= tdl_infer_register(plugin);
  ok &= tdl_json_register(plugin);
  ok &= tdl_overlay_register(plugin);
  ok &= tdl_record_sink_register(plugin);
  ok &= tdl_source_register(plugin);
  ok &= tdl_track_register(plugin);
  ok &= tdl_zones_register(plugin);
#ifdef TDL_HAVE_PHOTOS
  ok &= tdl_photo_dec_register(plugin);
#endif
#ifdef TDL_HAVE_MQTT
  ok &= tdl_mqtt_sink_register(plugin);
#endif
#ifdef TDL_HAVE_SQLITE
  ok &= tdl_sqlite_sink_register(plugin);
#endif
  return ok;
}

#define PACKAGE "tidlinfer"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, tidlinfer,
                  "Runs vision models on video; tracks, counts, draws and publishes results",
                  plugin_init, TDL_VERSION, "LGPL", PACKAGE, "Unknown package origin")
