# A board is a shared_module with this dependency. Its own calls to OpenCL's names must not reach
# another OpenCL library in the process.
board_dep = declare_dependency(
  link_whole: static_library('opencl-host', 'buffers.c', 'control.c', 'kernels.c', 'objects.c',
    'platform.c', 'programs.c', 'queues.c', include_directories: [support_include, internal_include],
    dependencies: gio_dep, gnu_symbol_visibility: 'hidden', pic: true),
  include_directories: [support_include, internal_include], dependencies: gio_dep,
  link_args: '-Wl,-Bsymbolic')
