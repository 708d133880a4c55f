support_include = include_directories('..')
support_lib = static_library('support',
  'data.c',
  'guarded.c',
  'picture.c',
  'onnx_writer.c',
  'runner.c',
  include_directories: support_include, dependencies: engine_dep)
support_dep = declare_dependency(link_with: support_lib, include_directories: support_include,
                                 dependencies: engine_dep)
