#include "packets.h"

static gboolean init(GstMeta *meta, gpointer unused, GstBuffer *frame) {
  return TRUE;
}

static void clear(GstMeta *meta, GstBuffer *frame) {
  g_ptr_array_unref(((TdlPacketsMeta *)meta)->samples);
}

static gboolean transform(GstBuffer *to, GstMeta *meta, GstBuffer *from, GQuark type,
                          gpointer data) {
  const TdlPacketsMeta *packets = (TdlPacketsMeta *)meta;
  tdl_packets_attach(to, g_ptr_array_ref(packets->samples), packets->offset);
  return TRUE;
}

static gpointer register_meta(gpointer unused) {
  static const char *no_tags[] = {NULL};
  return (gpointer)gst_meta_register(gst_meta_api_type_register("TidlPacketsMetaAPI", no_tags),
                                     "TidlPacketsMeta", sizeof(TdlPacketsMeta), init, clear,
                                     transform);
}

static const GstMetaInfo *get_info(void) {
  static GOnce once = G_ONCE_INIT;
  return g_once(&once, register_meta, NULL);
}

void tdl_packets_attach(GstBuffer *frame, GPtrArray *samples, gint64 offset) {
  TdlPacketsMeta *meta = (TdlPacketsMeta *)gst_buffer_add_meta(frame, get_info(), NULL);
  meta->samples = samples;
  meta->offset = offset;
}

const TdlPacketsMeta *tdl_packets_find(GstBuffer *frame) {
  return (TdlPacketsMeta *)gst_buffer_get_meta(frame, get_info()->api);
}

const char *tdl_packets_find_parser(const GstCaps *caps) {
  const GstStructure *format = gst_caps_get_structure(caps, 0);
  const char *name = gst_structure_has_name(format, "video/x-h264")   ? "h264parse"
                     : gst_structure_has_name(format, "video/x-h265") ? "h265parse"
                                                                      : NULL;
  g_autoptr(GstElementFactory) factory = name ? gst_element_factory_find(name) : NULL;
  return factory ? name : NULL;
}
