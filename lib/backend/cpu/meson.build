lib_sources += files()

lib_sources += files('pooling.c', 'pooling_orc.c')
avx2_sources += files('x86/pooling_avx2.c')
avx512_sources += files('x86/pooling_avx512.c')
