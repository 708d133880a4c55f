text_source = files('text.c')
lib_sources += text_source + files(
  'checksum.c',
  'clock.c',
  'error.c',
  'file.c',
  'json.c',
  'memory.c',
)
