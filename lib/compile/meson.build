lib_sources += files(
  'backend.c',
  'convert.c',
  'copy.c',
  'partition.c',
  'plan.c',
)
