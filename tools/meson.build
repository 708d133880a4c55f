command_sources = files(
  'command/arguments.c',
  'command/bench.c',
  'command/console.c',
  'command/devices.c',
  'command/elements.c',
  'command/engine.c',
  'command/eval.c',
  'command/files.c',
  'command/inspect.c',
  'command/main.c',
  'command/npy.c',
  'command/profile.c',
  'command/report.c',
)

library_dir = get_option('prefix') / get_option('libdir')
command = executable('tidlinfer', command_sources,
  c_args: ['-DTDL_PLUGIN_DIR="@0@"'.format(library_dir / 'gstreamer-1.0'),
           '-D_FILE_OFFSET_BITS=64'],
  dependencies: [tidlinfer_dep, dependency('gstreamer-1.0'), json_dep],
  build_by_default: false)
