lib_sources += files('cl_library.c')
