command_sources = text_source + files(
  '../gst/infer/dmabuf.c',
  '../gst/infer/image.c',
  '../gst/photo/format.c',
  '../gst/picture.c',
  'command/arguments.c',
  'command/check.c',
  'command/console.c',
  'command/devices.c',
  'command/elements.c',
  'command/file_set.c',
  'command/files.c',
  'command/inspect.c',
  'command/main.c',
  'command/passwords.c',
  'command/properties.c',
  'command/repeats.c',
  'command/report.c',
  'command/scalings.c',
  'command/signals.c',
  'command/hub/catalogue.c',
  'command/hub/download.c',
  'command/hub/fetch.c',
  'command/hub/hub.c',
  'command/hub/repository.c',
  'command/run/blur.c',
  'command/run/cascade.c',
  'command/run/chain.c',
  'command/run/config.c',
  'command/run/databases.c',
  'command/run/default_model.c',
  'command/run/descriptors.c',
  'command/run/events.c',
  'command/run/input.c',
  'command/run/job.c',
  'command/run/key_file.c',
  'command/run/options.c',
  'command/run/outputs.c',
  'command/run/preload.c',
  'command/run/printer.c',
  'command/run/publisher.c',
  'command/run/run.c',
  'command/run/source.c',
  'command/run/window.c',
  'command/run/writer.c',
  'command/tensors/bench.c',
  'command/tensors/engine.c',
  'command/tensors/eval.c',
  'command/tensors/npy.c',
  'command/tensors/npy_file.c',
  'command/tensors/profile.c',
  'command/tune/sampling.c',
  'command/tune/tune.c',
)

# As seen from the command's own folder, so that an installation can be moved as a whole.
fs = import('fs')
library_dir = get_option('prefix') / get_option('libdir')
if not fs.is_absolute(get_option('bindir')) and not fs.is_absolute(get_option('libdir'))
  library_dir = get_option('libdir')
  foreach folder : get_option('bindir').split('/')
    library_dir = '..' / library_dir
  endforeach
endif
command_args = ['-DTDL_PLUGIN_DIR="@0@"'.format(library_dir / 'gstreamer-1.0')]
command_deps = [address_dep, encoder_dep, tidlinfer_dep, json_dep, gst_video_dep]

curl_dep = dependency('libcurl', version: '>= 7.58', required: get_option('curl'))
if curl_dep.found()
  command_args += '-DTDL_HAVE_CURL'
  command_deps += curl_dep
endif

# An older GStreamer reads HTTP with libsoup 2, which cannot share a process with libsoup 3.
soup_dep = dependency('libsoup-3.0', required: get_option('web').require(
  sqlite_dep.found() and not is_old_gstreamer, error_message: 'it needs SQLite and GStreamer 1.20'))
if soup_dep.found()
  command_deps += [soup_dep, sqlite_dep]
  command_sources += import('gnome').compile_resources('page-resources',
    'command/web/page.gresource.xml', source_dir: 'command/web/page')
  command_sources += files(
    '../lib/analytics/zones/outline.c',
    'command/run/key_file_edit.c',
    'command/run/key_file_save.c',
    'command/web/access.c',
    'command/web/camera.c',
    'command/web/history.c',
    'command/web/listener.c',
    'command/web/metrics.c',
    'command/web/picture.c',
    'command/web/request.c',
    'command/web/routes.c',
    'command/web/shapes.c',
    'command/web/web.c',
  )
else
  command_sources += files('command/web/web_none.c')
endif

command = executable('tidlinfer', command_sources, c_args: command_args, dependencies: command_deps,
  c_pch: '../gst/pch/gst_pch.h',
  include_directories: ['command', internal_include], install: true, install_rpath: '$ORIGIN' / library_dir)
install_man('tidlinfer.1')
