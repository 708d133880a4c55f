lib_sources += files()
subdir('description')
