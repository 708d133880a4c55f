lib_sources += files('ref.c')
