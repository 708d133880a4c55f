lib_sources += files(
  'backend.c',
  'library.c',
  'outputs.c',
  'providers.c',
  'session.c',
  'watchdog.c',
)
