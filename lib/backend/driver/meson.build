lib_sources += files(
  'cl_library.c',
  'xrt_guard.c',
)
