lib_sources += files(
  'backends.c',
)

subdir('cpu')
subdir('ref')
