lib_sources += files('backend.c')
