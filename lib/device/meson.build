lib_sources += files(
  'devices.c',
  'discovery.c',
  'dump.c',
  'exit_wait.c',
  'helper.c',
  'instance.c',
  'leases.c',
  'planning.c',
)
