gst_include = include_directories('.')
gst_deps = [gst_video_dep, dependency('gstreamer-base-1.0'), tidlinfer_dep, vision_dep]

analytics_dep = dependency('gstreamer-analytics-1.0', version: '>= 1.26',
                           required: get_option('analytics'))
gst_deps += analytics_dep
analytics_sources = not analytics_dep.found() ? files('meta/no_analytics.c') : files(
  'meta/analytics/adopt.c',
  'meta/analytics/links.c',
  'meta/analytics/masks.c',
  'meta/analytics/mirror.c',
  'meta/analytics/tensors.c',
)

# The tests link this too, to make and read metas.
meta_lib = static_library('tidlinfer-meta', analytics_sources,
  'meta/borders.c',
  'meta/cache.c',
  'meta/custom.c',
  'meta/fields.c',
  'meta/geometry.c',
  'meta/meta.c',
  'meta/regions.c',
  'meta/result.c',
  'meta/structure.c',
  'meta/transport.c',
  'meta/zones.c',
  c_pch: 'pch/gst_pch.h', dependencies: gst_deps, gnu_symbol_visibility: 'hidden', pic: true)
meta_dep = declare_dependency(link_with: meta_lib, include_directories: gst_include,
                              dependencies: gst_deps)

# The command links these too.
address_lib = static_library('tidlinfer-address', 'address.c', 'source/location.c',
                             dependencies: gst_video_dep,
                             gnu_symbol_visibility: 'hidden', pic: true)
address_dep = declare_dependency(link_with: address_lib, include_directories: gst_include)
encoder_lib = static_library('tidlinfer-encoder', 'record/encoder.c', dependencies: gst_video_dep,
                             gnu_symbol_visibility: 'hidden', pic: true)
encoder_dep = declare_dependency(link_with: encoder_lib, include_directories: gst_include)

infer_sources = files(
  'classes.c',
  'frame_timer.c',
  'held.c',
  'infer/caps.c',
  'infer/chain.c',
  'infer/dmabuf.c',
  'infer/element.c',
  'infer/frame.c',
  'infer/image.c',
  'infer/inflight.c',
  'infer/messages.c',
  'infer/output.c',
  'infer/pads.c',
  'infer/properties.c',
  'infer/queue.c',
  'infer/results.c',
  'infer/settings.c',
  'infer/setup.c',
  'infer/shared_model.c',
  'infer/stats.c',
  'infer/stillness.c',
  'infer/timing.c',
  'photo/format.c',
  'photo/typefind.c',
)

plugin_sources = infer_sources + files(
  'blur/cover.c',
  'blur/element.c',
  'blur/painter.c',
  'blur/smear.c',
  'elements.c',
  'events/capture.c',
  'events/clips.c',
  'events/compressor.c',
  'events/element.c',
  'events/snapshot.c',
  'events/visits.c',
  'events/writer.c',
  'json/attributes.c',
  'json/changes.c',
  'json/element.c',
  'json/line.c',
  'json/reader.c',
  'overlay/canvas.c',
  'overlay/element.c',
  'overlay/layout.c',
  'overlay/maps.c',
  'overlay/painter.c',
  'overlay/scene.c',
  'overlay/shapes.c',
  'packets.c',
  'picture.c',
  'plugin.c',
  'record/archive.c',
  'record/element.c',
  'record/recorder.c',
  'record/segment.c',
  'source/backlog.c',
  'source/camera.c',
  'source/causes.c',
  'source/connection.c',
  'source/container.c',
  'source/decoder.c',
  'source/descriptors.c',
  'source/early_error.c',
  'source/element.c',
  'source/feed.c',
  'source/frames.c',
  'source/idle.c',
  'source/oversize.c',
  'source/parts.c',
  'source/reader.c',
  'source/settings.c',
  'source/shortfall.c',
  'source/sizes.c',
  'source/tap.c',
  'source/timeline.c',
  'track/element.c',
  'track/tracks.c',
  'zones/element.c',
  'zones/restore.c',
)

pango_dep = dependency('pangocairo', version: '>= 1.44', required: get_option('pango'))
plugin_sources += files(pango_dep.found() ? 'overlay/text_pango.c' : 'overlay/text_none.c')

photo_deps = []
have_photos = true
foreach name : ['gdk-pixbuf-2.0', 'libexif', 'libwebpdemux', 'libwebp']
  photo_deps += dependency(name, required: get_option('photos'))
  have_photos = have_photos and photo_deps[-1].found()
endforeach
heif_dep = dependency('libheif', version: '>= 1.12',
                      required: get_option('heif').require(have_photos))
photos_dep = declare_dependency()
if have_photos
  photos_dep = declare_dependency(dependencies: [photo_deps, heif_dep],
    compile_args: ['-DTDL_HAVE_PHOTOS'] + (heif_dep.found() ? ['-DTDL_HAVE_HEIF'] : []))
  plugin_sources += files('photo/decode.c', 'photo/element.c', 'photo/reader.c')
endif

mosquitto_dep = dependency('libmosquitto', version: '>= 2.0', required: get_option('mqtt'))
if mosquitto_dep.found()
  mosquitto_dep = declare_dependency(dependencies: mosquitto_dep, compile_args: '-DTDL_HAVE_MQTT')
  plugin_sources += files(
    'mqtt/element.c',
    'mqtt/home_assistant.c',
    'mqtt/outbox.c',
    'mqtt/sender.c',
    'mqtt/session.c',
    'mqtt/settings.c',
  )
endif

sqlite_dep = dependency('sqlite3', version: '>= 3.16', required: get_option('sqlite'))
if sqlite_dep.found()
  sqlite_dep = declare_dependency(dependencies: sqlite_dep, compile_args: '-DTDL_HAVE_SQLITE')
  plugin_sources += files('store/database.c', 'store/element.c', 'store/store.c')
endif

plugin_deps = [meta_dep, address_dep, encoder_dep, json_dep, pango_dep, photos_dep, mosquitto_dep,
               sqlite_dep]
plugin = shared_module('gsttidlinfer', plugin_sources, dependencies: plugin_deps,
  c_pch: 'pch/gst_pch.h', gnu_symbol_visibility: 'hidden', install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0', install_rpath: '$ORIGIN/..')
plugin_dir = meson.current_build_dir()

devenv = environment()
devenv.prepend('GST_PLUGIN_PATH', plugin_dir)
meson.add_devenv(devenv)
