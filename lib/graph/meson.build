lib_sources += files('tensor.c')
