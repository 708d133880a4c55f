support_include = include_directories('..')

# Every test program that has threads needs this; see tsan.c.
tsan_dep = declare_dependency()
if get_option('b_sanitize').contains('thread')
  tsan_dep = declare_dependency(sources: files('tsan.c'), link_args: '-Wl,--export-dynamic',
                                dependencies: [gio_dep, cc.find_library('dl', required: false)])
endif

support_deps = [engine_dep]
if gio_dep.version().version_compare('< 2.70')
  support_deps += declare_dependency(
    compile_args: ['-include', meson.current_source_dir() / 'compat.h'])
endif

support_lib = static_library('support',
  'data.c',
  'describing.c',
  'guarded.c',
  'opencl.c',
  'picture.c',
  'pools.c',
  'onnx_case.c',
  'onnx_writer.c',
  'random_graph.c',
  'random_layers.c',
  'runner.c',
  'tidl_models.c',
  'tidl_writer.c',
  'tunable.c',
  c_pch: '../../lib/pch/glib_pch.h', include_directories: support_include, dependencies: support_deps)
support_dep = declare_dependency(link_with: support_lib, include_directories: support_include,
                                 dependencies: [support_deps, tsan_dep])
