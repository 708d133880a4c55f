lib_sources += files(
  'hints.c',
  'labels.c',
  'literal.c',
  'metadata.c',
  'modelinfo.c',
  'text.c',
)
