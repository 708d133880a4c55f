command_sources = files(
  'command/agenda.c',
  'command/arguments.c',
  'command/bench.c',
  'command/camera.c',
  'command/chain.c',
  'command/config.c',
  'command/connection.c',
  'command/console.c',
  'command/devices.c',
  'command/download.c',
  'command/elements.c',
  'command/engine.c',
  'command/eval.c',
  'command/fetch.c',
  'command/files.c',
  'command/holder.c',
  'command/input.c',
  'command/inspect.c',
  'command/job.c',
  'command/main.c',
  'command/npy.c',
  'command/npy_file.c',
  'command/options.c',
  'command/outputs.c',
  'command/passwords.c',
  'command/photo.c',
  'command/profile.c',
  'command/publisher.c',
  'command/report.c',
  'command/run.c',
  'command/source.c',
  'command/window.c',
  'command/writer.c',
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
command_deps = [tidlinfer_dep, json_dep, gst_video_dep]

curl_dep = dependency('libcurl', version: '>= 7.58', required: get_option('curl'))
if curl_dep.found()
  # Only its header is needed now; `fetch` opens the library.
  command_args += '-DTDL_HAVE_CURL'
  command_deps += [curl_dep.partial_dependency(compile_args: true),
                   dependency('gmodule-no-export-2.0')]
endif

command = executable('tidlinfer', command_sources, c_args: command_args, dependencies: command_deps,
  install: true, install_rpath: '$ORIGIN' / library_dir)
install_man('tidlinfer.1')
